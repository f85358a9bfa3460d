"""The coordinates in which the solver works. They change its speed and precision, never the answer.

In every basis the penalty stays a sum over coordinates, and the intercept is the last one.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg

from ..kernels.arrays import plain
from ..kernels.moments import rescale
from ..kernels.rows import DenseRows, Rows
from ..kernels.threads import tiles
from .parts import Part
from .summary import TILE_VALUES

# Variances of a direction, as shares of those of the columns that it combines.
FRAGILE = 1e-5  # below this, its coefficients cancel too much for float32
UNRESOLVED = 1e-10  # below this, one covariance matrix cannot tell it from rounding
TANGLED = 1e-3  # below this, coordinate descent would take it for flat
MOST_TANGLED = 64  # moving m weights together costs m**4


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

    def whitening(self, covariance: np.ndarray, n_rows: int) -> "DenseBasis":
        """Rotate so that both the L2 penalty and `covariance`, that of this basis, are diagonal.

        Directions that vary too little to measure are magnified, and whitening once more then drops those that
        are only rounding. The difference of two timestamps is such a direction, and may be all that matters.
        """
        varying = np.flatnonzero(self.scale)
        before, undo = self.rotation, self.unrotation
        if before is None or undo is None:
            before = np.eye(len(self.scale))[:, varying]
            undo, covariance, ridge = before.T, covariance[np.ix_(varying, varying)], np.diag(self.scale[varying] ** 2)
        else:
            ridge = (self.scale[:, None] * before).T @ (self.scale[:, None] * before)
        # The eigensolver needs a well-scaled matrix, whatever the units of the columns.
        both = covariance + ridge / n_rows
        sizes = np.sqrt(np.maximum(both.diagonal(), 1))
        both += np.diag(1e-12 * sizes**2)
        balance = np.outer(sizes, sizes)
        vectors = scipy.linalg.eigh(covariance / balance, both / balance, check_finite=False)[1] / sizes[:, None]
        variances, rotation = np.einsum("jd,jd->d", vectors, covariance @ vectors), before @ vectors
        squares = rotation**2
        rounding = (1e-14**2 * (1 + (self.mean * self.scale) ** 2)) @ squares
        kept = variances > (-np.inf if self.rotation is None else rounding)
        shares = (variances / squares.sum(axis=0))[kept]
        spread = np.sqrt(np.maximum(variances, 1e-14 * (vectors**2).sum(axis=0)))[kept]
        rotation, unrotation = rotation[:, kept] / spread, (both @ vectors[:, kept] * spread).T @ undo
        unit = np.append(np.linalg.norm(self.scale[:, None] * rotation, axis=0), [0] * self.intercept)
        return replace(
            self,
            unit=unit,
            metric=np.ones(len(unit)),
            rotation=rotation,
            unrotation=unrotation,
            least_share=shares.min(initial=1),
        )

    def unrotated(self, standardised: "DenseBasis") -> "DenseBasis":
        """The basis that this one whitens, with what whitening has found out about its columns."""
        if self.rotation is None:
            return standardised
        shares = 1 / ((self.rotation**2).sum(axis=1) + 1e-300)
        worst = shares.argsort()[:MOST_TANGLED].tolist()
        tangled = {j - standardised.size: shares[j] for j in worst if shares[j] < TANGLED}
        return replace(standardised, least_share=self.least_share, tangled=tangled)

    def rewrite(self, X: np.ndarray, dtype: np.dtype) -> tuple[DenseRows, np.ndarray]:
        Z, norms = np.empty((len(X), self.size), dtype), np.empty(len(X))
        for rows in _tiles(X):
            tile, mean, scale = plain(X[rows]), self.mean, self.scale
            if self.rotation is not None:
                tile = self.rotated(tile)
                mean, scale = np.zeros(tile.shape[1]), np.ones(tile.shape[1])
            rescale(tile, mean, scale, Z[rows], norms[rows])
        return DenseRows(Z), norms

    def rotated(self, X: np.ndarray) -> np.ndarray:
        """The rows in this basis, in float64 and without the intercept."""
        out = np.empty(X.shape)
        rescale(plain(X), self.mean, self.scale, out, np.empty(len(X)))
        return out if self.rotation is None else out @ self.rotation

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        return self.scale[:, None] * (W if self.rotation is None else self.rotation @ W)

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        W = coef * np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)[:, None]
        return W if self.unrotation is None else self.unrotation @ W


def sum_products(parts: list[Part], shared: tuple[DenseBasis, np.ndarray | None]) -> np.ndarray:
    """Z'Z over the rows that have weight, in a basis for all columns or for some sparse ones."""
    basis, columns = shared
    total = np.zeros((basis.size - basis.intercept,) * 2)
    for part in parts:
        X = part.X if columns is None else part.X[:, columns]
        for rows in _tiles(X):
            Z = basis.rotated(X[rows] if columns is None else X[rows].toarray())
            if part.weights is not None:
                Z[part.weights[rows] == 0] = 0
            total += Z.T @ Z
    return total


def _tiles(X: np.ndarray) -> list[slice]:
    return tiles(X.shape[0], max(TILE_VALUES // X.shape[1], 512))
