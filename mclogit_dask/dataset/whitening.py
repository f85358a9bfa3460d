"""Finding the basis of dense columns in which they are uncorrelated, and the L2 penalty still diagonal.

That is the basis of their principal axes in the user's units: a rotation, which leaves the penalty alone, and then a
scale for each axis.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..execution.blas import blas_threads
from ..execution.executor import Collection
from .chunk import Chunk
from .dense_basis import DenseBasis, with_intercept
from .matrices import row_tiles, to_dense, view_of_rows

WIDE = 500  # From this many columns on, the factorisations take longer than the pass.
RESOLVED_DIGITS = 0.7  # An eigenvalue is trusted down to the precision to this power, times the largest.
MOST_REFINEMENTS = 4  # Each resolves six more digits of the spreads.
JITTER = 1e-12  # It is added to the diagonal of a correlation matrix, so that this has a Cholesky factor.
UNCORRELATED = 0.01  # A correlation under this is left as it is.
ROUNDING = 1e-14  # The error of a sum of columns, as a share of their sizes.


class Axes(NamedTuple):
    directions: np.ndarray  # (varying columns, axes), orthonormal.
    spreads: np.ndarray  # (axes,). The rows' standard deviation along each.


class _Projection(NamedTuple):
    """What a pass needs to take these columns of the chunks, or all, into a basis."""

    basis: DenseBasis
    columns: np.ndarray | None


@dataclass
class Whitener:
    chunks: Collection[Chunk]
    columns: np.ndarray | None  # None stands for all.
    count: int  # Of the rows with weight.
    standard: DenseBasis  # The standardised columns.
    threads: int

    def whitened(self, dtype: np.dtype, tamed: bool) -> DenseBasis:
        """For rows that are to be kept in `dtype`. If `tamed`, axes with next to no spread do not matter."""
        is_wide = self.standard.size > WIDE
        varying = np.flatnonzero(self.standard.scale)
        spreads = 1 / self.standard.scale[varying]
        covariance = self._covariance(self.standard)[np.ix_(varying, varying)]
        # A large eigenproblem is the one step that our own threads cannot share out.
        with blas_threads(self.threads) if is_wide else nullcontext():
            first_dtype = dtype if is_wide else covariance.dtype
            axes, is_resolved = _principal_axes(covariance, spreads, first_dtype)
            if not is_resolved and first_dtype != covariance.dtype:
                axes, is_resolved = _principal_axes(covariance, spreads, covariance.dtype)
            if is_resolved or (tamed and is_wide):
                return self._rotated(axes)
            return self._refined(covariance, spreads)

    def column_lost_to_rounding(self, basis: DenseBasis) -> int | None:
        """A column of an axis that was dropped as the rounding of huge rows, although smaller rows vary along it."""
        assert basis.rotation is not None
        varying = basis.scale > 0
        n_kept = basis.rotation.shape[1]
        if n_kept == varying.sum():
            return None
        kept = basis.scale[varying, None] * basis.rotation[varying] / basis.unit[:n_kept]
        all_axes, _ = scipy.linalg.qr(kept)
        dropped = np.zeros((len(varying), varying.sum() - n_kept))
        dropped[varying] = all_axes[:, n_kept:]
        rows_along = self.chunks.reduce(_count_rows_along, _Projection(replace(basis, rotation=dropped), self.columns))
        if not rows_along.any():
            return None
        return int(abs(dropped[:, rows_along.argmax()]).argmax())

    def _refined(self, covariance: np.ndarray, spreads: np.ndarray) -> DenseBasis:
        """For spreads of very different sizes. Each round magnifies the smallest axes, and measures them again.

        The difference of two timestamps is such an axis, and may be all that matters.
        """
        column_sizes = np.hypot(spreads, self.standard.mean[self.standard.scale > 0])
        directions = np.eye(len(spreads))
        for _ in range(MOST_REFINEMENTS):
            turn, spreads = _graded_axes(covariance, spreads)
            directions = directions @ turn
            covariance = self._covariance(self._rotated(Axes(directions, spreads)))
            corrections = np.sqrt(covariance.diagonal())
            spreads = corrections * spreads

            is_real = spreads > ROUNDING * (column_sizes @ abs(directions))
            directions = directions[:, is_real]
            spreads = spreads[is_real]
            covariance = covariance[np.ix_(is_real, is_real)] / np.outer(corrections[is_real], corrections[is_real])
            if abs(covariance - np.eye(len(spreads))).max(initial=0) < UNCORRELATED:
                break
        return self._rotated(Axes(directions, spreads))

    def _rotated(self, axes: Axes) -> DenseBasis:
        """The basis in which the rows have a spread of 1 along each of these axes."""
        standard = self.standard
        varying = standard.scale > 0
        scale = standard.scale[varying, None]
        rotation = np.zeros((len(varying), len(axes.spreads)), axes.directions.dtype)
        rotation[varying] = axes.directions / scale / axes.spreads
        unrotation = np.zeros(rotation.T.shape)
        unrotation[:, varying] = (axes.directions * scale * axes.spreads).T
        unit = with_intercept(1 / axes.spreads, standard.intercept)
        variance_shares = 1 / (rotation.astype(float) ** 2).sum(axis=0)
        return replace(
            standard,
            unit=unit,
            mean_squares=np.ones(len(unit)),
            rotation=rotation,
            unrotation=unrotation,
            least_share=variance_shares.min(initial=1),
        )

    def _covariance(self, basis: DenseBasis) -> np.ndarray:
        return self.chunks.reduce(_sum_products, _Projection(basis, self.columns)) / self.count


def _principal_axes(covariance: np.ndarray, spreads: np.ndarray, dtype: np.dtype) -> tuple[Axes, bool]:
    """The axes, and whether `dtype` resolves them all, from the covariance of the standardised columns."""
    largest = spreads.max()
    in_own_units = covariance * np.outer(spreads / largest, spreads / largest)
    variances, directions = scipy.linalg.eigh(in_own_units.astype(dtype), driver="evd", check_finite=False)
    least_resolved = np.finfo(dtype).eps ** RESOLVED_DIGITS * variances[-1]
    axis_spreads = largest * np.sqrt(np.maximum(variances, least_resolved), dtype=float)
    return Axes(directions, axis_spreads), bool(variances[0] >= least_resolved)


def _graded_axes(correlations: np.ndarray, spreads: np.ndarray) -> Axes:
    """The same by Jacobi's method, which is slower but keeps the digits of small spreads beside huge ones.

    See Drmač and Veselić, "New fast and accurate Jacobi SVD algorithm" (2008).
    """
    root = scipy.linalg.cholesky(correlations + JITTER * np.eye(len(spreads)), check_finite=False)
    values, _, directions, scaling, _, _ = scipy.linalg.lapack.dgejsv(root * spreads, joba=0, jobu=3, jobv=0, jobr=0)
    return Axes(directions, values * (scaling[0] / scaling[1]))


def _weighted_tiles(chunks: list[Chunk], columns: np.ndarray | None) -> Iterator[np.ndarray]:
    """Dense tiles of the rows that have weight."""
    for chunk in chunks:
        X = chunk.X if columns is None else chunk.X[:, columns]
        for rows in row_tiles(X):
            tile = to_dense(view_of_rows(X, rows))
            yield tile if chunk.sample_weight is None else tile[chunk.sample_weight[rows] > 0]


def _sum_products(chunks: list[Chunk], projection: _Projection) -> np.ndarray:
    """Z'Z, for the rows Z in the basis."""
    size = projection.basis.size_without_intercept
    total = np.zeros((size, size))
    for tile in _weighted_tiles(chunks, projection.columns):
        Z = projection.basis.rotated(tile)
        total += Z.T @ Z
    return total


def _count_rows_along(chunks: list[Chunk], projection: _Projection) -> np.ndarray:
    """For each axis of the unscaled rotation, the rows that lie far further along it than their rounding explains."""
    mean = projection.basis.mean
    directions = projection.basis.rotation
    assert directions is not None
    counts = np.zeros(directions.shape[1], int)
    for tile in _weighted_tiles(chunks, projection.columns):
        sizes = (abs(tile) + abs(mean)).max(axis=1, keepdims=True)
        counts += (abs((tile - mean) @ directions) > ROUNDING**0.5 * sizes).sum(axis=0)
    return counts
