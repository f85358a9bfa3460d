"""Run column functions over a pandas or Dask frame, a chunk of rows at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from .values import family, to_arrow

if TYPE_CHECKING:  # Dask's collections are slow to import, and a pandas frame needs none of them.
    import dask.array as da
    import dask.dataframe as dd

# A chunk's temporaries are a small multiple of its widest column, and its output has one cell per column.
CHUNK_BYTES = 2**24
CHUNK_CELLS = 2**24
CHUNK_ROWS = 250_000
# The size of a column's cells is estimated from about this many of them.
SAMPLED_CELLS = 100
# Each task adds up the statistics of at most this many others.
FAN_IN = 4

type Frame = pd.DataFrame | dd.DataFrame
type Features = np.ndarray | sparse.csr_array


@dataclass(frozen=True)
class ColumnFunction[Result]:
    """A function to `apply` to each chunk of the named `column`, which it gets as an Arrow array."""

    column: Hashable
    apply: Callable[[pa.Array], Result]


@contextmanager
def naming_column(column: Hashable) -> Iterator[None]:
    """Put the column's name in front of any complaint about its values."""
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        raise ValueError(f"Cannot encode column {column!r}: {error}") from None


def sum_statistics[Result](frame: Frame, functions: Sequence[ColumnFunction[Result]]) -> list[Result]:
    """For each function, its results on all chunks added up with `+`. All functions share one pass."""
    if not functions:
        return []
    if isinstance(frame, pd.DataFrame):
        return _sum_in_memory(frame, functions)
    return _sum_over_partitions(frame, functions)


def encode(
    frame: Frame, functions: Sequence[ColumnFunction[Features]], n_features: int, is_sparse: bool
) -> Features | da.Array:
    """The functions' features side by side, float32 (n_rows, n_features).

    A Dask frame gives a lazy array with one chunk per partition.
    """
    encode_rows: Callable[[pd.DataFrame], Features]
    if is_sparse:
        encode_rows = partial(_encode_sparse, functions=functions)
    else:
        encode_rows = partial(_encode_dense, functions=functions, n_features=n_features)
    if isinstance(frame, pd.DataFrame):
        return encode_rows(frame)
    import dask.array as da
    from dask import delayed

    # As a task of its own, the function and its vocabularies are in the graph once, not once per partition.
    shared_function = delayed(encode_rows, traverse=False)
    meta = sparse.csr_array((0, 0), dtype=np.float32) if is_sparse else np.empty((0, 0), np.float32)
    # Optimising fuses partitions according to the columns kept, and labels would no longer line up.
    partitions = frame.to_delayed(optimize_graph=False)
    chunks = [delayed(operator.call)(shared_function, partition) for partition in partitions]
    return da.concatenate([da.from_delayed(chunk, (np.nan, n_features), meta=meta) for chunk in chunks])


def _sum_in_memory[Result](frame: pd.DataFrame, functions: Sequence[ColumnFunction[Result]]) -> list[Result]:
    columns = [function.column for function in functions]
    return reduce(partial(_add_statistics, columns), _results_by_chunk(frame, functions))


def _sum_over_partitions[Result](frame: dd.DataFrame, functions: Sequence[ColumnFunction[Result]]) -> list[Result]:
    from dask import bag, delayed

    from ..execution.cluster_probe import require_package
    from ..execution.context import ambient_client

    client = ambient_client()
    if client:
        require_package(client, client.nthreads())
    columns = [function.column for function in functions]
    distinct_columns = list(dict.fromkeys(columns))
    shared_function = delayed(partial(_sum_in_memory, functions=functions), traverse=False)
    partitions = frame[distinct_columns].to_delayed()
    statistics = bag.from_delayed([delayed(_as_bag_partition)(shared_function, rows) for rows in partitions])
    total = statistics.fold(partial(_add_statistics, columns), split_every=FAN_IN)
    # As a delayed value it runs where the frame would, rather than in the processes that a bag starts.
    return total.to_delayed().compute()


def _as_bag_partition[Result](function: Callable[[pd.DataFrame], Result], rows: pd.DataFrame) -> list[Result]:
    """The function's result as a bag's partition, which is a list of items."""
    return [function(rows)]


def _add_statistics[Result](columns: Sequence[Hashable], *chunks: list[Result]) -> list[Result]:
    """Add up the statistics of several chunks, each a list with one item for each of the `columns`."""
    sums = []
    for column, *statistics in zip(columns, *chunks, strict=True):
        with naming_column(column):
            sums.append(reduce(operator.add, statistics))
    return sums


def _encode_sparse(frame: pd.DataFrame, functions: Sequence[ColumnFunction[Features]]) -> sparse.csr_array:
    chunks = []
    for results in _results_by_chunk(frame, functions):
        chunks.append(sparse.hstack([sparse.csr_array(result) for result in results], "csr"))
    return sparse.vstack(chunks, "csr")


def _encode_dense(frame: pd.DataFrame, functions: Sequence[ColumnFunction[Features]], n_features: int) -> np.ndarray:
    features = np.empty((len(frame), n_features), np.float32)
    start = 0
    for results in _results_by_chunk(frame, functions):
        stop = start + results[0].shape[0]
        np.concatenate([_as_dense(result) for result in results], axis=1, out=features[start:stop])
        start = stop
    return features


def _as_dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def _results_by_chunk[Result](
    frame: pd.DataFrame, functions: Sequence[ColumnFunction[Result]]
) -> Iterator[list[Result]]:
    """For each chunk, the result of each function. A frame without rows is one empty chunk."""
    columns = {function.column: frame[function.column] for function in functions}
    rows_within_bytes = min(_chunk_rows(column) for column in columns.values())
    chunk_rows = min(rows_within_bytes, CHUNK_CELLS // len(columns))
    for start in range(0, max(len(frame), 1), chunk_rows):
        results = []
        for function in functions:
            with naming_column(function.column):
                cells = columns[function.column].iloc[start : start + chunk_rows]
                results.append(function.apply(to_arrow(cells)))
        yield results


def _chunk_rows(column: pd.Series) -> int:
    """How many of the column's cells fit in `CHUNK_BYTES`, up to `CHUNK_ROWS`."""
    has_small_cells = column.dtype.kind in "biufmM"  # booleans, numbers, durations and dates
    if has_small_cells or len(column) <= SAMPLED_CELLS:
        return CHUNK_ROWS
    with naming_column(column.name):
        sample = to_arrow(column.iloc[:: len(column) // SAMPLED_CELLS])
        sample_bytes = max(sample.nbytes, 1)
        if family(sample) == "list":
            # Even pixels of one byte each are summed as float64.
            sample_bytes = max(sample_bytes, 8 * len(sample.flatten()))
    return int(np.clip(CHUNK_BYTES * len(sample) // sample_bytes, 1, CHUNK_ROWS))
