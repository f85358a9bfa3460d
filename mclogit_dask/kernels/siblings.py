"""The squared hinge for the edges of a node, by dual coordinate ascent on a vector of siblings at a time.

Siblings see the same rows, so one read of a row serves them all. In units where the penalty is |w|^2 / 2, an edge has

    primal(w, b) = |w|^2 / 2 + sum_i weight_i * max(0, 1 - y_i (w . x_i + b))^2
    dual(a)      = sum_i (y_i a_i - a_i^2 / (4 weight_i)) - |sum_i a_i x_i|^2 / 2

where each multiplier a_i has the sign of y_i, and w = sum_i a_i x_i. An intercept has no penalty, so the imbalance
sum_i a_i must be zero. The method of multipliers brings that about.
"""

from typing import NamedTuple

import numpy as np

from .csr import REGISTERS_PER_LINE, Csr, add_row_times_lanes, prefetch_lanes, row_times_lanes, with_room
from .dual import shuffle
from .hashing import mix
from .jit import borrowing_kernel, kernel
from .renumbering import renumber
from .sibling_bounds import JUST_POSITIVE, NodeRows, Siblings, objective_and_bound
from .simd import bits, lanes, load, lowest_bit, maximum, minimum, prefetch, store, total, where, zeros

# The imbalance moves the scores by this share of what an average row's multiplier does to its own. On short texts,
# a share of 1 took half as many epochs again, and one of 0.01 a fifth more.
PULL = 0.1
INTERCEPT_STEP = 0.5  # After an epoch, the intercept keeps this share of that move.
FIRST_LOOSENESS = 3.0  # The usual ratio of the duality gap to the dual's rise in the last epoch.
# An epoch visits runs of consecutive rows in random order. A large node has longer runs, since it misses the cache.
ROWS_PER_RUN_LENGTH = 1000
LONGEST_RUN = 8
PREFETCHED_ROWS = 8


class TreeRows(NamedTuple):
    X: Csr
    sample_weight: np.ndarray
    rows: np.ndarray  # In the order of their classes.


class NodeRanges(NamedTuple):
    """Ranges of `TreeRows.rows`. Node i has the edges `bounds[i]:bounds[i + 1]`."""

    numbers: np.ndarray  # In the whole model. They seed the order of the rows.
    starts: np.ndarray
    stops: np.ndarray
    bounds: np.ndarray
    edge_starts: np.ndarray
    edge_stops: np.ndarray


class SiblingSettings(NamedTuple):
    scales: np.ndarray  # One over the root of each feature's ridge, without the intercept.
    least_kept: np.ndarray  # A coefficient is pruned unless it is larger than this, by feature.
    has_intercept: bool  # Whether each row ends on the intercept's 1.
    tol: float
    most_epochs: int
    seed: int


class SiblingResults(NamedTuple):
    intercepts: np.ndarray  # Per edge.
    objectives: np.ndarray  # Per node, like the rest.
    lower_bounds: np.ndarray
    epochs: np.ndarray


@kernel
def _gather(rows: TreeRows, chosen: np.ndarray, settings: SiblingSettings) -> NodeRows:
    X = rows.X
    n_rows = len(chosen)
    indptr = np.zeros(n_rows + 1, np.int64)
    for i, row in enumerate(chosen):
        indptr[i + 1] = indptr[i] + X.indptr[row + 1] - X.indptr[row] - settings.has_intercept
    indices = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1], X.data.dtype)
    sample_weight = np.empty(n_rows, X.data.dtype)
    squared_lengths = np.empty(n_rows, X.data.dtype)
    sum_of_squares = 0.0
    weight = 0.0
    for i, row in enumerate(chosen):
        ahead = X.indptr[chosen[min(i + PREFETCHED_ROWS, n_rows - 1)]]
        prefetch(X.indices, ahead)
        prefetch(X.data, ahead)
        source = np.uintp(X.indptr[row])
        squared_length = 0.0
        for at in range(np.uintp(indptr[i]), np.uintp(indptr[i + 1])):
            indices[at] = X.indices[source]
            data[at] = X.data[source] * settings.scales[np.uint32(X.indices[source])]
            squared_length += data[at] * data[at]
            source += np.uintp(1)
        sample_weight[i] = rows.sample_weight[row]
        squared_lengths[i] = squared_length
        sum_of_squares += squared_length
        weight += sample_weight[i]
    own_indices, features = renumber(indices, len(settings.scales))
    # The second term moves the intercept even if all the rows are zero.
    pull = PULL * sum_of_squares / n_rows + 1 / weight if settings.has_intercept else 0.0
    return NodeRows(Csr(indptr, own_indices, data), sample_weight, squared_lengths, features, weight, pull)


@kernel
def _shuffled_rows(listed: np.ndarray, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`(places, rows)`: the distinct rows in random order, and the place among them of each that is listed."""
    numbers, distinct = renumber(listed, n_rows)
    new_numbers = np.arange(len(distinct))
    shuffle(new_numbers, len(distinct), seed)
    rows = np.empty_like(distinct)
    for number, row in enumerate(distinct):
        rows[new_numbers[number]] = row
    for i in range(len(numbers)):
        numbers[i] = new_numbers[numbers[i]]
    return numbers, rows


@borrowing_kernel
def _mark_positives(node: NodeRows, siblings: Siblings, lane: int, positives: np.ndarray) -> None:
    """Also give the lane the intercept that is best while its coefficients are zero."""
    n_lanes = len(siblings.intercept)
    positive_weight = 0.0
    for row in positives:
        if not siblings.multipliers[row * n_lanes + lane]:  # Two labels of a row may share an edge.
            siblings.multipliers[row * n_lanes + lane] = JUST_POSITIVE
            positive_weight += node.sample_weight[row]
    if node.pull:
        siblings.intercept[lane] = 2 * positive_weight / node.weight - 1


@borrowing_kernel
def _run_epoch(node: NodeRows, siblings: Siblings, first_rows: np.ndarray, run_length: int) -> float:
    """Visit the run that starts at each of these rows, and return by how much the dual has risen."""
    zero = zeros(siblings.coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    intercept = load(siblings.intercept, 0, n_lanes, zero)
    imbalance = load(siblings.imbalance, 0, n_lanes, zero)
    rises = zero
    for i, first_row in enumerate(first_rows):
        ahead = first_rows[min(i + 1, len(first_rows) - 1)]
        prefetch(node.X.indices, node.X.indptr[ahead])
        prefetch(node.X.data, node.X.indptr[ahead])
        prefetch(siblings.multipliers, ahead * n_lanes)
        prefetch(node.sample_weight, ahead)
        prefetch(node.squared_lengths, ahead)
        stop_row = min(first_row + run_length, len(node.sample_weight))
        for row in range(np.uintp(first_row), np.uintp(stop_row)):
            prefetch_lanes(node.X, row + 1 if row + 1 < stop_row else ahead, siblings.coef)
            softness = 0.5 / node.sample_weight[row]
            curvature = node.squared_lengths[row] + node.pull + softness
            old = load(siblings.multipliers, row * n_lanes, n_lanes, zero)
            is_positive = old > 0.0
            scores = row_times_lanes(node.X, row, siblings.coef, zero) + (intercept + imbalance * node.pull)
            slopes = where(is_positive, zero + 1.0, -1.0) - scores - old * softness
            unbounded = old + slopes * (1 / curvature)
            new = where(is_positive, maximum(unbounded, JUST_POSITIVE), minimum(unbounded, 0.0))
            change = new - old
            if bits(change > 0.0) | bits(change < 0.0):
                store(siblings.multipliers, row * n_lanes, n_lanes, new)
                add_row_times_lanes(node.X, row, change, siblings.coef)
                imbalance += change
                rises += change * (slopes - change * (curvature / 2))
    store(siblings.imbalance, 0, n_lanes, imbalance)
    return total(rises)


@kernel
def _ascend(
    node: NodeRows, siblings: Siblings, n_edges: int, settings: SiblingSettings, seed: int
) -> tuple[float, float, int]:
    """`(objective, lower bound, epochs)`. The imbalance is left in the intercepts, which are then final."""
    n_rows = len(node.sample_weight)
    run_length = min(1 + n_rows // ROWS_PER_RUN_LENGTH, LONGEST_RUN)
    first_rows = np.arange(0, n_rows, run_length)
    moved_intercept = siblings.intercept.copy()
    looseness = FIRST_LOOSENESS
    risen = 0.0
    rise = np.inf
    epoch = 0
    while True:
        # A gap costs half an epoch, so it is computed only when it is expected to meet `tol`.
        if epoch == settings.most_epochs or rise * looseness <= settings.tol * risen:
            objective, lower_bound = objective_and_bound(node, siblings, moved_intercept, n_edges)
            if epoch == settings.most_epochs or objective - lower_bound <= settings.tol * lower_bound:
                break
            looseness = (objective - lower_bound) / objective * risen / (rise + 1e-300)
        seed = shuffle(first_rows, len(first_rows), seed)
        rise = _run_epoch(node, siblings, first_rows, run_length)
        risen += rise
        epoch += 1
        for lane in range(n_edges):
            move = siblings.imbalance[lane] * node.pull
            moved_intercept[lane] = siblings.intercept[lane] + move
            siblings.intercept[lane] += INTERCEPT_STEP * move
    for lane in range(n_edges):
        siblings.intercept[lane] = moved_intercept[lane]
    return objective, lower_bound, epoch


@kernel
def _keep_large(node: NodeRows, coef: np.ndarray, settings: SiblingSettings, edges: range, kept: Csr) -> Csr:
    """Add a row to `kept` for each of these edges, whose lanes `coef` holds. Its arrays may be replaced."""
    zero = zeros(coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    masks = np.empty(len(node.features), np.int64)  # With a bit for each lane that is kept.
    counts = np.zeros(n_lanes, np.int64)
    for own, feature in enumerate(node.features):
        values = load(coef, own * n_lanes, n_lanes, zero) * settings.scales[np.uint32(feature)]
        mask = bits(maximum(values, zero - values) > settings.least_kept[np.uint32(feature)]) & ((1 << len(edges)) - 1)
        masks[own] = mask
        while mask:
            counts[lowest_bit(mask)] += 1
            mask &= mask - 1  # This clears the lowest bit.
    for lane, edge in enumerate(edges):
        kept.indptr[edge + 1] = kept.indptr[edge] + counts[lane]
    next_places = kept.indptr[edges.start : edges.stop].copy()
    indices = with_room(kept.indices, kept.indptr[edges.stop])
    data = with_room(kept.data, kept.indptr[edges.stop])
    for own, feature in enumerate(node.features):
        mask = masks[own]
        while mask:
            lane = lowest_bit(mask)
            indices[next_places[lane]] = feature
            data[next_places[lane]] = coef[own * n_lanes + lane] * settings.scales[np.uint32(feature)]
            next_places[lane] += 1
            mask &= mask - 1
    return Csr(kept.indptr, indices, data)


@kernel
def solve_siblings(
    rows: TreeRows, ranges: NodeRanges, settings: SiblingSettings, results: SiblingResults, workspace: np.ndarray
) -> Csr:
    """Solve each node to a gap of `tol`, or for as long as the settings allow. Returns the coefficients by edge.

    `workspace` has room for a vector for each feature, and for each row of any one node.
    """
    like = rows.X.data
    n_lanes = lanes(zeros(like, REGISTERS_PER_LINE))
    kept = Csr(np.zeros(ranges.bounds[-1] + 1, np.int64), np.empty(0, np.int32), np.empty(0, like.dtype))
    for i, start in enumerate(ranges.starts):
        seed = np.int64(mix(settings.seed, ranges.numbers[i]) >> np.uint64(33))
        places, chosen = _shuffled_rows(rows.rows[start : ranges.stops[i]], len(rows.sample_weight), seed)
        node = _gather(rows, chosen, settings)
        coef = workspace[: len(node.features) * n_lanes]
        multipliers = workspace[len(coef) : len(coef) + len(chosen) * n_lanes]
        for first in range(ranges.bounds[i], ranges.bounds[i + 1], n_lanes):
            edges = range(first, min(first + n_lanes, ranges.bounds[i + 1]))
            coef[:] = 0
            multipliers[:] = 0
            siblings = Siblings(
                coef=coef,
                multipliers=multipliers,
                intercept=np.full(n_lanes, -1, like.dtype),  # That leaves spare lanes with nothing to do.
                imbalance=np.zeros(n_lanes, like.dtype),
            )
            for lane, edge in enumerate(edges):
                siblings.intercept[lane] = 0
                positives = places[ranges.edge_starts[edge] - start : ranges.edge_stops[edge] - start]
                _mark_positives(node, siblings, lane, positives)
            objective, lower_bound, epochs = _ascend(node, siblings, len(edges), settings, seed + 1)
            for lane, edge in enumerate(edges):
                results.intercepts[edge] = siblings.intercept[lane]
            results.objectives[i] += objective
            results.lower_bounds[i] += lower_bound
            results.epochs[i] = max(results.epochs[i], epochs)
            kept = _keep_large(node, siblings.coef, settings, edges, kept)
    n_kept = kept.indptr[-1]
    return Csr(kept.indptr, kept.indices[:n_kept].copy(), kept.data[:n_kept].copy())
