"""Hessian products over (row, class) pairs of sparse rows, a class at a time.

Vectors hold only some coefficients, the entries: class k's are of the features `features[offsets[k]:offsets[k + 1]]`.
"""

from typing import NamedTuple

import numpy as np

from .jit import borrowing_kernel, kernel, step
from .matmul import add_scaled, dot, prefetch_run
from .pairs import LOOKAHEAD
from .simd import prefetch

LONGEST_SORTED = 64  # longer rows count as this long


class PairsByClass(NamedTuple):
    """Class k has the places `starts[k]:starts[k + 1]`."""

    starts: np.ndarray
    order: np.ndarray  # the pair at each place
    runs: np.ndarray  # (places, 2): where that pair's row starts and stops in `indices` and `data`
    indices: np.ndarray
    data: np.ndarray
    n_features: int
    n_full: int  # as in `SparseRows`


class WantedEntries(NamedTuple):
    """The entries of some consecutive classes, and for which of those classes a product is needed."""

    features: np.ndarray
    offsets: np.ndarray
    wanted: np.ndarray


class FullRows(NamedTuple):
    """The last `n_full` values of each row."""

    indptr: np.ndarray
    data: np.ndarray
    n_full: int


class WantedPairs(NamedTuple):
    """Pairs in order of row, and for which classes a product is needed."""

    rows: np.ndarray
    classes: np.ndarray
    wanted: np.ndarray


@kernel
def order_by_length(pairs: PairsByClass, indptr: np.ndarray, rows: np.ndarray, places: np.ndarray) -> int:
    """Sort each class's pairs by the length of their rows, and fill `pairs.runs` and each pair's place.

    The processor then foresees where the loop over a row ends, which halves the time of a product.
    Returns the sum of the lengths.
    """
    stored = 0
    for k in range(len(pairs.starts) - 1):
        first = pairs.starts[k]
        unsorted = pairs.order[first : pairs.starts[k + 1]].copy()
        their_rows = np.empty(len(unsorted), np.uint32)
        next_place = np.zeros(LONGEST_SORTED + 2, np.int64)
        for i in range(len(unsorted)):
            row = their_rows[i] = rows[np.uintp(unsorted[i])]
            next_place[min(indptr[row + 1] - indptr[row], LONGEST_SORTED) + 1] += 1
        for length in range(LONGEST_SORTED):
            next_place[length + 1] += next_place[length]
        for i in range(len(unsorted)):
            start = indptr[their_rows[i]]
            stop = indptr[their_rows[i] + 1]
            bucket = np.uintp(min(stop - start, LONGEST_SORTED))
            place = np.uintp(first + next_place[bucket])
            next_place[bucket] += 1
            pairs.order[place] = unsorted[i]
            pairs.runs[place, 0] = start
            pairs.runs[place, 1] = stop
            places[np.uintp(unsorted[i])] = place
            stored += stop - start
    return stored


@step
def row_at(pairs: PairsByClass, place: int) -> range:
    """Where the row at a place is stored. Also asks the processor for a later one."""
    ahead = pairs.runs[np.uintp(min(place + LOOKAHEAD, pairs.starts[-1] - 1)), 0]
    prefetch(pairs.indices, ahead)
    prefetch(pairs.data, ahead)
    return range(np.uintp(pairs.runs[np.uintp(place), 0]), np.uintp(pairs.runs[np.uintp(place), 1]))


@step
def _scattered_at(pairs: PairsByClass, place: int) -> range:
    """As `row_at`, but without the full columns."""
    run = row_at(pairs, place)
    return range(run.start, run.stop - np.uintp(pairs.n_full))


@step
def _full_at(pairs: PairsByClass, place: int) -> int:
    """Where the full columns of the row at a place start. Also asks the processor for a later row's."""
    ahead = pairs.runs[np.uintp(min(place + 2, pairs.starts[-1] - 1)), 1]
    prefetch_run(pairs.data, ahead - pairs.n_full, pairs.n_full)
    return pairs.runs[np.uintp(place), 1] - pairs.n_full


@step
def _add_full_squares(pairs: PairsByClass, place: int, curvature: float, sums: np.ndarray) -> None:
    """Add a row's share of the diagonal to `sums[0]`, and of the last feature's row to `sums[1]`."""
    start = np.uintp(_full_at(pairs, place))
    last_feature = _last_feature(pairs, place)
    for column in range(np.uintp(pairs.n_full)):
        value = pairs.data[start + column]
        sums[0, column] += curvature * value * value
        sums[1, column] += curvature * value * last_feature


@step
def _entries(offsets: np.ndarray, k: int) -> range:
    return range(np.uintp(offsets[k]), np.uintp(offsets[k + 1]))


@step
def _last_feature(pairs: PairsByClass, place: int) -> float:
    """The last feature's value in the row at a place. A row that has it stores it last."""
    start, stop = pairs.runs[place]
    is_stored = start < stop and pairs.indices[stop - 1] == pairs.n_features - 1
    return pairs.data[stop - 1] if is_stored else pairs.data.dtype.type(0)


@kernel
def touched_entries(
    pairs: PairsByClass, own: np.ndarray, features: np.ndarray, diagonal: np.ndarray, crossed: np.ndarray
) -> np.ndarray:
    """Write out the features of each class's rows in turn, led by the last feature. Returns how many each has.

    With them go their diagonal of the Hessian and its row for the last feature, given each pair's own curvature.
    """
    sums = np.zeros((pairs.n_features, 2), pairs.data.dtype)  # one class's diagonal and crossed row
    counts = np.empty(len(pairs.starts) - 1, np.int64)
    touched = np.finfo(pairs.data.dtype).tiny  # marks a feature as met, even by a pair without curvature
    full_sums = np.zeros((2, pairs.n_full), pairs.data.dtype)
    first_full = pairs.n_features - pairs.n_full
    n = 0
    for k in range(len(counts)):
        first = n
        features[n] = pairs.n_features - 1
        sums[-1, 0] = touched
        n += 1
        for place in range(pairs.starts[k], pairs.starts[k + 1]):
            curvature = own[np.uintp(pairs.order[np.uintp(place)])]
            last_feature = _last_feature(pairs, place)
            for at in _scattered_at(pairs, place):
                feature = np.uint32(pairs.indices[at])
                features[np.uintp(n)] = feature
                n += sums[feature, 0] == 0  # a feature that was met before is overwritten
                weighted = curvature * pairs.data[at]
                sums[feature, 0] += max(weighted * pairs.data[at], touched)
                sums[feature, 1] += weighted * last_feature
            if pairs.n_full:
                _add_full_squares(pairs, place, curvature, full_sums)
        if pairs.starts[k] < pairs.starts[k + 1]:
            for column in range(pairs.n_full):
                features[n] = first_full + column
                n += column < pairs.n_full - 1  # the last feature leads already
                sums[first_full + column, 0] = max(full_sums[0, column], touched)
                sums[first_full + column, 1] = full_sums[1, column]
            full_sums[:] = 0
        for entry in range(np.uintp(first), np.uintp(n)):
            feature = np.uint32(features[entry])
            diagonal[entry], crossed[entry] = sums[feature]
            sums[feature] = 0
        counts[k] = n - first
    return counts


@kernel
def sparse_diagonal(
    pairs: PairsByClass,
    own: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
    diagonal: np.ndarray,
    crossed: np.ndarray,
) -> None:
    """The Hessian's diagonal, and its row for the last feature, at the given entries."""
    sums = np.zeros((pairs.n_features, 2), pairs.data.dtype)  # one class's diagonal and crossed row
    for k in range(len(offsets) - 1):
        for entry in _entries(offsets, k):
            sums[np.uint32(features[entry])] = 0
        for place in range(pairs.starts[k], pairs.starts[k + 1]):
            curvature = own[np.uintp(pairs.order[np.uintp(place)])]
            last_feature = _last_feature(pairs, place)
            for at in row_at(pairs, place):
                feature = np.uint32(pairs.indices[at])
                sums[feature, 0] += curvature * pairs.data[at] * pairs.data[at]
                sums[feature, 1] += curvature * pairs.data[at] * last_feature
        for entry in _entries(offsets, k):
            diagonal[entry], crossed[entry] = sums[np.uint32(features[entry])]


@kernel
def sparse_scores(
    pairs: PairsByClass, entries: WantedEntries, covers_rows: bool, vector: np.ndarray, scores: np.ndarray
) -> None:
    """At each place of the wanted classes, the row without its full columns times its class's part of `vector`.

    `covers_rows` says that a class has an entry for every feature of its rows.
    """
    features, offsets, wanted = entries
    spread = np.zeros(pairs.n_features, pairs.data.dtype)  # one class's entries, by feature
    for k in np.flatnonzero(wanted):
        for entry in _entries(offsets, k):
            spread[np.uint32(features[entry])] = vector[entry]
        for place in range(pairs.starts[k], pairs.starts[k + 1]):
            score = pairs.data.dtype.type(0)
            for at in _scattered_at(pairs, place):
                score += pairs.data[at] * spread[np.uint32(pairs.indices[at])]
            scores[np.uintp(place)] = score
        if not covers_rows:
            for entry in _entries(offsets, k):
                spread[np.uint32(features[entry])] = 0


@kernel
def sparse_sums(
    pairs: PairsByClass,
    entries: WantedEntries,
    residuals: np.ndarray,
    shifts: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """For the wanted classes, the sum of rows times their pairs' residuals, plus `shifts` times `vector`.

    The rows' full columns are left out.
    """
    features, offsets, wanted = entries
    spread = np.zeros(pairs.n_features, pairs.data.dtype)  # one class's entries, by feature
    for k in range(len(wanted)):
        for entry in _entries(offsets, k):
            spread[np.uint32(features[entry])] = shifts[entry] * vector[entry]
        stop = pairs.starts[k + 1] if wanted[k] else pairs.starts[k]
        for place in range(pairs.starts[k], stop):
            residual = residuals[np.uintp(pairs.order[np.uintp(place)])]
            for at in _scattered_at(pairs, place):
                spread[np.uint32(pairs.indices[at])] += pairs.data[at] * residual
        for entry in _entries(offsets, k):
            out[entry] = spread[np.uint32(features[entry])]


@step
def _start_of_full(X: FullRows, rows: np.ndarray, pair: int) -> int:
    """Where the full columns of a pair's row start. Also asks the processor for a later pair's."""
    ahead = rows[np.uintp(min(pair + 3 * LOOKAHEAD, len(rows) - 1))]
    prefetch_run(X.data, X.indptr[np.uintp(ahead + 1)] - X.n_full, X.n_full)
    return X.indptr[np.uintp(rows[np.uintp(pair)] + 1)] - X.n_full


@borrowing_kernel
def add_full_scores(X: FullRows, pairs: WantedPairs, V: np.ndarray, scores: np.ndarray) -> None:
    """What `sparse_scores` leaves out. V is (classes, full columns padded to whole cache lines)."""
    for pair, k in enumerate(pairs.classes):
        if pairs.wanted[np.uintp(k)]:
            scores[np.uintp(pair)] += dot(X.data, _start_of_full(X, pairs.rows, pair), V, k * V.shape[1], X.n_full)


@borrowing_kernel
def add_full_sums(X: FullRows, pairs: WantedPairs, residuals: np.ndarray, sums: np.ndarray) -> None:
    """What `sparse_sums` leaves out. `sums` is shaped like V above."""
    for pair, k in enumerate(pairs.classes):
        if pairs.wanted[np.uintp(k)]:
            start = _start_of_full(X, pairs.rows, pair)
            add_scaled(sums, k * sums.shape[1], residuals[np.uintp(pair)], X.data, start, X.n_full)
