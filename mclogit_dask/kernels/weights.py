"""Sweeps over whole weight matrices (d, width), fused because with sparse data they cost as much as a pass.

`ridge`, `lasso` and `metric` have one value per feature. Sums per column are returned in float64.
"""

import numpy as np

from .jit import kernel
from .simd import lanes, load, maximum, minimum, store, total, where, zeros

# Sums run in the weights' dtype over this many features, then move to float64.
_SPAN = 256


@kernel
def steepest_descent(W: np.ndarray, G: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, out: np.ndarray) -> None:
    """Minus the penalised gradient; at a zero weight, whatever part of it the L1 penalty cannot hold."""
    width, zero = W.shape[1], zeros(W, 1)
    for j in range(len(W)):
        for at in range(j * width, (j + 1) * width, lanes(zero)):
            count = (j + 1) * width - at
            w = load(W, at, count, zero)
            pull = zero - load(G, at, count, zero) - w * ridge[j]
            if lasso[j] > 0:
                held = minimum(maximum(pull, -lasso[j]), lasso[j])
                pull -= where(w > 0, lasso[j], where(w < 0, -lasso[j], held))
            store(out, at, count, pull)


@kernel
def diagonal_step(descent: np.ndarray, ridge: np.ndarray, metric: np.ndarray, damping: np.ndarray) -> None:
    """Overwrite `descent` with the Newton step of weights that no sampled row touches."""
    for j in range(len(descent)):
        for column in range(descent.shape[1]):
            descent[j, column] /= ridge[j] + metric[j] * damping[column]


@kernel
def take_step(
    W: np.ndarray,
    G: np.ndarray,
    step: np.ndarray,
    ridge: np.ndarray,
    lasso: np.ndarray,
    metric: np.ndarray,
    centred: np.ndarray,
) -> np.ndarray:
    """Overwrite `step` with the new weights. Returns (3, width): the slope, squared length and new penalty.

    Under L1 a weight stops at zero, and leaves zero only downhill. Otherwise the step's mean is removed over
    each range of columns `centred[i]:centred[i + 1]`: a softmax's loss ignores it, and its penalty falls.
    """
    width, zero = W.shape[1], zeros(W, 1)
    sums, partial = np.zeros((3, width)), np.zeros((3, width), W.dtype)
    for j in range(len(W)):
        base = j * width
        for i in range(len(centred) - 1 if lasso[j] == 0 else 0):
            first, last, run = base + centred[i], base + centred[i + 1], zero
            for at in range(first, last, lanes(zero)):
                run += load(step, at, last - at, zero) + load(W, at, last - at, zero)
            mean = total(run) / (last - first)
            for at in range(first, last, lanes(zero)):
                store(step, at, last - at, load(step, at, last - at, zero) - mean)
        for column in range(0, width, lanes(zero)):
            at, count = base + column, width - column
            w = load(W, at, count, zero)
            new, slope = w + load(step, at, count, zero), load(G, at, count, zero) + w * ridge[j]
            if lasso[j] > 0:
                side = where(w * w > 0, w, zero - slope)
                new = where(new * side > 0, new, zero)
                slope += where(side > 0, zero + lasso[j], -lasso[j])
            store(step, at, count, new)
            move, penalty = new - w, new * new * (ridge[j] / 2) + maximum(new, zero - new) * lasso[j]
            for kind, term in enumerate((slope * move, move * move * metric[j], penalty)):
                store(partial, kind * width + column, count, load(partial, kind * width + column, count, zero) + term)
        if j % _SPAN == _SPAN - 1 or j == len(W) - 1:
            for kind in range(3):
                for column in range(width):
                    sums[kind, column] += partial[kind, column]
                    partial[kind, column] = 0
    return sums


@kernel
def slope_along(W: np.ndarray, new: np.ndarray, G: np.ndarray, ridge: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """The penalised objective's slope on arriving at `new` from `W`, given the loss's gradient G there."""
    slopes = np.zeros(W.shape[1])
    for j in range(len(W)):
        for column in range(W.shape[1]):
            old, now = W[j, column], new[j, column]
            slopes[column] += (G[j, column] + ridge[j] * now + (lasso[j] if old + now > 0 else -lasso[j])) * (now - old)
    return slopes
