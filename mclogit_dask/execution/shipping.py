"""Getting a fitted model to the tasks of a lazy prediction."""

import pickle
from collections.abc import Callable
from uuid import uuid4

import cloudpickle
import dask
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import DataNode, GraphNode, Task
from dask.utils import parse_bytes

from .context import ambient_client

# A piece of a pickled model takes this share of the size at which Dask warns of a large graph.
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
    return Delayed(key, {key: _node(key, shipped)})


def _node(key: str, shipped: Shipped) -> GraphNode:
    """A model that is too large for a graph goes ahead to the cluster, as the arguments of several small tasks.

    The scheduler keeps a task's arguments, so it can restore them after a worker is lost. Scattered data would be gone.
    """
    client = ambient_client()
    if client is None:
        return DataNode(key, shipped)
    pickled = cloudpickle.dumps(shipped)
    largest_graph = parse_bytes(dask.config.get("distributed.admin.large-graph-warning-threshold"))
    piece_bytes = max(int(PIECE_SHARE * largest_graph), 1)
    if len(pickled) <= piece_bytes:
        return DataNode(key, shipped)
    pieces = []
    for start in range(0, len(pickled), piece_bytes):
        piece = pickled[start : start + piece_bytes]
        pieces.append(client.submit(bytes, piece, key=(f"mclogit-pickle-{shipped.token}", start)))
    # The task holds the futures themselves, so they last as long as any graph that is made from this one.
    return Task(key, _unpickle, *pieces)


def _unpickle(*pieces: bytes) -> Shipped:
    return pickle.loads(b"".join(pieces))
