"""Dense and CSR matrices with the same operations, so that nothing above asks which it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .hashing import hash_csr_rows
from .jit import kernel
from .matmul import add_scaled, dot, matmul
from .simd import REGISTER_BYTES, lanes, load, prefetch, store, zeros

STRIP_REGISTERS = 128 // REGISTER_BYTES
LOOKAHEAD = 12  # non-zeros between asking for a row of weights and using it


@dataclass
class DenseRows:
    values: np.ndarray  # (n, d), C-contiguous

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def stored(self) -> int:
        return self.values.size

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __getitem__(self, rows: slice | np.ndarray) -> "DenseRows":
        """A view for a slice, a copy for row numbers."""
        return DenseRows(self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0))

    @staticmethod
    def join(pieces: Sequence["DenseRows"]) -> "DenseRows":
        return DenseRows(np.concatenate([piece.values for piece in pieces]))

    def multiply(self, rows: slice, W: np.ndarray, out: np.ndarray) -> None:
        """out = X[rows] @ W"""
        if W.shape[1] == 1:
            _dense_times_vector(self.values[rows], W, out)
        else:
            matmul(self.values[rows], W, out, False, False)

    def accumulate(self, rows: slice, R: np.ndarray, G: np.ndarray) -> None:
        """G += X[rows].T @ R"""
        if R.shape[1] == 1:
            _add_vector_times_dense(self.values[rows], R, G)
        else:
            matmul(self.values[rows].T, R, G, True, False)

    def dense_tile(self, rows: slice) -> np.ndarray:
        return self.values[rows]

    def first_non_finite_column(self) -> int | None:
        finite = np.isfinite(self.values)
        return None if finite.all() else int(finite.all(axis=0).argmin())

    def without_empty_columns(self) -> tuple["DenseRows", np.ndarray]:
        return self, np.arange(self.shape[1])

    def hashes(self, seed: int) -> np.ndarray:
        n, d = self.shape
        indices = np.tile(np.arange(d, dtype=np.int32), n)
        return SparseRows(np.arange(n + 1) * d, indices, self.values.ravel(), d).hashes(seed)


@dataclass
class SparseRows:
    """CSR whose `indptr` (int64) need not start at zero, so that a slice of rows copies nothing."""

    indptr: np.ndarray
    indices: np.ndarray  # int32, in any order within a row
    data: np.ndarray
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def stored(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @property
    def nbytes(self) -> int:
        return self.stored * (4 + self.data.itemsize) + self.indptr.nbytes

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.indptr, self.indices, self.data

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseRows":
        if isinstance(rows, slice):
            return SparseRows(self.indptr[rows.start : rows.stop + 1], self.indices, self.data, self.n_columns)
        return as_rows(self.to_scipy()[rows])  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseRows, (*self._own_arrays(), self.n_columns)

    def _own_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own = slice(self.indptr[0], self.indptr[-1])
        return self.indptr - own.start, self.indices[own], self.data[own]

    def to_scipy(self) -> sp.csr_array:
        indptr, indices, data = self._own_arrays()
        narrow = indptr.astype(np.int32) if len(data) < 2**31 else indptr  # or SciPy widens the indices
        return sp.csr_array((data, indices, narrow), shape=self.shape)

    @staticmethod
    def join(pieces: Sequence["SparseRows"]) -> "SparseRows":
        indptrs, indices, data = zip(*(piece._own_arrays() for piece in pieces), strict=True)
        indptr = np.concatenate([[0], *map(np.diff, indptrs)]).cumsum()
        return SparseRows(indptr, np.concatenate(indices), np.concatenate(data), pieces[0].n_columns)

    def multiply(self, rows: slice, W: np.ndarray, out: np.ndarray) -> None:
        _csr_times_dense(self.indptr[rows.start : rows.stop + 1], self.indices, self.data, W, out)

    def accumulate(self, rows: slice, R: np.ndarray, G: np.ndarray) -> None:
        _add_csr_transposed_times_dense(self.indptr[rows.start : rows.stop + 1], self.indices, self.data, R, G)

    def dense_tile(self, rows: slice) -> np.ndarray:
        return self[rows].to_scipy().toarray()

    def first_non_finite_column(self) -> int | None:
        own = slice(self.indptr[0], self.indptr[-1])
        finite = np.isfinite(self.data[own])
        return None if finite.all() else int(self.indices[own][~finite].min())

    def without_empty_columns(self) -> tuple["SparseRows", np.ndarray]:
        """The matrix of the columns in use, and which those are."""
        indptr, indices, data = self._own_arrays()
        used = np.zeros(self.n_columns, bool)
        used[indices] = True
        columns = np.flatnonzero(used)
        renumbered = np.empty(self.n_columns, np.int32)
        renumbered[columns] = np.arange(len(columns))
        return SparseRows(indptr, renumbered[indices], data, len(columns)), columns

    def hashes(self, seed: int) -> np.ndarray:
        """A hash of each row's content, the same whether it is stored dense or sparse."""
        indptr, indices, data = self._own_arrays()
        return hash_csr_rows(indptr, indices, data.astype(np.float64).view(np.uint64), seed)


Rows = DenseRows | SparseRows


def as_rows(X: Any, dtype: Any = None) -> Rows:
    """Wrap a NumPy array or a CSR matrix, copying only what has another layout or dtype."""
    if sp.issparse(X):
        arrays = zip((X.indptr, X.indices, X.data), (np.int64, np.int32, dtype), strict=True)
        indptr, indices, data = (np.require(array, kind, "CA") for array, kind in arrays)
        return SparseRows(indptr, indices, data, X.shape[1])
    return DenseRows(np.require(X, dtype, "CA"))


def join_rows(pieces: Sequence[Any]) -> Rows:
    return pieces[0] if len(pieces) == 1 else pieces[0].join(pieces)


@kernel
def _dense_times_vector(X: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    d = X.shape[1]
    for row in range(len(X)):
        out[row, 0] = dot(X, row * d, w, 0, d)


@kernel
def _add_vector_times_dense(X: np.ndarray, r: np.ndarray, g: np.ndarray) -> None:
    d, zero = X.shape[1], zeros(X, 4)
    for column in range(0, d, lanes(zero)):
        sums = load(g, column, d - column, zero)
        for row in range(len(X)):
            sums += load(X, row * d + column, d - column, zero) * r[row, 0]
        store(g, column, d - column, sums)


@kernel
def _csr_times_dense(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, W: np.ndarray, out: np.ndarray
) -> None:
    width, zero = W.shape[1], zeros(W, STRIP_REGISTERS)
    for row in range(len(out)):
        run = range(np.uintp(indptr[row]), np.uintp(indptr[row + 1]))
        if width == 1:
            score = W.dtype.type(0)
            for at in run:
                score += data[at] * W[np.uint32(indices[at]), 0]
            out[row, 0] = score
            continue
        for column in range(0, width, lanes(zero)):
            sums = zero
            for at in run:
                sums += load(W, indices[at] * width + column, width - column, zero) * data[at]
            store(out, row * width + column, width - column, sums)


@kernel
def _add_csr_transposed_times_dense(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, R: np.ndarray, G: np.ndarray
) -> None:
    width, last = R.shape[1], len(indices) - 1
    for row in range(len(R)):
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            if width == 1:
                G[np.uint32(indices[at]), 0] += data[at] * R[row, 0]
            else:
                prefetch(G, indices[min(np.intp(at) + LOOKAHEAD, last)] * width)
                add_scaled(G, indices[at] * width, data[at], R, row * width, width)
