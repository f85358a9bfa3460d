"""The coordinates in which the solver works. They change its speed and precision, never the answer.

In every basis the penalty stays a sum over coordinates, and the intercept is the last one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from ..kernels.arrays import plain
from ..kernels.moments import csr_rewrite, rescale
from ..kernels.rows import DenseRows, SparseRows, as_rows
from ..kernels.threads import tiles
from .parts import Part
from .summary import TILE_VALUES, Summary

# A direction with less variance than this, beside that of the columns it combines, is rounding noise.
COLLINEAR = 1e-13


@dataclass
class _Basis:
    intercept: bool
    mean: np.ndarray  # (p,), subtracted from every row
    unit: np.ndarray  # (d,): the length, among the user's coefficients, of each coordinate's unit weight
    metric: np.ndarray  # (d,): each coordinate's mean square
    fragile: bool  # whether the user's coefficients cancel too much to be kept in float32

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

    def _offsets(self, coef: np.ndarray) -> np.ndarray:
        centred = np.flatnonzero(self.mean)
        return self.mean[centred] @ coef[centred]

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass
class DenseBasis(_Basis):
    """Standardised columns, or with `rotation` uncorrelated combinations of them."""

    scale: np.ndarray  # (p,); zero for a constant column
    rotation: np.ndarray | None = None  # (p, d) without the intercept
    unrotation: np.ndarray | None = None

    @staticmethod
    def standardising(summary: Summary, intercept: bool) -> "DenseBasis":
        mean = summary.mean * intercept
        spread = np.sqrt(summary.scatter / summary.count + (summary.mean - mean) ** 2)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-100)
        unit = np.append(scale, [0] * intercept)
        return DenseBasis(intercept, mean, unit, np.ones(len(unit)), _far_from_zero(summary), scale)

    def whitening(self, correlation: np.ndarray, n_rows: int) -> "DenseBasis":
        """Rotate so that both the covariance and the L2 penalty are diagonal, and drop collinear directions."""
        ridge = self.scale**2 / n_rows
        # The eigensolver needs a well-scaled matrix, whatever the units of the columns.
        balance = 1 / np.sqrt(1 + ridge)
        variance = correlation * np.outer(balance, balance)
        both = variance + np.diag(ridge * balance**2 + (self.scale == 0) + 1e-12)
        vectors = scipy.linalg.eigh(variance, both, check_finite=False)[1]
        rotation = vectors * balance[:, None] * (self.scale > 0)[:, None]
        variances = np.einsum("jd,jd->d", rotation, correlation @ rotation)
        sizes = np.einsum("jd,jd->d", rotation, rotation)
        constant = np.einsum("jd,jd->d", vectors[self.scale == 0], vectors[self.scale == 0]) > 0.5
        kept = (variances > COLLINEAR * sizes) & ~constant
        if not kept.any() and not self.intercept:
            return self
        spread = np.sqrt(variances[kept])
        rotation, unrotation = (
            rotation[:, kept] / spread,
            (both @ vectors[:, kept] / balance[:, None] * spread).T,
        )
        unit = np.append(np.linalg.norm(self.scale[:, None] * rotation, axis=0), [0] * self.intercept)
        fragile = self.fragile or bool((variances < 1e-5 * sizes)[kept].any())
        return DenseBasis(
            self.intercept, self.mean, unit, np.ones(len(unit)), fragile, self.scale, rotation, unrotation
        )

    def rewrite(self, X: np.ndarray, dtype: np.dtype) -> tuple[DenseRows, np.ndarray]:
        """The rows in this basis, and their squared lengths."""
        Z, norms = np.empty((len(X), self.size), dtype), np.empty(len(X))
        for rows in _tiles(X):
            tile, mean, scale = plain(X[rows]), self.mean, self.scale
            if self.rotation is not None:
                tile = self._standardised(tile) @ self.rotation
                mean, scale = np.zeros(tile.shape[1]), np.ones(tile.shape[1])
            rescale(tile, mean, scale, Z[rows], norms[rows])
        return DenseRows(Z), norms

    def _standardised(self, X: np.ndarray) -> np.ndarray:
        out = np.empty(X.shape)
        rescale(plain(X), self.mean, self.scale, out, np.empty(len(X)))
        return out

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        return self.scale[:, None] * (W if self.rotation is None else self.rotation @ W)

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        W = coef * np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)[:, None]
        return W if self.unrotation is None else self.unrotation @ W


def sum_products(parts: list[Part], basis: DenseBasis) -> np.ndarray:
    """Z'Z over the standardised rows that have weight."""
    total = np.zeros((len(basis.scale),) * 2)
    for part in parts:
        for rows in _tiles(part.X):
            Z = basis._standardised(part.X[rows])
            if part.weights is not None:
                Z[part.weights[rows] == 0] = 0
            total += Z.T @ Z
    return total


@dataclass
class SparseBasis(_Basis):
    """The user's columns, less the unused. Only columns that are nearly full anyway are centred."""

    columns: np.ndarray | None  # the user's column for each coordinate, unless all are kept

    @staticmethod
    def of(summary: Summary, intercept: bool) -> "SparseBasis":
        variance = summary.scatter / summary.count
        # A mean this far above the spread takes a column that is at least two thirds full.
        mean = np.where((summary.mean**2 > 2 * variance) & intercept, summary.mean, 0)
        squares = variance + (summary.mean - mean) ** 2
        used = (squares > 0) | (mean != 0)
        columns = np.flatnonzero(used) if 0 < used.mean() < 0.5 else None
        squares = np.where(squares > 1e-20 * mean**2, squares, 0)[slice(None) if columns is None else columns]
        metric = np.append(np.where(squares > 0, squares, 1 / summary.count), [1] * intercept)
        unit = np.append(np.ones(len(squares)), [0] * intercept)
        return SparseBasis(intercept, mean, unit, metric, _far_from_zero(summary), columns)

    def rewrite(self, X: np.ndarray, dtype: np.dtype) -> tuple[SparseRows, np.ndarray]:
        n, centred = X.shape[0], np.flatnonzero(self.mean)
        renumbered = np.full(len(self.mean), -1, np.int32)
        renumbered[slice(None) if self.columns is None else self.columns] = np.arange(self.size - self.intercept)
        full = np.append(renumbered[centred], [self.size - 1] * self.intercept).astype(np.int32)
        offsets = np.append(-self.mean[centred], [1.0] * self.intercept)
        renumbered[centred] = -2 - np.arange(len(centred))
        indptr, indices, data = as_rows(X).arrays
        most = len(data) + n * len(full)
        out, norms = (np.empty(n + 1, np.int64), np.empty(most, np.int32), np.empty(most, dtype)), np.empty(n)
        csr_rewrite(indptr, indices, data, renumbered, full, offsets, out, norms)
        return SparseRows(*out, self.size), norms

    def narrowed(self, coordinates: np.ndarray) -> tuple["SparseBasis", np.ndarray]:
        features = coordinates[: len(coordinates) - self.intercept]
        features = features if self.columns is None else self.columns[features]
        unit, metric = self.unit[coordinates], self.metric[coordinates]
        return SparseBasis(self.intercept, self.mean[features], unit, metric, self.fragile, None), features

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        if self.columns is None:
            return W
        coef = np.zeros((len(self.mean), W.shape[1]), W.dtype)
        coef[self.columns] = W
        return coef

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        return coef if self.columns is None else coef[self.columns]


Basis = DenseBasis | SparseBasis


def _far_from_zero(summary: Summary) -> bool:
    variance = summary.scatter / summary.count
    return bool(((summary.mean**2 > 400 * variance) & (variance > 0)).any())


def _tiles(X: np.ndarray) -> list[slice]:
    return tiles(len(X), max(TILE_VALUES // X.shape[1], 512))
