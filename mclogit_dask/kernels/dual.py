"""The hinge losses in the dual, where each row has a multiplier and only those on or inside the margin count.

With multipliers a and signs y, a feature's coefficient is sum(a y x) / ridge. The intercept has no ridge, so the
imbalance sum(a y) must be zero. The method of multipliers brings that about.

See Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear SVM" (2008).
"""

from typing import NamedTuple

import numpy as np

from .csr import Csr
from .jit import borrowing_step, kernel, step
from .simd import Lanes, lanes, load, maximum, store, where, zeros

MOST_SWEEPS = 200
PULL = 0.01  # Of the intercept on a score, as a share of an average row's own.
LEAST_PULL = 0.1  # Over the weight of the positives.
OVERSHOOT = 1.3  # It saves the plain hinge some sweeps.
IMBALANCE_COST = 0.3  # About what a unit of imbalance takes off the bound.
DRIFT = 0.05  # Once the intercept has moved so far, the rows that were set aside are looked at again.
# The gap that is aimed at is shared between the sweeps and a slack in the intercept.
SWEEP_SHARE = 0.6
SLACK_SHARE = 0.4
ROWS_PER_SUM = 128  # Sums in the scores' own dtype are moved to float64 after so many rows.
TINY = 1e-300

# What is kept for each class: the duality gap to reach, and then what its ascents have come to.
STATE = np.dtype([(name, "f8") for name in ("aim", "intercept", "penalty", "bound", "visits")])
State = np.record


class DualRows(NamedTuple):
    """A row of X for each member of a working set."""

    X: Csr
    compliance: np.ndarray  # One over each feature's ridge.
    has_intercept: bool  # Whether each row ends on the intercept's 1, which the dual leaves out.
    squared: bool  # Whether the hinge is.


class Variables(NamedTuple):
    """Class k has the members `starts[k]:starts[k + 1]`."""

    starts: np.ndarray
    signed_weights: np.ndarray  # The sample weight, with a minus sign for a negative.
    multipliers: np.ndarray


class ViolationSums(NamedTuple):
    """Per class, in float64."""

    losses: np.ndarray
    excesses: np.ndarray
    counts: np.ndarray  # Of the rows that have an excess.


class _Class(NamedTuple):
    """One class's members."""

    first_row: int
    signed_weights: np.ndarray
    multipliers: np.ndarray


@borrowing_step
def _add_lanes(sums: np.ndarray, first: int, terms: Lanes, scratch: np.ndarray) -> None:
    store(scratch, 0, lanes(terms), terms)
    for lane in range(min(lanes(terms), len(sums) - first)):
        sums[first + lane] += scratch[lane]


@kernel
def add_violations(errors: np.ndarray, sample_weight: np.ndarray, squared: bool, sums: ViolationSums) -> None:
    """Overwrite errors (rows, classes) with their weighted excess over the margin, and add to the sums."""
    n_rows, width = errors.shape
    zero = zeros(errors, 1)
    scratch = np.empty(lanes(zero), errors.dtype)
    for top in range(0, n_rows, ROWS_PER_SUM):
        for column in range(0, width, lanes(zero)):
            losses = excesses = counts = zero
            for row in range(top, min(top + ROWS_PER_SUM, n_rows)):
                excess = maximum(load(errors, row * width + column, width - column, zero) + 1.0, 0.0)
                weighted = excess * sample_weight[np.uintp(row)]
                store(errors, row * width + column, width - column, weighted)
                losses += weighted * excess if squared else weighted
                excesses += weighted
                counts += where(weighted > 0.0, 1.0, zero)
            _add_lanes(sums.losses, column, losses, scratch)
            _add_lanes(sums.excesses, column, excesses, scratch)
            _add_lanes(sums.counts, column, counts, scratch)


@borrowing_step
def _entries(rows: DualRows, row: int) -> range:
    return range(np.uintp(rows.X.indptr[row]), np.uintp(rows.X.indptr[row + 1] - rows.has_intercept))


@borrowing_step
def _add_row(rows: DualRows, row: int, signed_multiplier: float, coef: np.ndarray) -> None:
    for at in _entries(rows, row):
        feature = np.uint32(rows.X.indices[at])
        coef[feature] += signed_multiplier * rows.X.data[at] * rows.compliance[feature]


@borrowing_step
def _squared_length(rows: DualRows, row: int) -> float:
    """By how much a row's multiplier moves its own score."""
    length = 0.0
    for at in _entries(rows, row):
        length += rows.X.data[at] * rows.X.data[at] * rows.compliance[np.uint32(rows.X.indices[at])]
    return length


@step
def shuffle(order: np.ndarray, n: int, seed: int) -> int:
    """Shuffle the first `n` by a linear congruential generator, and return its next seed."""
    for i in range(n):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        j = i + (seed * (n - i) >> 31)
        order[i], order[j] = order[j], order[i]
    return seed


@step
def _ascend(rows: DualRows, members: _Class, moves_intercept: bool, coef: np.ndarray, state: State) -> float:
    """Sweep over one class's members, and add its coefficients to `coef`. Returns how far to lower its intercept."""
    first_row, signed_weights, multipliers = members
    n_members = len(multipliers)
    order = np.empty(n_members, np.int64)
    squared_lengths = np.empty(n_members)
    imbalance = 0.0
    positive_weight = TINY
    mean_square = TINY
    for i in range(n_members):
        order[i] = i
        signed_multiplier = multipliers[i] * np.sign(signed_weights[i])
        _add_row(rows, first_row + i, signed_multiplier, coef)
        squared_lengths[i] = _squared_length(rows, first_row + i)
        imbalance += signed_multiplier
        positive_weight += max(signed_weights[i], 0)
        mean_square += squared_lengths[i] / n_members
    # A slightly lower intercept costs the few positives less than their last digits cost the many negatives.
    slack = SLACK_SHARE * state.aim / positive_weight if moves_intercept and not rows.squared else 0.0
    pull = max(PULL * mean_square, LEAST_PULL / positive_weight) if moves_intercept else 0.0
    step_size = 1.0 if rows.squared else OVERSHOOT

    # Members at a bound whose slope is beyond `bar` are set aside, behind the first `n_active`, until the rest settle.
    n_active = n_members
    bar = np.inf
    intercept_at_reset = state.intercept
    seed = 1
    for _ in range(MOST_SWEEPS):
        seed = shuffle(order, n_active, seed)
        state.visits += n_active
        gap = 0.0
        steepest = 0.0
        place = 0
        while place < n_active:
            i = order[place]
            score = state.intercept + pull * imbalance
            for at in _entries(rows, first_row + i):
                score += rows.X.data[at] * coef[np.uint32(rows.X.indices[at])]
            old = multipliers[i]
            sign = np.sign(signed_weights[i])
            weight = np.float64(abs(signed_weights[i]))
            softness = 0.5 / weight if rows.squared else 0.0
            highest = np.inf if rows.squared else weight
            slope = 1 - sign * score - softness * old
            if (old == 0 and slope < -bar) or (old == highest and slope > bar):
                n_active -= 1
                order[place], order[n_active] = order[n_active], order[place]
                continue
            place += 1
            curvature = squared_lengths[i] + softness + pull + TINY
            multipliers[i] = min(max(old + step_size * slope / curvature, 0.0), highest)
            change = (multipliers[i] - old) * sign
            if change:
                if rows.squared:
                    gap += weight * slope * slope
                else:
                    gap += max((slope - slack) * (highest - old), abs(slope) * old)
                steepest = max(steepest, abs(slope))
                imbalance += change
                _add_row(rows, first_row + i, change, coef)
        state.intercept += pull * imbalance
        bar = steepest
        if moves_intercept:
            gap += IMBALANCE_COST * abs(imbalance)
        has_settled = gap <= SWEEP_SHARE * state.aim
        if has_settled and n_active == n_members:
            break
        if has_settled or abs(state.intercept - intercept_at_reset) > DRIFT:
            n_active = n_members
            bar = np.inf
            intercept_at_reset = state.intercept
    return slack


@borrowing_step
def _take_penalty(rows: DualRows, members: _Class, coef: np.ndarray, out: np.ndarray) -> float:
    """The penalty of `coef`, which only these members have touched. It is moved to `out`, and left zero."""
    penalty = 0.0
    for row in range(members.first_row, members.first_row + len(members.multipliers)):
        for at in _entries(rows, row):
            feature = np.uint32(rows.X.indices[at])
            if coef[feature]:
                penalty += coef[feature] * coef[feature] / rows.compliance[feature] / 2
                out[feature] = coef[feature]
                coef[feature] = 0
    return penalty


@step
def _lower_bound(rows: DualRows, members: _Class, scratch: np.ndarray) -> float:
    """The dual objective, once the heavier side's multipliers are scaled down to leave no imbalance."""
    first_row, signed_weights, multipliers = members
    side_sums = np.zeros(2)  # Of the negatives and of the positives.
    for i in range(len(multipliers)):
        side_sums[int(signed_weights[i] > 0)] += multipliers[i]
    bound = 0.0
    for i in range(len(multipliers)):
        multiplier = multipliers[i]
        if multiplier and rows.has_intercept:
            multiplier *= min(side_sums[0], side_sums[1]) / side_sums[int(signed_weights[i] > 0)]
        if multiplier:
            _add_row(rows, first_row + i, multiplier * np.sign(signed_weights[i]), scratch)
            bound += multiplier
            if rows.squared:
                bound -= multiplier * multiplier / (4 * abs(signed_weights[i]))
    return bound - _take_penalty(rows, members, scratch, scratch)


@kernel
def ascend_classes(
    rows: DualRows, variables: Variables, classes: np.ndarray, moves_intercept: bool, states: np.ndarray, W: np.ndarray
) -> None:
    """Coordinate ascent for each of these classes on its own members, into its column of W (features, classes)."""
    coef = np.zeros(len(W))
    for k in classes:
        start = variables.starts[k]
        stop = variables.starts[k + 1]
        members = _Class(start, variables.signed_weights[start:stop], variables.multipliers[start:stop])
        state = states[k]
        slack = _ascend(rows, members, moves_intercept, coef, state)
        state.penalty = _take_penalty(rows, members, coef, W[:, k])
        state.bound = _lower_bound(rows, members, coef)
        if rows.has_intercept:
            W[-1, k] = state.intercept - slack
