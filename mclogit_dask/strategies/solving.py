"""Solving one task's problems: where they start, and what comes back."""

from dataclasses import dataclass

import numpy as np

from ..engine.dataset import Source
from ..kernels.arrays import aligned_zeros
from ..kernels.losses import LOGISTIC
from ..solvers.contract import Penalty, Problems, Solution, Start, Stop
from ..solvers.newton import Watcher, minimise
from .objective import Hessian, LinearObjective, Task

# The first damping, as a multiple of the weight of the class's rows.
COLD_DAMPING, WARM_DAMPING = 0.4, 1e-3


@dataclass
class Solved:
    solution: Solution
    columns_passed: int  # the columns of all passes together
    pass_seconds: float = 0.0


def cold_start(task: Task, penalty: Penalty) -> Start:
    """Zero weights and the best intercepts."""
    W = aligned_zeros((len(penalty.ridge), len(task.classes)), penalty.ridge.dtype)
    (own, rest), problems = task.sides, Problems(task.widths)
    if penalty.intercept and task.coupled:
        W[-1] = np.log(own) - (problems.sum(np.log(own)) / task.widths)[problems.of_column]
    elif penalty.intercept:
        W[-1] = np.log(own / rest) if task.kind == LOGISTIC else (own - rest) / (own + rest)
    return Start(W, COLD_DAMPING / (1 if task.hessian is Hessian.SAMPLED else 8) * task.column_weights, cold=True)


def warm_start(task: Task, weights: np.ndarray, iteration: int = 0) -> Start:
    own, rest = task.sides
    at_zero = Problems(task.widths).sum(own) * np.log(task.widths) if task.coupled else own + rest
    return Start(weights, WARM_DAMPING * task.column_weights, iteration, ceiling=2 * at_zero)


def solve(
    source: Source, task: Task, start: Start, penalty: Penalty, stop: Stop, watch: Watcher | None = None
) -> Solved:
    objective = LinearObjective(source, task, start.cold)
    solution = minimise(objective, start, penalty, stop, source.threads, watch)
    return Solved(solution, objective.columns_passed, objective.seconds)
