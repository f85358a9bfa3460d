"""Damped Newton with an exact gradient and approximate curvature, on many problems in lockstep.

Each iteration costs one evaluation. A problem whose step is refused stays where it was, and steps again with
more damping and the curvature that it ran into. A finished problem leaves, so the others pay nothing for it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.arrays import aligned_empty, kept_columns
from ..kernels.threads import Threads
from ..kernels.weights import slope_along, steepest_descent, take_step
from .contract import FULL_PRECISION, Goal, Objective, Penalty, Problems, Solution, Start, Stop
from .lasso import lasso_step
from .progress import UNFINISHED, at_start, judge, take_in

# For a single problem. Called with the current point (which it must not keep), the objective and the estimated gap.
Watcher = Callable[[Start, float, float], None]

LEAST_DAMPING = 4e-13  # times a column's weight


def minimise(
    objective: Objective, start: Start, penalty: Penalty, stop: Stop, threads: Threads, watch: Watcher | None = None
) -> Solution:
    """Minimise each problem's loss plus penalty. `start.weights` is overwritten."""
    return _Newton(objective, start, penalty, stop, threads).run(watch)


class _Newton:
    def __init__(self, objective: Objective, start: Start, penalty: Penalty, stop: Stop, threads: Threads) -> None:
        self.objective, self.penalty, self.stop, self.threads = objective, penalty, stop, threads
        self.weights, self.damping = start.weights, start.damping.astype(float)
        self.columns, self.least_damping = np.arange(len(self.damping)), LEAST_DAMPING * objective.column_weights
        self.has_lasso = bool(penalty.lasso.any())
        self.penalised = self.has_lasso or bool(penalty.ridge.any())
        self.precise, self.effort = stop.aim <= FULL_PRECISION, 1.0
        self.rounding = max(16 * float(np.finfo(self.weights.dtype).eps), stop.aim / 30)
        n = len(objective.problems)
        self.solution = Solution(self.weights, np.zeros(n), np.zeros(n), np.zeros(n, int), np.zeros(n, int))

        value = self._begin(start.cold)
        if (astray := ~(value <= start.ceiling)).any():  # as after a change of units, which no damping would mend
            columns = astray[self.problems.of_column]
            self.weights[:, columns], self.damping = 0, np.where(columns, objective.column_weights, self.damping)
            value = self._begin(False)
        self.progress, self.least_gap, self.gap = at_start(value, start.iteration), 1.0, 1.0

    def _begin(self, cold: bool) -> np.ndarray:
        first = self.objective.evaluate(self.weights, self.effort, 1.0)
        self.gradient, self.curvature = first.gradient, first.curvature
        return self.problems.sum(first.losses + (0 if cold else self.penalty.of(self.weights)))

    @property
    def problems(self) -> Problems:
        return self.objective.problems

    def run(self, watch: Watcher | None) -> Solution:
        trial = aligned_empty(self.weights.shape, self.weights.dtype)
        while True:
            step = self._propose(trial)
            finished, progress = self._judge(step), self.progress
            if self.precise and self.least_gap <= FULL_PRECISION:  # too short to show in the objective, it gains digits
                np.copyto(self.weights, trial, where=(progress["gap"] <= FULL_PRECISION)[self.problems.of_column])
                if self.problems.coupled:
                    self._centre_and_descend(np.empty_like(trial))
            if watch:
                point = Start(self.weights, self.damping, int(progress["steps"][0]))
                watch(point, progress["value"][0], self.gap)
            if finished:
                staying = self._retire()
                if not staying.any():
                    return self.solution
                trial, step = kept_columns(trial, staying), kept_columns(step, staying)
            trial = self._try(trial, step)

    def _sweep(self, kernel: Callable[..., Any], *by_feature: np.ndarray, also: tuple[Any, ...] = ()) -> Any:
        """Run a kernel over ranges of features, on as many threads as pay, and add up any results."""
        if self.threads.worth(self.weights.size) == 1:
            return kernel(*by_feature, *also)
        results = self.threads.split(
            lambda rows: kernel(*(array[rows] for array in by_feature), *also), len(self.weights), self.weights.size
        )
        return sum(result for result in results if result is not None)

    def _centre_and_descend(self, descent: np.ndarray) -> None:
        """Centring is no part of the step: there it would make a column that stood still seem to have overshot."""
        arrays = self.weights, self.gradient, self.penalty.ridge, self.penalty.lasso, descent
        softmaxes = self.problems.bounds[: None if self.problems.coupled else 0]
        saved = self._sweep(steepest_descent, *arrays, also=(softmaxes,))
        self.progress["value"][: len(saved)] -= saved

    def _propose(self, trial: np.ndarray) -> np.ndarray:
        """Fill `trial` with the next weights. Returns each column's slope, squared step and new penalty."""
        penalty, progress, problems = self.penalty, self.progress, self.problems
        self._centre_and_descend(trial)
        accuracy = min(0.2, max(0.01, 100 * self.gap**0.5))
        goal = Goal(problems, accuracy, self.stop.aim * progress["value"])
        if self.has_lasso:
            progress["stretch"] = 1  # or the step's zeros would not be exact
            lasso_step(self.curvature, trial, self.weights, self.gradient, penalty, self.damping, goal)
        else:
            self.curvature.step(trial, penalty, self.damping, goal)
        stretch = progress["stretch"][problems.of_column].astype(trial.dtype)
        by_feature = penalty.ridge, penalty.lasso, penalty.metric
        return self._sweep(take_step, self.weights, self.gradient, trial, *by_feature, also=(stretch,))

    def _judge(self, step: np.ndarray) -> bool:
        """Whether any problem is finished."""
        stop = float(self.stop.tol), float(self.stop.aim), int(self.stop.max_iter)
        self.least_gap, self.gap, finished, noisy = judge(
            self.progress, self.problems.bounds, step, self.damping, self.least_damping, stop, self.penalised
        )
        if noisy:
            self.effort = min(1.5 * self.effort, 8)
        return finished

    def _retire(self) -> np.ndarray:
        """Record the finished problems and drop them. Returns the mask of the columns that stay."""
        done, solution = self.progress["status"] != UNFINISHED, self.solution
        leaving, ends = done[self.problems.of_column], self.progress[done]
        if len(leaving) == solution.weights.shape[1]:
            solution.weights = self.weights  # those that stay are overwritten later
        else:
            solution.weights[:, self.columns[leaving]] = kept_columns(self.weights, leaving)
        at = ends["number"]
        solution.objectives[at], solution.gaps[at] = ends["value"], ends["gap"]
        solution.iterations[at], solution.statuses[at] = ends["steps"], ends["status"]
        staying = ~leaving
        if staying.any():
            self.objective.keep(~done)
            self.curvature = self.curvature.keep(staying, self.problems)
            self.progress, self.columns = self.progress[~done], self.columns[staying]
            self.least_gap = self.progress["gap"].min()
            self.damping, self.least_damping = self.damping[staying], self.least_damping[staying]
            self.weights, self.gradient = kept_columns(self.weights, staying), kept_columns(self.gradient, staying)
        return staying

    def _try(self, trial: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Evaluate `trial` and move there where it is better. Returns a spare matrix for the next step."""
        problems, progress = self.problems, self.progress
        # The last digits come quickly only with nearly exact curvature.
        effort = self.effort * (30 if self.precise and self.least_gap < 3e-3 else 1)
        there = self.objective.evaluate(trial, effort, min(1.0, 100 * self.gap))
        rise = self._sweep(slope_along, self.weights, trial, there.gradient, self.penalty.ridge, self.penalty.lasso)
        arrival, damping = (there.losses, rise), (self.damping, self.least_damping)
        refused, longest = take_in(progress, problems.bounds, step, arrival, *damping, self.rounding, self.precise)
        if refused or longest > 0.01:
            back, memory = (progress["refusals"] > 0)[problems.of_column], progress["memory"][problems.of_column]
            if refused:
                np.copyto(trial, self.weights, where=back)
                np.copyto(there.gradient, self.gradient, where=back)
            shares = np.where(back, 0.4, 1 - memory), np.where(back, 1, memory)
            there.curvature = there.curvature.blend(shares[0], self.curvature, shares[1])
        spare, self.weights, self.gradient, self.curvature = self.weights, trial, there.gradient, there.curvature
        return spare
