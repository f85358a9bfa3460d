"""Sampling a tile's curvature as (row, column, value) pairs.

An entry h with threshold t is kept with probability min(1, h / t) and given the value max(h, t), so the
sample is unbiased. Its random number is the fractional part of draw + stride * phase, where the row has
the draw and the stride, and the column the phase.
Each kernel writes into the three arrays of `out`, row by row, and returns how many pairs it wrote.
"""

import math
from typing import Any

import numpy as np

from .jit import kernel, step
from .simd import bits, floor, lanes, load, lowest_bit, zeros

Out = tuple[np.ndarray, np.ndarray, np.ndarray]


@step
def _stride(draw: Any) -> Any:
    """With one stride for all rows, the same classes would always be drawn together, and a softmax's sample
    would have too little curvature between them and the others."""
    return (floor(draw * 2.0**22) - floor(draw * 2.0**10) * 4096) / 16 + 1  # from the draw's middle bits


@step
def _draw_row(
    tile: np.ndarray, row: int, thresholds: np.ndarray, scale: float, phases: np.ndarray, draw: float, out: Out, n: int
) -> int:
    rows, columns, values = out
    width, zero = tile.shape[1], zeros(tile, 1)
    stride = _stride(zero + draw)
    for first in range(0, width, 64):
        kept = 0
        for at in range(first, min(first + 64, width), lanes(zero)):
            uniform = load(phases, at, width - at, zero) * stride + draw
            bar = (uniform - floor(uniform) + 1e-7) * load(thresholds, at, width - at, zero) * scale
            kept |= bits(load(tile, row * width + at, width - at, zero) > bar) << (at - first)
        while kept:
            column, pair = np.uintp(first + lowest_bit(kept)), np.uintp(n)
            kept &= kept - 1
            rows[pair], columns[pair], values[pair] = (row, column, max(tile[row, column], thresholds[column] * scale))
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
    (n_rows, width), zero = curvatures.shape, zeros(curvatures, 1)
    for top in range(0, n_rows, lanes(zero)):
        count = min(n_rows - top, lanes(zero))
        candidates = (1 << count) - 1
        if width == 1:  # run down the rows, and turn most of them away at once
            draw = load(draws, top, count, zero)
            uniform = _stride(draw) * phases[0] + draw
            bar = (uniform - floor(uniform) - 1e-4) * thresholds[0]
            candidates &= bits(load(curvatures, top, count, zero) * load(leverage, top, count, zero) > bar)
        while candidates:
            row = top + lowest_bit(candidates)
            candidates &= candidates - 1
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
    mean_misfit: float,
    caution: float,
    masses: np.ndarray,
    out: Out,
) -> int:
    """Keep each row's true class and on average `per_row` others; its Hessian is then diag(v) - v v' / sum(v).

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
        # Under a weak penalty most rows fit well, and the few others hold the curvature that matters.
        share = max(math.sqrt(math.sqrt(misfit / mean_misfit)) ** 3, min(mean_misfit / weights[row], 1.0), 0.1)
        others = per_row * min(leverage[row], 4.0) * share
        first, n = n, _draw_row(residuals, row, ones, misfit / others, phases, uniform / chance, out, n)
        own = max(weights[row] - misfit, 1e-7 * weights[row])
        if own < misfit:
            # A badly fitted row has a gradient but almost no curvature, and would make the step explode.
            own = max(own, caution * misfit / math.log(weights[row] / own))
        rows[n], columns[n], values[n] = row, true, own
        n += 1
        for pair in range(first, n):
            values[pair] /= chance
    return n
