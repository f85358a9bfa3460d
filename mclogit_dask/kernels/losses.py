"""Losses on tiles of scores. Each overwrites the scores with the loss's derivatives, the residuals.

Tiles are (rows, columns) and C-contiguous. Sums over rows are added to float64 arrays.
"""

import math
from typing import Any

import numpy as np

from .elementary import exp, log1p
from .jit import kernel, step
from .simd import lanes, largest, load, maximum, minimum, store, total, where, zeros

LOGISTIC, SQUARED_HINGE, SMOOTHED_HINGE = range(3)
LEFT_OUT = -1e30  # a margin so safe that no binary loss sees it


@step
def run_maximum(values: np.ndarray, start: int, stop: int) -> float:
    lowest = top = zeros(values, 1) - np.inf
    for at in range(start, stop, lanes(top)):
        top = maximum(top, load(values, at, stop - at, lowest))
    return largest(top)


@kernel
def softmax_loss(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, rivals: np.ndarray, losses: np.ndarray
) -> None:
    """Cross-entropy of each row's column `truth` (negative to skip the row), added to that column's loss.

    Column c competes with columns `rivals[c, 0]:rivals[c, 1]`, so one tile can hold several softmaxes.
    """
    width, zero = scores.shape[1], zeros(scores, 1)
    lowest, numbers = zero - np.inf, np.empty(width, scores.dtype)
    for column in range(width):
        numbers[column] = column
    for row in range(len(scores)):
        true, base = truth[row], row * width
        first, last = (rivals[true, 0], rivals[true, 1]) if true >= 0 else (np.intp(0), np.intp(0))
        if true >= 0:
            top = run_maximum(scores, base + first, base + last)
            gap, sums = np.float64(top) - scores[row, true], zero
            for column in range(first, last, lanes(zero)):
                count = last - column
                offset = load(numbers, column, count, zero + true) - true
                terms = where(offset * offset > 0, exp(load(scores, base + column, count, lowest) - top), zero)
                store(scores, base + column, count, terms)
                sums += terms
            # 1 - probability of the true class is the sum of the others, which survives float32.
            others, own = np.float64(total(sums)), math.exp(-gap) if gap > 0 else 1.0
            losses[true] += weights[row] * (gap + (math.log(others + own) if gap > 0 else math.log1p(others)))
            scale = weights[row] / (others + own)
            for at in range(base + first, base + last, lanes(zero)):
                store(scores, at, base + last - at, load(scores, at, base + last - at, zero) * scale)
            scores[row, true] = -others * scale
        for column in range(first):
            scores[row, column] = 0
        for column in range(last, width):
            scores[row, column] = 0


@kernel
def flip_positives(
    tile: np.ndarray, starts: np.ndarray, labels: np.ndarray, column_of: np.ndarray, leave_out_unlisted: bool
) -> None:
    """Negate the entries where a row belongs to a column's class: scores become errors, and back.

    Row i's labels are `labels[starts[i]:starts[i + 1]]`; the label ~k lists it as a negative of class k.
    """
    listed = np.empty(tile.shape[1], tile.dtype)
    for row in range(len(tile)):
        if leave_out_unlisted:
            for column in range(tile.shape[1]):
                listed[column], tile[row, column] = tile[row, column], LEFT_OUT
        for at in range(starts[row], starts[row + 1]):
            label = labels[at]
            column = column_of[max(label, ~label)]
            if column >= 0:
                value = listed[column] if leave_out_unlisted else tile[row, column]
                tile[row, column] = -value if label >= 0 else value


@step
def _binary_terms(errors: Any, kind: int, smoothing: float, caution: float) -> tuple[Any, Any, Any]:
    """Loss, slope and curvature where the wrong answer's score exceeds zero by `errors`."""
    if kind == LOGISTIC:
        small = exp(minimum(errors, 0.0 - errors))
        likelier = 1.0 / (small + 1.0)
        loss = maximum(errors, 0.0) + log1p(small)
        slope = where(errors > 0.0, likelier, small * likelier)
        # A badly fitted row has a slope but almost no curvature, and would make the step explode.
        floor = where(errors > 0.0, slope * caution / (loss + 1.0), 0.0)
        return loss, slope, maximum(small * likelier * likelier, floor)
    excess = maximum(errors + 1.0, 0.0)
    active = where(excess > 0.0, excess * 0.0 + 1.0, 0.0)
    if kind == SQUARED_HINGE:
        return excess * excess, 2.0 * excess, 2.0 * active
    slope = minimum(excess * (1 / smoothing), 1.0)
    beyond = caution / (excess + smoothing)
    return slope * (excess - slope * (smoothing / 2)), slope, where(slope < 1.0, active * (1 / smoothing), beyond)


@kernel
def binary_loss(
    errors: np.ndarray,
    weights: np.ndarray,
    kind: int,
    smoothing: float,
    caution: float,
    losses: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """An independent loss for every entry. `caution`, from 0 to 1, overstates badly fitted rows' curvature."""
    (n_rows, width), zero = errors.shape, zeros(errors, 1)
    sums = np.empty(lanes(zero), errors.dtype)
    for column in range(0, width, lanes(zero)):
        strip = zero
        # A single column runs down the rows instead, so that no lane is empty.
        for row in range(0, n_rows, lanes(zero) if width == 1 else 1):
            at, count = row * width + column, n_rows - row if width == 1 else width - column
            weight = load(weights, row, count, zero) if width == 1 else zero + weights[row]
            loss, slope, curvature = _binary_terms(load(errors, at, count, zero), kind, smoothing, caution)
            strip += loss * weight
            store(errors, at, count, slope * weight)
            store(curvatures, at, count, curvature * weight)
        store(sums, 0, len(sums), strip)
        for lane in range(len(sums) if width == 1 else min(len(sums), width - column)):
            losses[min(column + lane, width - 1)] += sums[lane]
