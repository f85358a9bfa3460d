"""Finding the basis of dense columns in which they are uncorrelated, and the L2 penalty still diagonal."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from .basis import DenseBasis, row_tiles
from .context import blas_threads
from .executor import Shards
from .parts import Part

# Variances of a direction, as shares of those of the columns that it combines.
TANGLED = 1e-3  # below this, a solver that has not been told takes it for flat
UNRESOLVED = 1e-10  # below this, one covariance matrix cannot tell it from rounding
MOST_TANGLED = 64  # moving m weights together costs m**4
WIDE = 500  # columns, from which the factorisations outlast the pass
WIDEST_CHECKED = 4096


@dataclass
class Whitener:
    parts: Shards
    columns: np.ndarray | None  # of sparse parts; None for all those of dense ones
    count: int  # rows with weight
    plain: DenseBasis  # the standardised columns
    threads: int

    def finds_collinearity(self) -> bool:
        """Whether a sample, not much longer than it is wide, has columns that nearly but not quite repeat others."""
        stride = max(1, int(self.count / (1.25 * self.plain.size)))
        products = self.parts.reduce(_sum_products, (self.plain, self.columns, stride)) * stride / self.count
        with blas_threads(self.threads):
            factor, _, rank, _ = scipy.linalg.lapack.dpstrf(products.T, 1e-12, overwrite_a=True)
        return bool((factor.diagonal()[:rank] ** 2 < TANGLED).any())

    def whitened(self, dtype: np.dtype) -> DenseBasis:
        """For rows that are to be kept in `dtype`."""
        wide, covariance = self.plain.size > WIDE, self._covariance(self.plain)
        # A large eigenproblem is the one step that our own threads cannot share out.
        with blas_threads(self.threads) if wide else nullcontext():
            basis = _principal_axes(self.plain, covariance, dtype if wide else covariance.dtype)
            basis = basis or _whiten(self.plain, covariance, self.count)
        return basis if basis.least_share > UNRESOLVED else _whiten(basis, self._covariance(basis), self.count)

    def unrotated(self) -> DenseBasis:
        """The standardised columns, with what whitening finds out about them."""
        basis = self.whitened(np.dtype(np.float64))
        assert basis.rotation is not None
        shares = 1 / ((basis.rotation**2).sum(axis=1) + 1e-300)
        worst = shares.argsort()[:MOST_TANGLED].tolist()
        tangled = {j - self.plain.size: shares[j] for j in worst if shares[j] < TANGLED}
        return replace(self.plain, least_share=basis.least_share, tangled=tangled)

    def _covariance(self, basis: DenseBasis) -> np.ndarray:
        return self.parts.reduce(_sum_products, (basis, self.columns, 1)) / self.count


def _principal_axes(plain: DenseBasis, covariance: np.ndarray, dtype: np.dtype) -> DenseBasis | None:
    """The short way, if `dtype` resolves all the axes of the user's columns. Any rotation leaves the penalty alone."""
    if not plain.scale.all():
        return None
    scale = plain.scale[:, None] / plain.scale.min()
    variances, axes = scipy.linalg.eigh((covariance / scale / scale.T).astype(dtype), driver="evd", check_finite=False)
    if variances[0] < np.finfo(dtype).eps ** 0.7 * variances[-1]:
        return None
    lengths = scale * np.sqrt(variances)
    return _rotated(plain, (axes / lengths).astype(dtype), (axes * lengths).T, variances / ((axes / scale) ** 2).sum(0))


def _whiten(basis: DenseBasis, covariance: np.ndarray, n_rows: int) -> DenseBasis:
    """Rotate so that both the L2 penalty and `covariance`, that of `basis`, are diagonal, whatever the units.

    Directions that vary too little to measure are magnified, and whitening once more then drops those that
    are only rounding. The difference of two timestamps is such a direction, and may be all that matters.
    """
    scale, before, undo = basis.scale, basis.rotation, basis.unrotation
    if before is None or undo is None:
        varying = np.flatnonzero(scale)
        before = np.eye(len(scale))[:, varying]
        undo, covariance, ridge = before.T, covariance[np.ix_(varying, varying)], np.diag(scale[varying] ** 2)
    else:
        ridge = (scale[:, None] * before).T @ (scale[:, None] * before)
    # The eigensolver needs a well-scaled matrix.
    both = covariance + ridge / n_rows
    sizes = np.sqrt(np.maximum(both.diagonal(), 1))
    both += np.diag(1e-12 * sizes**2)
    balance = np.outer(sizes, sizes)
    vectors = scipy.linalg.eigh(covariance / balance, both / balance, check_finite=False)[1] / sizes[:, None]
    variances, rotation = np.einsum("jd,jd->d", vectors, covariance @ vectors), before @ vectors
    squares = rotation**2
    rounding = (1e-14**2 * (1 + (basis.mean * scale) ** 2)) @ squares
    kept = variances > (-np.inf if basis.rotation is None else rounding)
    spread = np.sqrt(np.maximum(variances, 1e-14 * (vectors**2).sum(axis=0)))[kept]
    unrotation = (both @ vectors[:, kept] * spread).T @ undo
    return _rotated(basis, rotation[:, kept] / spread, unrotation, (variances / squares.sum(axis=0))[kept])


def _rotated(basis: DenseBasis, rotation: np.ndarray, unrotation: np.ndarray, shares: np.ndarray) -> DenseBasis:
    unit = np.zeros(rotation.shape[1] + basis.intercept)
    unit[: rotation.shape[1]] = np.sqrt(basis.scale**2 @ rotation**2)
    least = shares.min(initial=1)
    return replace(
        basis, unit=unit, metric=np.ones(len(unit)), rotation=rotation, unrotation=unrotation, least_share=least
    )


def _sum_products(parts: list[Part], shared: tuple[DenseBasis, np.ndarray | None, int]) -> np.ndarray:
    """Z'Z in a basis, over every so many of the rows that have weight."""
    basis, columns, stride = shared
    total = np.zeros((basis.size - basis.intercept,) * 2)
    for part in parts:
        X = (part.X if columns is None else part.X[:, columns])[::stride]
        for rows in row_tiles(X):
            Z = basis.rotated(X[rows] if columns is None else X[rows].toarray())
            if part.weights is not None:
                Z[part.weights[::stride][rows] == 0] = 0
            total += Z.T @ Z
    return total
