"""Dask collections as graphs of chunks, with the rows of X, y and the weights lined up."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import isnan
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from ..execution.executor import Graph
from .chunk import LengthError, read_chunk
from .dask_frames import with_columns_pruned
from .dask_graphs import FEWEST_CHUNKS, streamlined
from .sparse_input import checked_csr

# Every chunk costs the scheduler a few milliseconds, so smaller ones are merged as soon as they are made.
SMALLEST_CHUNK_BYTES = 8e6
SMALLEST_SPARSE_ROWS = 2000  # Dask does not know a sparse chunk's bytes


def is_lazy(data: Any) -> bool:
    return dask.is_dask_collection(data)


def is_frame(data: Any) -> bool:
    return hasattr(data, "divisions")


def in_row_chunks(data: Any) -> Any:
    """A Dask array with whole rows in each chunk; a frame as it is."""
    if is_frame(data) or data.ndim == 1 or data.numblocks[1] == 1:
        return data
    return _with_chunks_checked(data).rechunk({1: -1})


def in_memory(inputs: list[Any]) -> list[Any]:
    """The inputs, with those that are lazy computed."""
    if not any(map(is_lazy, inputs)):
        return inputs
    inputs = [_with_chunks_checked(data) for data in inputs]
    # Optimising prunes a frame's columns, but drops an array's annotations.
    only_frames = all(is_frame(data) for data in inputs if is_lazy(data))
    return list(dask.compute(*inputs, traverse=False, optimize_graph=only_frames))


def chunk_graphs(X: Any, y: Any, sample_weight: Any) -> Iterator[Graph]:
    """Ways to cut the input into chunks, cheapest first. The last is right, or raises `LengthError`."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array as X, but it has {X.ndim} dimensions. Reshape your data.")
    X, *columns = _pruned([X, y, sample_weight])
    X = in_row_chunks(X)
    lengths = _known_lengths(X)
    if lengths and len(lengths) > 2 * FEWEST_CHUNKS and all(map(_has_length, columns)):
        rows = SMALLEST_SPARSE_ROWS if sp.issparse(X._meta) else SMALLEST_CHUNK_BYTES * len(X) / (X.nbytes + 1)
        lengths = _merged(lengths, min(rows, len(X) / FEWEST_CHUNKS))
        X = _rechunked(X, lengths)
    if not (lengths and all(map(_has_length, columns))):
        if all(_is_constant(c) or is_lazy(c) for c in columns):
            yield from _graphs(X, [c if _is_constant(c) else in_row_chunks(c) for c in columns], None)
        columns = in_memory(columns)
        lengths = lengths or dask.compute(*(dask.delayed(_length)(chunk) for chunk in _delayed(X)))
    for name, column in zip(("y", "sample_weight"), columns, strict=True):
        if not _is_constant(column) and _length(column) != sum(lengths):
            raise LengthError(
                f"Found inconsistent numbers of samples: X has {sum(lengths)} rows "
                f"but {name} has {_length(column)}. Pass one value per row."
            )
    yield from _graphs(X, [_rechunked(c, lengths) if is_lazy(c) else c for c in columns], lengths)


def _pruned(inputs: list[Any]) -> list[Any]:
    """The inputs, reading only the columns that they use. An array may share a frame's tasks as they are."""
    lazy = [data for data in inputs if is_lazy(data)]
    if not all(map(is_frame, lazy)):
        return inputs
    frames = iter(with_columns_pruned(lazy))
    return [next(frames) if is_lazy(data) else data for data in inputs]


def _graphs(X: Any, columns: list[Any], lengths: Any) -> Iterator[Graph]:
    """One graph, or none if the columns come in other numbers of chunks than X."""
    input_graphs = []

    def chunks(data: Any) -> list[Any]:
        if not is_lazy(data):
            rows = checked_csr(data, "y") if sp.issparse(data) else getattr(data, "iloc", data)
            return [DataNode(None, rows[start:stop]) for start, stop in pairwise(np.cumsum([0, *lengths]))]
        if is_frame(data):
            partitions = _delayed(data)
            input_graphs.append(partitions[0].dask)
            return [TaskRef(partition.key) for partition in partitions]
        input_graphs.append(data.__dask_graph__())
        return [TaskRef(key) for key in flatten(data.__dask_keys__())]

    name = f"mclogit-read-{uuid4().hex}"
    rows = chunks(X)
    others = [[column] * len(rows) if _is_constant(column) else chunks(column) for column in columns]
    if all(len(other) == len(rows) for other in others):
        inputs = enumerate(zip(rows, *others, strict=True))
        reads: dict[Key, Task] = {(name, i): Task((name, i), read_chunk, i, *pieces) for i, pieces in inputs}
        below = HighLevelGraph.merge(*input_graphs)
        graph = HighLevelGraph({**below.layers, name: reads}, {**below.dependencies, name: set(below.layers)})
        yield streamlined(graph, list(reads))


def _rechunked(data: Any, lengths: Any) -> Any:
    data = in_row_chunks(data)
    if data.chunks[0] == tuple(lengths):
        return data
    return _with_chunks_checked(data).rechunk({0: tuple(lengths)}, method="tasks")  # A shuffle would use the disk.


def _with_chunks_checked(data: Any) -> Any:
    """A sparse Dask array whose chunks SciPy can safely cut and join; anything else as it is."""
    if not (is_lazy(data) and sp.issparse(getattr(data, "_meta", None))):
        return data
    return data.map_blocks(partial(checked_csr, name="A chunk of the input"), meta=data._meta.tocsr())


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
