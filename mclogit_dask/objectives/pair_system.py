"""What the Newton systems over a sample of pairs share, whether the rows are dense or sparse.

Their vectors are flat. Class k has the entries `offsets[k]:offsets[k + 1]`, each the coefficient of some feature.
"""

from abc import abstractmethod

import numpy as np

from ..kernels.coordinate import ClassPairs, Entries, descend_sample
from ..solvers.interfaces import NewtonSystem, Penalty
from .pairs import PairSample, with_end
from .preconditioners import Factors, Ladder, Preconditionable


class PairSystem(NewtonSystem, Preconditionable):
    """Subclasses supply the rest of both interfaces."""

    def __init__(self, pairs: PairSample, penalty: Penalty, factors: Factors) -> None:
        self.pairs = pairs
        self.penalty = penalty
        self.factors = factors
        self.problems = pairs.problems
        self.threads = pairs.threads
        self.dtype = pairs.X.dtype

    @abstractmethod
    def _movable(self) -> tuple[np.ndarray | slice, np.ndarray]:
        """The entries in the working set, and where each class's start among them."""

    def preconditioner(self, free: np.ndarray | None = None) -> Ladder:
        return Ladder(self, self.factors, free)

    def descend_coordinates(
        self, start: np.ndarray, pull: np.ndarray, lasso: np.ndarray, precision: float
    ) -> np.ndarray:
        pairs = self.pairs
        movable, offsets = self._movable()
        values = start[movable].copy()
        shifts = self.shifts[movable].astype(float)
        entries = Entries(
            offsets=offsets,
            features=self.features[movable],
            start=start[movable],
            pull=pull[movable],
            shifts=shifts,
            lasso=lasso[movable],
            values=values,
        )
        order, starts = pairs.by_class()
        row_totals = pairs.row_totals() if pairs.coupled else np.empty(0)

        def descend(classes: slice) -> None:
            sample = ClassPairs(starts[with_end(classes)], order, pairs.rows, pairs.values, pairs.own, row_totals)
            their_entries = entries._replace(offsets=offsets[with_end(classes)])
            descend_sample(pairs.X.arrays, pairs.X.shape[1], sample, their_entries, precision)

        pairs.over_classes(descend, starts, 0 if pairs.coupled else 4 * pairs.work)  # coupled classes take turns
        end = start.copy()
        end[movable] = values
        return end
