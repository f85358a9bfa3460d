"""Run column functions over a pandas or Dask frame, a block of rows at a time."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .values import family, to_arrow

# A block's temporaries are a small multiple of its widest column, and its output has one cell per column.
CHUNK_BYTES = 2**24
CHUNK_CELLS = 2**24
CHUNK_ROWS = 250_000
FAN_IN = 4

# A column's name, and a function of its values as an Arrow array.
Job = tuple[Hashable, Callable[..., Any]]


@contextmanager
def blaming(column: Hashable) -> Iterator[None]:
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        raise ValueError(f"Cannot encode column {column!r}: {error}") from None


def summarise(frame: Any, jobs: dict[Any, Job]) -> dict[Any, Any]:
    """Under each job's key, its results on all blocks added up with `+`. All jobs share one pass."""
    if not jobs:
        return {}
    run = _summarise if isinstance(frame, pd.DataFrame) else _summarise_partitions
    return dict(zip(jobs, run(frame, list(jobs.values())), strict=True))


def _summarise_partitions(frame: Any, jobs: Sequence[Job]) -> list[Any]:
    from dask import bag, delayed

    from ..execution.cluster_probe import require_package
    from ..execution.context import ambient_client

    if client := ambient_client():
        require_package(client, client.nthreads())
    columns = [column for column, _ in jobs]
    shared = delayed(partial(_summarise, jobs=jobs), traverse=False)
    partitions = frame[list(dict.fromkeys(columns))].to_delayed()
    summaries = bag.from_delayed([delayed(_alone)(shared, partition) for partition in partitions])
    total = summaries.fold(partial(_add, columns), split_every=FAN_IN)
    # As a delayed value it runs where the frame would, rather than in the processes that a bag starts.
    return total.to_delayed().compute()


def _alone(function: Callable[[pd.DataFrame], list[Any]], partition: pd.DataFrame) -> list[list[Any]]:
    """A bag's partition that holds the one result."""
    return [function(partition)]


def encode(frame: Any, jobs: Sequence[Job], width: int, is_sparse: bool) -> Any:
    """The jobs' features side by side: a matrix, or a lazy array with one chunk per partition."""
    if isinstance(frame, pd.DataFrame):
        return _encode(frame, jobs, width, is_sparse)
    import dask.array as da
    from dask import delayed

    shared = delayed(partial(_encode, jobs=jobs, width=width, is_sparse=is_sparse), traverse=False)
    meta = sparse.csr_array((0, 0), dtype=np.float32) if is_sparse else np.empty((0, 0), np.float32)
    # Optimising fuses partitions according to the columns kept, and labels would no longer line up.
    chunks = [delayed(operator.call)(shared, part) for part in frame.to_delayed(optimize_graph=False)]
    return da.concatenate([da.from_delayed(chunk, (np.nan, width), meta=meta) for chunk in chunks])


def _summarise(frame: pd.DataFrame, jobs: Sequence[Job]) -> list[Any]:
    return reduce(partial(_add, [column for column, _ in jobs]), _run(frame, jobs))


def _add(columns: Sequence[Hashable], *results: list[Any]) -> list[Any]:
    sums = []
    for column, *summaries in zip(columns, *results, strict=True):
        with blaming(column):
            sums.append(reduce(operator.add, summaries))
    return sums


def _encode(frame: pd.DataFrame, jobs: Sequence[Job], width: int, is_sparse: bool) -> Any:
    if is_sparse:
        blocks = [sparse.hstack(list(map(sparse.csr_array, parts)), "csr") for parts in _run(frame, jobs)]
        return sparse.vstack(blocks, "csr")
    features, start = np.empty((len(frame), width), np.float32), 0
    for parts in _run(frame, jobs):
        stop = start + parts[0].shape[0]
        np.concatenate([part.toarray() if sparse.issparse(part) else part for part in parts], 1, features[start:stop])
        start = stop
    return features


def _run(frame: pd.DataFrame, jobs: Sequence[Job]) -> Iterator[list[Any]]:
    """The jobs' results, block by block. A frame without rows is one empty block."""
    columns = {name: frame[name] for name, _ in jobs}
    n_rows = min(CHUNK_CELLS // len(columns), *map(_chunk_rows, columns.values()))
    for start in range(0, max(len(frame), 1), n_rows):
        results = []
        for name, function in jobs:
            with blaming(name):
                results.append(function(to_arrow(columns[name].iloc[start : start + n_rows])))
        yield results


def _chunk_rows(column: pd.Series) -> int:
    if len(column) <= 100 or column.dtype.kind in "biufmM":
        return CHUNK_ROWS
    with blaming(column.name):
        sample = to_arrow(column.iloc[:: len(column) // 100])
        # Pixels of one byte each are summed as float64.
        size = max(sample.nbytes, 8 * len(sample.flatten()) if family(sample) == "list" else 1)
    return int(np.clip(CHUNK_BYTES * len(sample) // size, 1, CHUNK_ROWS))
