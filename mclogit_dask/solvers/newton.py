"""Damped Newton with an exact gradient and approximate curvature, on many problems in lockstep.

Each iteration costs one evaluation. A problem whose step was refused spends the next one on a shorter step,
and a finished problem leaves, so the others pay nothing for it.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from ..kernels.threads import Threads
from ..kernels.weights import slope_along, steepest_descent, take_step
from .contract import Curvature, Objective, Penalty, Problems, Solution, Start, Status, Stop
from .inner import conjugate_gradients, step_within_orthant

# Called with the current point (which it must not keep), the objective and the largest estimated gap.
Watcher = Callable[[Start, float, float], None]

SUFFICIENT_DECREASE = 1e-4
MOST_REFUSALS = 12
P = lambda k, v: float(os.environ.get(k, v))
TRACE = P("TRACE", 0)
ACC, DECAY, DECAY2, SAFE, CAUT = P("ACC", 0.2), P("DECAY", 0.3), P("DECAY2", 0.3), P("SAFE", 2), P("CAUT", 1e-3)


@dataclass
class _Progress:
    """What is known of each unfinished problem."""

    number: np.ndarray
    value: np.ndarray
    decrement: np.ndarray  # minus the slope along the last full step
    decrease: np.ndarray  # what that step achieved
    gap: np.ndarray
    refusals: np.ndarray

    def __getitem__(self, kept: np.ndarray) -> "_Progress":
        return _Progress(*(getattr(self, field.name)[kept] for field in fields(self)))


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
        self.weights, self.damping, self.iteration = start.weights, start.damping.copy(), start.iteration
        self.columns = np.arange(self.weights.shape[1])
        self.has_lasso, self.unpenalised = penalty.lasso.any(), not (penalty.ridge.any() or penalty.lasso.any())
        self.rounding = 16 * np.finfo(self.weights.dtype).eps
        self.least_damping = self.damping * 1e-12
        self.effort = 1.0
        n = len(objective.problems)
        self.solution = Solution(self.weights, np.zeros(n), np.zeros(n), np.zeros(n, int), np.zeros(n, int))

        first = objective.evaluate(self.weights, self.effort, 1.0)
        self.gradient, self.curvature = first.gradient, first.curvature
        value = self.problems.sum(first.losses + penalty.of(self.weights))
        self.progress = _Progress(np.arange(n), value, np.zeros(n), np.zeros(n), np.ones(n), np.zeros(n, int))

    @property
    def problems(self) -> Problems:
        return self.objective.problems

    def run(self, watch: Watcher | None) -> Solution:
        trial = np.empty_like(self.weights)
        while True:
            self._choose_step(trial)
            sums = self._take_step(trial)
            statuses = self._judge(*sums[:2])
            if watch:
                point = Start(self.weights, self.damping, self.iteration)
                watch(point, self.progress.value.sum() + self.solution.objectives.sum(), self.progress.gap.max())
            if (statuses >= 0).any():
                staying = self._retire(statuses)
                if not staying.any():
                    return self.solution
                trial, sums = trial.compress(staying, axis=1), sums[:, staying]
            trial = self._try(trial, *sums)

    def _sweep(self, kernel: Callable[..., np.ndarray], *by_feature: np.ndarray, also: tuple = ()) -> list:
        """Run a kernel over ranges of features, on as many threads as pay."""
        return self.threads.split(
            lambda rows: kernel(*(array[rows] for array in by_feature), *also), len(self.weights), self.weights.size
        )

    def _choose_step(self, step: np.ndarray) -> None:
        """Fill `step`, which on entry holds the shortened steps of the problems that were refused."""
        retrying = (self.progress.refusals > 0)[self.problems.of_column]
        if retrying.all():
            return
        shortened = step[:, retrying]
        self._sweep(steepest_descent, self.weights, self.gradient, self.penalty.ridge, self.penalty.lasso, step)
        curvature: Curvature = self.curvature
        del self.curvature  # it can be large, and the next is about to be made
        system = curvature.system(step, self.penalty, self.damping)
        accuracy = min(ACC, max(0.01, 100 * self.progress.gap.max() ** 0.5))
        if self.has_lasso:
            flat = step_within_orthant(system, self.weights, self.penalty.lasso, self.problems, accuracy)
        else:
            flat = conjugate_gradients(system, system.descent, self.problems, accuracy)
        system.scatter(flat, step)
        step[:, retrying] = shortened

    def _take_step(self, step: np.ndarray) -> np.ndarray:
        centred = self.problems.bounds if self.problems.coupled else self.problems.bounds[:0]
        penalty = self.penalty
        arrays = self.weights, self.gradient, step, penalty.ridge, penalty.lasso, penalty.metric
        return sum(self._sweep(take_step, *arrays, also=(centred,)))

    def _judge(self, slope: np.ndarray, length: np.ndarray) -> np.ndarray:
        """Estimate each problem's gap to its minimum. Returns a `Status` for the finished, -1 for the rest."""
        progress, fresh = self.progress, self.progress.refusals == 0
        decrement, damped, moved = self.problems.sum(np.array([-slope, length * self.damping, length]))
        decrement = abs(decrement) + 1e-300
        # Half the decrement is the gap only if the curvature is exact. Where it is not, the decrements fall
        # geometrically, and the last step tells both their ratio and how much of one is realised.
        known = progress.decrement > 0
        ratio = np.minimum(decrement / (progress.decrement + 1e-300 + decrement * 1e-9), 0.98)
        realised = np.clip(progress.decrease / np.where(known, progress.decrement, 1), 0.5, 1)
        undamped = 1 / np.maximum(1 - damped / decrement, 0.02)
        gap = SAFE * decrement * realised * np.maximum(1 / (1 - ratio), undamped) / (progress.value + 1e-200)
        if TRACE:
            print(f"it {self.iteration} n {len(gap)} f {progress.value.sum() + self.solution.objectives.sum():.2f} dec {decrement.sum() / progress.value.sum():.2e} gap {np.median(gap):.2e} {gap.max():.2e} damped {damped.sum() / decrement.sum():.2f} real {np.median(progress.decrease / (progress.decrement + 1e-300)):.2f} ref {(~fresh).sum()} effort {self.effort:.1f}")
        if self.iteration > 3 and np.median(np.where(fresh & (undamped < 2), ratio, 0)) > 0.5:
            self.effort = min(1.5 * self.effort, 8)
        progress.gap = np.where(fresh, gap, progress.gap)
        progress.decrement = np.where(fresh, decrement, 0)

        statuses = np.where(progress.refusals > MOST_REFUSALS, Status.STALLED, -1)
        if self.iteration >= self.stop.max_iter:
            statuses[:] = Status.MAX_ITER
        statuses[progress.gap <= np.where(statuses < 0, self.stop.aim, self.stop.tol)] = Status.CONVERGED
        if self.unpenalised:
            # The scores still move by a good step, along a direction that has no curvature left.
            flat = decrement < 1e4 * self.problems.sum(length * self.least_damping)
            statuses[fresh & flat & (moved > 1e-6)] = Status.SEPARATED
        return statuses

    def _retire(self, statuses: np.ndarray) -> np.ndarray:
        """Record the finished problems and drop them. Returns the mask of the columns that stay."""
        done, progress, solution = statuses >= 0, self.progress, self.solution
        leaving, numbers = done[self.problems.of_column], progress.number[done]
        if leaving.all() and len(leaving) == solution.weights.shape[1]:
            solution.weights = self.weights
        else:
            solution.weights[:, self.columns[leaving]] = self.weights[:, leaving]
        solution.objectives[numbers], solution.gaps[numbers] = progress.value[done], progress.gap[done]
        solution.iterations[numbers], solution.statuses[numbers] = self.iteration, statuses[done]
        staying = ~leaving
        if staying.any():
            self.objective.keep(~done)
            self.progress, self.columns = progress[~done], self.columns[staying]
            self.damping, self.least_damping = self.damping[staying], self.least_damping[staying]
            self.weights, self.gradient = (a.compress(staying, axis=1) for a in (self.weights, self.gradient))
        return staying

    def _try(self, trial: np.ndarray, slope: np.ndarray, length: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """Evaluate `trial` and move there where it is better. Returns a spare matrix for the next step."""
        problems, progress = self.problems, self.progress
        self.iteration += 1
        there = self.objective.evaluate(trial, self.effort, min(1.0, progress.gap.max() / CAUT))
        value, expected = problems.sum(np.array([there.losses + penalty, -slope]))
        decrease = progress.value - value
        accepted = decrease >= SUFFICIENT_DECREASE * np.maximum(expected, 0) - self.rounding * progress.value
        arrays = self.weights, trial, there.gradient, self.penalty.ridge, self.penalty.lasso
        self._adapt_damping(-slope, sum(self._sweep(slope_along, *arrays)), length, accepted[problems.of_column])

        spare = self.weights
        if not accepted.all():
            back = ~accepted[problems.of_column]
            # The minimum of the parabola through both values, within safe bounds.
            with np.errstate(all="ignore"):
                share = np.clip(np.nan_to_num(expected / (2 * (expected - decrease))), 0.1, 0.5) * (expected > 0)
            old = self.weights[:, back]
            spare[:, back] = np.nan_to_num(trial[:, back] - old) * share[problems.of_column][back]
            trial[:, back], there.gradient[:, back] = old, self.gradient[:, back]
        self.weights, self.gradient, self.curvature = trial, there.gradient, there.curvature
        progress.value, progress.decrease = np.where(accepted, value, progress.value), decrease
        progress.refusals = np.where(accepted, 0, progress.refusals + 1)
        return spare

    def _adapt_damping(self, fall: np.ndarray, rise: np.ndarray, length: np.ndarray, accepted: np.ndarray) -> None:
        """Damp a column more if its slope had turned well upward by the end of the step, else less.

        With one damping for a whole softmax, heavy-tailed data needed half as many passes again.
        """
        length = length + 1e-300
        overshot = rise > 0.3 * abs(fall)
        more = self.damping + np.minimum(rise / length, 10 * self.damping + abs(fall) / length)
        less = np.where(accepted, np.where(rise < 0, DECAY2, DECAY), 2) * self.damping
        self.damping = np.maximum(np.where(overshot, more, less), self.least_damping)
