"""From a tile of scores to log-probabilities and best classes."""

import math

import numpy as np

from .elementary import exp, log1p
from .hashing import mix
from .jit import kernel, step
from .losses import run_maximum
from .simd import bits, lanes, load, lowest_bit, minimum, store, total, zeros


@step
def normalise_run(values: np.ndarray, start: int, stop: int) -> None:
    """Log-softmax, in place, of a run of values."""
    top = run_maximum(values, start, stop)
    sums = zeros(values, 1)
    lowest = sums - np.inf
    for at in range(start, stop, lanes(sums)):
        sums += exp(load(values, at, stop - at, lowest) - top)
    log_sum = math.log(total(sums))
    for at in range(start, stop, lanes(sums)):
        store(values, at, stop - at, load(values, at, stop - at, lowest) - top - log_sum)


@kernel
def log_softmax(scores: np.ndarray) -> None:
    """Overwrite `scores` (rows, classes) with each row's log-probabilities."""
    for row in range(len(scores)):
        normalise_run(scores, row * scores.shape[1], (row + 1) * scores.shape[1])


@kernel
def log_sigmoid(scores: np.ndarray) -> None:
    """Overwrite each score s with log(1 / (1 + exp(-s)))."""
    zero = zeros(scores, 1)
    for at in range(0, scores.size, lanes(zero)):
        s = load(scores, at, scores.size - at, zero)
        store(scores, at, scores.size - at, minimum(s, 0.0) - log1p(exp(minimum(s, zero - s))))


@step
def _loses_tie(candidate: int, rival: int, priority: np.ndarray, salt: np.uint64) -> bool:
    """Ties go to the higher priority, then to the higher hash if `salt` is not zero, then to the first class."""
    if priority[candidate] != priority[rival]:
        return priority[candidate] < priority[rival]
    if salt:
        return mix(salt, candidate) < mix(salt, rival)
    return candidate > rival


@step
def insert_ranked(
    best: np.ndarray, values: np.ndarray, row: int, candidate: int, value: float, priority: np.ndarray, salt: np.uint64
) -> None:
    """Put a class into a row's ranking if it belongs there, moving the worse ones down.

    `best` (rows, k) has the classes, best first, with -1 in empty places. `values` has their scores.
    """
    place = last = best.shape[1]
    while place > 0:
        rival = best[row, place - 1]
        if rival >= 0 and value <= values[row, place - 1]:
            is_lower = value < values[row, place - 1]
            if is_lower or _loses_tie(candidate, rival, priority, salt):
                break
        if place < last:
            best[row, place] = rival
            values[row, place] = values[row, place - 1]
        place -= 1
    if place < last:
        best[row, place] = candidate
        values[row, place] = value


@kernel
def top_classes(scores: np.ndarray, priority: np.ndarray, salts: np.ndarray, best: np.ndarray) -> None:
    """Fill `best` (rows, k) with each row's highest-scoring columns. `salts` has one per row, or none."""
    n_rows, width = scores.shape
    k = best.shape[1]
    zero = zeros(scores, 1)
    values = np.empty(best.shape, scores.dtype)
    highest = zero + np.inf
    for row in range(n_rows):
        for place in range(k):
            best[row, place] = -1
        salt = salts[row] if len(salts) else np.uint64(0)
        # Only scores that reach the bar can enter the ranking.
        bar = run_maximum(scores, row * width, (row + 1) * width) if k == 1 else -np.inf
        for first in range(0, width, lanes(zero)):
            count = min(width - first, lanes(zero))
            too_low = bits(load(scores, row * width + first, count, highest) < bar)
            contenders = ~too_low & ((1 << count) - 1)  # a bit for each lane
            while contenders:
                column = first + lowest_bit(contenders)
                contenders &= contenders - 1  # clears that bit
                insert_ranked(best, values, row, column, scores[row, column], priority, salt)
                if best[row, k - 1] >= 0:
                    bar = values[row, k - 1]
