"""A basis for dense rows in which length means telling classes apart.

The nodes of a tree are trained apart, yet their scores are compared. That works if each is penalised strongly enough
to stay near its classes' means, and if the distance between means is what matters. So whitened rows are turned to the
axes of linear discriminant analysis, each axis is scaled by how far class means can be trusted along it, and the rows
get a mean squared length of 1. This is the metric of Ioffe, "Probabilistic linear discriminant analysis" (2006).

Unlike the other bases, it changes the answer of a fit, whose penalty is then on the coefficients in this basis.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..dataset.class_statistics import ClassStatistics
from ..dataset.dataset import Dataset
from ..dataset.dense_basis import DenseBasis, with_intercept
from ..dataset.matrices import FEWEST_TILE_ROWS
from ..dataset.row_block import RowBlock
from ..kernels.rows import DenseRows, SparseRows
from ..kernels.threads import tiles
from .class_means import map_class_sums

# The share of an axis's variance that lies between classes is taken to be in this range, so that none is dropped and
# none drowns all the others.
LEAST_SHARE = 1e-3
MOST_SHARE = 0.9
JITTER = 1e-6  # It is added to every variance, since the rows of a fold may not vary along some axis.


def has_discriminants(dataset: Dataset) -> bool:
    """Only whitened rows do."""
    basis = dataset.basis
    return isinstance(basis, DenseBasis) and basis.rotation is not None and basis.size_without_intercept > 0


class _Turn(NamedTuple):
    """New coordinates are `(old - centre) @ axes`."""

    centre: np.ndarray
    axes: np.ndarray


def in_discriminant_basis(dataset: Dataset) -> Dataset:
    """It depends on the rows only as they are weighted, so a fold gets what a fit on its own rows would."""
    basis = dataset.basis
    assert isinstance(basis, DenseBasis) and basis.rotation is not None and basis.unrotation is not None
    n_axes = basis.size_without_intercept
    moments = dataset.blocks.reduce(_sum_products, None) / dataset.class_statistics.weight
    centre = moments[-1, :n_axes] if basis.intercept else np.zeros(n_axes)
    covariance = moments[:n_axes, :n_axes] - np.outer(centre, centre) + JITTER * np.eye(n_axes)
    shares, axes = scipy.linalg.eigh(_between_classes(dataset, centre), covariance)
    scales = _scales(shares, dataset.class_statistics)
    turn = _Turn(centre, axes * scales)

    spreads = np.divide(1, basis.scale, out=np.zeros_like(basis.scale), where=basis.scale > 0)
    turned = replace(
        basis,
        mean=basis.mean + (centre @ basis.unrotation) * spreads,
        rotation=basis.rotation @ turn.axes,
        unrotation=np.linalg.solve(turn.axes, basis.unrotation),
        unit=with_intercept(np.ones(n_axes), basis.intercept),
        mean_squares=np.append(scales**2, basis.mean_squares[n_axes:]),
    )
    return replace(dataset, basis=turned, blocks=dataset.map_blocks(_turn_block, turn))


def _sum_products(blocks: list[RowBlock], _: None) -> np.ndarray:
    """Z'Z with the sample weights, in float64."""
    size = blocks[0].X.shape[1]
    total = np.zeros((size, size))
    for block in blocks:
        for rows in tiles(len(block), FEWEST_TILE_ROWS):
            weighted = block.X.dense_tile(rows) * np.sqrt(block.sample_weight[rows, None], dtype=float)
            total += weighted.T @ weighted
    return total


def _between_classes(dataset: Dataset, centre: np.ndarray) -> np.ndarray:
    """The covariance that the rows would have if each were its class's mean."""
    class_weights = dataset.class_statistics.class_weights

    def scatter_of(classes: slice, sums: SparseRows) -> np.ndarray:
        weights = class_weights[classes, None]
        centred = sums.dense_tile(slice(0, len(weights))) - weights * centre
        weighted_means = centred / np.sqrt(np.where(weights > 0, weights, np.inf))
        return weighted_means.T @ weighted_means

    scatter = sum(map_class_sums(dataset, scatter_of), start=np.zeros((len(centre), len(centre))))
    return scatter / max(class_weights.sum(), np.finfo(float).tiny)


def _scales(seen_shares: np.ndarray, statistics: ClassStatistics) -> np.ndarray:
    """For axes of unit variance, of which these shares lie between the classes' means."""
    # The means of classes with n rows differ by 1 / n of the variance within classes, even if the classes do not.
    noise = min(len(statistics.present) / max(statistics.class_counts.sum(), 1), MOST_SHARE)
    shares = np.clip((seen_shares - noise) / (1 - noise), LEAST_SHARE, MOST_SHARE)
    reliabilities = shares / (shares + noise * (1 - shares))
    squared_scales = reliabilities / (1 - shares)
    return np.sqrt(squared_scales / squared_scales.sum())


def _turn_block(blocks: list[RowBlock], turn: _Turn, _: None) -> RowBlock:
    (block,) = blocks
    n_axes = len(turn.centre)
    turned = np.ones(block.X.shape, block.X.dtype)  # An intercept stays as it is.
    for rows in tiles(len(block), FEWEST_TILE_ROWS):
        turned[rows, :n_axes] = (block.X.dense_tile(rows)[:, :n_axes] - turn.centre) @ turn.axes
    return replace(block, X=DenseRows(turned))
