"""Damped Newton with an exact gradient and approximate curvature, on many problems in lockstep.

Each iteration costs one evaluation. A problem whose step is refused stays where it was, and steps again with
more damping and the curvature that it ran into. A finished problem leaves, so the others pay nothing for it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.threads import Threads
from ..kernels.weights import slope_along, steepest_descent, take_step
from .contract import FULL_PRECISION, Goal, Objective, Penalty, Problems, Solution, Start, Status, Stop
from .lasso import lasso_step
from .progress import TINY, Progress, adapt_damping

# Called with the current point (which it must not keep), the objective and the largest estimated gap.
Watcher = Callable[[Start, float, float], None]

LEAST_DAMPING = 4e-13  # times a column's weight


def minimise(
    objective: Objective,
    start: Start,
    penalty: Penalty,
    stop: Stop,
    threads: Threads,
    watch: Watcher | None = None,
) -> Solution:
    """Minimise each problem's loss plus penalty. `start.weights` is overwritten."""
    return _Newton(objective, start, penalty, stop, threads).run(watch)


class _Newton:
    def __init__(self, objective: Objective, start: Start, penalty: Penalty, stop: Stop, threads: Threads) -> None:
        self.objective, self.penalty, self.stop, self.threads = objective, penalty, stop, threads
        self.weights, self.damping = start.weights, start.damping
        self.columns, self.least_damping = (
            np.arange(len(self.damping)),
            LEAST_DAMPING * objective.column_weights,
        )
        self.has_lasso, self.has_ridge = penalty.lasso.any(), penalty.ridge.any()
        self.precise, self.effort = stop.aim <= FULL_PRECISION, 1.0
        self.rounding = max(16 * float(np.finfo(self.weights.dtype).eps), stop.aim / 30)
        n = len(objective.problems)
        self.solution = Solution(self.weights, np.zeros(n), np.zeros(n), np.zeros(n, int), np.zeros(n, int))

        value = self._begin(start.cold)
        if (astray := ~(value <= start.ceiling)).any():  # as after a change of units, which no damping would mend
            columns = astray[self.problems.of_column]
            self.weights[:, columns], self.damping = 0, np.where(columns, objective.column_weights, self.damping)
            value = self._begin(False)
        self.progress = Progress.at_start(value, start.iteration)

    def _begin(self, cold: bool) -> np.ndarray:
        first = self.objective.evaluate(self.weights, self.effort, 1.0)
        self.gradient, self.curvature = first.gradient, first.curvature
        return self.problems.sum(first.losses + (0 if cold else self.penalty.of(self.weights)))

    @property
    def problems(self) -> Problems:
        return self.objective.problems

    def run(self, watch: Watcher | None) -> Solution:
        trial = np.empty_like(self.weights)
        while True:
            sums = self._propose(trial)
            statuses, progress = self._judge(*sums[:2]), self.progress
            if self.precise:  # a step too short to show in the objective still gains digits
                np.copyto(self.weights, trial, where=(progress.gap <= FULL_PRECISION)[self.problems.of_column])
            if watch:
                point = Start(self.weights, self.damping, int(progress.steps.max()))
                watch(point, progress.value.sum() + self.solution.objectives.sum(), progress.gap.max())
            if statuses.max() >= 0:
                staying = self._retire(statuses)
                if not staying.any():
                    return self.solution
                trial, sums = trial.compress(staying, axis=1), sums[:, staying]
            trial = self._try(trial, *sums)

    def _sweep(self, kernel: Callable[..., Any], *by_feature: np.ndarray, also: tuple[Any, ...] = ()) -> Any:
        """Run a kernel over ranges of features, on as many threads as pay, and add up any results."""
        if self.threads.worth(self.weights.size) == 1:
            return kernel(*by_feature, *also)
        results = self.threads.split(
            lambda rows: kernel(*(array[rows] for array in by_feature), *also), len(self.weights), self.weights.size
        )
        return sum(result for result in results if result is not None)

    def _propose(self, trial: np.ndarray) -> np.ndarray:
        """Fill `trial` with the next weights. Returns each column's slope, squared step and new penalty."""
        penalty, progress, problems = self.penalty, self.progress, self.problems
        self._sweep(steepest_descent, self.weights, self.gradient, penalty.ridge, penalty.lasso, trial)
        accuracy = min(0.2, max(0.01, 100 * progress.gap.max() ** 0.5))
        goal = Goal(problems, accuracy, self.stop.aim * progress.value)
        if self.has_lasso:
            progress.stretch[:] = 1  # or the step's zeros would not be exact
            lasso_step(self.curvature, trial, self.weights, self.gradient, penalty, self.damping, goal)
        else:
            self.curvature.step(trial, penalty, self.damping, goal)
        centred = problems.bounds if problems.coupled else problems.bounds[:0]
        stretch = progress.stretch[problems.of_column].astype(trial.dtype)
        arrays = self.weights, self.gradient, trial, penalty.ridge, penalty.lasso, penalty.metric
        return self._sweep(take_step, *arrays, also=(centred, stretch))

    def _judge(self, slope: np.ndarray, length: np.ndarray) -> np.ndarray:
        problems, progress = self.problems, self.progress
        if progress.estimate_gap(-problems.sum(slope), problems.sum(length * self.damping)):
            self.effort = min(1.5 * self.effort, 8)
        statuses = progress.statuses(self.stop)
        if not (self.has_ridge or self.has_lasso):
            # The scores still move by a good step, along a direction that has no curvature left.
            flat = progress.decrement < 1e4 * problems.sum(length * self.least_damping)
            statuses[flat & (problems.sum(length) > 1e-6) & (progress.refusals == 0)] = Status.SEPARATED
        return statuses

    def _retire(self, statuses: np.ndarray) -> np.ndarray:
        """Record the finished problems and drop them. Returns the mask of the columns that stay."""
        done, progress, solution = statuses >= 0, self.progress, self.solution
        leaving, numbers = done[self.problems.of_column], progress.number[done]
        if len(leaving) == solution.weights.shape[1]:
            solution.weights = self.weights  # those that stay are overwritten later
        else:
            solution.weights[:, self.columns[leaving]] = self.weights[:, leaving]
        solution.objectives[numbers], solution.gaps[numbers] = progress.value[done], progress.gap[done]
        solution.iterations[numbers], solution.statuses[numbers] = progress.steps[done], statuses[done]
        staying = ~leaving
        if staying.any():
            self.objective.keep(~done)
            self.curvature = self.curvature.keep(staying, self.problems)
            self.progress, self.columns = progress[~done], self.columns[staying]
            self.damping, self.least_damping = self.damping[staying], self.least_damping[staying]
            self.weights, self.gradient = (a.compress(staying, axis=1) for a in (self.weights, self.gradient))
        return staying

    def _try(self, trial: np.ndarray, slope: np.ndarray, length: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Evaluate `trial` and move there where it is better. Returns a spare matrix for the next step."""
        problems, progress = self.problems, self.progress
        # The last digits come quickly only with nearly exact curvature.
        effort = self.effort * (30 if self.precise and progress.gap.min() < 3e-3 else 1)
        there = self.objective.evaluate(trial, effort, min(1.0, 100 * progress.gap.max()))
        rise = self._sweep(slope_along, self.weights, trial, there.gradient, self.penalty.ridge, self.penalty.lasso)
        value, fall, end_slope, moved = problems.sum(np.array([there.losses + penalty, -slope, rise, length]))
        accepted = progress.take_in(value, fall, end_slope, self.rounding)

        # Lingering damping would spoil the quadratic convergence that full precision needs.
        decay = np.where(accepted, 0.3 * np.minimum(1, progress.gap**0.5) if self.precise else 0.3, 2)
        damping = adapt_damping(self.damping, -slope, rise, length, decay[problems.of_column])
        stuck = np.where(progress.refusals > 2, abs(fall) / (moved + TINY), 0)  # at least halves the next step
        self.damping = np.fmax(damping, self.least_damping) + stuck[problems.of_column]

        spare, back = self.weights, ~accepted[problems.of_column]
        if refused := not accepted.all():
            np.copyto(trial, self.weights, where=back)
            np.copyto(there.gradient, self.gradient, where=back)
        if refused or progress.memory.max() > 0.01:
            memory = progress.memory[problems.of_column]
            shares = np.where(back, 0.4, 1 - memory), np.where(back, 1, memory)
            there.curvature = there.curvature.blend(shares[0], self.curvature, shares[1])
        self.weights, self.gradient, self.curvature = trial, there.gradient, there.curvature
        return spare
