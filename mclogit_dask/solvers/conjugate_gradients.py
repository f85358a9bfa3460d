"""Preconditioned conjugate gradients for H x = b, on many problems in lockstep.

See Nocedal and Wright, Numerical Optimization (2006), algorithms 5.3 and 7.1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..kernels.arrays import aligned_empty
from ..kernels.segments import advance, dots, scale_and_add
from .interfaces import LinearOperator, Preconditioner

MOST_PRODUCTS = 500  # a truncated solution still descends, and a preconditioner that needs more was the best at hand


@dataclass(frozen=True)
class Tolerance:
    """When the solve of each problem's Newton system may end."""

    forcing: np.ndarray  # the forcing term: the residual, as a share of the first, in the preconditioner's norm
    most_decrement: np.ndarray | float = np.inf  # a solution whose b . x exceeds this is of no use


def conjugate_gradients(
    H: LinearOperator, preconditioner: Preconditioner, b: np.ndarray, tolerance: Tolerance
) -> np.ndarray:
    """The solution x, flat like `b`. Each problem has its own step sizes, and stops when it meets its tolerance."""
    problems = H.problems
    # In one allocation, since fresh memory costs as much as several sweeps over it.
    x, residual, direction, scratch = aligned_empty((4, len(b)), b.dtype)
    going = np.ones(len(problems), bool)
    preconditioner.apply(b, problems.spread(going), direction)
    if preconditioner.is_exact:
        return direction

    x.fill(0)
    residual[:] = b
    first_norm = norm = _inner(H, residual, direction)  # squared, like all norms here
    decrement = np.zeros(len(problems))  # b . x
    going &= norm > 0
    for _ in range(MOST_PRODUCTS):
        wanted = problems.spread(going)
        image = scratch
        H.multiply(direction, wanted, image)
        curvature = _inner(H, direction, image)
        is_curved = (curvature > 0) & (curvature < np.inf)
        # Rounding can spoil the curvature of a nearly flat direction. The first one still descends, so it is taken.
        fallback = np.where(going & (decrement == 0), 1.0, 0.0)
        step_size = np.where(is_curved, _ratio(norm, curvature, going & is_curved), fallback)
        going &= is_curved
        _sweep(H, advance, problems.spread(step_size), x, direction, residual, image)
        decrement += np.where(going, step_size * norm, 0)

        restart = preconditioner.improve_if_due(wanted)
        preconditioned = scratch
        preconditioner.apply(residual, wanted, preconditioned)
        previous_norm = norm
        norm = _inner(H, residual, preconditioned)
        if restart:
            first_norm = decrement + norm  # as the new preconditioner would about have measured it
        going &= (norm > tolerance.forcing**2 * first_norm) & (decrement <= tolerance.most_decrement)
        if not going.any():
            break
        kept_share = _ratio(norm, previous_norm, going & (not restart))
        _sweep(H, scale_and_add, problems.spread(kept_share), direction, preconditioned)
    return x


def _sweep(H: LinearOperator, kernel: Callable[..., None], per_class: np.ndarray, *vectors: np.ndarray) -> None:
    """Run a kernel of `kernels.segments` on as many threads as pay."""
    work = len(vectors[0]) / 2
    H.threads.split(
        lambda classes: kernel(H.offsets[classes.start :], per_class[classes], *vectors), len(per_class), work
    )


def _inner(H: LinearOperator, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each problem's inner product."""
    sums = np.empty(H.problems.n_classes)
    _sweep(H, dots, sums, a, b)
    return H.problems.sum(sums)


def _ratio(a: np.ndarray, b: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """a / b in the mask `wanted`, and zero elsewhere."""
    return np.divide(a, b, out=np.zeros(len(a)), where=wanted)
