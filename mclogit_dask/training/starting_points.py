"""Where Newton's method starts on a subproblem."""

import numpy as np

from ..kernels.arrays import aligned_zeros
from ..objectives.losses import Logistic
from ..objectives.penalties import ElasticNet
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Start
from ..solvers.problems import Problems

# The first damping, as a multiple of the weight of the class's rows.
COLD_DAMPING = 0.4
EXACT_COLD_DAMPING = 0.05
WARM_DAMPING = 1e-3


def cold_start(subproblem: Subproblem, penalty: ElasticNet, columns: slice = slice(None)) -> Start:
    """Zero coefficients and the best intercepts, for these columns."""
    coef = aligned_zeros((len(penalty.ridge), len(subproblem.classes[columns])), penalty.ridge.dtype)
    if penalty.intercept:
        coef[-1] = _best_intercepts(subproblem)[columns]
    damping = COLD_DAMPING if subproblem.method is Method.SUBSAMPLED else EXACT_COLD_DAMPING
    return Start(coef, damping * subproblem.class_weights[columns], cold=True)


def warm_start(subproblem: Subproblem, coef: np.ndarray, iteration: int = 0) -> Start:
    """`coef` is (coordinates, classes). A problem for which it is far worse than zero will start from zero."""
    own, rest = subproblem.sides
    widths = subproblem.widths
    loss_at_zero = Problems(widths).sum(own) * np.log(widths) if subproblem.coupled else own + rest
    return Start(coef, WARM_DAMPING * subproblem.class_weights, iteration, ceiling=2 * loss_at_zero)


def _best_intercepts(subproblem: Subproblem) -> np.ndarray:
    own, rest = subproblem.sides
    if subproblem.coupled:
        return np.log(own) - Problems(subproblem.widths).mean(np.log(own))
    if isinstance(subproblem.loss, Logistic):
        return np.log(own / rest)
    return (own - rest) / (own + rest)
