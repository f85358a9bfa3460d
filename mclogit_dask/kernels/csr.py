"""The arrays of a CSR matrix as kernels take them, and moving their entries about."""

from typing import NamedTuple

import numpy as np

from .arrays import aligned_empty
from .jit import borrowing_kernel, borrowing_step, kernel
from .simd import REGISTER_BYTES, Lanes, lanes, load, prefetch, store

LINE_BYTES = 64
CACHE_BYTES = 2**21
REGISTERS_PER_LINE = LINE_BYTES // REGISTER_BYTES


class Csr(NamedTuple):
    """Row i has the entries `indptr[i]:indptr[i + 1]`."""

    indptr: np.ndarray  # int64. It need not start at zero.
    indices: np.ndarray  # int32
    data: np.ndarray


RowArrays = np.ndarray | Csr  # Dense or CSR rows, as a kernel takes them.


@kernel
def take_rows(X: Csr, rows: np.ndarray) -> Csr:
    """A copy of the rows with these numbers."""
    indptr = np.empty(len(rows) + 1, np.int64)
    indptr[0] = 0
    for i, row in enumerate(rows):
        indptr[i + 1] = indptr[i] + X.indptr[row + 1] - X.indptr[row]
    indices = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1], X.data.dtype)
    for i, row in enumerate(rows):
        source = np.uintp(X.indptr[row])
        target = np.uintp(indptr[i])
        for offset in range(np.uintp(indptr[i + 1] - indptr[i])):
            indices[target + offset] = X.indices[source + offset]
            data[target + offset] = X.data[source + offset]
    return Csr(indptr, indices, data)


@kernel
def split_off_full(X: Csr, n_full: int) -> tuple[Csr, np.ndarray]:
    """Copies of the rows without their last `n_full` entries, and of those entries' values as (rows, n_full)."""
    n_rows = len(X.indptr) - 1
    indptr = X.indptr - X.indptr[0] - n_full * np.arange(n_rows + 1)
    indices = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1], X.data.dtype)
    full = np.empty((n_rows, n_full), X.data.dtype)
    for row in range(n_rows):
        source = np.uintp(X.indptr[row])
        target = np.uintp(indptr[row])
        n_others = np.uintp(indptr[row + 1] - indptr[row])
        for offset in range(n_others):
            indices[target + offset] = X.indices[source + offset]
            data[target + offset] = X.data[source + offset]
        for column in range(np.uintp(n_full)):
            full[row, column] = X.data[source + n_others + column]
    return Csr(indptr, indices, data), full


@borrowing_kernel
def count_columns(X: Csr, counts: np.ndarray) -> None:
    """Add each column's number of entries to `counts`."""
    for at in range(X.indptr[0], X.indptr[-1]):
        counts[np.uint32(X.indices[at])] += 1


@borrowing_kernel
def append_to_columns(X: Csr, first_row: int, transposed: Csr) -> None:
    """Enter these rows into a transposed matrix, whose `indptr` holds each column's next free place and moves on."""
    for row in range(len(X.indptr) - 1):
        for at in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            column = np.uint32(X.indices[at])
            place = np.uintp(transposed.indptr[column])
            transposed.indices[place] = first_row + row
            transposed.data[place] = X.data[at]
            transposed.indptr[column] += 1


@kernel
def with_room(array: np.ndarray, size: int) -> np.ndarray:
    """The array itself if it has at least this size, or else a longer copy."""
    if size <= len(array):
        return array
    longer = np.empty(max(size, 2 * len(array)), array.dtype)
    for at in range(len(array)):
        longer[at] = array[at]
    return longer


@borrowing_step
def entries(X: Csr, row: int) -> range:
    """Unsigned, which spares each access Numba's check for a negative index."""
    return range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1]))


@borrowing_step
def row_times_lanes(X: Csr, row: int, W: np.ndarray, start: Lanes) -> Lanes:
    """start + X[row] @ W, for a W (features, lanes) that has a vector for each feature."""
    n_lanes = lanes(start)
    # Two sums, so that each multiply-add need not wait for the last.
    even = start
    odd = start * 0.0
    at = np.uintp(X.indptr[row])
    stop = np.uintp(X.indptr[row + 1])
    while at + np.uintp(1) < stop:
        even += load(W, X.indices[at] * n_lanes, n_lanes, start) * X.data[at]
        odd += load(W, X.indices[at + np.uintp(1)] * n_lanes, n_lanes, start) * X.data[at + np.uintp(1)]
        at += np.uintp(2)
    if at < stop:
        even += load(W, X.indices[at] * n_lanes, n_lanes, start) * X.data[at]
    return even + odd


@borrowing_step
def add_row_times_lanes(X: Csr, row: int, factors: Lanes, W: np.ndarray) -> None:
    """W += outer(X[row], factors)"""
    n_lanes = lanes(factors)
    for at in entries(X, row):
        place = X.indices[at] * n_lanes
        store(W, place, n_lanes, load(W, place, n_lanes, factors) + factors * X.data[at])


@borrowing_step
def prefetch_lanes(X: Csr, row: int, W: np.ndarray) -> None:
    """Ask for the vectors of W that a later row will need, unless all of W stays in cache anyway."""
    if W.size * W.itemsize > CACHE_BYTES:
        for at in entries(X, row):
            prefetch(W, X.indices[at] * (LINE_BYTES // W.itemsize))


def empty_lines(n_lines: int, dtype: np.dtype) -> np.ndarray:
    """Room for so many vectors. It comes from NumPy, whose huge pages make random reads much cheaper than Numba's."""
    return aligned_empty((n_lines * LINE_BYTES // dtype.itemsize,), dtype)
