"""Losses on tiles of scores. Each overwrites the scores with the loss's derivatives, the residuals.

Tiles are (rows, columns) and C-contiguous. Sums over rows are added to float64 arrays.
"""

import math
from typing import NamedTuple

import numpy as np

from .elementary import exp, log1p
from .jit import brief_kernel, kernel, step
from .matmul import aligned_buffer
from .simd import Lanes, lanes, largest, load, maximum, minimum, store, total, where, zeros

LOGISTIC, SQUARED_HINGE, SMOOTHED_HINGE = range(3)
TERMS_PER_SUM = 48  # sums of many equal float32 terms drift, so they move to float64 after this many
SCORES_PER_BATCH = 512


@step
def run_maximum(values: np.ndarray, start: int, stop: int) -> float:
    """The largest of `values[start:stop]`, by flat position."""
    lowest = top = zeros(values, 1) - np.inf
    for at in range(start, stop, lanes(top)):
        top = maximum(top, load(values, at, stop - at, lowest))
    return largest(top)


@kernel
def softmax_loss(
    scores: np.ndarray, truth: np.ndarray, sample_weight: np.ndarray, rivals: np.ndarray, losses: np.ndarray
) -> None:
    """Cross-entropy of each row's class `truth` (negative to skip the row), added to that class's entry of `losses`.

    Class k competes with the classes `rivals[k, 0]:rivals[k, 1]`, so one tile can hold several softmaxes.
    """
    n_rows, width = scores.shape
    zero = zeros(scores, 1)
    lowest = zero - np.inf
    # A narrow row waits for the store of the row before, unless a batch of them goes through each stage together.
    batch = max(1, SCORES_PER_BATCH // width)
    class_numbers = aligned_buffer(width, scores)
    terms = aligned_buffer(batch * width, scores)  # exp(score - the row's top score)
    shortfalls = np.empty(batch)  # of the true class's score from the top one
    others = np.empty(batch)  # the sum of the terms of the other classes
    for k in range(width):
        class_numbers[k] = k

    for first_row in range(0, n_rows, batch):
        batch_rows = min(batch, n_rows - first_row)
        # First stage: the exponentials.
        for i in range(batch_rows):
            row = first_row + i
            true = truth[row]
            if true < 0:
                continue
            first = rivals[true, 0]
            last = rivals[true, 1]
            top = run_maximum(scores, row * width + first, row * width + last)
            sums = zero
            for k in range(first, last, lanes(zero)):
                count = last - k
                from_true = load(class_numbers, k, count, zero + true) - true
                term = exp(load(scores, row * width + k, count, lowest) - top)
                store(terms, i * width + k, count, term)
                # 1 - probability of the true class is the sum of the others, which survives float32.
                sums += where(from_true * from_true > 0, term, zero)
            shortfalls[i] = np.float64(top) - scores[row, true]
            others[i] = total(sums)

        # Second stage: the loss, and the residuals, which are zero outside the row's own softmax.
        for i in range(batch_rows):
            row = first_row + i
            true = truth[row]
            first = last = np.intp(0)
            if true >= 0:
                first = rivals[true, 0]
                last = rivals[true, 1]
                own = np.float64(terms[i * width + true])
                losses[true] += sample_weight[row] * (shortfalls[i] + math.log1p(others[i] + (own - 1)))
                scale = sample_weight[row] / (others[i] + own)
                for k in range(first, last, lanes(zero)):
                    term = load(terms, i * width + k, last - k, zero)
                    store(scores, row * width + k, last - k, term * scale)
                scores[row, true] = -others[i] * scale
            for k in range(first):
                scores[row, k] = 0
            for k in range(last, width):
                scores[row, k] = 0


@kernel
def find_labels(labels: np.ndarray, column_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the labels that have a column, and those columns."""
    positions = np.empty(len(labels) + 1, np.int64)
    columns = np.empty(len(labels) + 1, np.int32)
    n = 0
    for at, label in enumerate(labels):
        column = column_of[np.uint32(label)]
        positions[np.uintp(n)] = at
        columns[np.uintp(n)] = column
        n += column >= 0  # otherwise the next label overwrites it, which spares a branch
    return positions[:n], columns[:n]


class TilePositives(NamedTuple):
    """The entries of a tile whose row belongs to their column's class, in order of row."""

    rows: np.ndarray  # numbered within the block
    columns: np.ndarray
    first_row: int  # of the tile


@brief_kernel
def flip_positives(tile: np.ndarray, rows: np.ndarray, columns: np.ndarray, first_row: int) -> None:
    """Negate the entries where a row belongs to a column's class: scores become errors, and back."""
    for at in range(len(rows)):
        tile[rows[at] - first_row, columns[at]] *= -1


class BinaryOptions(NamedTuple):
    kind: int  # LOGISTIC, SQUARED_HINGE or SMOOTHED_HINGE
    smoothing: float  # the width of a smoothed hinge's corner
    floor: float  # from 0 to 1: overstates the curvature of badly fitted rows, which have a slope but almost none


@step
def _binary_terms(errors: Lanes, kind: int, smoothing: float, floor: float) -> tuple[Lanes, Lanes, Lanes]:
    """Loss, slope and curvature where the wrong answer's score exceeds zero by `errors`."""
    if kind == LOGISTIC:
        small = exp(minimum(errors, 0.0 - errors))
        likelier = 1.0 / (small + 1.0)  # the probability of the likelier answer
        loss = maximum(errors, 0.0) + log1p(small)
        slope = where(errors > 0.0, likelier, small * likelier)
        least = where(errors > 0.0, slope * floor / (loss + 1.0), 0.0)
        return loss, slope, maximum(small * likelier * likelier, least)
    excess = maximum(errors + 1.0, 0.0)
    active = where(excess > 0.0, excess * 0.0 + 1.0, 0.0)  # 1 inside the margin; `where` needs one vector
    if kind == SQUARED_HINGE:
        return excess * excess, 2.0 * excess, 2.0 * active
    slope = minimum(excess * (1 / smoothing), 1.0)
    curvature = where(slope < 1.0, active * (1 / smoothing), floor / (excess + smoothing))
    return slope * (excess - slope * (smoothing / 2)), slope, curvature


@kernel
def binary_loss(
    errors: np.ndarray, sample_weight: np.ndarray, options: BinaryOptions, losses: np.ndarray, curvatures: np.ndarray
) -> None:
    """An independent loss for every entry of `errors` (rows, classes), which is overwritten with the slopes.

    Each class's loss is added to `losses`, and `curvatures` is filled like `errors`. All three are weighted.
    """
    n_rows, width = errors.shape
    kind, smoothing, floor = options
    zero = zeros(errors, 1)
    n = lanes(zero)
    sums = np.empty(n, errors.dtype)
    # A single column runs down the rows instead, so that no lane is empty.
    is_single = width == 1
    stride = n if is_single else 1
    for top in range(0, n_rows, TERMS_PER_SUM * stride):
        for column in range(0, width, n):
            strip_losses = zero
            for row in range(top, min(top + TERMS_PER_SUM * stride, n_rows), stride):
                at = row * width + column
                count = n_rows - row if is_single else width - column
                weight = load(sample_weight, row, count, zero) if is_single else zero + sample_weight[np.uintp(row)]
                loss, slope, curvature = _binary_terms(load(errors, at, count, zero), kind, smoothing, floor)
                strip_losses += loss * weight
                store(errors, at, count, slope * weight)
                store(curvatures, at, count, curvature * weight)
            store(sums, 0, n, strip_losses)
            if is_single:
                losses[0] += total(strip_losses)
                continue
            for lane in range(min(n, width - column)):
                losses[np.uintp(column + lane)] += sums[lane]
