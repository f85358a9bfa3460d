"""The coordinates in which the solver works. They change its speed and precision, never the answer.

In every basis the penalty stays a sum over coordinates, and the intercept is the last one.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.arrays import plain
from ..kernels.moments import rescale
from ..kernels.rows import DenseRows, Rows
from ..kernels.threads import tiles
from .statistics import TILE_VALUES

FAR = 20  # times larger, for a column's mean against its spread or its small values
FRAGILE = 1e-5  # a direction with less of its columns' variance has coefficients that cancel too much for float32


@dataclass
class Basis:
    intercept: bool
    mean: np.ndarray  # (p,), subtracted from every row
    unit: np.ndarray  # (d,): the length, among the user's coefficients, of each coordinate's unit weight
    metric: np.ndarray  # (d,): each coordinate's mean square
    far_from_zero: bool  # whether some column's mean dwarfs its spread
    least_share: float = field(default=1.0, kw_only=True)  # of variance, over the directions, if known

    @property
    def fragile(self) -> bool:
        """Whether the user's coefficients cancel too much to be kept in float32."""
        return self.far_from_zero or self.least_share < FRAGILE

    @property
    def size(self) -> int:
        return len(self.unit)

    def restore(self, W: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The user's coefficients (p, width) and intercepts (width,) for the solver's weights (d, width)."""
        coef = self._coefficients(W[: self.size - self.intercept]).astype(dtype, copy=False)
        intercept = W[-1] - self._offsets(coef) if self.intercept else np.zeros(W.shape[1])
        return coef, intercept.astype(dtype)

    def express(self, coef: np.ndarray, intercept: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The inverse of `restore`."""
        W = np.zeros((self.size, coef.shape[1]), dtype)
        weights = self._weights(coef)
        W[: len(weights)] = weights
        if self.intercept:
            W[-1] = intercept + self._offsets(coef)
        return W

    def narrowed(self, coordinates: np.ndarray) -> tuple[Any, np.ndarray | None]:
        """The basis of some coordinates only, and which of the user's columns it covers, unless all."""
        return self, None

    def rewrite(self, X: Any, dtype: np.dtype) -> tuple[Rows, np.ndarray]:
        """The rows in this basis, and their squared lengths."""
        raise NotImplementedError

    def _offsets(self, coef: np.ndarray) -> np.ndarray:
        centred = np.flatnonzero(self.mean)
        return self.mean[centred] @ coef[centred]

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass
class DenseBasis(Basis):
    """Standardised columns, or with `rotation` uncorrelated combinations of them."""

    scale: np.ndarray  # (p,); zero for a constant column
    rotation: np.ndarray | None = None  # (p, d) without the intercept
    unrotation: np.ndarray | None = None

    @staticmethod
    def standardising(means: np.ndarray, variances: np.ndarray, sample: np.ndarray, intercept: bool) -> "DenseBasis":
        """`sample` holds a few rows."""
        # A mean that comes from a few huge values would, if subtracted, erase the digits of the ordinary ones.
        sizes = np.sort(np.where(sample == 0, np.inf, abs(sample)), axis=0)
        small_values = sizes[np.count_nonzero(sample, axis=0) // 10, np.arange(len(means))]
        centred = intercept & ((abs(means) <= FAR * small_values) & (small_values < np.inf) | (variances == 0))
        mean = means * centred
        spread = np.sqrt(variances + (means - mean) ** 2)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-100)
        far_from_zero = bool(((means**2 > FAR**2 * variances) & (variances > 0)).any())
        unit = np.append(np.where(scale > 0, scale, 1), [0] * intercept)
        return DenseBasis(intercept, mean, unit, np.ones(len(unit)), far_from_zero, scale)

    def rewrite(self, X: Any, dtype: np.dtype) -> tuple[DenseRows, np.ndarray]:
        Z, norms = np.empty((X.shape[0], self.size), dtype), np.empty(X.shape[0])
        for rows in row_tiles(X):
            tile, mean, scale = dense_tile(X, rows), self.mean, self.scale
            if self.rotation is not None:
                tile = self.rotated(tile)
                mean, scale = np.zeros(tile.shape[1]), np.ones(tile.shape[1])
            rescale(tile, mean, scale, Z[rows], norms[rows])
        return DenseRows(Z), norms

    def rotated(self, X: np.ndarray) -> np.ndarray:
        """The rows in this basis, without the intercept, in float64 unless the rotation is only float32."""
        out = np.empty(X.shape, float if self.rotation is None else self.rotation.dtype)
        rescale(plain(X), self.mean, self.scale, out, np.empty(len(X)))
        return out if self.rotation is None else out @ self.rotation

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        return self.scale[:, None] * (W if self.rotation is None else self.rotation @ W)

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        W = coef * np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)[:, None]
        return W if self.unrotation is None else self.unrotation @ W


def dense_tile(X: Any, rows: slice) -> np.ndarray:
    return X[rows].toarray() if sp.issparse(X) else plain(X[rows])


def row_tiles(X: np.ndarray) -> list[slice]:
    return tiles(X.shape[0], max(TILE_VALUES // X.shape[1], 1024))
