"""The sum of each class's rows, and its direction, by which similar classes are found."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.labels import repeat_per_label
from ..dataset.row_block import RowBlock
from ..execution.memory import Measured
from ..kernels.class_sums import directions, sum_rows
from ..kernels.csr import Csr
from ..kernels.pairs import order_by_class
from ..kernels.rows import SparseRows, as_sparse_rows
from ..kernels.threads import slices

MOST_SPARSE_ENTRIES = 200  # Of a direction. Long texts have thousands, but the small ones only slow the clustering.
VALUES_AT_A_TIME = 1e7  # Of the sums, for each thread. They come to this process before they are made smaller.


class _ClassRange(NamedTuple):
    classes: slice
    n_features: int


def class_directions(dataset: Dataset) -> SparseRows:
    """(classes, coordinates without the intercept). They do not depend on how the rows are chunked."""
    n_features = dataset.basis.size_without_intercept
    most_entries = MOST_SPARSE_ENTRIES if dataset.sparse else n_features

    def directions_of(classes: slice, sums: SparseRows) -> SparseRows:
        found = SparseRows.of(directions(sums.arrays, most_entries), n_features).to_scipy()
        # The order of a sum's entries depends on which worker had which rows, and would change how k-means rounds.
        found.sort_indices()
        return as_sparse_rows(found)

    return SparseRows.join(list(map_class_sums(dataset, directions_of)))


def map_class_sums[T](dataset: Dataset, function: Callable[[slice, SparseRows], T]) -> Iterator[T]:
    """`function(classes, their weighted sums of rows)` for ranges of classes in turn."""
    statistics = dataset.class_statistics
    n_features = dataset.basis.size_without_intercept
    threads = dataset.executor.threads

    def of_range(classes: slice) -> T:
        wanted = _ClassRange(classes, n_features)
        if dataset.is_local:
            return function(classes, _sum_by_class(dataset.blocks.gather(), wanted).rows)
        return function(classes, dataset.blocks.reduce(_sum_by_class, wanted).rows)

    n_values = np.minimum(statistics.class_counts * dataset.stored / dataset.n_rows, n_features).sum()
    side_by_side = threads.worth(dataset.stored) if dataset.is_local else 1
    n_rounds = int(n_values / VALUES_AT_A_TIME / side_by_side) + 1
    ranges = slices(statistics.n_classes, n_rounds * side_by_side)
    for first in range(0, len(ranges), side_by_side):
        yield from threads.map(of_range, ranges[first : first + side_by_side])


@dataclass
class _ClassSums(Measured):
    """A row for each class of a range, in float64, so that the order of the additions leaves no trace in float32."""

    rows: SparseRows

    def __add__(self, other: _ClassSums) -> _ClassSums:
        return _add_up([self, other])


def _add_up(terms: list[_ClassSums]) -> _ClassSums:
    if len(terms) == 1:
        return terms[0]
    n_classes, n_features = terms[0].rows.shape
    stacked = SparseRows.join([term.rows for term in terms])
    by_class = np.arange(stacked.shape[0], dtype=np.int32).reshape(len(terms), n_classes).T.ravel()
    bounds = len(terms) * np.arange(n_classes + 1)
    return _sum_groups(stacked.arrays, n_features, by_class, np.ones(len(by_class)), bounds)


def _sum_groups(X: Csr, n_features: int, rows: np.ndarray, factors: np.ndarray, bounds: np.ndarray) -> _ClassSums:
    return _ClassSums(SparseRows.of(sum_rows(X, n_features, rows, factors, bounds), n_features))


def _sum_by_class(blocks: list[RowBlock], wanted: _ClassRange) -> _ClassSums:
    return _add_up([_sum_block(block, wanted) for block in blocks])


def _sum_block(block: RowBlock, wanted: _ClassRange) -> _ClassSums:
    classes = wanted.classes
    in_range = np.flatnonzero((classes.start <= block.labels) & (block.labels < classes.stop))
    order, bounds = order_by_class(block.labels[in_range] - np.int32(classes.start), classes.stop - classes.start)
    rows = repeat_per_label(np.arange(len(block), dtype=np.int32), block.starts)[in_range[order]]
    factors = block.sample_weight[rows].astype(float)
    return _sum_groups(block.X.as_sparse().arrays, wanted.n_features, rows, factors, bounds)
