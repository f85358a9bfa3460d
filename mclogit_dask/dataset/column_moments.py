"""Each column's mean and spread, in a form that adds up over chunks without losing digits."""

from dataclasses import dataclass

import numpy as np

from ..kernels.moments import csr_moments, dense_moments
from ..kernels.rows import as_sparse_rows
from ..kernels.threads import tiles
from .matrices import TILE_VALUES, Matrix, to_dense, view_of_rows


@dataclass
class ColumnMoments:
    """Arrays have one value per column, and cover the rows that have weight."""

    count: int
    mean: np.ndarray
    scatter: np.ndarray  # Sums of squares about the mean.
    filled: np.ndarray  # How many values are not zero, if the columns are sparse.

    @staticmethod
    def of(X: Matrix, has_weight: np.ndarray) -> ColumnMoments:
        count = int(np.count_nonzero(has_weight))
        if not X.shape[0]:
            return ColumnMoments(0, *np.zeros((3, X.shape[1])))
        # Sums are taken about one of the rows. Then an offset costs no digits, and a constant has no scatter at all.
        first = int(has_weight.argmax())
        origin = to_dense(view_of_rows(X, slice(first, first + 1)))[0].astype(float)
        add_up = _dense_sums if isinstance(X, np.ndarray) else _sparse_sums
        with np.errstate(invalid="ignore", over="ignore"):
            sums, squares, filled = add_up(X, has_weight.astype(float), origin)
            offset = sums / max(count, 1)
            mean = (origin + offset) * (count > 0)  # A NaN must survive, to be reported.
            return ColumnMoments(count, mean, np.maximum(squares - sums * offset, 0), filled)

    @property
    def variances(self) -> np.ndarray:
        return self.scatter / self.count

    @property
    def mean_squares(self) -> np.ndarray:
        return self.variances + self.mean**2

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        """By the update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        share = other.count / max(count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            difference = other.mean - self.mean
            mean = self.mean + difference * share
            scatter = self.scatter + other.scatter + difference**2 * self.count * share
        return ColumnMoments(count, mean, scatter, self.filled + other.filled)


def _dense_sums(X: Matrix, counted: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sums of x - origin and of its square, and zeros."""
    n_rows, n_columns = X.shape
    sums, squares, filled = np.zeros((3, n_columns))
    for rows in tiles(n_rows, TILE_VALUES // n_columns + 1):
        dense_moments(to_dense(X[rows]), counted[rows], sums, squares, origin)
    return sums, squares, filled.copy()


def _sparse_sums(X: Matrix, counted: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sums of x - origin and of its square, and the numbers of non-zeros."""
    of_non_zeros = np.zeros((X.shape[1], 3))
    csr_moments(as_sparse_rows(X).arrays, counted, origin, of_non_zeros)
    sums, squares, filled = of_non_zeros.T
    n_zeros = counted.sum() - filled
    return sums - n_zeros * origin, squares + n_zeros * origin**2, filled.copy()
