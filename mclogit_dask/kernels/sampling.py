"""Sampling a tile's curvature as (row, column, value) pairs.

An entry h with threshold t is kept with probability min(1, h / t) and given the value max(h, t), so the
sample is unbiased. Its random number is the fractional part of the row's draw plus the column's phase.
Each kernel writes into the three arrays of `out`, row by row, and returns how many pairs it wrote.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .jit import kernel, step
from .simd import bits, floor, lanes, load, zeros

Out = tuple[np.ndarray, np.ndarray, np.ndarray]


@step
def _draw_row(
    tile: np.ndarray, row: int, thresholds: np.ndarray, scale: float, phases: np.ndarray, draw: float, out: Out, n: int
) -> int:
    rows, columns, values = out
    width, zero = tile.shape[1], zeros(tile, 1)
    for first in range(0, width, lanes(zero)):
        count = width - first
        uniform = load(phases, first, count, zero) + draw
        bar = (uniform - floor(uniform) + 1e-7) * load(thresholds, first, count, zero) * scale
        kept = bits(load(tile, row * width + first, count, zero) > bar)
        while kept:
            column = first + trailing_zeros(kept)
            kept &= kept - 1
            rows[n], columns[n], values[n] = row, column, max(tile[row, column], thresholds[column] * scale)
            n += 1
    return n


@kernel
def sample_binary(
    curvatures: np.ndarray,
    leverage: np.ndarray,
    draws: np.ndarray,
    phases: np.ndarray,
    thresholds: np.ndarray,
    masses: np.ndarray,
    out: Out,
) -> int:
    """Sample in proportion to curvature times leverage, and add an estimate of that product's sum to `masses`."""
    rows, columns, values = out
    n = 0
    for row in range(len(curvatures)):
        if curvatures.shape[1] == 1:  # turn most rows away without touching a vector
            uniform = phases[0] + draws[row]
            if curvatures[row, 0] * leverage[row] < (uniform - np.floor(uniform)) * thresholds[0]:
                continue
        n = _draw_row(curvatures, row, thresholds, 1 / leverage[row], phases, draws[row], out, n)
    for pair in range(n):
        masses[columns[pair]] += values[pair] * leverage[rows[pair]]
    return n


@kernel
def sample_softmax(
    residuals: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    leverage: np.ndarray,
    draws: np.ndarray,
    phases: np.ndarray,
    thresholds: np.ndarray,
    per_row: float,
    caution: float,
    masses: np.ndarray,
    out: Out,
) -> int:
    """Keep each row's true class and about `per_row` others; its Hessian is then diag(v) - v v' / sum(v).

    Rows themselves are thinned by their class's threshold, in proportion to misfit times leverage.
    """
    rows, columns, values = out
    ones = np.empty_like(phases)
    for column in range(len(ones)):
        ones[column] = 1
    n = 0
    for row in range(len(residuals)):
        true = truth[row]
        misfit = -np.float64(residuals[row, true]) if true >= 0 else 0.0
        if misfit <= 0:
            continue
        masses[true] += misfit * leverage[row]
        chance = min(1.0, misfit * leverage[row] / thresholds[true])
        uniform = np.float64(draws[row]) + phases[true]
        uniform -= np.floor(uniform)
        if uniform >= chance:
            continue
        first = n
        n = _draw_row(residuals, row, ones, misfit / per_row, phases, uniform / chance, out, n)
        own = max(weights[row] - misfit, 1e-7 * weights[row])
        if own < misfit:
            # A badly fitted row has a gradient but almost no curvature, and would make the step explode.
            own = max(own, caution * misfit / math.log(weights[row] / own))
        rows[n], columns[n], values[n] = row, true, own
        n += 1
        for pair in range(first, n):
            values[pair] /= chance
    return n
