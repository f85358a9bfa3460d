"""Cutting and joining the chunks of a Dask array."""

from __future__ import annotations

from functools import partial
from math import isnan
from typing import TYPE_CHECKING

import scipy.sparse as sp

from .dask_graphs import FEWEST_CHUNKS
from .sparse_input import checked_csr

if TYPE_CHECKING:
    import dask.array as da

type LazyArray = da.Array
type Lengths = tuple[int, ...]  # The number of rows in each chunk.

# Every chunk costs the scheduler a few milliseconds, so smaller ones are merged as soon as they are made.
SMALLEST_CHUNK_BYTES = 8e6
# Dask does not know a sparse chunk's bytes, so its rows are counted instead.
SMALLEST_SPARSE_ROWS = 2000


def is_sparse_array(data: object) -> bool:
    """Whether `data` is a Dask array whose chunks are SciPy's sparse matrices."""
    return sp.issparse(getattr(data, "_meta", None))


def known_lengths(array: LazyArray) -> Lengths | None:
    """The rows in each chunk, or None if Dask does not know them, as for an array that was made from a frame."""
    lengths = array.chunks[0]
    return None if any(map(isnan, lengths)) else lengths


def with_chunks_checked(array: LazyArray) -> LazyArray:
    """The same array. Sparse chunks become CSR with checked indices, which SciPy can safely cut and join."""
    if not is_sparse_array(array):
        return array
    return array.map_blocks(partial(checked_csr, name="A chunk of the input"), meta=array._meta.tocsr())


def with_whole_rows(array: LazyArray) -> LazyArray:
    """The same array, with all the columns in each chunk."""
    if array.ndim == 1 or array.numblocks[1] == 1:
        return array
    return with_chunks_checked(array).rechunk({1: -1})


def with_lengths(array: LazyArray, lengths: Lengths) -> LazyArray:
    """The same array, in chunks that have these numbers of whole rows."""
    array = with_whole_rows(array)
    if array.chunks[0] == lengths:
        return array
    return with_chunks_checked(array).rechunk({0: lengths}, method="tasks")  # A shuffle would use the disk.


def merged_lengths(X: LazyArray, lengths: Lengths) -> Lengths:
    """The lengths of X's chunks once small neighbours are merged. Enough chunks remain to run side by side."""
    if is_sparse_array(X):
        worthwhile_rows: float = SMALLEST_SPARSE_ROWS
    else:
        worthwhile_rows = SMALLEST_CHUNK_BYTES * len(X) / (X.nbytes + 1)  # An empty array has no bytes.
    most_rows = min(worthwhile_rows, len(X) / FEWEST_CHUNKS)

    merged = [0]
    for length in lengths:
        if merged[-1] > 0 and merged[-1] + length > most_rows:
            merged.append(0)
        merged[-1] += length
    return tuple(merged)
