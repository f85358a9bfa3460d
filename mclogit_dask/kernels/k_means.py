"""Splitting unit vectors into groups of nearly equal size, by k-means on the sphere.

It raises the summed lengths of the groups' sums by Hartigan's method: a point leaves its group, and joins that which
it lengthens most. One read of a point scores a vector of groups, so a split sixteen ways costs as much as one in two.
"""

import math
from typing import NamedTuple

import numpy as np

from .csr import LINE_BYTES, REGISTERS_PER_LINE, Csr, empty_lines, entries, prefetch_lanes, row_times_lanes, take_rows
from .dual import shuffle
from .jit import borrowing_kernel, borrowing_step, kernel
from .pairs import order_by_class
from .renumbering import renumber
from .simd import lanes, prefetch, store, zeros

MOST_PASSES = 8  # With three, a label tree lost over half a point of precision.
SETTLED_SHARE = 0.02  # A pass in which fewer points move is the last.
REGRET_BINS = 256
NO_GAIN = np.float32(-2)  # Below any real gain.


class SplitSettings(NamedTuple):
    n_groups: int
    capacity: int  # The most points in any group.
    seed: int


class _Groups(NamedTuple):
    sums: np.ndarray  # (vectors of groups, features * lanes)
    squared_lengths: np.ndarray  # Of each group's sum.
    sizes: np.ndarray  # How many points have joined each in this pass.
    capacity: int
    products: np.ndarray  # Of the point at hand with each group's sum.
    gains: np.ndarray  # By how much it would lengthen each.


class _Choices(NamedTuple):
    """Per point."""

    groups: np.ndarray  # -1 at first.
    regrets: np.ndarray  # How much less its second choice would gain.


@borrowing_step
def _add_to_group(points: Csr, point: int, sign: float, sums: np.ndarray, group: int) -> None:
    n_lanes = lanes(zeros(sums, REGISTERS_PER_LINE))
    vector = np.uintp(group // n_lanes)
    lane = group % n_lanes
    for at in entries(points, point):
        sums[vector, np.uintp(points.indices[at] * n_lanes + lane)] += np.float32(sign) * points.data[at]


@borrowing_step
def _choose(groups: _Groups) -> tuple[int, float]:
    """The group with room that the point at hand would lengthen most, and its regret."""
    for group in range(len(groups.sizes)):
        before = groups.squared_lengths[group]
        rise = np.float32(2) * groups.products[group] + np.float32(1)
        # The difference of the two roots, in a form that does not cancel.
        gain = rise / (math.sqrt(max(before + rise, np.float32(0))) + math.sqrt(before) + np.float32(1e-9))
        groups.gains[group] = gain if groups.sizes[group] < groups.capacity else NO_GAIN
    best = 0
    best_gain = NO_GAIN
    second_gain = NO_GAIN
    for group, gain in enumerate(groups.gains):
        second_gain = max(second_gain, min(gain, best_gain))
        best = group if gain > best_gain else best
        best_gain = max(best_gain, gain)
    return best, float(best_gain - second_gain) if second_gain > NO_GAIN else 0.0


@borrowing_kernel
def _run_pass(points: Csr, order: np.ndarray, groups: _Groups, choices: _Choices) -> int:
    """Let each point choose in turn, and return how many moved."""
    zero = zeros(groups.sums, REGISTERS_PER_LINE)
    n_moved = 0
    for place, point in enumerate(order):
        far_ahead = points.indptr[order[min(place + 4, len(order) - 1)]]
        prefetch(points.indices, far_ahead)
        prefetch(points.data, far_ahead)
        for vector in range(len(groups.sums)):
            prefetch_lanes(points, order[min(place + 1, len(order) - 1)], groups.sums[vector])
            products = row_times_lanes(points, point, groups.sums[vector], zero)
            store(groups.products, vector * lanes(zero), lanes(zero), products)
        old = choices.groups[point]
        if old >= 0:  # Its own group is judged without it.
            groups.products[old] -= 1
            groups.squared_lengths[old] = max(groups.squared_lengths[old] - 2 * groups.products[old] - 1, 0)
        new, choices.regrets[point] = _choose(groups)
        groups.sizes[new] += 1
        groups.squared_lengths[new] = max(groups.squared_lengths[new] + 2 * groups.products[new] + 1, 0)
        if new != old:
            n_moved += 1
            choices.groups[point] = new
            _add_to_group(points, point, 1, groups.sums, new)
            if old >= 0:
                _add_to_group(points, point, -1, groups.sums, old)
    return n_moved


@kernel
def _by_regret(order: np.ndarray, regrets: np.ndarray) -> np.ndarray:
    """Roughly sorted, the largest first."""
    bins = np.empty(len(order), np.int32)
    for place, point in enumerate(order):
        bins[place] = (1 - math.sqrt(min(regrets[point], 1))) * (REGRET_BINS - 1)
    places, _ = order_by_class(bins, REGRET_BINS)
    for i in range(len(places)):
        places[i] = order[places[i]]
    return places


def workspace_for(n_features: int, n_groups: int) -> np.ndarray:
    """Only as much of it is touched as a split needs."""
    dtype = np.dtype(np.float32)
    return empty_lines(n_features * math.ceil(n_groups * dtype.itemsize / LINE_BYTES), dtype)


@kernel
def split_points(
    all_points: Csr, n_features: int, chosen: np.ndarray, split: SplitSettings, workspace: np.ndarray
) -> np.ndarray:
    """The group of each of the `chosen` points, which are in float32.

    Each pass fills the groups anew, and the points that care most about their group choose first.
    """
    n_groups, capacity, seed = split
    taken = take_rows(all_points, chosen)
    own_indices, features = renumber(taken.indices, n_features)
    points = Csr(taken.indptr, own_indices, taken.data)
    n_lanes = lanes(zeros(points.data, REGISTERS_PER_LINE))
    n_vectors = (n_groups + n_lanes - 1) // n_lanes
    sums = workspace[: n_vectors * len(features) * n_lanes]
    sums[:] = 0
    groups = _Groups(
        sums=sums.reshape(n_vectors, len(features) * n_lanes),
        squared_lengths=np.zeros(n_groups, np.float32),
        sizes=np.zeros(n_groups, np.int32),
        capacity=capacity,
        products=np.empty(n_vectors * n_lanes, np.float32),
        gains=np.empty(n_groups, np.float32),
    )
    choices = _Choices(np.full(len(chosen), -1, np.int32), np.empty(len(chosen), np.float32))
    order = np.arange(len(chosen))
    shuffle(order, len(order), seed)
    for _ in range(MOST_PASSES):
        groups.sizes[:] = 0
        if _run_pass(points, order, groups, choices) <= SETTLED_SHARE * len(chosen):
            break
        order = _by_regret(order, choices.regrets)
    return choices.groups
