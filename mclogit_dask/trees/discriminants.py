"""A basis for dense rows in which length means telling classes apart.

The nodes of a tree are trained apart, yet their scores are compared. That works if each is penalised strongly enough
to stay near its classes' means, and if the distance between means is what matters. So whitened rows are turned to the
axes of linear discriminant analysis, each axis is scaled by how far class means can be trusted along it, and the rows
get a mean squared length of 1. This is the metric of Ioffe, "Probabilistic linear discriminant analysis" (2006).

Unlike the other bases, it changes the answer of a fit, whose penalty is then on the coefficients in this basis.
"""

from dataclasses import replace

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.dense_basis import DenseBasis, with_intercept
from ..dataset.row_block import RowBlock
from ..kernels.rows import DenseRows, SparseRows
from .class_means import map_class_sums

# The share of an axis's variance that lies between classes is taken to be in this range, so that none is dropped and
# none drowns all the others.
LEAST_SHARE = 1e-3
MOST_SHARE = 0.9


def has_discriminants(dataset: Dataset) -> bool:
    """Only whitened rows do."""
    return isinstance(dataset.basis, DenseBasis) and dataset.basis.rotation is not None


def in_discriminant_basis(dataset: Dataset) -> Dataset:
    basis = dataset.basis
    assert isinstance(basis, DenseBasis) and basis.rotation is not None
    axes, scales = _discriminants(dataset)
    scaled_axes = axes * scales
    turned = replace(
        basis,
        rotation=basis.rotation @ scaled_axes,
        unrotation=(axes / scales).T @ basis.unrotation,
        unit=with_intercept(np.ones(len(scales)), basis.intercept),
        mean_squares=np.append(scales**2, basis.mean_squares[len(scales) :]),
    )
    return replace(dataset, basis=turned, blocks=dataset.map_blocks(_turn, scaled_axes.astype(dataset.dtype)))


def _discriminants(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes (coordinates, axes), and a scale for each."""
    statistics = dataset.class_statistics
    class_weights = np.where(statistics.class_weights > 0, statistics.class_weights, np.inf)

    def scatter_of(classes: slice, sums: SparseRows) -> np.ndarray:
        dense = sums.dense_tile(slice(0, sums.shape[0]))
        return (dense.T / class_weights[classes]) @ dense

    between = sum(map_class_sums(dataset, scatter_of)) / statistics.class_weights.sum()
    seen_shares, axes = np.linalg.eigh(between)
    # The means of classes with n rows differ by 1 / n of the variance within classes, even if the classes do not.
    noise = min(len(statistics.present) / statistics.class_counts.sum(), MOST_SHARE)
    shares = np.clip((seen_shares - noise) / (1 - noise), LEAST_SHARE, MOST_SHARE)
    reliabilities = shares / (shares + noise * (1 - shares))
    squared_scales = reliabilities / (1 - shares)
    return axes, np.sqrt(squared_scales / squared_scales.sum())


def _turn(blocks: list[RowBlock], scaled_axes: np.ndarray, _: None) -> RowBlock:
    (block,) = blocks
    n_axes = len(scaled_axes)
    rows = block.X.dense_tile(slice(0, len(block)))
    turned = np.ones_like(rows)  # An intercept stays as it is.
    np.matmul(rows[:, :n_axes], scaled_axes, out=turned[:, :n_axes])
    return replace(block, X=DenseRows(turned))
