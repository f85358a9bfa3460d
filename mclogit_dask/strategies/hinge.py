"""The hinge losses: by their support vectors where that is quick, and otherwise by Newton steps.

For those the plain hinge has its corner rounded off, less and less until each problem's gap is shown to be small.
The smoothed minimum is below the true one and convex in the smoothing, so the line through two stages' minima,
taken to no smoothing, bounds the true minimum from below. The weights follow such a line too.
"""

from dataclasses import replace

import numpy as np

from ..engine.dataset import Source
from ..kernels.losses import SQUARED_HINGE
from ..solvers.contract import Penalty, Solution, Start, Status, Stop
from ..solvers.newton import minimise
from .objective import Hessian, LinearObjective, Task
from .solving import Solved, cold_start, solve, warm_start
from .support import solve_by_support

SHRINK = 0.25  # of the smoothing, from one stage to the next
NEAR = 0.01  # a gap at which what the dual has reached is worth starting from
FINEST_GAP = 1e-7  # beyond this the smoothed corner is lost in rounding


def solve_margins(source: Source, task: Task, start: Start, penalty: Penalty, stop: Stop) -> Solved:
    by_newton = solve if task.kind == SQUARED_HINGE else _solve_smoothed
    if task.hessian is not Hessian.NONE:
        return by_newton(source, task, start, penalty, stop)
    solved = solve_by_support(source, task, start, penalty, stop)
    solution = solved.solution
    left, near = solution.statuses != Status.CONVERGED, solution.gaps < NEAR
    for columns, warm in [(left & near, True), (left & ~near, False)]:
        if columns.any():
            part = replace(task.of_columns(columns), hessian=Hessian.SAMPLED)
            start = warm_start(part, solution.weights.compress(columns, axis=1)) if warm else cold_start(part, penalty)
            rest = by_newton(source, part, start, penalty, stop)
            for name, values in vars(rest.solution).items():
                getattr(solution, name)[..., columns] = values
            solved.columns_passed += rest.columns_passed
    return solved


def _solve_smoothed(source: Source, task: Task, start: Start, penalty: Penalty, stop: Stop) -> Solved:
    """`max_iter` applies to each stage."""
    n, aim = len(task.classes), max(stop.aim, FINEST_GAP)
    best = Solution(start.weights.copy(), np.full(n, np.inf), np.ones(n), np.zeros(n, int), np.zeros(n, int))
    going, bounds, passed = np.arange(n), np.zeros(n), 0
    smoothing, last, masses = 1.0 if start.cold else SHRINK**2, None, None
    while smoothing > aim / 100:
        stage = replace(task.of_columns(going), smoothing=smoothing)
        # A warm start skips the wide stages, and a loose first one would not notice that it is far off.
        objective = LinearObjective(source, stage, masses=masses)
        tol = max(aim / 4, smoothing / 100) if last or start.cold else aim / 4
        now = minimise(
            objective, start, penalty, Stop(tol, tol * min(1, (stop.aim / aim) ** 0.5), stop.max_iter), source.threads
        )
        hinge = LinearObjective(source, replace(stage, smoothing=1e-30)).losses(now.weights) + penalty.of(now.weights)
        passed += objective.columns_passed + len(going)

        bound = now.objectives * (1 - now.gaps / 2)
        if last:
            bound += np.maximum(bound - last.objectives, 0) * SHRINK / (1 - SHRINK)
        bounds[going] = np.maximum(bounds[going], bound)
        better = hinge < best.objectives[going]
        best.weights[:, going[better]], best.objectives[going[better]] = now.weights[:, better], hinge[better]
        best.gaps = (best.objectives - bounds) / (best.objectives + 1e-200)
        best.iterations[going] = np.maximum(best.iterations[going], now.iterations)

        # A stage that ran out of iterations may still have come close enough to lead on to the next.
        more = (best.gaps[going] > aim) & ((now.statuses == Status.CONVERGED) | better) & (stop.max_iter > 0)
        lead = SHRINK * (now.weights - last.weights) if last and not penalty.lasso.any() else 0
        going, smoothing, masses = going[more], smoothing * SHRINK, objective.last_masses[more]
        if not len(going):
            break
        start = warm_start(task.of_columns(going), (now.weights + lead).compress(more, axis=1))
        last = Solution(*(values.compress(more, axis=-1) for values in vars(now).values()))
    failure = np.where(best.iterations >= stop.max_iter, Status.MAX_ITER, Status.STALLED)
    best.statuses = np.where(best.gaps <= max(stop.tol, aim), Status.CONVERGED, failure)
    return Solved(best, passed)
