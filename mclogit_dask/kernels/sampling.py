"""Sampling a tile's curvature as (row, class) pairs.

An entry h with threshold t is kept with probability min(1, h / t) and given the value max(h, t), so the
sample is unbiased. Its random number is the fractional part of draw + stride * phase, where the row has
the draw and the stride, and the class the phase.
Each kernel writes into `out`, row by row, and returns how many pairs it wrote.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import kernel, step
from .shards import Truth
from .simd import Lanes, bits, floor, lanes, load, lowest_bit, zeros

MOST_LEVERAGE = 4.0  # up to this, a softmax's row gets pairs in proportion to its leverage
LEAST_SHARE = 0.1  # of the usual pairs, for a row that fits well
LEAST_TRUE_SHARE = 1e-7  # of a row's weight, for its true class, whose probability float32 loses below that


class Drawn(NamedTuple):
    """One value for each sampled pair."""

    rows: np.ndarray
    classes: np.ndarray
    values: np.ndarray  # curvatures, raised to stand for those that were not drawn
    duals: np.ndarray  # not raised: a binary loss's residual, or a softmax's probability times the row's weight


class RowDraws(NamedTuple):
    """One value for each row of a tile."""

    sample_weight: np.ndarray
    leverage: np.ndarray
    draws: np.ndarray


class SoftmaxPlan(NamedTuple):
    phases: np.ndarray  # per class
    thresholds: np.ndarray  # per class, on a row's misfit times its leverage
    # Per class, at most 1. A class is drawn as another's rival as if its probability were divided by this.
    rarities: np.ndarray
    pairs_per_row: float  # for a row of the mean misfit
    mean_misfit: float
    curvature_floor: float


@step
def _stride(draw: Lanes) -> Lanes:
    """A row's stride, from the middle bits of its draw.

    With one stride for all rows, the same classes would always be drawn together, and a softmax's sample would have
    too little curvature between them and the others.
    """
    middle_bits = floor(draw * 2.0**22) - floor(draw * 2.0**10) * 4096
    return middle_bits / 16 + 1


class _RowLottery(NamedTuple):
    """What decides which of one row's entries are kept."""

    thresholds: np.ndarray  # per class
    scale: float  # of the thresholds, for this row
    phases: np.ndarray  # per class
    draw: float


@step
def _draw_row(tile: np.ndarray, row: int, lottery: _RowLottery, out: Drawn, n: int) -> int:
    """Write the row's pairs, but for their duals, from position `n` on. Returns where they end."""
    thresholds, scale, phases, draw = lottery
    width = tile.shape[1]
    zero = zeros(tile, 1)
    stride = _stride(zero + draw)
    for first in range(0, width, 64):
        kept = 0  # a bit for each of 64 classes
        for at in range(first, min(first + 64, width), lanes(zero)):
            uniform = load(phases, at, width - at, zero) * stride + draw
            bar = (uniform - floor(uniform) + 1e-7) * load(thresholds, at, width - at, zero) * scale
            kept |= bits(load(tile, row * width + at, width - at, zero) > bar) << (at - first)
        while kept:
            k = np.uintp(first + lowest_bit(kept))
            kept &= kept - 1
            out.rows[np.uintp(n)] = row
            out.classes[np.uintp(n)] = k
            out.values[np.uintp(n)] = max(tile[row, k], thresholds[k] * scale)
            n += 1
    return n


@kernel
def sample_binary(
    curvatures: np.ndarray,
    residuals: np.ndarray,
    rows: RowDraws,
    phases: np.ndarray,
    thresholds: np.ndarray,
    masses: np.ndarray,
    out: Drawn,
) -> int:
    """Sample in proportion to curvature times leverage, and add an estimate of that product's sum to `masses`.

    `curvatures` and `residuals` are (rows, classes). `phases`, `thresholds` and `masses` are (classes,).
    """
    n_rows, width = curvatures.shape
    zero = zeros(curvatures, 1)
    n = 0
    for top in range(0, n_rows, lanes(zero)):
        count = min(n_rows - top, lanes(zero))
        candidates = (1 << count) - 1  # a bit for each row
        if width == 1:  # run down the rows, and turn most of them away at once
            draw = load(rows.draws, top, count, zero)
            uniform = _stride(draw) * phases[0] + draw
            bar = (uniform - floor(uniform) - 1e-4) * thresholds[0]
            candidates &= bits(load(curvatures, top, count, zero) * load(rows.leverage, top, count, zero) > bar)
        while candidates:
            row = top + lowest_bit(candidates)
            candidates &= candidates - 1
            lottery = _RowLottery(thresholds, 1 / rows.leverage[row], phases, rows.draws[row])
            n = _draw_row(curvatures, row, lottery, out, n)
    for pair in range(n):
        masses[out.classes[pair]] += out.values[pair] * rows.leverage[out.rows[pair]]
        out.duals[pair] = residuals[out.rows[pair], out.classes[pair]]
    return n


@step
def _share_of_pairs(misfit: float, sample_weight: float, mean_misfit: float) -> float:
    """A row's pairs as a share of the usual number, which grows as its misfit to the power 3/4.

    Under a weak penalty most rows fit well, and the few others hold the curvature that matters.
    """
    by_misfit = math.sqrt(math.sqrt(misfit / mean_misfit)) ** 3
    return max(by_misfit, min(mean_misfit / sample_weight, 1.0), LEAST_SHARE)


@step
def _chance(row: int, true: int, misfit: float, rows: RowDraws, plan: SoftmaxPlan) -> tuple[float, float]:
    """A row's chance of being kept, and the random number that has to be under it."""
    chance = min(1.0, misfit * rows.leverage[row] / plan.thresholds[true])
    uniform = np.float64(rows.draws[row]) + plan.phases[true]
    return chance, uniform - np.floor(uniform)


@step
def _count_others(row: int, misfit: float, rows: RowDraws, plan: SoftmaxPlan) -> float:
    """How many classes a kept row should be paired with, beside its own."""
    n_others = plan.pairs_per_row * min(rows.leverage[row], MOST_LEVERAGE)
    return n_others * _share_of_pairs(misfit, rows.sample_weight[row], plan.mean_misfit)


@step
def _draw_others(residuals: np.ndarray, row: int, lottery: _RowLottery, chance: float, out: Drawn, n: int) -> int:
    """Write a kept row's pairs with other classes from position `n` on. Returns where they end."""
    end = _draw_row(residuals, row, lottery, out, n)
    for pair in range(n, end):
        out.values[pair] /= chance
        out.duals[pair] = residuals[row, out.classes[pair]]
    return end


@step
def _true_pair(misfit: float, sample_weight: float, curvature_floor: float) -> tuple[float, float]:
    """The value and the dual of a row's pair with its true class."""
    fit = max(sample_weight - misfit, 0.0)
    value = max(fit, LEAST_TRUE_SHARE * sample_weight)
    if value < misfit:
        # A badly fitted row has a gradient but almost no curvature, and would make the step explode.
        value = max(value, curvature_floor * misfit / math.log(sample_weight / value))
    return value, fit


@step
def _put_pair(out: Drawn, n: int, row: int, k: int, value: float, dual: float) -> None:
    out.rows[n] = row
    out.classes[n] = k
    out.values[n] = value
    out.duals[n] = dual


@kernel
def sample_softmax(
    residuals: np.ndarray, truth: np.ndarray, rows: RowDraws, plan: SoftmaxPlan, masses: np.ndarray, out: Drawn
) -> int:
    """Keep some of a row's other classes and then its true one. Its Hessian is then diag(v) - v v' / sum(v).

    A row's misfit is its weight times the other classes' probability. Rows are thinned in proportion to misfit
    times leverage, whose sum is added to their class's `masses`.
    """
    n = 0
    for row in range(len(residuals)):
        true = truth[row]
        misfit = -np.float64(residuals[row, true]) if true >= 0 else 0.0
        if misfit <= 0:
            continue
        masses[true] += misfit * rows.leverage[row]
        chance, uniform = _chance(row, true, misfit, rows, plan)
        if uniform >= chance:
            continue
        n_others = _count_others(row, misfit, rows, plan)
        # Given that the row was kept, uniform / chance is again uniform in [0, 1).
        lottery = _RowLottery(plan.rarities, misfit / n_others, plan.phases, uniform / chance)
        n = _draw_others(residuals, row, lottery, chance, out, n)
        value, dual = _true_pair(misfit, rows.sample_weight[row], plan.curvature_floor)
        _put_pair(out, n, row, true, value / chance, dual)
        n += 1
    return n


class RowTally(NamedTuple):
    """What sampling finds for the whole softmax, and so alike in each of its class shards."""

    masses: np.ndarray  # per class
    planned_pairs: np.ndarray  # per row of the tile; zero if it is not kept


@kernel
def sample_shard(
    residuals: np.ndarray, truth: Truth, rows: RowDraws, plan: SoftmaxPlan, tally: RowTally, out: Drawn
) -> int:
    """Those pairs of `sample_softmax` that have a class of this shard. `plan` covers the classes of all."""
    width = residuals.shape[1]
    rarities = plan.rarities[truth.first : truth.first + width]
    phases = plan.phases[truth.first : truth.first + width]
    n = 0
    for row in range(len(residuals)):
        true = truth.classes[row]
        misfit = truth.misfits[row]
        tally.planned_pairs[row] = 0
        if not misfit > 0:
            continue
        tally.masses[true] += misfit * rows.leverage[row]
        chance, uniform = _chance(row, true, misfit, rows, plan)
        if uniform >= chance:
            continue
        n_others = _count_others(row, misfit, rows, plan)
        tally.planned_pairs[row] = min(n_others + 1, len(plan.phases))
        lottery = _RowLottery(rarities, misfit / n_others, phases, uniform / chance)
        n = _draw_others(residuals, row, lottery, chance, out, n)
        if 0 <= true - truth.first < width:
            value, dual = _true_pair(misfit, rows.sample_weight[row], plan.curvature_floor)
            _put_pair(out, n, row, true - truth.first, value / chance, dual)
            n += 1
    return n
