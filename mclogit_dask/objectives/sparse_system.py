"""The Newton system of sparse rows, over a working set or else the coefficients that sampled rows touch.

Those are a small share of all. For the others the damped Hessian is diagonal, and the step is a division.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import segments
from ..kernels.arrays import aligned_empty, aligned_zeros
from ..kernels.cholesky import factorise_sparse_blocks
from ..kernels.pairs import gather
from ..kernels.penalties import diagonal_step
from ..kernels.rows import SparseRows
from ..kernels.segments import EntryIndex
from ..kernels.sparse_pairs import (
    PairsByClass,
    WantedEntries,
    order_by_length,
    sparse_diagonal,
    sparse_scores,
    sparse_sums,
    touched_entries,
)
from ..solvers.interfaces import Penalty
from .costs import Costs, of_slowest_shard
from .full_columns import FullColumns
from .pair_system import PairSystem
from .pairs import PairSample, joined, with_end
from .preconditioners import Diagonal, Factors

LARGEST_BLOCK = 256  # features; beyond that a block's solve outweighs a sparse product many times


class _Touched(NamedTuple):
    """The entries that the rows of some classes touch."""

    counts: np.ndarray  # per class
    features: np.ndarray
    diagonal: np.ndarray
    crossed: np.ndarray


class SparseSystem(PairSystem):
    def __init__(
        self, pairs: PairSample, penalty: Penalty, damping: np.ndarray, factors: Factors, working_set: EntryIndex | None
    ) -> None:
        super().__init__(pairs, penalty, factors)
        self.damping = damping.astype(self.dtype)
        self.covers_rows = working_set is None
        self._order_pairs()
        if working_set is None:
            self._find_entries()
        else:
            self._adopt_entries(*working_set)
        self.shifts = aligned_empty(self.features.shape, self.dtype)
        self._over_classes(self._fill_shifts)
        self._scores, self._residuals = aligned_zeros((2, len(pairs)), self.dtype)
        self.costs = of_slowest_shard(self._estimate_costs(), pairs)

    def _fill_shifts(self, classes: slice) -> None:
        """Set these classes' shifts, and add them to the diagonal."""
        penalty = self.penalty
        offsets = self.offsets[with_end(classes)]
        damping = self.damping[classes]
        segments.fill_shifts(self.features, offsets, penalty.ridge, penalty.mean_squares, damping, self.shifts)
        entries = slice(offsets[0], offsets[-1])
        self._diagonal[entries] += self.shifts[entries]

    def _estimate_costs(self) -> Costs:
        pairs = self.pairs
        n_entries = len(self.features)
        most_entries = int(np.diff(self.offsets).max())
        block_size = min(most_entries, LARGEST_BLOCK)
        product = 2 * pairs.work + 8 * len(pairs) + 3 * n_entries + 50_000
        summing = pairs.work**2 / (2 * len(pairs) + 1)
        factorising = self.problems.n_classes * (block_size**3 / 50 + 20_000)
        # Blocks that hold only some of the entries save far fewer products.
        saved_share = 0.7 if block_size == most_entries else 0.2
        return Costs(product, summing + factorising + 20 * n_entries, saved_share, block_size)

    def _order_pairs(self) -> None:
        """Sort the pairs by class, and within a class by the length of their rows."""
        pairs = self.pairs
        order, starts = pairs.by_class()
        assert isinstance(pairs.X, SparseRows)
        indptr, indices, data = pairs.X.arrays
        runs = aligned_empty((len(pairs), 2), np.int64)
        self.by_class = PairsByClass(starts, order, runs, indices, data, pairs.X.shape[1], pairs.X.n_full)
        self._places = aligned_empty((len(pairs),), np.int32)
        self._stored: dict[int, int] = {}  # values of X in each thread's range of classes

        def order_some(classes: slice) -> None:
            self._stored[classes.start] = order_by_length(self._pairs_of(classes), indptr, pairs.rows, self._places)

        self._over_classes(order_some)

    def _find_entries(self) -> None:
        """Give each class an entry for every feature of its rows. Its first is the last feature, the pivot."""
        own = self.pairs.own

        def find(classes: slice) -> _Touched:
            n_classes = classes.stop - classes.start
            most = min(self._stored[classes.start] + n_classes, self.by_class.n_features * n_classes) + 1
            features = aligned_empty((most,), np.int32)
            diagonal, crossed = aligned_empty((2, most), self.dtype)
            counts = touched_entries(self._pairs_of(classes), own, features, diagonal, crossed)
            n = counts.sum()
            return _Touched(counts, features[:n], diagonal[:n], crossed[:n])

        found = self._over_classes(find)
        counts = joined([some.counts for some in found])
        self.features = joined([some.features for some in found])
        self._diagonal = joined([some.diagonal for some in found])
        self._crossed = joined([some.crossed for some in found])
        self.offsets = np.append(0, counts.cumsum())
        self._pivots = self.offsets[:-1]

    def _adopt_entries(self, features: np.ndarray, offsets: np.ndarray) -> None:
        """Take a working set as the entries. Each class ends on the last feature, the pivot."""
        own = self.pairs.own
        self.features = features
        self.offsets = offsets
        self._pivots = offsets[1:] - 1
        self._diagonal, self._crossed = aligned_empty((2, len(features)), self.dtype)

        def fill(classes: slice) -> None:
            sparse_diagonal(
                self._pairs_of(classes), own, features, offsets[with_end(classes)], self._diagonal, self._crossed
            )

        self._over_classes(fill)

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        vector = aligned_empty(self.features.shape, self.dtype)
        self._over_classes(
            lambda some: segments.gather_entries(
                some.start, self.features, self.offsets[with_end(some)], matrix, vector
            )
        )
        return vector

    def scatter(self, step: np.ndarray, descent: np.ndarray) -> None:
        penalty = self.penalty
        if self.covers_rows:  # outside a working set the descent is zero
            self.threads.split(
                lambda j: diagonal_step(descent[j], penalty.ridge[j], penalty.mean_squares[j], self.damping),
                len(descent),
                descent.size,
            )
        self._over_classes(
            lambda some: segments.scatter_entries(
                some.start, self.features, self.offsets[with_end(some)], descent, step
            )
        )

    def multiply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        pairs = self.pairs
        full = self._full_columns
        if full:
            full.adopt(vector)

        def entries_of(classes: slice) -> WantedEntries:
            return WantedEntries(self.features, self.offsets[with_end(classes)], wanted[classes])

        def to_scores(classes: slice) -> None:
            sparse_scores(self._pairs_of(classes), entries_of(classes), self.covers_rows, vector, self._scores)

        def to_sums(classes: slice) -> None:
            sparse_sums(self._pairs_of(classes), entries_of(classes), self._residuals, self.shifts, vector, out)

        def in_order_of_rows(some: slice) -> None:
            gather(self._scores, self._places[some], self._residuals[some])
            if full:
                full.add_scores(some, wanted, self._residuals[some])

        self._over_classes(to_scores)
        pairs.fill_residuals(in_order_of_rows, self._residuals, 4 * len(pairs))
        self._over_classes(to_sums)
        if full:
            full.add_sums(self._residuals, wanted, out)

    @cached_property
    def _full_columns(self) -> FullColumns | None:
        n_features = self.by_class.n_features
        features = np.arange(n_features - self.by_class.n_full, n_features)
        if not len(features):
            return None
        return FullColumns(self.pairs, self.locate(np.tile(features, (self.problems.n_classes, 1))))

    def diagonal(self) -> Diagonal:
        return Diagonal(self._diagonal, self._crossed, self._pivots)

    def locate(self, features: np.ndarray) -> np.ndarray:
        return segments.locate_entries(self.features, self.offsets, self.by_class.n_features, features)

    def block_features(self, free: np.ndarray | None) -> np.ndarray:
        """The features whose curvature most exceeds their shift, since the shift alone conditions the others."""
        m = self.costs.block_size
        stiffness = self._diagonal / self.shifts.astype(float)
        if free is not None:
            stiffness[~free] = -1
        features = np.full((self.problems.n_classes, m), -1)
        for k, (first, last) in enumerate(pairwise(self.offsets)):
            chosen = np.argsort(-stiffness[first:last])[:m]
            features[k, : len(chosen)] = self.features[first:last][chosen]
        return features

    def factorise_blocks(self, features: np.ndarray, shifts: np.ndarray, factors: Factors) -> None:
        own = self.pairs.own

        def factorise(some: slice) -> None:
            factorise_sparse_blocks(
                self._pairs_of(some), own, features[some], shifts[some], factors.slots[some], factors.blocks
            )

        self._over_classes(factorise)

    def covers(self, features: np.ndarray) -> bool:
        return np.count_nonzero(self.locate(features) >= 0) == len(self.features)

    def _movable(self) -> tuple[slice, np.ndarray]:
        return slice(None), self.offsets

    def _pairs_of(self, classes: slice) -> PairsByClass:
        return self.by_class._replace(starts=self.by_class.starts[with_end(classes)])

    def _over_classes[T](self, function: Callable[[slice], T]) -> list[T]:
        return self.pairs.over_classes(function, self.by_class.starts, 4 * self.pairs.work)
