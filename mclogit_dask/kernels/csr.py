"""The arrays of a CSR matrix as kernels take them, and moving their entries about."""

from typing import NamedTuple

import numpy as np

from .jit import kernel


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
def count_columns(X: Csr, counts: np.ndarray) -> None:
    """Add each column's number of entries to `counts`."""
    for at in range(X.indptr[0], X.indptr[-1]):
        counts[np.uint32(X.indices[at])] += 1


@kernel
def append_to_columns(X: Csr, first_row: int, transposed: Csr) -> None:
    """Enter these rows into a transposed matrix, whose `indptr` holds each column's next free place and moves on."""
    for row in range(len(X.indptr) - 1):
        for at in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            column = np.uint32(X.indices[at])
            place = np.uintp(transposed.indptr[column])
            transposed.indices[place] = first_row + row
            transposed.data[place] = X.data[at]
            transposed.indptr[column] += 1
