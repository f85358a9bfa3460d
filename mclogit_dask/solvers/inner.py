"""The Newton step: preconditioned conjugate gradients, kept inside an orthant under L1."""

import numpy as np

from ..kernels.segments import add_multiples, dots, scale_and_add
from .contract import Problems, System

MOST_PRODUCTS = 250
MOST_ORTHANT_ROUNDS = 4


def conjugate_gradients(
    system: System, rhs: np.ndarray, problems: Problems, accuracy: float, free: np.ndarray | None = None
) -> np.ndarray:
    """Solve each problem's system until its preconditioned residual is `accuracy` times the first.

    Entries outside `free` stay zero, and must be zero in `rhs`.
    """
    if system.patience == 0:
        system.sharpen(free)
    direction = _masked(system.precondition(rhs), free)
    if system.inverted:
        return direction
    offsets, solution, residual = system.offsets, np.zeros_like(rhs), rhs.copy()
    size = problems.sum(dots(residual, direction, offsets))
    goal = accuracy**2 * size
    for _ in range(MOST_PRODUCTS):
        if system.patience == 0:
            return conjugate_gradients(system, rhs, problems, accuracy, free)
        image = _masked(system.product(direction), free)
        curvature = problems.sum(dots(direction, image, offsets))
        going = (size > goal) & (curvature > 0)
        length = _ratio(size, curvature, going)[problems.of_column]
        add_multiples(solution, length, direction, offsets)
        add_multiples(residual, -length, image, offsets)
        preconditioned = _masked(system.precondition(residual), free)
        previous, size = size, going * problems.sum(dots(residual, preconditioned, offsets))
        if not (size > goal).any():
            break
        scale_and_add(direction, _ratio(size, previous, going)[problems.of_column], preconditioned, offsets)
    return solution


def step_within_orthant(
    system: System, weights: np.ndarray, lasso: np.ndarray, problems: Problems, accuracy: float
) -> np.ndarray:
    """A Newton step over the active set in which no penalised weight changes sign.

    Merely clipping the step would spoil it where features are correlated, so the weights that hit zero are
    fixed there and the others solved for again.
    """
    weights, descent = system.gather(weights), system.descent
    penalised = lasso[system.features] > 0
    side = np.sign(np.where(weights != 0, weights, descent)) * penalised
    free = (side != 0) | ~penalised
    step = conjugate_gradients(system, descent, problems, accuracy, free)
    for _ in range(MOST_ORTHANT_ROUNDS):
        overshoot = np.where((weights + step) * side < 0, weights + step, 0)
        spoilt, gain = (problems.sum(dots(v, descent, system.offsets)) for v in (overshoot, step))
        if not overshoot.any():
            break
        step -= overshoot
        free &= overshoot == 0
        system.inverted = False
        remainder = (descent - system.product(step)) * free
        step += conjugate_gradients(system, remainder, problems, max(accuracy, 0.3), free)
    return step


def _masked(vector: np.ndarray, free: np.ndarray | None) -> np.ndarray:
    return vector if free is None else np.multiply(vector, free, out=vector)


def _ratio(a: np.ndarray, b: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros(len(a)), where=wanted)
