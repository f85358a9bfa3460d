"""The hinge losses in the dual, where each row has a variable and only those on or inside the margin count.

With multipliers a and signs y, a feature's weight is sum(a y x) / ridge. The intercept has no ridge, so
sum(a y) must be zero; the method of multipliers brings that about.
"""

from typing import Any

import numpy as np

from .jit import kernel, step
from .simd import lanes, load, maximum, store, where, zeros

MOST_SWEEPS = 200
PULL = 0.01  # of the intercept on a score, as a share of an average row's own
OVERSHOOT = 1.3  # saves the plain hinge some sweeps
IMBALANCE_COST = 0.3  # about what a unit of sum(a y) takes off the bound
DRIFT = 0.05  # of the intercept, after which the rows that were set aside are looked at again

# What is kept for each column: the duality gap to reach, and then what its ascents have come to.
STATE = np.dtype([(name, "f8") for name in ("aim", "intercept", "penalty", "bound", "visits")])


@kernel
def add_violations(errors: np.ndarray, weights: np.ndarray, squared: bool, sums: np.ndarray) -> None:
    """Overwrite errors with their weighted excess over the margin; add up (losses, excesses, rows with one)."""
    (n_rows, width), zero = errors.shape, zeros(errors, 1)
    n, parts = lanes(zero), np.empty((3, lanes(zero)), errors.dtype)
    for top in range(0, n_rows, 128):
        for column in range(0, width, n):
            losses = masses = counts = zero
            for row in range(top, min(top + 128, n_rows)):
                excess = maximum(load(errors, row * width + column, width - column, zero) + 1.0, 0.0)
                weighted = excess * weights[np.uintp(row)]
                store(errors, row * width + column, width - column, weighted)
                losses += weighted * excess if squared else weighted
                masses, counts = masses + weighted, counts + where(weighted > 0.0, 1.0, zero)
            for kind, terms in enumerate((losses, masses, counts)):
                store(parts, kind * n, n, terms)
                for lane in range(min(n, width - column)):
                    sums[kind, column + lane] += parts[kind, lane]


@step
def _entries(X: Any, row: int) -> range:
    """X is CSR arrays, each feature's 1 / ridge, and whether rows end on the intercept's one, which is left out."""
    return range(np.uintp(X[0][row]), np.uintp(X[0][row + 1] - X[4]))


@step
def _add_row(X: Any, row: int, share: float, w: np.ndarray) -> None:
    _, indices, data, compliance, _ = X
    for at in _entries(X, row):
        w[np.uint32(indices[at])] += share * data[at] * compliance[np.uint32(indices[at])]


@step
def _shuffle(order: np.ndarray, n: int, seed: int) -> int:
    for i in range(n):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        j = i + (seed * (n - i) >> 31)
        order[i], order[j] = order[j], order[i]
    return seed


@step
def _ascend(X: Any, low: int, members: Any, squared: bool, moving: bool, w: np.ndarray, state: Any) -> float:
    """One column, whose rows start at `low`, from and into `w`. Returns by how much to lower its intercept."""
    (_, indices, data, compliance, _), (signed_weights, multipliers), m = X, members, len(members[0])
    order, squares, imbalance, positive, mean_square = np.empty(m, np.int64), np.zeros(m), 0.0, 1e-300, 1e-300
    for i in range(m):
        order[i], share = i, multipliers[i] * np.sign(signed_weights[i])
        _add_row(X, low + i, share, w)
        for at in _entries(X, low + i):
            squares[i] += data[at] * data[at] * compliance[np.uint32(indices[at])]
        imbalance, positive = imbalance + share, positive + max(signed_weights[i], 0)
        mean_square += squares[i] / m
    # A slightly lower intercept costs the few positives less than their last digits cost the many negatives.
    slack = 0.4 * state.aim / positive if moving and not squared else 0.0
    pull, length = max(PULL * mean_square, 0.1 / positive) * moving, 1.0 if squared else OVERSHOOT
    n, bar, seed, anchor = m, np.inf, 1, state.intercept
    for _ in range(MOST_SWEEPS):
        seed, k, gap, worst = _shuffle(order, n, seed), 0, 0.0, 0.0
        state.visits += n
        while k < n:
            i, score = order[k], state.intercept + pull * imbalance
            for at in _entries(X, low + i):
                score += data[at] * w[np.uint32(indices[at])]
            a, sign, weight = multipliers[i], np.sign(signed_weights[i]), np.float64(abs(signed_weights[i]))
            softness, most = (0.5 / weight, np.inf) if squared else (0.0, weight)
            slope = 1 - sign * score - softness * a
            if (a == 0 and slope < -bar) or (a == most and slope > bar):  # set aside until the others settle
                n -= 1
                order[k], order[n] = order[n], order[k]
                continue
            multipliers[i] = min(max(a + length * slope / (squares[i] + softness + pull + 1e-300), 0.0), most)
            k, share = k + 1, (multipliers[i] - a) * sign
            if share:
                gap += weight * slope * slope if squared else max((slope - slack) * (most - a), abs(slope) * a)
                worst, imbalance = max(worst, abs(slope)), imbalance + share
                _add_row(X, low + i, share, w)
        state.intercept, bar = state.intercept + pull * imbalance, worst
        settled = gap + IMBALANCE_COST * abs(imbalance) * moving <= 0.6 * state.aim
        if settled and n == m:
            break
        if settled or abs(state.intercept - anchor) > DRIFT:
            n, bar, anchor = m, np.inf, state.intercept
    return slack


@step
def _take_penalty(X: Any, low: int, high: int, w: np.ndarray, out: np.ndarray) -> float:
    """The penalty of `w`, which only these rows touch. It is moved to `out`, and left zero."""
    (_, indices, _, compliance, _), penalty = X, 0.0
    for row in range(low, high):
        for at in _entries(X, row):
            j = np.uint32(indices[at])
            if w[j]:
                out[j], penalty, w[j] = w[j], penalty + w[j] * w[j] / compliance[j] / 2, 0
    return penalty


@step
def _bound(X: Any, low: int, members: Any, squared: bool, w: np.ndarray) -> float:
    """The dual objective, once the heavier side's multipliers are scaled down to make sum(a y) zero."""
    (signed_weights, multipliers), sides, bound = members, np.zeros(2), 0.0
    for i in range(len(multipliers)):
        sides[int(signed_weights[i] > 0)] += multipliers[i]
    for i in range(len(multipliers)):
        a = multipliers[i]
        if a and X[4]:
            a *= min(sides[0], sides[1]) / sides[int(signed_weights[i] > 0)]
        if a:
            _add_row(X, low + i, a * np.sign(signed_weights[i]), w)
            bound += a * (1 - squared * a / (4 * abs(signed_weights[i])))
    return bound - _take_penalty(X, low, low + len(multipliers), w, w)


@kernel
def ascend_columns(
    X: Any,
    starts: np.ndarray,
    members: tuple[np.ndarray, np.ndarray],
    squared: bool,
    moving: bool,
    states: np.ndarray,
    first: int,
    W: np.ndarray,
) -> None:
    """Coordinate ascent for each column on its own rows `starts[c]:starts[c + 1]` of X, into column `first + c` of W.

    `members` is the rows' weights, negative for a negative, and multipliers. The intercept is `moving` or held.
    """
    w = np.zeros(len(W))
    for c in range(len(states)):
        low, high, state = starts[c], starts[c + 1], states[c]
        own = members[0][low:high], members[1][low:high]
        slack = _ascend(X, low, own, squared, moving, w, state)
        state.penalty = _take_penalty(X, low, high, w, W[:, first + c])
        state.bound = _bound(X, low, own, squared, w)
        if X[4]:
            W[-1, first + c] = state.intercept - slack
