"""The squared hinge for the edges of a node, by dual coordinate ascent on a vector of siblings at a time.

Siblings see the same rows, so one read of a row serves them all. In units where the penalty is |w|^2 / 2, an edge has

    primal(w, b) = |w|^2 / 2 + sum_i weight_i * max(0, 1 - y_i (w . x_i + b))^2
    dual(a)      = sum_i (y_i a_i - a_i^2 / (4 weight_i)) - |sum_i a_i x_i|^2 / 2

where each multiplier a_i has the sign of y_i, and w = sum_i a_i x_i. An intercept has no penalty, so the imbalance
sum_i a_i must be zero. The method of multipliers brings that about.

A positive's multiplier stays just above zero, so that the multipliers also say which rows are positives.
"""

import math
from typing import NamedTuple

import numpy as np

from .csr import REGISTERS_PER_LINE, Csr, add_row_times_lanes, row_times_lanes, with_room, zero_lines
from .dual import shuffle
from .hashing import mix
from .jit import borrowing_kernel, borrowing_step, kernel
from .renumbering import renumber
from .simd import Lanes, bits, lanes, load, lowest_bit, maximum, minimum, prefetch, store, total, where, zeros

JUST_POSITIVE = 1e-30
ROWS_PER_SUM = 64  # Sums in the rows' own dtype are moved to float64 after so many rows.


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
    least_kept: np.ndarray  # Each feature's smallest coefficient that is not pruned.
    has_intercept: bool  # Whether each row ends on the intercept's 1.
    tol: float
    most_epochs: int
    seed: int
    knobs: np.ndarray


class SiblingResults(NamedTuple):
    intercepts: np.ndarray  # Per edge.
    objectives: np.ndarray  # Per node, like the rest.
    lower_bounds: np.ndarray
    epochs: np.ndarray


class _Node(NamedTuple):
    """A node's own copy of its rows, in random order, with only the features that they use."""

    X: Csr  # Scaled, and without the intercept.
    sample_weight: np.ndarray
    squared_lengths: np.ndarray
    features: np.ndarray  # Their numbers in the whole model.
    rows: np.ndarray  # The number here of each row in the node's range.
    pull: float  # By how much the imbalance moves the intercept.


class _Siblings(NamedTuple):
    """Each holds vectors, with a lane for each edge."""

    coef: np.ndarray  # One for each feature.
    multipliers: np.ndarray  # One for each row.
    intercept: np.ndarray  # One.


@kernel
def _gather(rows: TreeRows, start: int, stop: int, settings: SiblingSettings, seed: int) -> _Node:
    X = rows.X
    numbers, distinct = renumber(rows.rows[start:stop], len(rows.sample_weight))
    n_rows = len(distinct)
    order = np.arange(n_rows)
    shuffle(order, n_rows, seed)
    places = np.empty(n_rows, np.int32)
    indptr = np.zeros(n_rows + 1, np.int64)
    for place in range(n_rows):
        places[order[place]] = place
        row = distinct[order[place]]
        indptr[place + 1] = indptr[place] + X.indptr[row + 1] - X.indptr[row] - settings.has_intercept
    for i in range(len(numbers)):
        numbers[i] = places[numbers[i]]

    indices = np.empty(indptr[-1], np.int32)
    data = np.empty(indptr[-1], X.data.dtype)
    sample_weight = np.empty(n_rows, X.data.dtype)
    squared_lengths = np.empty(n_rows, X.data.dtype)
    sum_of_squares = 0.0
    weight = 0.0
    for place in range(n_rows):
        if place + 8 < n_rows:
            ahead = X.indptr[distinct[order[place + 8]]]
            prefetch(X.indices, ahead)
            prefetch(X.data, ahead)
        row = distinct[order[place]]
        source = np.uintp(X.indptr[row])
        squared_length = 0.0
        for at in range(np.uintp(indptr[place]), np.uintp(indptr[place + 1])):
            indices[at] = X.indices[source]
            data[at] = X.data[source] * settings.scales[np.uint32(X.indices[source])]
            squared_length += data[at] * data[at]
            source += np.uintp(1)
        sample_weight[place] = rows.sample_weight[row]
        squared_lengths[place] = squared_length
        sum_of_squares += squared_length
        weight += sample_weight[place]
    indices, features = renumber(indices, len(settings.scales))
    pull = (settings.knobs[0] * sum_of_squares / n_rows + settings.knobs[6] / weight) * settings.has_intercept
    return _Node(Csr(indptr, indices, data), sample_weight, squared_lengths, features, numbers, pull)


@borrowing_kernel
def _run_epoch(
    node: _Node, siblings: _Siblings, order: np.ndarray, run: int, imbalances: np.ndarray, knobs: np.ndarray
) -> float:
    """Visit every row once, and return by how much the dual has risen."""
    zero = zeros(siblings.coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    intercept = load(siblings.intercept, 0, n_lanes, zero)
    imbalance = load(imbalances, 0, n_lanes, zero)
    n_rows = len(node.sample_weight)
    gains = zero
    omega = knobs[1]
    for place, first in enumerate(order):
        if place + 1 < len(order):
            ahead = order[place + 1] * run
            prefetch(node.X.indices, node.X.indptr[ahead])
            prefetch(node.X.data, node.X.indptr[ahead])
            prefetch(siblings.multipliers, ahead * n_lanes)
            prefetch(node.sample_weight, ahead)
            prefetch(node.squared_lengths, ahead)
        for row in range(np.uintp(first * run), np.uintp(min(first * run + run, n_rows))):
            softness = 0.5 / node.sample_weight[row]
            curvature = node.squared_lengths[row] + node.pull + softness
            old = load(siblings.multipliers, row * n_lanes, n_lanes, zero)
            is_positive = old > 0.0
            scores = row_times_lanes(node.X, row, siblings.coef, zero) + (intercept + imbalance * node.pull)
            slopes = where(is_positive, zero + 1.0, -1.0) - scores - old * softness
            free = old + slopes * (omega / curvature)
            new = where(is_positive, maximum(free, JUST_POSITIVE), minimum(free, 0.0))
            change = new - old
            if bits(change > 0.0) | bits(change < 0.0):
                store(siblings.multipliers, row * n_lanes, n_lanes, new)
                add_row_times_lanes(node.X, row, change, siblings.coef)
                imbalance += change
                gains += change * (slopes - change * (curvature / 2))
    store(siblings.intercept, 0, n_lanes, intercept + imbalance * (node.pull * knobs[2]))
    store(imbalances, 0, n_lanes, imbalance)
    return total(gains)


@borrowing_step
def _add_lanes(sums: np.ndarray, terms: Lanes, scratch: np.ndarray) -> None:
    store(scratch, 0, lanes(terms), terms)
    for lane in range(lanes(terms)):
        sums[lane] += scratch[lane]


@kernel
def _bounds(node: _Node, siblings: _Siblings, intercepts: np.ndarray, n_edges: int) -> tuple[float, float]:
    """The siblings' summed objective with these intercepts, and a lower bound on its minimum.

    The bound is the dual once the positives' multipliers are scaled by a common ratio to leave no imbalance.
    """
    zero = zeros(siblings.coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    scratch = np.empty(n_lanes, siblings.coef.dtype)
    intercept = load(intercepts, 0, n_lanes, zero)
    (
        losses,
        positive,
        negative,
        positive_square,
        negative_square,
        positive_score,
        negative_score,
        reach,
        squared_coef,
    ) = np.zeros((9, n_lanes))
    n_rows = len(node.sample_weight)
    for first in range(0, n_rows, ROWS_PER_SUM):
        loss = up = down = up_square = down_square = up_score = down_score = up_reach = zero
        for row in range(np.uintp(first), np.uintp(min(first + ROWS_PER_SUM, n_rows))):
            multipliers = load(siblings.multipliers, row * n_lanes, n_lanes, zero)
            is_positive = multipliers > 0.0
            products = row_times_lanes(node.X, row, siblings.coef, zero)
            excess = maximum(1.0 - (products + intercept) * where(is_positive, zero + 1.0, -1.0), 0.0)
            loss += excess * excess * node.sample_weight[row]
            of_positives = where(multipliers > 2 * JUST_POSITIVE, multipliers, 0.0)
            of_negatives = minimum(multipliers, 0.0)
            quarter = 0.25 / node.sample_weight[row]
            up += of_positives
            down -= of_negatives
            up_square += of_positives * quarter * of_positives
            down_square += of_negatives * quarter * of_negatives
            up_score += of_positives * products
            down_score += of_negatives * products
            up_reach += of_positives * math.sqrt(node.squared_lengths[row])
        _add_lanes(losses, loss, scratch)
        _add_lanes(positive, up, scratch)
        _add_lanes(negative, down, scratch)
        _add_lanes(positive_square, up_square, scratch)
        _add_lanes(negative_square, down_square, scratch)
        _add_lanes(positive_score, up_score, scratch)
        _add_lanes(negative_score, down_score, scratch)
        _add_lanes(reach, up_reach, scratch)
    for first in range(0, len(node.features), ROWS_PER_SUM):
        squares = zero
        for feature in range(first, min(first + ROWS_PER_SUM, len(node.features))):
            coef = load(siblings.coef, feature * n_lanes, n_lanes, zero)
            squares += coef * coef
        _add_lanes(squared_coef, squares, scratch)

    objective = 0.0
    lower_bound = 0.0
    for lane in range(n_edges):
        objective += losses[lane] + squared_coef[lane] / 2
        if node.pull and not positive[lane]:
            continue  # No ratio can balance it, and no objective is below zero.
        ratio = negative[lane] / positive[lane] if node.pull else 1.0
        # This is at least |sum a x|^2, but for the square of the rounding that `coef` has gathered.
        squared_sum = 2 * (ratio * positive_score[lane] + negative_score[lane]) - squared_coef[lane]
        squared_sum += ((ratio - 1) * reach[lane]) ** 2
        linear = ratio * positive[lane] + negative[lane]
        lower_bound += max(linear - ratio**2 * positive_square[lane] - negative_square[lane] - squared_sum / 2, 0)
    return objective, lower_bound


@kernel
def _start(node: _Node, ranges: NodeRanges, first_place: int, edges: range, siblings: _Siblings) -> None:
    """Zero coefficients, and the intercepts that are best for those. Spare lanes get no positives."""
    n_lanes = len(siblings.intercept)
    siblings.coef[:] = 0
    siblings.multipliers[:] = 0
    siblings.intercept[:] = -1 if node.pull else 0
    weight = 0.0
    for row in range(len(node.sample_weight)):
        weight += node.sample_weight[row]
    for lane, edge in enumerate(edges):
        positive_weight = 0.0
        for place in range(ranges.edge_starts[edge], ranges.edge_stops[edge]):
            row = node.rows[place - first_place]
            if not siblings.multipliers[row * n_lanes + lane]:  # Two labels of a row may share an edge.
                siblings.multipliers[row * n_lanes + lane] = JUST_POSITIVE
                positive_weight += node.sample_weight[row]
        if node.pull:
            siblings.intercept[lane] = 2 * positive_weight / weight - 1


@kernel
def _keep_large(node: _Node, coef: np.ndarray, settings: SiblingSettings, edges: range, kept: Csr) -> Csr:
    """Add a row to `kept` for each of these edges, whose lanes `coef` holds. Its arrays may be replaced."""
    zero = zeros(coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    masks = np.empty(len(node.features), np.int64)  # With a bit for each lane that is kept.
    places = np.zeros(n_lanes, np.int64)
    for own, feature in enumerate(node.features):
        values = load(coef, own * n_lanes, n_lanes, zero) * settings.scales[np.uint32(feature)]
        mask = bits(maximum(values, zero - values) > settings.least_kept[np.uint32(feature)]) & ((1 << len(edges)) - 1)
        masks[own] = mask
        while mask:
            places[lowest_bit(mask)] += 1
            mask &= mask - 1
    for lane, edge in enumerate(edges):
        kept.indptr[edge + 1] = kept.indptr[edge] + places[lane]
        places[lane] = kept.indptr[edge]
    indices = with_room(kept.indices, kept.indptr[edges.stop])
    data = with_room(kept.data, kept.indptr[edges.stop])
    for own, feature in enumerate(node.features):
        mask = masks[own]
        while mask:
            lane = lowest_bit(mask)
            indices[places[lane]] = feature
            data[places[lane]] = coef[own * n_lanes + lane] * settings.scales[np.uint32(feature)]
            places[lane] += 1
            mask &= mask - 1
    return Csr(kept.indptr, indices, data)


@kernel
def solve_siblings(rows: TreeRows, ranges: NodeRanges, settings: SiblingSettings, results: SiblingResults) -> Csr:
    """Solve each node to a gap of `tol`, or for as long as the settings allow. Returns the coefficients by edge."""
    like = rows.X.data
    n_lanes = lanes(zeros(like, REGISTERS_PER_LINE))
    kept = Csr(np.zeros(ranges.bounds[-1] + 1, np.int64), np.empty(1024, np.int32), np.empty(1024, like.dtype))
    knobs = settings.knobs
    for i in range(len(ranges.numbers)):
        seed = np.int64(mix(settings.seed, ranges.numbers[i]) >> np.uint64(33))
        node = _gather(rows, ranges.starts[i], ranges.stops[i], settings, seed)
        n_rows = len(node.sample_weight)
        siblings = _Siblings(zero_lines(len(node.features), like), zero_lines(n_rows, like), zero_lines(1, like))
        run = int(min(1 + n_rows // knobs[3], knobs[4]))
        order = np.arange(-(-n_rows // run))
        for first in range(ranges.bounds[i], ranges.bounds[i + 1], n_lanes):
            edges = range(first, min(first + n_lanes, ranges.bounds[i + 1]))
            _start(node, ranges, ranges.starts[i], edges, siblings)
            imbalances = np.zeros(n_lanes, like.dtype)
            intercepts = siblings.intercept.copy()
            risen = 0.0
            looseness = knobs[5]
            gain = np.inf
            epoch = 0
            while True:
                if epoch == settings.most_epochs or gain * looseness <= settings.tol * risen:
                    objective, lower_bound = _bounds(node, siblings, intercepts, len(edges))
                    knobs[7] += n_rows
                    if epoch == settings.most_epochs or objective - lower_bound <= settings.tol * lower_bound:
                        break
                    looseness = (objective - lower_bound) / objective * risen / (gain + 1e-300)
                seed = shuffle(order, len(order), seed)
                intercepts[:] = siblings.intercept
                gain = _run_epoch(node, siblings, order, run, imbalances, knobs)
                knobs[8] += n_rows
                for lane in range(n_lanes):
                    intercepts[lane] += imbalances[lane] * node.pull
                risen += gain
                epoch += 1
            knobs[9] += n_rows
            for lane, edge in enumerate(edges):
                results.intercepts[edge] = intercepts[lane]
            results.objectives[i] += objective
            results.lower_bounds[i] += lower_bound
            results.epochs[i] = max(results.epochs[i], epoch)
            kept = _keep_large(node, siblings.coef, settings, edges, kept)
    return Csr(kept.indptr, kept.indices[: kept.indptr[-1]].copy(), kept.data[: kept.indptr[-1]].copy())
