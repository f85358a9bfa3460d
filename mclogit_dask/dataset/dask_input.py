"""Dask collections as graphs of chunks, with the rows of X, y and the sample weights lined up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeIs, cast
from uuid import uuid4

import dask
import numpy as np
import scipy.sparse as sp
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from ..execution.executor import Graph
from .dask_arrays import (
    LazyArray,
    Lengths,
    known_lengths,
    merged_lengths,
    with_chunks_checked,
    with_lengths,
    with_whole_rows,
)
from .dask_frames import Frame, with_columns_pruned
from .dask_graphs import FEWEST_CHUNKS, streamlined
from .sparse_input import checked_csr
from .validation import LengthError, read_chunk

type Lazy = LazyArray | Frame
# X, y or the sample weights as the user gave them: lazy, any container in memory, a single number or None.
type Input = Any


def is_lazy(data: object) -> bool:
    return dask.is_dask_collection(data)


def is_frame(data: object) -> TypeIs[Frame]:
    """Whether a Dask collection is a frame or a series. Asking so avoids the slow import of `dask.dataframe`."""
    return hasattr(data, "divisions")


def in_row_chunks(data: Lazy) -> Lazy:
    """A Dask array with whole rows in each chunk; a frame as it is."""
    return data if is_frame(data) else with_whole_rows(data)


def in_memory(inputs: list[Input]) -> list[Input]:
    """The inputs, with those that are lazy computed."""
    if not any(map(is_lazy, inputs)):
        return inputs
    inputs = [with_chunks_checked(data) if is_lazy(data) else data for data in inputs]
    # Optimising prunes a frame's columns, but drops an array's annotations.
    only_frames = all(is_frame(data) for data in inputs if is_lazy(data))
    return list(dask.compute(*inputs, traverse=False, optimize_graph=only_frames))


def chunk_graphs(X: Lazy, y: Input, sample_weight: Input) -> Iterator[Graph]:
    """Graphs whose items are the input's validated chunks, to be tried in order.

    If the chunks' lengths are unknown, the first graph guesses that the inputs are all cut alike, and computing it
    raises `LengthError` if they are not. The last graph is right, unless the inputs really differ in length.
    """
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array as X, but it has {X.ndim} dimensions. Reshape your data.")
    X, y, sample_weight = _pruned([X, y, sample_weight])
    X = in_row_chunks(X)
    companions = [y, sample_weight]  # Each has a value for every row of X, or is a constant.
    lengths = _known_lengths(X)

    if lengths and all(map(_has_known_length, companions)):
        assert not is_frame(X)
        if len(lengths) > 2 * FEWEST_CHUNKS:
            lengths = merged_lengths(X, lengths)
            X = with_lengths(X, lengths)
    else:
        if all(_is_constant(data) or is_lazy(data) for data in companions):
            as_cut = [data if _is_constant(data) else in_row_chunks(data) for data in companions]
            yield from _paired_graph(X, as_cut, lengths=())
        # There was no guess, or it was wrong. Labels and weights are small, so they can be cut in memory to match X.
        companions = in_memory(companions)
        lengths = lengths or _counted_lengths(X)

    _require_lengths(companions, n_rows=sum(lengths))
    companions = [with_lengths(data, lengths) if is_lazy(data) else data for data in companions]
    yield from _paired_graph(X, companions, lengths)


def _pruned(inputs: list[Input]) -> list[Input]:
    """The inputs, reading only the columns that they use.

    If one is a lazy array they stay as they are, because it may share a frame's tasks.
    """
    lazy = [data for data in inputs if is_lazy(data)]
    if not all(map(is_frame, lazy)):
        return inputs
    frames = iter(with_columns_pruned(lazy))
    return [next(frames) if is_lazy(data) else data for data in inputs]


def _require_lengths(companions: list[Input], n_rows: int) -> None:
    for name, data in zip(("y", "sample_weight"), companions, strict=True):
        if not _is_constant(data) and _length(data) != n_rows:
            raise LengthError(
                f"Found inconsistent numbers of samples: X has {n_rows} rows "
                f"but {name} has {_length(data)}. Pass one value per row."
            )


@dataclass(frozen=True)
class _ChunkArguments:
    """One input, as an argument for the task that reads each chunk."""

    arguments: list[object]
    graph: HighLevelGraph | None = None  # The tasks that the arguments refer to, if the input is lazy.


def _paired_graph(X: Lazy, companions: list[Input], lengths: Lengths) -> Iterator[Graph]:
    """Yield the graph that reads each chunk of X with the same chunk of y and the weights, if they have as many.

    `lengths` says where to cut the companions that are in memory.
    """
    inputs = [_lazy_arguments(X)]
    n_chunks = len(inputs[0].arguments)
    for data in companions:
        if _is_constant(data):
            inputs.append(_ChunkArguments([data] * n_chunks))
        elif is_lazy(data):
            inputs.append(_lazy_arguments(data))
        else:
            inputs.append(_sliced_arguments(data, lengths))
    if any(len(source.arguments) != n_chunks for source in inputs):
        return

    name = f"mclogit-read-{uuid4().hex}"
    reads: dict[Key, Task] = {}
    for number in range(n_chunks):
        key = (name, number)
        arguments = [source.arguments[number] for source in inputs]
        reads[key] = Task(key, read_chunk, number, *arguments)
    below = HighLevelGraph.merge(*(source.graph for source in inputs if source.graph is not None))
    layers = {**below.layers, name: reads}
    dependencies = {**below.dependencies, name: set(below.layers)}
    yield streamlined(HighLevelGraph(layers, dependencies), list(reads))


def _lazy_arguments(data: Lazy) -> _ChunkArguments:
    if is_frame(data):
        partitions = _delayed_chunks(data)
        graph = partitions[0].dask  # All the partitions share it.
        return _ChunkArguments([TaskRef(partition.key) for partition in partitions], graph)
    keys = flatten(data.__dask_keys__())
    return _ChunkArguments([TaskRef(key) for key in keys], cast(HighLevelGraph, data.__dask_graph__()))


def _sliced_arguments(data: Input, lengths: Lengths) -> _ChunkArguments:
    if sp.issparse(data):
        data = checked_csr(data, "y")
    elif hasattr(data, "iloc"):
        data = data.iloc  # So that pandas slices by position.
    boundaries = np.cumsum([0, *lengths])
    return _ChunkArguments([DataNode(None, data[start:stop]) for start, stop in pairwise(boundaries)])


def _delayed_chunks(data: Lazy) -> list[Delayed]:
    # Optimising would merge a frame's partitions by the columns it keeps, so differently for X and y.
    chunks = data.to_delayed(optimize_graph=False)
    return chunks if is_frame(data) else list(chunks.ravel())


def _is_constant(data: Input) -> bool:
    return data is None or np.isscalar(data)


def _length(data: Input) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def _has_known_length(data: Input) -> bool:
    return not is_lazy(data) or _known_lengths(data) is not None


def _known_lengths(data: Lazy) -> Lengths | None:
    return None if is_frame(data) else known_lengths(data)


def _counted_lengths(X: Lazy) -> Lengths:
    """The rows in each chunk, at the price of computing every chunk."""
    counts = [dask.delayed(_length)(chunk) for chunk in _delayed_chunks(X)]
    return dask.compute(*counts)
