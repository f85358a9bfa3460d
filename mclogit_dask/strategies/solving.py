"""Solving one task's problems: where they start, and the stages that the hinge needs."""

from dataclasses import dataclass, replace

import numpy as np

from ..engine.dataset import Source, Totals
from ..kernels.losses import LOGISTIC, SMOOTHED_HINGE
from ..kernels.matmul import aligned_zeros
from ..solvers.contract import Penalty, Problems, Solution, Start, Status, Stop
from ..solvers.newton import Watcher, minimise
from .objective import LinearObjective, Task
from .settings import Settings

import os
FIRST_DAMPING = float(os.environ.get("DAMP", 0.3))  # times the weight of the class's rows
WARM_DAMPING = 0.01
SHRINK = float(os.environ.get("SHRINK", 0.25))  # of the hinge's smoothing, from one stage to the next
STAGE = float(os.environ.get("STAGE", 0.01))
HINGE_PRECISION = 1e-7


@dataclass
class Solved:
    solution: Solution
    columns_passed: int  # the columns of all passes together
    pass_seconds: float
    hessian: np.ndarray | None  # the exact one at the solution, if it was formed


def first_damping(task: Task) -> np.ndarray:
    own, rest = task.sides
    smaller = own if task.coupled else np.minimum(own, rest)
    return FIRST_DAMPING * np.maximum(smaller, 0.1 * task.totals.weight / task.totals.count)


def cold_start(task: Task, penalty: Penalty, intercept: bool) -> Start:
    """Zero weights and the best intercepts."""
    W = aligned_zeros((len(penalty.ridge), len(task.classes)), penalty.ridge.dtype)
    (own, rest), problems = task.sides, Problems(task.widths)
    if intercept and task.coupled:
        W[-1] = np.log(own) - (problems.sum(np.log(own)) / task.widths)[problems.of_column]
    elif intercept:
        W[-1] = np.log(own / rest) if task.kind == LOGISTIC else (own - rest) / (own + rest)
    return Start(W, first_damping(task))


def warm_start(task: Task, weights: np.ndarray) -> Start:
    return Start(weights, WARM_DAMPING * first_damping(task))


def solve(
    source: Source, task: Task, start: Start, penalty: Penalty, settings: Settings, watch: Watcher | None = None
) -> Solved:
    if settings.precise:
        task = replace(task, effort=4.0)
    if task.kind == SMOOTHED_HINGE:
        return _solve_hinge(source, task, start, penalty, settings)
    objective = LinearObjective(source, task)
    solution = minimise(objective, start, penalty, settings.stop, source.threads, watch)
    return Solved(solution, objective.columns_passed, objective.seconds, objective.hessian)


def _solve_hinge(source: Source, task: Task, start: Start, penalty: Penalty, settings: Settings) -> Solved:
    """Round off the hinge's corner less and less, until each problem's gap is shown to be small.

    The smoothed minimum is below the true one and convex in the smoothing, so the line through two stages'
    minima, taken to no smoothing, bounds the true minimum from below. The weights follow such a line too.
    """
    n, stop = len(task.classes), settings.stop
    aim = max(stop.aim, HINGE_PRECISION)
    result = Solution(start.weights.copy(), np.zeros(n), np.ones(n), np.zeros(n, int), np.full(n, Status.STALLED))
    solved, going, last, masses = Solved(result, 0, 0.0, None), np.arange(n), None, None
    smoothing = 1.0
    while len(going) and smoothing > aim / 100:
        stage = replace(task, classes=task.classes[going], widths=task.widths[going], smoothing=smoothing)
        objective = LinearObjective(source, replace(stage, against=task.sides[1][going]))
        objective.masses = objective.masses if masses is None else masses
        tol = max(aim / 4, STAGE * smoothing)
        now = minimise(objective, start, penalty, Stop(tol, tol, stop.max_iter), source.threads)
        sharp = LinearObjective(source, replace(stage, smoothing=1e-30))
        hinge = sharp.losses(now.weights) + penalty.of(now.weights)
        bound = now.objectives * (1 - now.gaps / 2)
        if last:
            bound += np.maximum(now.objectives - last.objectives, 0) * SHRINK / (1 - SHRINK)
        gaps = (hinge - bound) / (hinge + 1e-200)
        result.weights[:, going], result.objectives[going], result.gaps[going] = now.weights, hinge, gaps
        result.iterations[going] = np.maximum(result.iterations[going], now.iterations)
        result.statuses[going] = np.where(gaps <= max(stop.tol, aim), Status.CONVERGED, now.statuses | (now.statuses == 0) * Status.STALLED)
        solved.columns_passed += objective.columns_passed + len(going)
        if os.environ.get("HTRACE"): print(smoothing, len(going), now.iterations.mean(), now.iterations.max(), hinge.sum(), np.median(gaps), gaps.max())

        more = (gaps > aim) & (now.iterations < stop.max_iter)
        weights = now.weights + SHRINK * (now.weights - last.weights) if last and not settings.l1_ratio else now.weights.copy()
        going, smoothing = going[more], smoothing * SHRINK
        last = Solution(*(np.compress(more, values, axis=-1) for values in vars(now).values()))
        start = Start(weights.compress(more, axis=1), WARM_DAMPING * first_damping(task)[going])
        masses = objective.last_masses[more]
    return solved
