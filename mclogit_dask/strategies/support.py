"""The hinge losses on sparse rows, by finding each class's support vectors.

A class has a few hundred of them among any number of rows. A pass adds the rows that violate the margin to the
class's working set, on which the dual is then solved. That also bounds the minimum from below.
"""

import numpy as np

from ..engine.dataset import Source
from ..kernels.arrays import aligned_zeros
from ..kernels.dual import STATE, ascend_columns
from ..kernels.losses import SQUARED_HINGE
from ..solvers.contract import Penalty, Solution, Start, Status, Stop
from .curvature.plan import phases
from .objective import Task
from .solving import Solved
from .violators import ROW_BITS, Found, Members, Search, find_positives, find_violators

MOST_PASSES = 30
# Visits per row, which take about as long as Newton steps would.
SQUARED_BUDGET, PLAIN_BUDGET = 10, 300


def solve_by_support(source: Source, task: Task, start: Start, penalty: Penalty, stop: Stop) -> Solved:
    """Leaves as `STALLED` the classes on which the dual is slow, as under a weak penalty with noisy labels."""
    sets, n, passed = _WorkingSets(source, task, start, penalty), len(task.classes), 0
    solution = Solution(start.weights, np.zeros(n), np.ones(n), np.zeros(n, int), np.full(n, Status.STALLED))
    budgets = (SQUARED_BUDGET if sets.squared else PLAIN_BUDGET) * (source.n_rows + 50 * sets.counts)
    for turn in range(last := min(stop.max_iter + 1, MOST_PASSES)):
        found, going, states = sets.search(turn), sets.going, sets.states
        values, passed = found.losses + states["penalty"], passed + len(going)
        gaps = values - states["bound"]
        solution.objectives[going], solution.gaps[going], solution.iterations[going] = values, gaps / values, turn
        done, crowded = gaps <= stop.aim * values, len(sets.members.keys) > 4 * source.n_rows + 1e6
        leaving = done | (states["visits"] > budgets[going]) | crowded | (turn + 1 == last)
        solution.weights[:, going[leaving]], solution.statuses[going[done]] = sets.weights[:, leaving], Status.CONVERGED
        if leaving.all():
            break
        # No finer than the violators that are still missing allow. At first the bound may be near zero.
        rough = np.minimum(gaps, 0.3 * abs(states["bound"]) + 0.1 * task.sides[0][going])
        states["aim"] = np.maximum(0.1 * rough, 0.3 * stop.aim * states["bound"])
        sets.advance(found, ~leaving)
    return Solved(solution, passed)


class _WorkingSets:
    """Those of the columns `going`, with the weights that they lead to."""

    def __init__(self, source: Source, task: Task, start: Start, penalty: Penalty) -> None:
        self.source, self.task, self.penalty, self.squared = source, task, penalty, task.kind == SQUARED_HINGE
        self.going, self.counts = np.arange(len(task.classes)), task.totals.class_counts[task.classes]
        self.members = Members.join(source.blocks.reduce(find_positives, self.task.column_of(self.going)), self.going)
        self.weights, self.states = start.weights.copy(), np.zeros(len(self.going), STATE)
        if start.cold:  # the positives alone, with the negatives taken to lie on their margin
            self.states["aim"], self.states["intercept"] = task.sides[0], -float(penalty.intercept)
            self._ascend(moving=False)
        else:
            self.states["intercept"] = self.weights[-1] * penalty.intercept
            self.states["penalty"] = penalty.of(self.weights)

    def search(self, turn: int) -> Found:
        going, members = self.going, self.members
        supports = np.bincount(members.keys >> ROW_BITS, members.multipliers > 0, len(self.counts))
        wanted = ((2 * self.counts + 100) * 1.5**turn + supports)[going] / self.source.n_rows
        draws = phases(self.task.classes[going], turn).astype(self.weights.dtype)
        search = Search(self.weights, going, self.task.column_of(self.going), self.squared, wanted, draws)
        return self.source.blocks.reduce(find_violators, search)

    def advance(self, found: Found, staying: np.ndarray) -> None:
        self.going, self.states = self.going[staying], self.states[staying]
        self.members = Members.join([self.members, *found.members], self.going)
        self._ascend(moving=self.penalty.intercept)

    def _ascend(self, moving: bool) -> None:
        members, penalty, width = self.members, self.penalty, len(self.going)
        X = *members.X.arrays, 1 / np.maximum(penalty.ridge, 1e-30).astype(float), penalty.intercept
        starts = members.keys.searchsorted(np.append(self.going, len(self.counts)) << ROW_BITS)
        self.weights = aligned_zeros((len(self.weights), width), self.weights.dtype)

        def ascend(some: slice) -> None:
            sets = starts[some.start :], (members.signed_weights, members.multipliers)
            ascend_columns(X, *sets, self.squared, moving, self.states[some], some.start, self.weights)

        self.source.threads.split(ascend, width, 30 * members.X.stored)
