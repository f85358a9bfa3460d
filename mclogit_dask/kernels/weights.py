"""Sweeps over whole weight matrices (d, width), fused because with sparse data they cost as much as a pass.

`ridge`, `lasso` and `metric` have one value per feature. Sums per column are returned in float64.
"""

from typing import Any

import numpy as np

from . import jit
from .jit import kernel
from .matmul import dot
from .simd import lanes, load, maximum, minimum, store, total, where, zeros

# Sums run in the weights' dtype over this many features, then move to float64.
_SPAN = 256


@jit.step
def _centre(W: np.ndarray, first: int, last: int) -> float:
    """Remove the mean of a run of weights, and return by how much their sum of squares falls."""
    sums = zero = zeros(W, 1)
    for at in range(first, last, lanes(zero)):
        sums += load(W, at, last - at, zero)
    mean = total(sums) / (last - first)
    for at in range(first, last, lanes(zero)):
        store(W, at, last - at, load(W, at, last - at, zero) - mean)
    return mean * mean * (last - first)


@jit.step
def _centre_under_lasso(w: np.ndarray, ridge: float, lasso: float) -> float:
    """Shift weights, from one kink of their penalty to the next, to its minimum. Returns by how much it falls."""
    saved = 0.0
    for _ in range(len(w) + 1):
        pull, held = 0.0, 0.0
        for value in w:
            pull, held = pull + ridge * value + lasso * np.sign(value), held + lasso * (value == 0)
        slope = abs(pull) - held
        if slope <= 1e-4 * lasso:
            break
        shift = unhindered = slope / (ridge * len(w))
        for value in w:
            shift = min(shift, abs(value)) if value * pull > 0 else shift
        saved += shift * (slope - shift * ridge * len(w) / 2)
        for c in range(len(w)):
            w[c] -= w.dtype.type(shift * np.sign(pull))
        if shift == unhindered:
            break
    return saved


@kernel
def steepest_descent(
    W: np.ndarray, G: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, out: np.ndarray, centred: np.ndarray
) -> np.ndarray:
    """Minus the penalised gradient; at a zero weight, whatever part of it the L1 penalty cannot hold.

    First, each feature's weights are shifted to their least penalty over each range `centred[i]:centred[i + 1]` of
    columns. A softmax's loss ignores that, and its penalty falls by the amount returned.
    """
    width, zero, saved = W.shape[1], zeros(W, 1), np.zeros(max(len(centred) - 1, 0))
    for j in range(len(W)):
        for i in range(len(saved)):
            if lasso[j] == 0:
                saved[i] += ridge[j] / 2 * _centre(W, j * width + centred[i], j * width + centred[i + 1])
            elif dot(W, j * width + centred[i], W, j * width + centred[i], centred[i + 1] - centred[i]):
                saved[i] += _centre_under_lasso(W[j, centred[i] : centred[i + 1]], ridge[j], lasso[j])
        for at in range(j * width, (j + 1) * width, lanes(zero)):
            count = (j + 1) * width - at
            w = load(W, at, count, zero)
            pull = zero - load(G, at, count, zero) - w * ridge[j]
            if lasso[j] > 0:
                held = minimum(maximum(pull, -lasso[j]), lasso[j])
                pull -= where(w > 0, lasso[j], where(w < 0, -lasso[j], held))
            store(out, at, count, pull)
        for i in range(len(saved) if lasso[j] == 0 else 0):  # or rounding would step along that flat direction
            _centre(out, j * width + centred[i], j * width + centred[i + 1])
    return saved


@kernel
def diagonal_step(descent: np.ndarray, ridge: np.ndarray, metric: np.ndarray, damping: np.ndarray) -> None:
    """Overwrite `descent` with the Newton step of weights that no sampled row touches."""
    for j in range(len(descent)):
        for column in range(descent.shape[1]):
            descent[j, column] /= ridge[j] + metric[j] * damping[column]


@jit.step
def _at(values: np.ndarray, j: int, run: bool, zero: Any) -> Any:
    return load(values, j, len(values) - j, zero) if run else zero + values[j]


@kernel
def take_step(
    W: np.ndarray,
    G: np.ndarray,
    step: np.ndarray,
    ridge: np.ndarray,
    lasso: np.ndarray,
    metric: np.ndarray,
    stretch: np.ndarray,
) -> np.ndarray:
    """Overwrite `step` with the new weights. Returns (3, width): the slope, squared length and new penalty."""
    width, zero = W.shape[1], zeros(W, 1)
    n = lanes(zero)
    padded = -(-width // n) * n
    sums, partial = np.zeros((3, width)), np.zeros((3, padded), W.dtype)
    # A single column runs down the features instead, so that no lane is empty.
    single = width == 1
    for j in range(0, len(W), n if single else 1):
        base = j * width
        l2, l1, squares = (_at(ridge, j, single, zero), _at(lasso, j, single, zero), _at(metric, j, single, zero))
        for column in range(0, width, n):
            at, count = base + column, len(W) - j if single else width - column
            w = load(W, at, count, zero)
            scale = zero + stretch[0] if single else load(stretch, column, count, zero)
            new = w + load(step, at, count, zero) * scale
            store(step, at, count, new)
            move, size = new - w, maximum(new, zero - new)
            change = (load(G, at, count, zero) + w * l2) * move + (size - maximum(w, zero - w)) * l1
            for kind, term in enumerate((change, move * move * squares, new * new * l2 * 0.5 + size * l1)):
                store(partial, kind * padded + column, n, load(partial, kind * padded + column, n, zero) + term)
        if j % _SPAN == 0 or j + (n if single else 1) >= len(W):
            for kind in range(3):
                for column in range(padded):
                    sums[kind, min(column, width - 1)] += partial[kind, column]
                    partial[kind, column] = 0
    return sums


@kernel
def slope_along(W: np.ndarray, new: np.ndarray, G: np.ndarray, ridge: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """The penalised objective's slope on arriving at `new` from `W`, given the loss's gradient G there."""
    slopes = np.zeros(W.shape[1])
    for j in range(len(W)):
        for column in range(W.shape[1]):
            old, now = W[j, column], new[j, column]
            slopes[column] += (G[j, column] + ridge[j] * now) * (now - old) + lasso[j] * (abs(now) - abs(old))
    return slopes
