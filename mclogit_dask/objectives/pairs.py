"""A sample of the Hessian: (row, class) pairs over the rows of a matrix. `kernels.pairs` has the formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..kernels.arrays import aligned_empty, aligned_zeros, plain
from ..kernels.pairs import (
    PairValues,
    add_pairs_hessian,
    copy_pairs,
    dense_product,
    gather,
    order_by_class,
    scores_to_residuals,
    softmax_diagonal,
    sum_by,
)
from ..kernels.rows import Rows, join_rows
from ..kernels.sampling import Drawn
from ..kernels.threads import Threads, slices
from ..solvers.problems import Problems
from .exact_hessian import Cholesky, lower_triangle


class Extent(NamedTuple):
    """The size of a sample. For a class shard it is that of the whole softmax's, so that all shards decide alike."""

    n_pairs: int
    n_rows: int
    n_classes: int
    share_in_process: float = 1.0  # of the classes: those whose shards share this process's memory
    exchange_cost: float = 0.0  # nanoseconds that the shards spend on talking, in one step of conjugate gradients


class Factorisation(Protocol):
    def solve(self, vector: np.ndarray) -> np.ndarray: ...


@dataclass
class PairSample:
    """In a softmax, a row's pairs are consecutive and end on its true class.

    All that joins the pairs of one row is done by methods, which the sample of a class shard replaces.
    """

    X: Rows
    row_weights: np.ndarray  # the sample weight of each row of X
    rows: np.ndarray  # this and the next three have one value for each pair
    classes: np.ndarray
    values: np.ndarray  # curvatures
    duals: np.ndarray  # as the loss defines them
    problems: Problems
    threads: Threads

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def coupled(self) -> bool:
        return self.problems.coupled

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """That of each pair's row."""
        return self.row_weights.take(self.rows)

    @cached_property
    def own(self) -> np.ndarray:
        """Each pair's curvature within its own class."""
        return softmax_diagonal(self.rows, self.values) if self.coupled else self.values

    @property
    def work(self) -> float:
        """The values of X that a product reads."""
        return len(self) * self.X.stored / max(self.X.shape[0], 1)

    @property
    def extent(self) -> Extent:
        return Extent(len(self), self.X.shape[0], self.problems.n_classes)

    def any(self, mask: np.ndarray) -> bool:
        """Whether the mask (pairs,) holds a pair, in any shard."""
        return bool(self.problems.over_shards(np.array([mask.any()]), np.logical_or)[0])

    def row_totals(self) -> np.ndarray:
        """The sum of the values of each row of X, in a softmax."""
        return sum_by(self.rows, self.values, self.X.shape[0])

    def row_ratios(self, numerators: np.ndarray, denominators: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """For each pair, the ratio of these two sums over its row. It may be zero if the row has no marked pair."""
        n_rows = self.X.shape[0]
        ratios = sum_by(self.rows, numerators, n_rows) / (sum_by(self.rows, denominators, n_rows) + 1e-300)
        return ratios.take(self.rows)

    def values_of(self, some: slice) -> PairValues:
        return PairValues(self.rows[some], self.classes[some], self.values[some])

    def where(self, kept: np.ndarray) -> PairSample:
        """The pairs in the mask `kept` (pairs,)."""
        n_kept = np.count_nonzero(kept)
        pairs = Drawn(self.rows, self.classes, self.values, self.duals)
        out = Drawn(*(np.empty(n_kept + 1, array.dtype) for array in pairs))
        copy_pairs(pairs, kept, out)
        rows, classes, values, duals = (array[:n_kept] for array in out)
        return replace(self, rows=rows, classes=classes, values=values, duals=duals)

    def of_classes(self, kept: np.ndarray) -> PairSample:
        """The pairs of the classes in the mask `kept` (classes,), which keep their numbers."""
        return self.where(self._by_pair(kept))

    def _by_pair(self, per_class: np.ndarray) -> np.ndarray:
        per_pair = np.empty(len(self), per_class.dtype)
        gather(per_class, self.classes, per_pair)
        return per_pair

    def subset(self, kept: np.ndarray) -> PairSample:
        """The pairs of the problems in the mask `kept`, with their classes renumbered."""
        kept_classes = self.problems.spread(kept)
        some = self.of_classes(kept_classes)
        new_numbers = kept_classes.cumsum(dtype=np.int32) - 1
        return replace(some, classes=some._by_pair(new_numbers), problems=self.problems.subset(kept))

    def replaced(self, replaced: np.ndarray, new: PairSample) -> PairSample:
        """With the problems in the mask `replaced` taken from `new`, which has only those."""
        replaced_classes = self.problems.spread(replaced)
        old = self.of_classes(~replaced_classes)
        new_rows = new.rows
        if new.X is not old.X:  # each sample carries its own rows
            new_rows = new.rows + old.X.shape[0]
            old = replace(old, X=join_rows([old.X, new.X]), row_weights=joined([old.row_weights, new.row_weights]))
        numbers = np.flatnonzero(replaced_classes).astype(np.int32)
        return replace(
            old,
            rows=joined([old.rows, new_rows]),
            classes=joined([old.classes, numbers.take(new.classes)]),
            values=joined([old.values, new.values]),
            duals=joined([old.duals, new.duals]),
        )

    def by_class(self) -> tuple[np.ndarray, np.ndarray]:
        """(order, starts): class k has the pairs `order[starts[k]:starts[k + 1]]`."""
        return order_by_class(self.classes, self.problems.n_classes)

    def by_problem(self, per_pair: np.ndarray) -> np.ndarray:
        """Each problem's sum."""
        return self.problems.sum(sum_by(self.classes, per_pair, self.problems.n_classes))

    def residual_changes(self, step: np.ndarray) -> np.ndarray:
        """How a step (features, classes) changes each pair's residual, to first order. In float64."""
        changes = np.empty(len(self))

        def fill_scores(some: slice) -> None:
            changes[some] = self.X.multiply_pairs(self.rows[some], self.classes[some], step)

        self.fill_residuals(fill_scores, changes, self.work)
        return changes

    def fill_residuals(self, fill_scores: Callable[[slice], None], out: np.ndarray, work: float) -> None:
        """Multiply each row's scores by its Hessian. `fill_scores` puts those of a range of pairs in `out`."""

        def of_some(some: slice) -> None:
            fill_scores(some)
            scores_to_residuals(self.rows[some], self.values[some], self.coupled, out[some])

        self.over_rows(of_some, work)

    def add_dense_product(self, V: np.ndarray, out: np.ndarray) -> None:
        """out += Hessian @ V, for dense rows. Both are (classes, features padded to whole cache lines)."""

        def of_some(some: slice) -> np.ndarray:
            # The first thread adds to `out` itself, and each other to sums of its own.
            sums = aligned_zeros(V.shape, V.dtype) if some.start else out
            dense_product(self.X.arrays, self.values_of(some), self.coupled, V, sums)
            return sums

        for sums in self.over_rows(of_some, self.work / 2)[1:]:
            out += sums

    def factorise(self, features: np.ndarray, shifts: np.ndarray, kept: np.ndarray) -> Factorisation:
        """A softmax's Hessian over these features, plus `shifts`, for the entries in the mask `kept`.

        Both are (classes, features) flattened.
        """
        X = self.X.of_features(features).dense_tile(slice(0, self.X.shape[0]))
        lower = hessian_of_pairs(plain(X), self.values_of(slice(None)), self.problems.n_classes)
        return Cholesky(lower, shifts, kept, self.X.dtype)

    def over_rows[T](self, function: Callable[[slice], T], work: float) -> list[T]:
        """Apply `function` to ranges of pairs, one per thread, never cutting between the pairs of one row."""
        cuts = [some.start for some in slices(len(self), self.threads.worth(work))]
        for i in range(1, len(cuts)):
            while 0 < cuts[i] < len(self) and self.rows[cuts[i]] == self.rows[cuts[i] - 1]:
                cuts[i] += 1
        return self.threads.map(function, [slice(*ends) for ends in pairwise([*cuts, len(self)])])

    def over_classes[T](self, function: Callable[[slice], T], starts: np.ndarray, work: float) -> list[T]:
        """Apply `function` to ranges of classes, one per thread, with about equally many pairs."""
        n_classes = len(starts) - 1
        count = self.threads.worth(work)
        if count == 1:
            return [function(slice(0, n_classes))]
        cuts = [0, *starts.searchsorted(np.arange(1, count) * starts[-1] // count), n_classes]
        return self.threads.map(function, [slice(first, last) for first, last in pairwise(cuts) if first < last])


def hessian_of_pairs(X: np.ndarray, pairs: PairValues, n_classes: int) -> np.ndarray:
    """The lower triangle for one softmax, over dense rows."""
    n_features = X.shape[1]
    packed = np.zeros((n_classes * (n_classes - 1) // 2, n_features * (n_features + 1) // 2))
    add_pairs_hessian(X, *pairs, packed)
    return lower_triangle(packed, n_features, n_classes)


def with_end(classes: slice) -> slice:
    """The slice of an array of starts that bounds these classes."""
    return slice(classes.start, classes.stop + 1)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays end to end. A single one is not copied."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays, out=aligned_empty((sum(map(len, arrays)),), arrays[0].dtype))
