"""The basis of dense rows: standardised columns, or uncorrelated combinations of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.arrays import plain
from ..kernels.moments import rescale
from ..kernels.rows import DenseRows
from ..kernels.threads import Threads
from .basis import Basis, Rewritten
from .matrices import Matrix, row_tiles, to_dense, view_of_rows

FAR = 20  # A column's mean is far from zero if it is this many times its spread, or its small values.
LEAST_SPREAD = 1e-100  # A column with less counts as constant.


@dataclass(kw_only=True)
class DenseBasis(Basis):
    scale: np.ndarray  # (p,). One over each column's spread, and zero for a constant column.
    rotation: np.ndarray | None = None  # (p, d) without the intercept. It mixes the standardised columns.
    unrotation: np.ndarray | None = None  # Its inverse.

    @staticmethod
    def standardising(means: np.ndarray, variances: np.ndarray, sample: np.ndarray, intercept: bool) -> DenseBasis:
        """`sample` holds a few rows. Only an intercept can make up for centring."""
        is_centred = intercept & (_is_ordinary(means, sample) | (variances == 0))
        mean = means * is_centred
        spread = np.sqrt(variances + (means - mean) ** 2)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > LEAST_SPREAD)
        unit = with_intercept(np.where(scale > 0, scale, 1), intercept)
        return DenseBasis(
            intercept=intercept,
            mean=mean,
            unit=unit,
            mean_squares=np.ones(len(unit)),
            far_from_zero=bool(((means**2 > FAR**2 * variances) & (variances > 0)).any()),
            scale=scale,
        )

    def rewrite(self, matrices: Sequence[Matrix], dtype: np.dtype, threads: Threads) -> Rewritten:
        tiles = [view_of_rows(X, rows) for X in matrices for rows in row_tiles(X)]
        first_rows = np.cumsum([0, *(tile.shape[0] for tile in tiles)])
        Z = np.empty((first_rows[-1], self.size), dtype)
        squared_lengths = np.empty(len(Z))

        def rewrite_tiles(some: slice) -> None:
            for number in range(some.start, some.stop):
                rows = slice(first_rows[number], first_rows[number + 1])
                self._rewrite_tile(to_dense(tiles[number]), Z[rows], squared_lengths[rows])

        threads.split(rewrite_tiles, len(tiles), Z.size)
        return Rewritten(DenseRows(Z), squared_lengths)

    def _rewrite_tile(self, tile: np.ndarray, out: np.ndarray, squared_lengths: np.ndarray) -> None:
        if self.rotation is None:
            rescale(tile, self.mean, self.scale, out, squared_lengths)
        else:
            n_axes = self.rotation.shape[1]
            rescale(self.rotated(tile), np.zeros(n_axes), np.ones(n_axes), out, squared_lengths)

    def rotated(self, X: np.ndarray) -> np.ndarray:
        """The rows in this basis, without the intercept, in float64 unless the rotation is only float32."""
        standardised = np.empty(X.shape, float if self.rotation is None else self.rotation.dtype)
        rescale(plain(X), self.mean, self.scale, standardised, np.empty(len(X)))
        return standardised if self.rotation is None else standardised @ self.rotation

    def to_features(self, W: np.ndarray) -> np.ndarray:
        standardised = W if self.rotation is None else self.rotation @ W
        return self.scale[:, None] * standardised

    def to_coordinates(self, coef: np.ndarray) -> np.ndarray:
        spread = np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)
        standardised = coef * spread[:, None]
        return standardised if self.unrotation is None else self.unrotation @ standardised


def with_intercept(unit: np.ndarray, intercept: bool) -> np.ndarray:
    """An intercept's unit is zero, which leaves it without a penalty."""
    return np.append(unit, 0) if intercept else unit


def _is_ordinary(means: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Whether each mean is like its column's small values.

    A mean that comes from a few huge values would, if subtracted, erase the digits of the ordinary ones.
    """
    sizes = np.sort(np.where(sample == 0, np.inf, abs(sample)), axis=0)
    lowest_tenth = np.count_nonzero(sample, axis=0) // 10
    small_values = sizes[lowest_tenth, np.arange(len(means))]
    return (abs(means) <= FAR * small_values) & (small_values < np.inf)
