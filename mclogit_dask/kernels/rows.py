"""Dense and CSR matrices with the same operations, so that nothing above asks which it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from . import products
from .arrays import plain
from .column_index import add_csr_times_indexed, kept_index, places_by_feature
from .csr import Csr, split_off_full, take_rows
from .hashing import hash_csr_rows
from .matmul import matmul
from .renumbering import renumber


@dataclass
class DenseRows:
    values: np.ndarray  # (rows, features), C-contiguous.

    is_sparse: ClassVar[bool] = False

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

    @property
    def arrays(self) -> np.ndarray:
        """What a kernel takes."""
        return self.values

    def __getitem__(self, rows: slice | np.ndarray) -> DenseRows:
        """A view for a slice, a copy for row numbers."""
        return DenseRows(self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0))

    @staticmethod
    def join(pieces: Sequence[DenseRows]) -> DenseRows:
        return DenseRows(np.concatenate([piece.values for piece in pieces]))

    def as_matrix(self) -> np.ndarray:
        """As NumPy or SciPy holds it."""
        return self.values

    def as_sparse(self) -> SparseRows:
        """With an entry for every value, and without a copy of those."""
        n_rows, n_columns = self.shape
        indices = np.tile(np.arange(n_columns, dtype=np.int32), n_rows)
        return SparseRows(np.arange(n_rows + 1) * n_columns, indices, self.values.ravel(), n_columns)

    def times_sparse(self, coef: sp.csr_array) -> np.ndarray:
        """X @ coef.T, as a C-contiguous array of X's dtype."""
        return np.ascontiguousarray(self.values @ coef.T, self.dtype)

    def multiply(self, rows: slice, W: np.ndarray, out: np.ndarray) -> None:
        """out = X[rows] @ W"""
        if W.shape[1] == 1:
            products.dense_times_vector(self.values[rows], W, out)
        else:
            matmul(self.values[rows], W, out, False, False)

    def accumulate(self, rows: slice, R: np.ndarray, G: np.ndarray) -> None:
        """G += X[rows].T @ R"""
        matmul(self.values[rows].T, R, G, True, False)

    def multiply_pairs(self, rows: np.ndarray, classes: np.ndarray, W: np.ndarray) -> np.ndarray:
        """(X @ W)[rows, classes]"""
        return products.dense_pair_scores(self.values, rows, classes, np.ascontiguousarray(W.T))

    def accumulate_pairs(self, rows: np.ndarray, classes: np.ndarray, residuals: np.ndarray, G: np.ndarray) -> None:
        """G += X.T @ R, where R holds `residuals` at [rows, classes] and is otherwise zero."""
        sums = np.zeros(G.shape[::-1], G.dtype)
        products.add_dense_pairs(self.values, rows, classes, residuals, sums)
        G += sums.T

    def astype(self, dtype: np.dtype) -> DenseRows:
        return DenseRows(self.values.astype(dtype, copy=False))

    def of_features(self, features: np.ndarray) -> DenseRows:
        return DenseRows(self.values.take(features, axis=1))

    def dense_tile(self, rows: slice) -> np.ndarray:
        return self.values[rows]

    def first_non_finite_column(self) -> int | None:
        finite = np.isfinite(self.values)
        return None if finite.all() else int(finite.all(axis=0).argmin())

    def without_empty_columns(self) -> tuple[DenseRows, np.ndarray]:
        return self, np.arange(self.shape[1])

    def hashes(self, seed: int) -> np.ndarray:
        return self.as_sparse().hashes(seed)


@dataclass
class SparseRows:
    """CSR whose `indptr` (int64) need not start at zero, so that a slice of rows copies nothing."""

    indptr: np.ndarray
    indices: np.ndarray  # int32, in any order within a row
    data: np.ndarray
    n_columns: int
    # Every row ends on so many last columns, in order. Products then treat those as a dense block, which is quicker.
    n_full: int = 0

    is_sparse: ClassVar[bool] = True

    @staticmethod
    def of(arrays: Csr, n_columns: int, n_full: int = 0) -> SparseRows:
        return SparseRows(arrays.indptr, arrays.indices, arrays.data, n_columns, n_full)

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
    def arrays(self) -> Csr:
        return Csr(self.indptr, self.indices, self.data)

    def __getitem__(self, rows: slice | np.ndarray) -> SparseRows:
        if isinstance(rows, slice):
            return SparseRows(
                self.indptr[rows.start : rows.stop + 1], self.indices, self.data, self.n_columns, self.n_full
            )
        return SparseRows.of(take_rows(self.arrays, rows.astype(np.int32, copy=False)), self.n_columns, self.n_full)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A view is pickled without the rest of its matrix."""
        return SparseRows, (*self._own_arrays(), self.n_columns, self.n_full)

    def _own_arrays(self) -> Csr:
        own = slice(self.indptr[0], self.indptr[-1])
        return Csr(self.indptr - own.start, self.indices[own], self.data[own])

    def as_matrix(self) -> sp.csr_array:
        return self.to_scipy()

    def as_sparse(self) -> SparseRows:
        return self

    def times_sparse(self, coef: sp.csr_array) -> np.ndarray:
        # SciPy may sort a matrix's entries in place at any time, which moves them.
        index = kept_index(coef, lambda: places_by_feature(coef), bool(coef.has_sorted_indices))
        scores = np.zeros((self.shape[0], coef.shape[0]), self.dtype)
        add_csr_times_indexed(self.arrays, index, coef.data, scores)
        return scores

    def to_scipy(self) -> sp.csr_array:
        indptr, indices, data = self._own_arrays()
        narrow = indptr.astype(np.int32) if len(data) < 2**31 else indptr  # Or SciPy widens the indices.
        return sp.csr_array((data, indices, narrow), shape=self.shape)

    @staticmethod
    def join(pieces: Sequence[SparseRows]) -> SparseRows:
        indptrs, indices, data = zip(*(piece._own_arrays() for piece in pieces), strict=True)
        indptr = np.concatenate([[0], *map(np.diff, indptrs)]).cumsum()
        n_full = min(piece.n_full for piece in pieces)
        return SparseRows(indptr, np.concatenate(indices), np.concatenate(data), pieces[0].n_columns, n_full)

    def _split(self) -> tuple[Csr, DenseRows | None]:
        """The rows without their full columns, and those columns. Both are copies, if there are any."""
        if not self.n_full:
            return self.arrays, None
        others, full = split_off_full(self.arrays, self.n_full)
        return others, DenseRows(full)

    def multiply(self, rows: slice, W: np.ndarray, out: np.ndarray) -> None:
        others, full = self[rows]._split()
        products.csr_times_dense(*others, W, out)
        if full:
            matmul(full.values, W[-self.n_full :], out, True, False)

    def accumulate(self, rows: slice, R: np.ndarray, G: np.ndarray) -> None:
        others, full = self[rows]._split()
        products.add_csr_transposed_times_dense(*others, R, G)
        if full:
            full.accumulate(slice(None), R, G[-self.n_full :])

    def multiply_pairs(self, rows: np.ndarray, classes: np.ndarray, W: np.ndarray) -> np.ndarray:
        others, full = self._split_for(len(rows))
        scores = products.csr_pair_scores(*others, rows, classes, W)
        if full:
            scores += full.multiply_pairs(rows, classes, W[-self.n_full :])
        return scores

    def accumulate_pairs(self, rows: np.ndarray, classes: np.ndarray, residuals: np.ndarray, G: np.ndarray) -> None:
        others, full = self._split_for(len(rows))
        products.add_csr_pairs(*others, rows, classes, residuals, G)
        if full:
            full.accumulate_pairs(rows, classes, residuals, G[-self.n_full :])

    def _split_for(self, n_pairs: int) -> tuple[Csr, DenseRows | None]:
        """Fewer pairs than rows do not repay the copy."""
        return self._split() if n_pairs >= self.shape[0] else (self.arrays, None)

    def astype(self, dtype: np.dtype) -> SparseRows:
        indptr, indices, data = self._own_arrays()
        return SparseRows(indptr, indices, data.astype(dtype, copy=False), self.n_columns, self.n_full)

    def of_features(self, features: np.ndarray) -> Rows:
        return as_rows(self.to_scipy()[:, features])

    def dense_tile(self, rows: slice) -> np.ndarray:
        return self[rows].to_scipy().toarray()

    def first_non_finite_column(self) -> int | None:
        own = slice(self.indptr[0], self.indptr[-1])
        finite = np.isfinite(self.data[own])
        return None if finite.all() else int(self.indices[own][~finite].min())

    def without_empty_columns(self) -> tuple[SparseRows, np.ndarray]:
        """The matrix of the columns in use, and which those are, in order. It has at least one."""
        indptr, indices, data = self._own_arrays()
        numbers, used = renumber(indices, self.n_columns)
        order = used.argsort()
        ranks = np.empty(len(used), np.int32)
        ranks[order] = np.arange(len(used))
        columns = used[order] if len(used) else np.array([self.n_columns - 1])
        return SparseRows(indptr, ranks.take(numbers), data, len(columns), self.n_full * bool(len(used))), columns

    def hashes(self, seed: int) -> np.ndarray:
        """A hash of each row's content, the same whether it is stored dense or sparse."""
        indptr, indices, data = self._own_arrays()
        return hash_csr_rows(indptr, indices, data.astype(np.float64).view(np.uint64), seed)


type Rows = DenseRows | SparseRows


def as_rows(X: np.ndarray | sp.csr_array, dtype: DTypeLike | None = None) -> Rows:
    """Wrap a NumPy array or a CSR matrix, copying only what has another layout or dtype."""
    if isinstance(X, np.ndarray):
        return DenseRows(plain(X, dtype, writable=False))
    return as_sparse_rows(X, dtype)


def as_sparse_rows(X: sp.csr_array, dtype: DTypeLike | None = None) -> SparseRows:
    indptr = plain(X.indptr, np.int64, writable=False)
    indices = plain(X.indices, np.int32, writable=False)
    return SparseRows(indptr, indices, plain(X.data, dtype, writable=False), X.shape[1])


def join_rows(pieces: Sequence[Rows]) -> Rows:
    """The pieces are all dense or all sparse."""
    return pieces[0] if len(pieces) == 1 else pieces[0].join(pieces)  # type: ignore[arg-type]
