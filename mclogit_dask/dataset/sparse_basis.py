"""The basis of sparse rows: the user's columns, but for measurements and embeddings, which fill much of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..kernels.moments import Renumbering, count_kept, csr_rewrite
from ..kernels.rows import SparseRows, as_sparse_rows
from ..kernels.threads import Threads
from .basis import Basis, Rewritten
from .column_moments import ColumnMoments
from .dense_basis import DenseBasis
from .matrices import Matrix, spread_columns

# A column is heavy if its mean square is above the first, and more than the second share of its values are not zero.
HEAVY_SQUARE = 0.9
HEAVY_SHARE = 0.2
MOST_HEAVY = 512
# So many columns at most become heavy for a huge mean square alone, however empty they are.
HUGE_SQUARE = 1e12
MOST_HUGE = 16
# So many columns with this share of values, such as those of an embedding, are quicker to multiply as a dense block.
FULL_SHARE = 0.75
FEWEST_FULL = 32


def heavy_columns(columns: ColumnMoments, with_full: bool) -> np.ndarray:
    """Columns to treat as dense: they may be far from zero or nearly collinear, which sparse solves cannot see.

    Indicators and TF-IDF are not among them. On their scale the penalty keeps the problem well conditioned.
    `with_full` adds a block of nearly full columns, whatever their scale.
    """
    mean_squares = columns.mean_squares
    is_heavy = (mean_squares > HEAVY_SQUARE) & (columns.filled > HEAVY_SHARE * columns.count)
    # Huge values, such as a code that two columns share, hide more than any solve could find again.
    huge = np.flatnonzero(mean_squares > HUGE_SQUARE)
    is_heavy[huge[np.argsort(-mean_squares[huge])[:MOST_HUGE]]] = True
    heavy = np.flatnonzero(is_heavy)
    fullest_first = np.argsort(-columns.filled[heavy], kind="stable")
    heavy = np.sort(heavy[fullest_first[:MOST_HEAVY]])
    full = np.flatnonzero(columns.filled > FULL_SHARE * columns.count)
    return np.union1d(heavy, full) if with_full and len(full) >= FEWEST_FULL else heavy


@dataclass(kw_only=True)
class SparseBasis(Basis):
    """The coordinates are the `light` columns as they are, and then those of `inner`, which covers `heavy`."""

    light: np.ndarray
    heavy: np.ndarray
    inner: DenseBasis

    @staticmethod
    def of(columns: ColumnMoments, heavy: np.ndarray, inner: DenseBasis) -> SparseBasis:
        mean_squares = columns.mean_squares
        is_used = mean_squares > 0
        # Leaving out unused columns means a copy of the coefficients, which only many of them repay.
        is_light = is_used.copy() if 0 < is_used.mean() < 0.5 else np.ones(len(is_used), bool)
        is_light[heavy] = False
        light = np.flatnonzero(is_light)
        mean = np.zeros(len(is_used))
        mean[heavy] = inner.mean
        return SparseBasis(
            intercept=inner.intercept,
            mean=mean,
            unit=np.append(np.ones(len(light)), inner.unit),
            mean_squares=np.append(np.where(is_used, mean_squares, 1 / columns.count)[light], inner.mean_squares),
            far_from_zero=inner.far_from_zero,
            least_share=inner.least_share,
            light=light,
            heavy=heavy,
            inner=inner,
        )

    @property
    def _keeps_every_column(self) -> bool:
        return len(self.light) == self.n_features

    def rewrite(self, matrices: Sequence[Matrix], dtype: np.dtype, threads: Threads) -> Rewritten:
        numbers = np.full(self.n_features, -1, np.int32)
        numbers[self.light] = np.arange(len(self.light))
        renumbering = Renumbering(numbers, first_full=len(self.light))
        first_rows = np.cumsum([0, *(X.shape[0] for X in matrices)])
        first_entries = np.cumsum([0, *(self._count_entries(X, numbers) for X in matrices)])
        n_entries = first_entries[-1]
        Z = SparseRows(
            np.zeros(first_rows[-1] + 1, np.int64), np.empty(n_entries, np.int32), np.empty(n_entries, dtype), self.size
        )
        Z.indptr[first_rows] = first_entries
        squared_lengths = np.empty(first_rows[-1])

        def rewrite_matrices(some: slice) -> None:
            for number in range(some.start, some.stop):
                X = matrices[number]
                rows = slice(first_rows[number], first_rows[number + 1])
                full = self._inner_rows(X, dtype)
                csr_rewrite(as_sparse_rows(X).arrays, renumbering, full, Z[rows].arrays, squared_lengths[rows])

        threads.split(rewrite_matrices, len(matrices), n_entries)
        Z.n_full = self.inner.size if self.inner.size >= FEWEST_FULL else 0
        return Rewritten(Z, squared_lengths)

    def _count_entries(self, X: Matrix, numbers: np.ndarray) -> int:
        n_light = X.size if self._keeps_every_column else count_kept(as_sparse_rows(X).arrays, numbers)
        return n_light + X.shape[0] * self.inner.size

    def _inner_rows(self, X: Matrix, dtype: np.dtype) -> np.ndarray:
        """(rows, inner coordinates). Without heavy columns, that is the intercept's 1 or nothing."""
        if not len(self.heavy):
            return np.ones((X.shape[0], self.inner.size), dtype)
        return self.inner.rewrite([X[:, self.heavy]], dtype, Threads()).X.dense_tile(slice(None))

    def restore_sparse(self, coef: sp.csr_array, intercept: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
        if self._keeps_every_column:
            return coef, intercept
        n_light = len(self.light)
        restored = spread_columns(coef[:, :n_light], self.light, self.n_features)
        if len(self.heavy):
            of_heavy, intercept = self.inner.restore_sparse(coef[:, n_light:], intercept)
            restored = restored + spread_columns(of_heavy, self.heavy, self.n_features)
        return restored, intercept

    def as_given(self) -> np.ndarray:
        return np.arange(self.size_without_intercept) < len(self.light)

    def narrowed(self, coordinates: np.ndarray) -> tuple[SparseBasis, np.ndarray]:
        """`coordinates` are sorted, and end with all the inner ones."""
        n_light = len(coordinates) - self.inner.size
        features = np.append(self.light[coordinates[:n_light]], self.heavy)
        narrower = replace(
            self,
            mean=self.mean[features],
            unit=self.unit[coordinates],
            mean_squares=self.mean_squares[coordinates],
            light=np.arange(n_light),
            heavy=np.arange(n_light, len(features)),
        )
        return narrower, features

    def to_features(self, W: np.ndarray) -> np.ndarray:
        if self._keeps_every_column:
            return W
        n_light = len(self.light)
        coef = np.zeros((self.n_features, W.shape[1]), np.float64 if self.fragile else W.dtype)
        coef[self.light] = W[:n_light]
        coef[self.heavy] = self.inner.to_features(W[n_light:])
        return coef

    def to_coordinates(self, coef: np.ndarray) -> np.ndarray:
        if self._keeps_every_column:
            return coef
        return np.vstack([coef[self.light], self.inner.to_coordinates(coef[self.heavy])])
