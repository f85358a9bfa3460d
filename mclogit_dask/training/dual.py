"""The hinge losses on sparse rows, by finding each class's support vectors.

A class has a few hundred of them among any number of rows. A pass adds the rows that violate the margin to the
class's working set, on which the dual is then solved. That also bounds the minimum from below.
"""

import logging

import numpy as np

from ..kernels.arrays import aligned_zeros
from ..kernels.dual import STATE, DualRows, Variables, ascend_classes
from ..kernels.threads import stop_if_cancelled, tiles
from ..objectives.losses import SquaredHinge
from ..objectives.sample_size import phases
from ..objectives.subproblem import Subproblem
from ..solvers.newton import Solution, Start
from ..solvers.stopping import Status, relative_gaps
from .minimiser import Minimiser
from .working_set import Members, Violations, ViolationSearch, find_positives, find_violations

logger = logging.getLogger(__name__)

MOST_PASSES = 30
CLASSES_PER_CALL = 4  # Of the kernel, which cannot be interrupted.
SWEEPS_PER_ASCENT = 30  # Roughly, for judging how many threads an ascent repays.
# So many visits for each row take about as long as Newton steps would.
SQUARED_BUDGET = 10
PLAIN_BUDGET = 300
ROWS_PER_POSITIVE = 50  # A positive counts for so many rows in those budgets, as it brings support vectors of its own.
# Each member of a working set is a copy of a row, so beyond these Newton steps take over.
MOST_MEMBERS_PER_ROW = 4
SPARE_MEMBERS = 1_000_000
ROUND_SHARE = 0.1  # An ascent aims at this share of the present gap,
FINAL_SHARE = 0.3  # but never at less than this share of `tol`.
# The first pass adds about so many rows to a class's working set, and so many more for each positive.
FIRST_MEMBERS = 100
FIRST_MEMBERS_PER_POSITIVE = 2
MEMBERS_GROWTH = 1.5  # From one pass to the next.


def solve_dual(minimiser: Minimiser, subproblem: Subproblem, start: Start) -> Solution:
    """Leaves as `STALLED` the classes on which the dual is slow, as under a weak penalty with noisy labels."""
    stop = minimiser.stop
    sets = _WorkingSets(minimiser, subproblem, start)
    solution = Solution.blank(start.coef, len(subproblem.classes))
    last_iteration = min(stop.max_iter, MOST_PASSES - 1)
    for iteration in range(last_iteration + 1):
        columns = sets.columns
        violations = sets.search(iteration)
        minimiser.classes_passed += len(columns)
        objectives = violations.losses + sets.states["penalty"]
        gaps = objectives - sets.states["bound"]
        solution.objectives[columns] = objectives
        solution.gaps[columns] = relative_gaps(objectives, gaps)
        solution.iterations[columns] = iteration
        message = "dual iteration %d, %d problems: objective %.10g, duality gap %.1e"
        logger.debug(message, iteration, len(columns), objectives.sum(), solution.gaps[columns].max())

        has_converged = solution.gaps[columns] <= stop.tol
        is_leaving = has_converged | sets.is_over_budget() | (iteration == last_iteration)
        solution.statuses[columns[has_converged]] = Status.CONVERGED
        solution.coef[:, columns[is_leaving]] = sets.coef[:, is_leaving]
        if is_leaving.all():
            break
        sets.aim(gaps, stop.tol)
        sets.advance(violations, ~is_leaving)
    return solution


class _WorkingSets:
    """Those of the subproblem's unfinished `columns`, with the coefficients that they lead to."""

    def __init__(self, minimiser: Minimiser, subproblem: Subproblem, start: Start) -> None:
        self.rows = minimiser.rows
        self.penalty = minimiser.penalty
        self.subproblem = subproblem
        self.squared = isinstance(subproblem.loss, SquaredHinge)
        self.n_positives = subproblem.class_statistics.class_counts[subproblem.classes]
        self.positive_weights, _ = subproblem.sides

        self.columns = np.arange(len(subproblem.classes))
        positives = self.rows.blocks.reduce(find_positives, subproblem.column_of(self.columns))
        self.members = Members.join(positives, self.columns)
        self.coef = start.coef.copy()
        self.states = np.zeros(len(self.columns), STATE)
        if start.cold:  # Solve for the positives alone, with the negatives taken to lie on their margin.
            self.states["aim"] = self.positive_weights
            self.states["intercept"] = -1 if self.penalty.intercept else 0
            self._ascend(moves_intercept=False)
        else:
            self.states["intercept"] = self.coef[-1] if self.penalty.intercept else 0
            self.states["penalty"] = self.penalty.value(self.coef)

    def search(self, iteration: int) -> Violations:
        """One pass over all the rows."""
        n_support_vectors = np.bincount(self.members.columns, self.members.multipliers > 0, len(self.n_positives))
        n_new = (FIRST_MEMBERS_PER_POSITIVE * self.n_positives + FIRST_MEMBERS) * MEMBERS_GROWTH**iteration
        search = ViolationSearch(
            coef=self.coef,
            columns=self.columns,
            column_of=self.subproblem.column_of(self.columns),
            squared=self.squared,
            wanted_per_row=(n_new + n_support_vectors)[self.columns] / self.rows.n_rows,
            phases=phases(self.subproblem.classes[self.columns], iteration).astype(self.coef.dtype),
        )
        return self.rows.blocks.reduce(find_violations, search)

    def is_over_budget(self) -> np.ndarray:
        n_rows = self.rows.n_rows
        visits_per_row = SQUARED_BUDGET if self.squared else PLAIN_BUDGET
        budgets = visits_per_row * (n_rows + ROWS_PER_POSITIVE * self.n_positives[self.columns])
        is_crowded = len(self.members.keys) > MOST_MEMBERS_PER_ROW * n_rows + SPARE_MEMBERS
        return (self.states["visits"] > budgets) | is_crowded

    def aim(self, gaps: np.ndarray, tol: float) -> None:
        """Set the next ascent's gap, no finer than the rows that are still missing allow."""
        bounds = self.states["bound"]
        # At first the bound may be near zero, and the gap many times the minimum.
        rough_gaps = np.minimum(gaps, FINAL_SHARE * abs(bounds) + ROUND_SHARE * self.positive_weights[self.columns])
        self.states["aim"] = np.maximum(ROUND_SHARE * rough_gaps, FINAL_SHARE * tol * bounds)

    def advance(self, violations: Violations, is_staying: np.ndarray) -> None:
        self.columns = self.columns[is_staying]
        self.states = self.states[is_staying]
        self.members = Members.join([self.members, *violations.members], self.columns)
        self._ascend(moves_intercept=self.penalty.intercept)

    def _ascend(self, moves_intercept: bool) -> None:
        members = self.members
        compliance = 1 / np.maximum(self.penalty.ridge.astype(float), np.finfo(float).tiny)
        rows = DualRows(members.X.arrays, compliance, self.penalty.intercept, self.squared)
        variables = Variables(members.starts_of(self.columns), members.signed_weights, members.multipliers)
        self.coef = aligned_zeros((len(self.coef), len(self.columns)), self.coef.dtype)

        def ascend(some: slice) -> None:
            for call in tiles(some.stop - some.start, CLASSES_PER_CALL):
                stop_if_cancelled()
                classes = np.arange(some.start + call.start, some.start + call.stop)
                ascend_classes(rows, variables, classes, moves_intercept, self.states, self.coef)

        self.rows.threads.split(ascend, len(self.columns), SWEEPS_PER_ASCENT * members.X.stored)
