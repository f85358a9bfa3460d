"""Solving a subproblem by Newton's method: where it starts, and what comes back."""

from dataclasses import dataclass

import numpy as np

from ..dataset.dataset import TrainingRows
from ..kernels.arrays import aligned_zeros
from ..objectives.linear import LinearObjective
from ..objectives.losses import Logistic
from ..objectives.penalties import ElasticNet
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Solution, Start, Watcher, minimise
from ..solvers.problems import Problems
from ..solvers.stopping import Stop

# The first damping, as a multiple of the weight of the class's rows.
COLD_DAMPING, EXACT_COLD_DAMPING, WARM_DAMPING = 0.4, 0.05, 1e-3


@dataclass
class Solved:
    solution: Solution
    columns_passed: int  # the columns of all passes together
    pass_seconds: float = 0.0


def cold_start(subproblem: Subproblem, penalty: ElasticNet) -> Start:
    """Zero coefficients and the best intercepts."""
    coef = aligned_zeros((len(penalty.ridge), len(subproblem.classes)), penalty.ridge.dtype)
    own, rest = subproblem.sides
    if penalty.intercept and subproblem.coupled:
        coef[-1] = np.log(own) - Problems(subproblem.widths).mean(np.log(own))
    elif penalty.intercept:
        coef[-1] = np.log(own / rest) if isinstance(subproblem.loss, Logistic) else (own - rest) / (own + rest)
    damping = COLD_DAMPING if subproblem.method is Method.SUBSAMPLED else EXACT_COLD_DAMPING
    return Start(coef, damping * subproblem.class_weights, cold=True)


def warm_start(subproblem: Subproblem, coef: np.ndarray, iteration: int = 0) -> Start:
    own, rest = subproblem.sides
    widths = subproblem.widths
    at_zero = Problems(widths).sum(own) * np.log(widths) if subproblem.coupled else own + rest
    return Start(coef, WARM_DAMPING * subproblem.class_weights, iteration, ceiling=2 * at_zero)


def solve(
    training_rows: TrainingRows,
    subproblem: Subproblem,
    start: Start,
    penalty: ElasticNet,
    stop: Stop,
    watch: Watcher | None = None,
) -> Solved:
    objective = LinearObjective(training_rows, subproblem, penalty, start.cold)
    solution = minimise(objective, start, stop, watch)
    return Solved(solution, objective.counts.classes_passed, objective.counts.seconds)
