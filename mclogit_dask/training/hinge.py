"""The hinge losses: by their support vectors where that is quick, and otherwise by Newton steps.

For those the plain hinge has its corner rounded off, less and less, until each problem's gap is small.
The smoothed minimum is below the true one and convex in the smoothing. So the line from one stage's objective through
the next one's lower bound, taken to no smoothing, is below the true minimum. The coefficients follow such a line too.
"""

from dataclasses import replace

import numpy as np

from ..dataset.dataset import TrainingRows
from ..objectives.linear import LinearObjective
from ..objectives.losses import Hinge
from ..objectives.penalties import ElasticNet
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Solution, Start, minimise
from ..solvers.problems import take_classes
from ..solvers.stopping import Status, Stop, relative_gaps
from .dual import solve_by_support
from .starting_points import Solved, cold_start, solve, warm_start

SHRINK = 0.25  # of the smoothing, from one stage to the next
NEAR = 0.01  # a gap at which what the dual has reached is worth starting from
PRECISE_GAP = 1e-7  # for a small fit: further digits cost a hinge as much as all those before
STAGE_SHARE = 0.25  # of the gap that is aimed at, which each of the last stages may use up
SMOOTHING_SHARE = 0.01  # of the smoothing, as the gap of an early stage, whose own bias is much larger
NO_SMOOTHING = 1e-30
LEAST_SMOOTHING = 100  # units in the last place of a score


def solve_margins(
    training_rows: TrainingRows, subproblem: Subproblem, start: Start, penalty: ElasticNet, stop: Stop
) -> Solved:
    by_newton = _solve_smoothed if isinstance(subproblem.loss, Hinge) else solve
    if subproblem.method is not Method.DUAL:
        return by_newton(training_rows, subproblem, start, penalty, stop)
    solved = solve_by_support(training_rows, subproblem, start, penalty, stop)
    solution = solved.solution
    left = solution.statuses != Status.CONVERGED
    near = solution.gaps < NEAR
    for columns, warm in [(left & near, True), (left & ~near, False)]:
        if columns.any():
            part = replace(subproblem.of_columns(columns), method=Method.SUBSAMPLED)
            start = warm_start(part, solution.coef.compress(columns, axis=1)) if warm else cold_start(part, penalty)
            rest = by_newton(training_rows, part, start, penalty, stop)
            solution.put(columns, columns, rest.solution)
            solved.columns_passed += rest.columns_passed
    return solved


def _solve_smoothed(
    training_rows: TrainingRows, subproblem: Subproblem, start: Start, penalty: ElasticNet, stop: Stop
) -> Solved:
    """`max_iter` applies to each stage."""
    n_classes = len(subproblem.classes)
    aim = min(stop.tol, PRECISE_GAP) if stop.precise else stop.tol
    best = Solution.blank(start.coef.copy(), n_classes)
    lower_bounds = np.zeros(n_classes)
    going = np.arange(n_classes)
    columns_passed = 0
    smoothing = 1.0 if start.cold else SHRINK**2
    last: Solution | None = None
    masses: np.ndarray | None = None
    while len(going) and smoothing > LEAST_SMOOTHING * np.finfo(float).eps:
        stage = replace(subproblem.of_columns(going), loss=Hinge(smoothing))
        objective = _as_precise_as(start.coef, LinearObjective(training_rows, stage, penalty, start.cold))
        if masses is not None:
            objective.masses = masses
        now = minimise(objective, start, Stop(max(STAGE_SHARE * aim, SMOOTHING_SHARE * smoothing), stop.max_iter))

        exact = _as_precise_as(
            now.coef, LinearObjective(training_rows, replace(stage, loss=Hinge(NO_SMOOTHING)), penalty)
        )
        values = exact.losses(now.coef) + exact.penalty.value(now.coef)
        columns_passed += objective.counts.classes_passed + len(going)
        bounds = now.objectives / (1 + now.gaps)
        if last:
            bounds += np.maximum(bounds - last.objectives, 0) * SHRINK / (1 - SHRINK)
        lower_bounds[going] = np.maximum(lower_bounds[going], bounds)

        better = values < best.objectives[going]
        best.coef = best.coef.astype(now.coef.dtype, copy=False)
        best.coef[:, going[better]] = now.coef[:, better]
        best.objectives[going[better]] = values[better]
        best.gaps = relative_gaps(best.objectives, best.objectives - lower_bounds)
        best.iterations[going] = np.maximum(best.iterations[going], now.iterations)
        best.statuses[going] = now.statuses

        # A stage that did not converge may still have come close enough to lead on to the next.
        leads_on = (now.statuses == Status.CONVERGED) | (better & (now.statuses != Status.SEPARATED))
        more = (best.gaps[going] > aim) & leads_on & (stop.max_iter > 0)
        lead = SHRINK * (now.coef - last.coef) if last and not penalty.has_lasso else 0
        going = going[more]
        smoothing *= SHRINK
        masses = objective.masses[more]
        start = warm_start(subproblem.of_columns(going), take_classes(now.coef + lead, more))
        last = Solution(*(values.compress(more, axis=-1) for values in vars(now).values()))
    best.gaps[best.statuses == Status.SEPARATED] = np.inf
    failure = np.where(best.statuses == Status.CONVERGED, Status.STALLED, best.statuses)
    failure[best.iterations >= stop.max_iter] = Status.MAX_ITER
    best.statuses = np.where(best.gaps <= stop.tol, Status.CONVERGED, failure)
    return Solved(best, columns_passed)


def _as_precise_as(coef: np.ndarray, objective: LinearObjective) -> LinearObjective:
    """A stage may have moved the coefficients to float64."""
    return objective if coef.dtype == objective.penalty.ridge.dtype else objective.in_float64()
