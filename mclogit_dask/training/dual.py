"""The hinge losses on sparse rows, by finding each class's support vectors.

A class has a few hundred of them among any number of rows. A pass adds the rows that violate the margin to the
class's working set, on which the dual is then solved. That also bounds the minimum from below.
"""

import logging

import numpy as np

from ..dataset.dataset import TrainingRows
from ..kernels.arrays import aligned_zeros
from ..kernels.dual import STATE, ascend_columns
from ..kernels.threads import stop_if_cancelled
from ..objectives.losses import SquaredHinge
from ..objectives.penalties import ElasticNet
from ..objectives.sample_size import phases
from ..objectives.subproblem import Subproblem
from ..solvers.newton import Solution, Start
from ..solvers.stopping import Status, Stop, relative_gaps
from .starting_points import Solved
from .working_set import ROW_BITS, Found, Members, Search, find_positives, find_violators

logger = logging.getLogger(__name__)

MOST_PASSES = 30
CLASSES_PER_CALL = 4  # of the kernel, which cannot be interrupted
# Visits per row, which take about as long as Newton steps would.
SQUARED_BUDGET, PLAIN_BUDGET = 10, 300
ROWS_PER_POSITIVE = 50  # that each positive counts for in those budgets, as it brings support vectors of its own
# Each member of a working set is a copy of a row, so beyond these Newton steps take over.
MOST_MEMBERS_PER_ROW, SPARE_MEMBERS = 4, 1_000_000
ROUND_SHARE = 0.1  # of the present gap, which an ascent aims at
FINAL_SHARE = 0.3  # of `tol`, below which none aims


def solve_by_support(
    training_rows: TrainingRows, subproblem: Subproblem, start: Start, penalty: ElasticNet, stop: Stop
) -> Solved:
    """Leaves as `STALLED` the classes on which the dual is slow, as under a weak penalty with noisy labels."""
    sets, n, passed = _WorkingSets(training_rows, subproblem, start, penalty), len(subproblem.classes), 0
    solution = Solution.blank(start.coef, n)
    budgets = (SQUARED_BUDGET if sets.squared else PLAIN_BUDGET) * (
        training_rows.n_rows + ROWS_PER_POSITIVE * sets.counts
    )
    for turn in range(last := min(stop.max_iter + 1, MOST_PASSES)):
        found, going, states = sets.search(turn), sets.going, sets.states
        values, passed = found.losses + states["penalty"], passed + len(going)
        gaps = values - states["bound"]
        solution.objectives[going] = values
        solution.gaps[going] = relative_gaps(values, gaps)
        solution.iterations[going] = turn
        message = "dual iteration %d, %d problems: objective %.10g, duality gap %.1e"
        logger.debug(message, turn, len(going), values.sum(), solution.gaps[going].max())
        done = solution.gaps[going] <= stop.tol
        crowded = len(sets.members.keys) > MOST_MEMBERS_PER_ROW * training_rows.n_rows + SPARE_MEMBERS
        leaving = done | (states["visits"] > budgets[going]) | crowded | (turn + 1 == last)
        solution.coef[:, going[leaving]], solution.statuses[going[done]] = sets.weights[:, leaving], Status.CONVERGED
        if leaving.all():
            break
        # No finer than the violators that are still missing allow. At first the bound may be near zero.
        rough = np.minimum(gaps, FINAL_SHARE * abs(states["bound"]) + ROUND_SHARE * subproblem.sides[0][going])
        states["aim"] = np.maximum(ROUND_SHARE * rough, FINAL_SHARE * stop.tol * states["bound"])
        sets.advance(found, ~leaving)
    return Solved(solution, passed)


class _WorkingSets:
    """Those of the columns `going`, with the weights that they lead to."""

    def __init__(self, training_rows: TrainingRows, subproblem: Subproblem, start: Start, penalty: ElasticNet) -> None:
        self.training_rows, self.subproblem, self.penalty, self.squared = (
            training_rows,
            subproblem,
            penalty,
            isinstance(subproblem.loss, SquaredHinge),
        )
        self.going, self.counts = (
            np.arange(len(subproblem.classes)),
            subproblem.class_statistics.class_counts[subproblem.classes],
        )
        self.members = Members.join(
            training_rows.blocks.reduce(find_positives, self.subproblem.column_of(self.going)), self.going
        )
        self.weights, self.states = start.coef.copy(), np.zeros(len(self.going), STATE)
        if start.cold:  # the positives alone, with the negatives taken to lie on their margin
            self.states["aim"], self.states["intercept"] = subproblem.sides[0], -float(penalty.intercept)
            self._ascend(moving=False)
        else:
            self.states["intercept"] = self.weights[-1] * penalty.intercept
            self.states["penalty"] = penalty.value(self.weights)

    def search(self, turn: int) -> Found:
        going, members = self.going, self.members
        supports = np.bincount(members.keys >> ROW_BITS, members.multipliers > 0, len(self.counts))
        wanted = ((2 * self.counts + 100) * 1.5**turn + supports)[going] / self.training_rows.n_rows
        draws = phases(self.subproblem.classes[going], turn).astype(self.weights.dtype)
        search = Search(self.weights, going, self.subproblem.column_of(self.going), self.squared, wanted, draws)
        return self.training_rows.blocks.reduce(find_violators, search)

    def advance(self, found: Found, staying: np.ndarray) -> None:
        self.going, self.states = self.going[staying], self.states[staying]
        self.members = Members.join([self.members, *found.members], self.going)
        self._ascend(moving=self.penalty.intercept)

    def _ascend(self, moving: bool) -> None:
        members, penalty, width = self.members, self.penalty, len(self.going)
        X = *members.X.arrays, 1 / np.maximum(penalty.ridge.astype(float), np.finfo(float).tiny), penalty.intercept
        starts = members.keys.searchsorted(np.append(self.going, len(self.counts)) << ROW_BITS)
        self.weights = aligned_zeros((len(self.weights), width), self.weights.dtype)

        def ascend(some: slice) -> None:
            for first in range(some.start, some.stop, CLASSES_PER_CALL):
                stop_if_cancelled()
                sets = starts[first:], (members.signed_weights, members.multipliers)
                states = self.states[first : min(first + CLASSES_PER_CALL, some.stop)]
                ascend_columns(X, *sets, self.squared, moving, states, first, self.weights)

        self.training_rows.threads.split(ascend, width, 30 * members.X.stored)
