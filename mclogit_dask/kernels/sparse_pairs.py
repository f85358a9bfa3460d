"""Hessian products over pairs of sparse rows, a column of weights at a time, as in `pairs`.

Pairs are in column order. `stored` is (indices, data, runs): pair i's row is `runs[i, 0]:runs[i, 1]` of a CSR
matrix. A vector has only the entries that the rows touch: column c's are `features[offsets[c]:offsets[c + 1]]`.
"""

import numpy as np

from .jit import kernel, step
from .pairs import LOOKAHEAD, Triple, own_curvature
from .simd import prefetch

LENGTHS = 64  # that are told apart


@kernel
def order_by_length(
    indptr: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, runs: np.ndarray
) -> int:
    """Sort each column's pairs by the length of their rows, and fill `runs`. Returns the sum of the lengths.

    The processor then foresees where the loop over a row ends, which halves the time of a product.
    """
    stored = 0
    for column in range(len(starts) - 1):
        first, n = starts[column], starts[column + 1] - starts[column]
        places, before, their_values = np.zeros(LENGTHS + 2, np.int64), np.empty(n, np.int32), np.empty(n, values.dtype)
        for i in range(n):
            before[i], their_values[i] = rows[first + i], values[first + i]
            row = np.uint32(before[i])
            places[min(indptr[row + 1] - indptr[row], LENGTHS) + 1] += 1
        for length in range(LENGTHS):
            places[length + 1] += places[length]
        for i in range(n):
            row = np.uint32(before[i])
            start, stop = indptr[row], indptr[row + 1]
            kind = np.uintp(min(stop - start, LENGTHS))
            pair = np.uintp(first + places[kind])
            rows[pair], values[pair], runs[pair, 0], runs[pair, 1] = row, their_values[i], start, stop
            places[kind] += 1
            stored += stop - start
    return stored


@step
def _run(stored: Triple, pair: int, last: int) -> range:
    """Where a pair's row is stored. Asks for a later one's, up to pair `last`."""
    indices, data, runs = stored
    ahead = runs[np.uintp(min(pair + LOOKAHEAD, last)), 0]
    prefetch(indices, ahead)
    prefetch(data, ahead)
    return range(np.uintp(runs[np.uintp(pair), 0]), np.uintp(runs[np.uintp(pair), 1]))


@kernel
def touched_entries(stored: Triple, starts: np.ndarray, sample: Triple, n_features: int, out: Triple) -> np.ndarray:
    """Write out the features of each column's rows in turn, led by the last feature; returns how many each has.

    With them go their diagonal of the Hessian, and its row for the last feature, which rows store last.
    `sample` is the pairs' rows and values, and the rows' totals.
    """
    (indices, data, runs), (rows, values, totals), (features, diagonal, crossed) = stored, sample, out
    sums, counts = np.zeros((n_features, 2), data.dtype), np.empty(len(starts) - 1, np.int64)
    n, tiny = 0, data.dtype.type(1e-37)
    for column in range(len(counts)):
        first, features[n], sums[-1, 0], n = n, n_features - 1, tiny, n + 1
        for pair in range(starts[column], starts[column + 1]):
            start, stop, own = runs[pair, 0], runs[pair, 1], own_curvature(rows, values, totals, pair)
            pivot = data[stop - 1] if start < stop and indices[stop - 1] == n_features - 1 else tiny
            for at in _run(stored, pair, starts[-1] - 1):
                feature = np.uint32(indices[at])
                features[np.uintp(n)] = feature
                n += sums[feature, 0] == 0
                sums[feature, 0] += max(own * data[at] * data[at], tiny)
                sums[feature, 1] += own * data[at] * pivot
        for entry in range(np.uintp(first), np.uintp(n)):
            feature = np.uint32(features[entry])
            diagonal[entry], crossed[entry] = sums[feature, 0], sums[feature, 1]
            sums[feature, 0] = sums[feature, 1] = 0
        counts[column] = n - first
    return counts


@kernel
def sparse_scores(
    stored: Triple,
    starts: np.ndarray,
    offsets: np.ndarray,
    wanted: np.ndarray,
    features: np.ndarray,
    n_features: int,
    sample: Triple,
    vector: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Each pair's row times its column of `vector`. If there are totals, returns the rows' sums of value * score."""
    (indices, data, _), (rows, values, totals) = stored, sample
    spread, sums = np.empty(n_features, data.dtype), np.zeros(len(totals), data.dtype)
    for column in range(len(wanted)):
        for entry in range(np.uintp(offsets[column]), np.uintp(offsets[column + wanted[column]])):
            spread[np.uint32(features[entry])] = vector[entry]
        for pair in range(starts[column], starts[column + wanted[column]]):
            score, place = data.dtype.type(0), np.uintp(pair)
            for at in _run(stored, pair, starts[-1] - 1):
                score += data[at] * spread[np.uint32(indices[at])]
            scores[place] = score
            if len(sums):
                sums[np.uint32(rows[place])] += values[place] * score
    return sums


@kernel
def sparse_sums(
    stored: Triple,
    starts: np.ndarray,
    offsets: np.ndarray,
    wanted: np.ndarray,
    features: np.ndarray,
    n_features: int,
    sample: Triple,
    scores: np.ndarray,
    shifts: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """The rows times value * (score - mean), plus `shifts` times `vector`. `sample` has means in place of totals."""
    (indices, data, _), (rows, values, means) = stored, sample
    spread = np.empty(n_features, data.dtype)
    for column in range(len(wanted)):
        entries = range(np.uintp(offsets[column]), np.uintp(offsets[column + 1]))
        for entry in entries:
            spread[np.uint32(features[entry])] = shifts[entry] * vector[entry]
        for pair in range(starts[column], starts[column + wanted[column]]):
            place = np.uintp(pair)
            scale = values[place] * (scores[place] - means[np.uint32(rows[place])] if len(means) else scores[place])
            for at in _run(stored, pair, starts[-1] - 1):
                spread[np.uint32(indices[at])] += data[at] * scale
        for entry in entries:
            out[entry] = spread[np.uint32(features[entry])]
