"""The coordinates in which the solver works. They change its speed and precision, never the answer.

In every basis the penalty stays a sum over coordinates, and the intercept is the last one.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.arrays import plain
from ..kernels.moments import rescale
from ..kernels.rows import DenseRows, Rows
from ..kernels.threads import tiles
from .summary import TILE_VALUES

FRAGILE = 1e-5  # a direction with less of its columns' variance has coefficients that cancel too much for float32


@dataclass
class Basis:
    intercept: bool
    mean: np.ndarray  # (p,), subtracted from every row
    unit: np.ndarray  # (d,): the length, among the user's coefficients, of each coordinate's unit weight
    metric: np.ndarray  # (d,): each coordinate's mean square
    far_from_zero: bool  # whether some column's mean dwarfs its spread
    least_share: float = field(default=1.0, kw_only=True)  # of variance, over the directions, if known
    # Nearly collinear coordinates, counted from the end, each with the share of its variance that the others lack.
    tangled: dict[int, float] = field(default_factory=dict, kw_only=True)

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
    def standardising(means: np.ndarray, variances: np.ndarray, intercept: bool) -> "DenseBasis":
        mean = means * intercept
        spread = np.sqrt(variances + (means - mean) ** 2)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-100)
        far_from_zero = bool(((means**2 > 400 * variances) & (variances > 0)).any())
        unit = np.append(scale, [0] * intercept)
        return DenseBasis(intercept, mean, unit, np.ones(len(unit)), far_from_zero, scale)

    def rewrite(self, X: np.ndarray, dtype: np.dtype) -> tuple[DenseRows, np.ndarray]:
        Z, norms = np.empty((len(X), self.size), dtype), np.empty(len(X))
        for rows in row_tiles(X):
            tile, mean, scale = plain(X[rows]), self.mean, self.scale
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


def row_tiles(X: np.ndarray) -> list[slice]:
    return tiles(X.shape[0], max(TILE_VALUES // X.shape[1], 1024))
