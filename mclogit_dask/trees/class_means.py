"""The direction of each class's mean row, by which similar classes are found."""

from typing import NamedTuple

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.labels import repeat_per_label
from ..dataset.row_block import RowBlock
from ..kernels.clustering import directions, sum_rows
from ..kernels.csr import Csr
from ..kernels.pairs import order_by_class
from ..kernels.rows import SparseRows
from ..kernels.threads import slices

KN = dict(most=64)
VALUES_PER_ROUND = 2e7  # Of the sums, which come to this process before their small values are dropped.


class _ClassRange(NamedTuple):
    classes: slice
    n_features: int


def class_directions(dataset: Dataset) -> SparseRows:
    """(classes, coordinates without the intercept). They do not depend on how the rows are chunked."""
    statistics = dataset.class_statistics
    n_features = dataset.basis.size_without_intercept
    most_entries = KN["most"] if dataset.sparse else n_features
    values_per_class = np.minimum(statistics.class_counts * dataset.stored / dataset.n_rows, n_features)
    threads = dataset.executor.threads
    n_rounds = int(values_per_class.sum() / VALUES_PER_ROUND) + 1

    def of_range(classes: slice) -> SparseRows:
        wanted = _ClassRange(classes, n_features)
        sums = (
            _sum_by_class(dataset.blocks.gather(), wanted)
            if dataset.is_local
            else dataset.blocks.reduce(_sum_by_class, wanted)
        )
        return SparseRows(*directions(sums.rows.arrays, most_entries), n_features)

    side_by_side = threads.worth(dataset.stored) if dataset.is_local else 1
    ranges = slices(statistics.n_classes, n_rounds * side_by_side)
    pieces = []
    for first in range(0, len(ranges), side_by_side):
        pieces += threads.map(of_range, ranges[first : first + side_by_side])
    return SparseRows.join(pieces)


class _ClassSums:
    """A row for each class of a range, in float64, so that the order of the additions leaves no trace in float32."""

    def __init__(self, arrays: Csr, n_features: int) -> None:
        self.rows = SparseRows(arrays.indptr, arrays.indices, arrays.data, n_features)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def __add__(self, other: "_ClassSums") -> "_ClassSums":
        n_classes, n_features = self.rows.shape
        both = SparseRows.join([self.rows, other.rows])
        pairs = np.arange(2 * n_classes, dtype=np.int32).reshape(2, n_classes).T.ravel()
        return _ClassSums(
            sum_rows(both.arrays, n_features, pairs, np.ones(len(pairs)), 2 * np.arange(n_classes + 1)), n_features
        )


def _sum_by_class(blocks: list[RowBlock], wanted: _ClassRange) -> _ClassSums:
    first, *others = (_sum_block(block, wanted) for block in blocks)
    return sum(others, first)


def _sum_block(block: RowBlock, wanted: _ClassRange) -> _ClassSums:
    classes = wanted.classes
    in_range = np.flatnonzero((classes.start <= block.labels) & (block.labels < classes.stop))
    order, bounds = order_by_class(block.labels[in_range] - np.int32(classes.start), classes.stop - classes.start)
    rows = repeat_per_label(np.arange(len(block), dtype=np.int32), block.starts)[in_range[order]]
    factors = block.sample_weight[rows].astype(float)
    return _ClassSums(sum_rows(block.X.as_sparse().arrays, wanted.n_features, rows, factors, bounds), wanted.n_features)
