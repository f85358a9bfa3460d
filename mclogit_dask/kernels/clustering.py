"""Class means, and splitting them into groups of nearly equal size by k-means on the unit sphere."""

import math

import numpy as np

from .csr import REGISTERS_PER_LINE, Csr, entries, row_times_lanes, take_rows, zero_lines
from .dual import shuffle
from .jit import borrowing_step, kernel
from .pairs import order_by_class
from .renumbering import renumber
from .simd import lanes, store, zeros

REGRET_BINS = 256


@kernel
def sum_rows(X: Csr, n_features: int, rows: np.ndarray, factors: np.ndarray, bounds: np.ndarray) -> Csr:
    """Sum g is that of `factors[i] * X[rows[i]]` over i in `bounds[g]:bounds[g + 1]`, in float64.

    Only the first `n_features` columns count.
    """
    most = 0
    for i in range(bounds[0], bounds[-1]):
        most += X.indptr[rows[i] + 1] - X.indptr[rows[i]]
    most = min(most, (len(bounds) - 1) * n_features)
    sums = Csr(np.zeros(len(bounds), np.int64), np.empty(most, np.int32), np.empty(most))
    places = np.full(n_features, -1, np.int64)  # Of each feature's latest entry in the sums.
    end = 0
    for group in range(len(bounds) - 1):
        start = end
        for i in range(bounds[group], bounds[group + 1]):
            for at in entries(X, rows[i]):
                feature = np.uint32(X.indices[at])
                if feature >= n_features:
                    continue
                if places[feature] < start:
                    places[feature] = end
                    sums.indices[end] = feature
                    sums.data[end] = 0
                    end += 1
                sums.data[np.uintp(places[feature])] += np.float64(X.data[at]) * factors[i]
        sums.indptr[group + 1] = end
    return Csr(sums.indptr, sums.indices[:end], sums.data[:end])


@borrowing_step
def _least_kept(sums: Csr, row: int, most_entries: int, counts: np.ndarray) -> float:
    """A size that about `most_entries` of the row's values reach, as found in a histogram of their sizes."""
    if len(entries(sums, row)) <= most_entries:
        return 0.0
    largest = 1e-300
    for at in entries(sums, row):
        largest = max(largest, abs(sums.data[at]))
    counts[:] = 0
    for at in entries(sums, row):
        counts[np.uintp(abs(sums.data[at]) / largest * (len(counts) - 1))] += 1
    lowest_bin = len(counts)
    n_kept = 0
    while n_kept < most_entries:
        lowest_bin -= 1
        n_kept += counts[lowest_bin]
    return largest * lowest_bin / (len(counts) - 1) * (1 - 1e-9)


@kernel
def directions(sums: Csr, most_entries: int) -> Csr:
    """Each row at unit length in float32, with only about its `most_entries` largest values."""
    n_rows = len(sums.indptr) - 1
    indptr = np.zeros(n_rows + 1, np.int64)
    indices = np.empty(len(sums.data), np.int32)
    data = np.empty(len(sums.data), np.float32)
    counts = np.empty(REGRET_BINS, np.int32)
    end = 0
    for row in range(n_rows):
        least = _least_kept(sums, row, most_entries, counts)
        squared_length = 1e-300
        for at in entries(sums, row):
            squared_length += sums.data[at] ** 2 * (abs(sums.data[at]) >= least)
        scale = 1 / math.sqrt(squared_length)
        for at in entries(sums, row):
            indices[end] = sums.indices[at]
            data[end] = sums.data[at] * scale
            end += abs(sums.data[at]) >= least
        indptr[row + 1] = end
    return Csr(indptr, indices[:end].copy(), data[:end].copy())


@borrowing_step
def _add_to_centre(points: Csr, point: int, sign: float, centres: np.ndarray, group: int) -> None:
    n_lanes = lanes(zeros(centres, REGISTERS_PER_LINE))
    lane = np.uintp(group % n_lanes)
    own = centres[group // n_lanes]
    for at in entries(points, point):
        own[np.uintp(points.indices[at] * n_lanes) + lane] += np.float32(sign) * points.data[at]


@kernel
def split_points(
    all_points: Csr,
    n_features: int,
    chosen: np.ndarray,
    n_groups: int,
    capacity: int,
    seed: int,
    most_passes: int,
    settled: float,
) -> np.ndarray:
    """The group of each of the `chosen` unit vectors, with at most `capacity` in any group.

    It raises the summed lengths of the groups' sums by Hartigan's method: a point leaves its group, and joins that which
    it lengthens most. Each pass fills the groups anew, and points that care most about their group choose first.
    """
    order = np.arange(len(chosen))
    shuffle(order, len(order), seed)
    taken = take_rows(all_points, chosen)
    numbers, features = renumber(taken.indices, n_features)
    points = Csr(taken.indptr, numbers, taken.data)
    zero = zeros(points.data, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    n_vectors = -(-n_groups // n_lanes)
    centres = zero_lines(n_vectors * len(features), points.data).reshape(n_vectors, len(features) * n_lanes)
    squared_lengths = np.zeros(n_groups, np.float32)
    products = np.empty(n_vectors * n_lanes, np.float32)
    gains = np.empty(n_groups, np.float32)
    groups = np.full(len(chosen), -1, np.int32)
    regrets = np.empty(len(chosen), np.float32)
    for _ in range(most_passes):
        sizes = np.zeros(n_groups, np.int32)
        n_moved = 0
        for point in order:
            for vector in range(n_vectors):
                store(products, vector * n_lanes, n_lanes, row_times_lanes(points, point, centres[vector], zero))
            old = groups[point]
            if old >= 0:
                products[old] -= 1
                squared_lengths[old] = max(squared_lengths[old] - 2 * products[old] - 1, 0)
            for group in range(n_groups):
                before = squared_lengths[group]
                rise = 2 * products[group] + 1
                gains[group] = rise / (math.sqrt(max(before + rise, 0)) + math.sqrt(before) + np.float32(1e-9))
            best = -1
            best_gain = np.float32(-2)
            second_gain = np.float32(-2)
            for group in range(n_groups):
                gain = gains[group] if sizes[group] < capacity else np.float32(-2)
                second_gain = max(second_gain, min(gain, best_gain))
                best = group if gain > best_gain else best
                best_gain = max(best_gain, gain)
            regrets[point] = best_gain - second_gain if second_gain > -2 else 0
            sizes[best] += 1
            squared_lengths[best] += 2 * products[best] + 1
            if best != old:
                n_moved += 1
                groups[point] = best
                _add_to_centre(points, point, 1, centres, best)
                if old >= 0:
                    _add_to_centre(points, point, -1, centres, old)
        if n_moved <= settled * len(chosen):
            break
        bins = np.empty(len(order), np.int32)
        for place, point in enumerate(order):
            bins[place] = (1 - math.sqrt(min(regrets[point], 1))) * (REGRET_BINS - 1)
        order = order[order_by_class(bins, REGRET_BINS)[0]]
    return groups
