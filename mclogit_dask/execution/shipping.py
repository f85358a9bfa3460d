"""Getting a large value, such as the model of a lazy prediction, to tasks that Dask may have to run again."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import DataNode, GraphNode, Task
from dask.typing import Key
from dask.utils import parse_bytes

from .context import ambient_client

if TYPE_CHECKING:
    from distributed import Client

# A piece of a pickled value takes this share of the size at which Dask warns of a large graph.
# The rest is left for the graph's other tasks.
PIECE_SHARE = 0.9


class Shipped:
    """A function from a chunk to its predictions, with the model inside it."""

    def __init__(self, function: Callable[..., np.ndarray]) -> None:
        self.function = function
        self.token = uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token  # Dask would otherwise pickle and hash the whole model.


def ship(function: Callable[..., np.ndarray]) -> Delayed:
    """One node of a graph whose value is `Shipped(function)`, so that the model does not travel with every chunk."""
    shipped = Shipped(function)
    key = f"mclogit-model-{shipped.token}"
    client = ambient_client()
    return Delayed(key, {key: DataNode(key, shipped) if client is None else lasting_node(client, key, shipped)})


def lasting_node(client: Client, key: Key | None, value: object) -> GraphNode:
    """A value that is too large for a graph goes ahead to the cluster, as the arguments of several small tasks.

    The scheduler keeps a task's arguments, so it can restore them after a worker is lost. Scattered data would be gone.
    """
    pickled = cloudpickle.dumps(value)
    largest_graph = parse_bytes(dask.config.get("distributed.admin.large-graph-warning-threshold"))
    piece_bytes = max(int(PIECE_SHARE * largest_graph), 1)
    if len(pickled) <= piece_bytes:
        return DataNode(key, value)
    name = f"mclogit-pickle-{uuid4().hex}"
    pieces = []
    for start in range(0, len(pickled), piece_bytes):
        pieces.append(client.submit(bytes, pickled[start : start + piece_bytes], key=(name, start)))
    # The task holds the futures themselves, so they last as long as any graph that is made from this one.
    return Task(key, _unpickle, *pieces)


def _unpickle(*pieces: bytes) -> object:
    return pickle.loads(b"".join(pieces))
