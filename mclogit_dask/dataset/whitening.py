"""Finding the basis of dense columns in which they are uncorrelated, and the L2 penalty still diagonal.

That is the basis of their principal axes in the user's units: a rotation, which leaves the penalty alone, and then a
scale for each axis.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ..execution.context import blas_threads
from ..execution.executor import Collection
from .basis import DenseBasis, dense_tile, row_tiles
from .chunk import Chunk

WIDE = 500  # columns, from which the factorisations outlast the pass
RESOLVED_DIGITS = 0.7  # an eigenvalue is trusted down to the precision to this power, times the largest
MOST_REFINEMENTS = 4  # each resolves six more digits of the spreads
JITTER = 1e-12  # on the diagonal of a correlation matrix, so that it has a Cholesky factor
UNCORRELATED = 0.01  # a correlation that is left as it is
ROUNDING = 1e-14  # of a sum of columns, as a share of their sizes


@dataclass
class Whitener:
    chunks: Collection
    columns: np.ndarray | None  # None for all
    count: int  # rows with weight
    plain: DenseBasis  # the standardised columns
    threads: int

    def whitened(self, dtype: np.dtype, tamed: bool) -> DenseBasis:
        """For rows that are to be kept in `dtype`. If `tamed`, axes with next to no spread do not matter."""
        wide = self.plain.size > WIDE
        varying = np.flatnonzero(self.plain.scale)
        spreads = 1 / self.plain.scale[varying]
        covariance = self._covariance(self.plain)[np.ix_(varying, varying)]
        # A large eigenproblem is the one step that our own threads cannot share out.
        with blas_threads(self.threads) if wide else nullcontext():
            for precision in dict.fromkeys([dtype if wide else covariance.dtype, covariance.dtype]):
                axes, axis_spreads, resolved = _principal_axes(covariance, spreads, precision)
                if resolved:
                    break
            if resolved or (tamed and wide):
                return self._rotated(axes, axis_spreads)
            return self._refined(covariance, spreads)

    def column_lost_to_rounding(self, basis: DenseBasis) -> int | None:
        """A column of an axis that was dropped as the rounding of huge rows, although smaller rows vary along it."""
        assert basis.rotation is not None
        varying = basis.scale > 0
        n_kept = basis.rotation.shape[1]
        if n_kept == varying.sum():
            return None
        kept = basis.scale[varying, None] * basis.rotation[varying] / basis.unit[:n_kept]
        dropped = np.zeros((len(varying), varying.sum() - n_kept))
        dropped[varying] = scipy.linalg.qr(kept)[0][:, n_kept:]
        rows_along = self.chunks.reduce(_count_rows_along, (dropped, basis.mean, self.columns))
        return int(abs(dropped[:, rows_along.argmax()]).argmax()) if rows_along.any() else None

    def _refined(self, covariance: np.ndarray, spreads: np.ndarray) -> DenseBasis:
        """For spreads of very different sizes. Each round magnifies the smallest axes, and measures them again.

        The difference of two timestamps is such an axis, and may be all that matters.
        """
        sizes = np.hypot(spreads, self.plain.mean[self.plain.scale > 0])
        axes = np.eye(len(spreads))
        for _ in range(MOST_REFINEMENTS):
            turn, spreads = _graded_axes(covariance, spreads)
            axes = axes @ turn
            covariance = self._covariance(self._rotated(axes, spreads))
            factors = np.sqrt(covariance.diagonal())
            real = factors * spreads > ROUNDING * (sizes @ abs(axes))
            axes = axes[:, real]
            spreads = (factors * spreads)[real]
            covariance = covariance[np.ix_(real, real)] / np.outer(factors[real], factors[real])
            if abs(covariance - np.eye(len(spreads))).max(initial=0) < UNCORRELATED:
                break
        return self._rotated(axes, spreads)

    def _rotated(self, axes: np.ndarray, spreads: np.ndarray) -> DenseBasis:
        """The basis of these orthogonal axes (varying columns, axes), along which the rows have these spreads."""
        plain = self.plain
        varying = plain.scale > 0
        scale = plain.scale[varying, None]
        rotation = np.zeros((len(varying), len(spreads)), axes.dtype)
        rotation[varying] = axes / scale / spreads
        unrotation = np.zeros(rotation.shape[::-1])
        unrotation[:, varying] = (axes * scale * spreads).T
        unit = np.append(1 / spreads, [0] * plain.intercept)
        least_share = (1 / (rotation.astype(float) ** 2).sum(axis=0)).min(initial=1)
        return replace(
            plain,
            unit=unit,
            metric=np.ones(len(unit)),
            rotation=rotation,
            unrotation=unrotation,
            least_share=least_share,
        )

    def _covariance(self, basis: DenseBasis) -> np.ndarray:
        return self.chunks.reduce(_sum_products, (basis, self.columns)) / self.count


def _principal_axes(
    covariance: np.ndarray, spreads: np.ndarray, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, bool]:
    """(axes, their spreads, whether `dtype` resolves them all), from the covariance of standardised columns."""
    largest = spreads.max()
    in_own_units = covariance * np.outer(spreads / largest, spreads / largest)
    variances, axes = scipy.linalg.eigh(in_own_units.astype(dtype), driver="evd", check_finite=False)
    least = np.finfo(dtype).eps ** RESOLVED_DIGITS * variances[-1]
    return axes, largest * np.sqrt(np.maximum(variances, least), dtype=float), bool(variances[0] >= least)


def _graded_axes(correlations: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same by Jacobi's method, which is slower but keeps the digits of small spreads beside huge ones.

    See Drmač and Veselić, "New fast and accurate Jacobi SVD algorithm" (2008).
    """
    root = scipy.linalg.cholesky(correlations + JITTER * np.eye(len(spreads)), check_finite=False)
    values, _, axes, scaling, _, _ = scipy.linalg.lapack.dgejsv(root * spreads, joba=0, jobu=3, jobv=0, jobr=0)
    return axes, values * (scaling[0] / scaling[1])


def _weighted_tiles(chunks: list[Chunk], columns: np.ndarray | None) -> Iterator[np.ndarray]:
    """Dense tiles of the rows that have weight."""
    for chunk in chunks:
        X = chunk.X if columns is None else chunk.X[:, columns]
        for rows in row_tiles(X):
            tile = dense_tile(X, rows)
            yield tile if chunk.sample_weight is None else tile[chunk.sample_weight[rows] > 0]


def _sum_products(chunks: list[Chunk], shared: tuple[DenseBasis, np.ndarray | None]) -> np.ndarray:
    """Z'Z, for the rows Z in a basis."""
    basis, columns = shared
    total = np.zeros((basis.size - basis.intercept,) * 2)
    for tile in _weighted_tiles(chunks, columns):
        Z = basis.rotated(tile)
        total += Z.T @ Z
    return total


def _count_rows_along(chunks: list[Chunk], shared: tuple[np.ndarray, np.ndarray, np.ndarray | None]) -> np.ndarray:
    """For each axis, the rows that lie far further along it than their own rounding explains."""
    axes, mean, columns = shared
    counts = np.zeros(axes.shape[1], int)
    for tile in _weighted_tiles(chunks, columns):
        sizes = (abs(tile) + abs(mean)).max(axis=1, keepdims=True)
        counts += (abs((tile - mean) @ axes) > ROUNDING**0.5 * sizes).sum(axis=0)
    return counts
