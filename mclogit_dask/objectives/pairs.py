"""A sample of the Hessian: (row, class) pairs over the rows of a matrix. `kernels.pairs` has the formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..kernels.arrays import aligned_empty
from ..kernels.pairs import (
    PairValues,
    copy_pairs,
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

T = TypeVar("T")


@dataclass
class PairSample:
    """In a softmax, a row's pairs are consecutive and end on its true class."""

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

    def values_of(self, some: slice) -> PairValues:
        return PairValues(self.rows[some], self.classes[some], self.values[some])

    def where(self, kept: np.ndarray) -> "PairSample":
        """The pairs in the mask `kept` (pairs,)."""
        n_kept = np.count_nonzero(kept)
        pairs = Drawn(self.rows, self.classes, self.values, self.duals)
        out = Drawn(*(np.empty(n_kept + 1, array.dtype) for array in pairs))
        copy_pairs(pairs, kept, out)
        rows, classes, values, duals = (array[:n_kept] for array in out)
        return replace(self, rows=rows, classes=classes, values=values, duals=duals)

    def of_classes(self, kept: np.ndarray) -> "PairSample":
        """The pairs of the classes in the mask `kept` (classes,), which keep their numbers."""
        return self.where(self._by_pair(kept))

    def _by_pair(self, per_class: np.ndarray) -> np.ndarray:
        per_pair = np.empty(len(self), per_class.dtype)
        gather(per_class, self.classes, per_pair)
        return per_pair

    def subset(self, kept: np.ndarray) -> "PairSample":
        """The pairs of the problems in the mask `kept`, with their classes renumbered."""
        kept_classes = self.problems.spread(kept)
        some = self.of_classes(kept_classes)
        new_numbers = kept_classes.cumsum(dtype=np.int32) - 1
        return replace(some, classes=some._by_pair(new_numbers), problems=self.problems.subset(kept))

    def replaced(self, replaced: np.ndarray, new: "PairSample") -> "PairSample":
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

        def of_some(some: slice) -> None:
            changes[some] = self.X.multiply_pairs(self.rows[some], self.classes[some], step)
            scores_to_residuals(self.rows[some], self.values[some], self.coupled, changes[some])

        self.over_rows(of_some, self.work)
        return changes

    def over_rows(self, function: Callable[[slice], T], work: float) -> list[T]:
        """Apply `function` to ranges of pairs, one per thread, never cutting between the pairs of one row."""
        cuts = [some.start for some in slices(len(self), self.threads.worth(work))]
        for i in range(1, len(cuts)):
            while 0 < cuts[i] < len(self) and self.rows[cuts[i]] == self.rows[cuts[i] - 1]:
                cuts[i] += 1
        return self.threads.map(function, [slice(*ends) for ends in pairwise([*cuts, len(self)])])

    def over_classes(self, function: Callable[[slice], T], starts: np.ndarray, work: float) -> list[T]:
        """Apply `function` to ranges of classes, one per thread, with about equally many pairs."""
        n_classes = len(starts) - 1
        count = self.threads.worth(work)
        if count == 1:
            return [function(slice(0, n_classes))]
        cuts = [0, *starts.searchsorted(np.arange(1, count) * starts[-1] // count), n_classes]
        return self.threads.map(function, [slice(first, last) for first, last in pairwise(cuts) if first < last])


def with_end(classes: slice) -> slice:
    """The slice of an array of starts that bounds these classes."""
    return slice(classes.start, classes.stop + 1)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays end to end. A single one is not copied."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays, out=aligned_empty((sum(map(len, arrays)),), arrays[0].dtype))
