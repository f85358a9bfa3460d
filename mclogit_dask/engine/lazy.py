"""Dask collections as graphs of parts, with the rows of X, y and the weights lined up."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import isnan
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp
from dask._task_spec import convert_legacy_graph
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef

from .executor import Graph
from .parts import LengthError, read_part

# Every chunk costs the scheduler a few milliseconds, so smaller ones are merged as soon as they are made.
SMALLEST_CHUNK_BYTES = 8e6
SMALLEST_SPARSE_ROWS = 2000  # Dask does not know a sparse chunk's bytes
FEWEST_PARTS = 32  # merging and fusing leave at least this many tasks to run side by side


def is_lazy(data: Any) -> bool:
    return dask.is_dask_collection(data)


def is_frame(data: Any) -> bool:
    return hasattr(data, "divisions")


def in_row_chunks(data: Any) -> Any:
    """A Dask array with whole rows in each chunk; a frame as it is."""
    if is_frame(data) or data.ndim == 1 or data.numblocks[1] == 1:
        return data
    return data.rechunk({1: -1})


def part_graphs(X: Any, y: Any, sample_weight: Any) -> Iterator[Graph]:
    """Ways to cut the input into parts, cheapest first. The last is right, or raises `LengthError`."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array as X, but it has {X.ndim} dimensions. Reshape your data.")
    X, columns = in_row_chunks(X), [y, sample_weight]
    lengths = _known_lengths(X)
    if lengths and len(lengths) > 2 * FEWEST_PARTS and all(map(_has_length, columns)):
        rows = SMALLEST_SPARSE_ROWS if sp.issparse(X._meta) else SMALLEST_CHUNK_BYTES * len(X) / (X.nbytes + 1)
        lengths = _merged(lengths, min(rows, len(X) / FEWEST_PARTS))
        X = _rechunked(X, lengths)
    if not (lengths and all(map(_has_length, columns))):
        if all(_is_constant(c) or is_lazy(c) for c in columns):
            yield from _graphs(X, [c if _is_constant(c) else in_row_chunks(c) for c in columns], None)
        columns = list(dask.compute(*columns, traverse=False))
        lengths = lengths or dask.compute(*(dask.delayed(_length)(chunk) for chunk in _delayed(X)))
    for name, column in zip(("y", "sample_weight"), columns, strict=True):
        if not _is_constant(column) and _length(column) != sum(lengths):
            raise LengthError(
                f"Found inconsistent numbers of samples: X has {sum(lengths)} rows "
                f"but {name} has {_length(column)}. Pass one value per row."
            )
    yield from _graphs(X, [_rechunked(c, lengths) if is_lazy(c) else c for c in columns], lengths)


def _graphs(X: Any, columns: list[Any], lengths: Any) -> Iterator[Graph]:
    """One graph, or none if the columns come in other numbers of chunks than X."""
    tasks: dict[Any, Any] = {}

    def chunks(data: Any) -> list[Any]:
        if not is_lazy(data):
            rows = data.tocsr() if sp.issparse(data) else getattr(data, "iloc", data)
            return [DataNode(None, rows[start:stop]) for start, stop in pairwise(np.cumsum([0, *lengths]))]
        if is_frame(data):
            partitions = _delayed(data)
            tasks.update(partitions[0].dask)
            return [TaskRef(partition.key) for partition in partitions]
        tasks.update(data.__dask_graph__())
        return [TaskRef(key) for key in flatten(data.__dask_keys__())]

    name, rows = f"mclogit-read-{uuid4().hex}", chunks(X)
    others = [[column] * len(rows) if _is_constant(column) else chunks(column) for column in columns]
    if all(len(other) == len(rows) for other in others):
        inputs = enumerate(zip(rows, *others, strict=True))
        parts = {(name, i): Task((name, i), read_part, i, *pieces) for i, pieces in inputs}
        yield Graph(_streamlined(tasks | parts, list(parts)), list(parts))


def _streamlined(tasks: dict[Any, Any], outputs: list[Any]) -> dict[Any, Any]:
    """Only the tasks that `outputs` need. If those are many, each is fused with its private work."""
    tasks = convert_legacy_graph(tasks)
    users: dict[Any, Any] = {}
    for output in outputs:
        pending = [output]
        while pending:
            key = pending.pop()
            if key in tasks and users.get(key) not in (output, "several"):
                users[key] = "several" if key in users else output
                pending.extend(tasks[key].dependencies)
    if len(outputs) < FEWEST_PARTS:
        return {key: tasks[key] for key in users}
    work = defaultdict(list)
    for key, user in users.items():
        work[user].append(tasks[key])
    shared = {task.key: task for task in work.pop("several", ())}
    return shared | {output: Task.fuse(*own) for output, own in work.items()}


def _rechunked(data: Any, lengths: Any) -> Any:
    return in_row_chunks(data).rechunk({0: tuple(lengths)}, method="tasks")  # a shuffle would go through disk


def _delayed(data: Any) -> list[Any]:
    # Optimising would merge a frame's partitions by the columns it keeps, so differently for X and y.
    chunks = data.to_delayed(optimize_graph=False)
    return chunks if is_frame(data) else list(chunks.ravel())


def _is_constant(data: Any) -> bool:
    return data is None or np.isscalar(data)


def _length(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def _has_length(data: Any) -> bool:
    return not is_lazy(data) or _known_lengths(data) is not None


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    return None if is_frame(data) or any(map(isnan, data.chunks[0])) else data.chunks[0]


def _merged(lengths: tuple[int, ...], rows: float) -> tuple[int, ...]:
    merged = [0]
    for length in lengths:
        if merged[-1] and merged[-1] + length > rows:
            merged.append(0)
        merged[-1] += length
    return tuple(merged)
