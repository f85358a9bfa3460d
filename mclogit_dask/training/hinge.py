"""The hinge losses: in the dual where the plan says that is quick, and otherwise by Newton steps.

For those the plain hinge has its corner rounded off, less and less, until each problem's gap is small.
The smoothed minimum is below the true one and convex in the smoothing. So the line from one stage's objective through
the next one's lower bound, taken to no smoothing, is below the true minimum. The coefficients follow such a line too.
"""

from dataclasses import replace

import numpy as np

from ..objectives.linear import LinearObjective
from ..objectives.losses import Hinge
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Solution, Start
from ..solvers.problems import take_classes
from ..solvers.stopping import Status, Stop, relative_gaps
from .dual import solve_dual
from .minimiser import Minimiser
from .starting_points import cold_start, warm_start

SHRINK = 0.25  # The smoothing is multiplied by this from one stage to the next.
NEAR = 0.01  # Within this gap, what the dual has reached is worth starting from.
PRECISE_GAP = 1e-7  # For a small fit. Further digits cost a hinge as much as all those before.
STAGE_SHARE = 0.25  # Each of the last stages may use up this share of the gap that is aimed at.
SMOOTHING_SHARE = 0.01  # An early stage stops at a gap of this times its smoothing, whose own bias is much larger.
NO_SMOOTHING = 1e-30
LEAST_SMOOTHING = 100 * np.finfo(float).eps


def solve_hinge(minimiser: Minimiser, subproblem: Subproblem, start: Start) -> Solution:
    if subproblem.method is not Method.DUAL:
        return _solve_by_newton(minimiser, subproblem, start)
    solution = solve_dual(minimiser, subproblem, start)
    by_newton = replace(subproblem, method=Method.SUBSAMPLED)
    is_left = solution.statuses != Status.CONVERGED
    near = is_left & (solution.gaps < NEAR)
    far = is_left & ~near
    if near.any():
        rest = by_newton.of_columns(near)
        start = warm_start(rest, solution.coef.compress(near, axis=1))
        solution.put(near, near, _solve_by_newton(minimiser, rest, start))
    if far.any():
        rest = by_newton.of_columns(far)
        solution.put(far, far, _solve_by_newton(minimiser, rest, cold_start(rest, minimiser.penalty)))
    return solution


def _solve_by_newton(minimiser: Minimiser, subproblem: Subproblem, start: Start) -> Solution:
    if isinstance(subproblem.loss, Hinge):
        return _Smoothing(minimiser, subproblem, start).run()
    return minimiser.solve(subproblem, start)


class _Smoothing:
    """The stages of a plain hinge. `max_iter` applies to each."""

    def __init__(self, minimiser: Minimiser, subproblem: Subproblem, start: Start) -> None:
        self.minimiser = minimiser
        self.subproblem = subproblem
        self.stop = minimiser.stop
        self.aim = min(self.stop.tol, PRECISE_GAP) if self.stop.precise else self.stop.tol
        n_classes = len(subproblem.classes)
        self.best = Solution.blank(start.coef.copy(), n_classes)  # By the hinge's own objective.
        self.lower_bounds = np.zeros(n_classes)

        # These are for the classes that go on to the next stage.
        self.classes = np.arange(n_classes)
        self.smoothing = 1.0 if start.cold else SHRINK**2
        self.start = start
        self.previous: Solution | None = None
        self.masses: np.ndarray | None = None

    def run(self) -> Solution:
        while len(self.classes) and self.smoothing > LEAST_SMOOTHING:
            stage = self._solve_stage()
            self._raise_lower_bounds(stage)
            is_better = self._keep_the_better(stage)
            # A stage that did not converge may still have come close enough to lead on to the next.
            leads_on = (stage.statuses == Status.CONVERGED) | (is_better & (stage.statuses != Status.SEPARATED))
            self._prepare_next(stage, leads_on & (self.best.gaps[self.classes] > self.aim) & (self.stop.max_iter > 0))
        return self._judged()

    def _objective(self, smoothing: float, coef: np.ndarray, cold: bool = False) -> LinearObjective:
        smoothed = replace(self.subproblem.of_columns(self.classes), loss=Hinge(smoothing))
        objective = self.minimiser.objective(smoothed, cold)
        # An earlier stage may have moved the coefficients to float64.
        return objective if coef.dtype == objective.penalty.ridge.dtype else objective.in_float64()

    def _solve_stage(self) -> Solution:
        objective = self._objective(self.smoothing, self.start.coef, self.start.cold)
        if self.masses is not None:
            objective.masses = self.masses
        stop = Stop(max(STAGE_SHARE * self.aim, SMOOTHING_SHARE * self.smoothing), self.stop.max_iter)
        stage = self.minimiser.minimise(objective, self.start, stop)
        self.masses = objective.masses
        return stage

    def _raise_lower_bounds(self, stage: Solution) -> None:
        bounds = stage.objectives / (1 + stage.gaps)
        if self.previous:
            bounds += np.maximum(bounds - self.previous.objectives, 0) * SHRINK / (1 - SHRINK)
        self.lower_bounds[self.classes] = np.maximum(self.lower_bounds[self.classes], bounds)

    def _keep_the_better(self, stage: Solution) -> np.ndarray:
        """Returns for which of the stage's classes it is the best so far."""
        exact = self._objective(NO_SMOOTHING, stage.coef)
        values = exact.losses(stage.coef) + exact.penalty.value(stage.coef)
        self.minimiser.classes_passed += len(self.classes)
        best = self.best
        is_better = values < best.objectives[self.classes]
        best.coef = best.coef.astype(stage.coef.dtype, copy=False)
        best.coef[:, self.classes[is_better]] = stage.coef[:, is_better]
        best.objectives[self.classes[is_better]] = values[is_better]
        best.gaps = relative_gaps(best.objectives, best.objectives - self.lower_bounds)
        best.iterations[self.classes] = np.maximum(best.iterations[self.classes], stage.iterations)
        best.statuses[self.classes] = stage.statuses
        return is_better

    def _prepare_next(self, stage: Solution, goes_on: np.ndarray) -> None:
        coef = stage.coef
        if self.previous and not self.minimiser.penalty.has_lasso:  # Under L1 the line would leave no zero exact.
            coef = coef + SHRINK * (coef - self.previous.coef)
        self.classes = self.classes[goes_on]
        self.smoothing *= SHRINK
        self.start = warm_start(self.subproblem.of_columns(self.classes), take_classes(coef, goes_on))
        self.previous = Solution(*(values.compress(goes_on, axis=-1) for values in vars(stage).values()))
        assert self.masses is not None
        self.masses = self.masses[goes_on]

    def _judged(self) -> Solution:
        """Only the gap of the hinge itself makes a class converged."""
        best = self.best
        best.gaps[best.statuses == Status.SEPARATED] = np.inf
        failures = np.where(best.statuses == Status.CONVERGED, Status.STALLED, best.statuses)
        failures[best.iterations >= self.stop.max_iter] = Status.MAX_ITER
        best.statuses = np.where(best.gaps <= self.stop.tol, Status.CONVERGED, failures)
        return best
