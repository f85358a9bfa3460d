"""The state of a vector of sibling edges, and its duality gap. `siblings` states the two problems."""

import math
from typing import NamedTuple

import numpy as np

from .csr import REGISTERS_PER_LINE, Csr, prefetch_lanes, row_times_lanes
from .jit import borrowing_kernel, borrowing_step, kernel
from .simd import Lanes, lanes, load, maximum, minimum, store, where, zeros

# A positive's multiplier never falls below this, so that the multipliers also say which rows are positives.
JUST_POSITIVE = 1e-30
TERMS_PER_SUM = 64  # Sums in the rows' own dtype are moved to float64 after so many terms.

# What is summed for each edge. The scores are without the intercept, and squares are over four times the weight.
LOSS = 0
SQUARED_COEF = 1
POSITIVES = 2  # The multipliers of the positives,
POSITIVE_SQUARES = 3  # their squares,
POSITIVE_SCORES = 4  # and their products with the rows' scores
POSITIVE_LENGTHS = 5  # and with the rows' lengths.
NEGATIVES = 6
NEGATIVE_SQUARES = 7
NEGATIVE_SCORES = 8
N_SUMS = 9


class NodeRows(NamedTuple):
    """A node's own copy of its rows, with only the features that they use."""

    X: Csr  # In units where the ridge is 1, and without the intercept.
    sample_weight: np.ndarray
    squared_lengths: np.ndarray
    features: np.ndarray  # Their numbers in the whole model.
    weight: float
    pull: float  # By how much the imbalance moves the scores. It is zero if there is no intercept.


class Siblings(NamedTuple):
    """Flat arrays of vectors, with a lane for each edge."""

    coef: np.ndarray  # A vector for each feature.
    multipliers: np.ndarray  # One for each row.
    intercept: np.ndarray  # One.
    imbalance: np.ndarray  # One.


@borrowing_step
def _add(sums: np.ndarray, which: int, terms: Lanes) -> None:
    place = which * lanes(terms)
    store(sums, place, lanes(terms), load(sums, place, lanes(terms), terms) + terms)


@borrowing_step
def _flush(partial: np.ndarray, sums: np.ndarray) -> None:
    for which in range(N_SUMS):
        for lane in range(sums.shape[1]):
            sums[which, lane] += partial[which, lane]
            partial[which, lane] = 0


@borrowing_kernel
def _add_up(node: NodeRows, siblings: Siblings, intercepts: np.ndarray, partial: np.ndarray, sums: np.ndarray) -> None:
    zero = zeros(siblings.coef, REGISTERS_PER_LINE)
    n_lanes = lanes(zero)
    intercept = load(intercepts, 0, n_lanes, zero)
    for row in range(np.uintp(len(node.sample_weight))):
        prefetch_lanes(node.X, min(row + 2, len(node.sample_weight) - 1), siblings.coef)
        multipliers = load(siblings.multipliers, row * n_lanes, n_lanes, zero)
        scores = row_times_lanes(node.X, row, siblings.coef, zero)
        signs = where(multipliers > 0.0, zero + 1.0, -1.0)
        excess = maximum(1.0 - (scores + intercept) * signs, 0.0)
        positives = where(multipliers > 2 * JUST_POSITIVE, multipliers, 0.0)
        negatives = minimum(multipliers, 0.0)
        quarter = 0.25 / node.sample_weight[row]
        _add(partial, LOSS, excess * excess * node.sample_weight[row])
        _add(partial, POSITIVES, positives)
        _add(partial, POSITIVE_SQUARES, positives * quarter * positives)
        _add(partial, POSITIVE_SCORES, positives * scores)
        _add(partial, POSITIVE_LENGTHS, positives * math.sqrt(node.squared_lengths[row]))
        _add(partial, NEGATIVES, negatives)
        _add(partial, NEGATIVE_SQUARES, negatives * quarter * negatives)
        _add(partial, NEGATIVE_SCORES, negatives * scores)
        if (row + 1) % TERMS_PER_SUM == 0:
            _flush(partial, sums)
    for feature in range(len(node.features)):
        coef = load(siblings.coef, feature * n_lanes, n_lanes, zero)
        _add(partial, SQUARED_COEF, coef * coef)
        if (feature + 1) % TERMS_PER_SUM == 0:
            _flush(partial, sums)
    _flush(partial, sums)


@borrowing_step
def _lower_bound(sums: np.ndarray, has_intercept: bool) -> float:
    """One edge's dual, once the positives' multipliers are scaled by the ratio that leaves no imbalance."""
    if has_intercept and not sums[POSITIVES]:
        return 0.0  # No ratio will do, but no objective is below zero.
    ratio = -sums[NEGATIVES] / sums[POSITIVES] if has_intercept else 1.0
    # For any w and v, |v|^2 = 2 w . v - |w|^2 + |v - w|^2. Here v - w is the change in the positives' part of w, which
    # the triangle inequality bounds. The rounding that w has gathered counts only squared.
    squared_sum = 2 * (ratio * sums[POSITIVE_SCORES] + sums[NEGATIVE_SCORES]) - sums[SQUARED_COEF]
    squared_sum += ((ratio - 1) * sums[POSITIVE_LENGTHS]) ** 2
    linear = ratio * sums[POSITIVES] - sums[NEGATIVES]
    return max(linear - ratio**2 * sums[POSITIVE_SQUARES] - sums[NEGATIVE_SQUARES] - squared_sum / 2, 0)


@kernel
def objective_and_bound(
    node: NodeRows, siblings: Siblings, intercepts: np.ndarray, n_edges: int
) -> tuple[float, float]:
    """The summed objective of the first `n_edges` lanes with these intercepts, and a lower bound on its minimum."""
    shape = N_SUMS, len(intercepts)
    sums = np.zeros(shape)
    _add_up(node, siblings, intercepts, np.zeros(shape, intercepts.dtype), sums)
    objective = 0.0
    lower_bound = 0.0
    for lane in range(n_edges):
        objective += sums[LOSS, lane] + sums[SQUARED_COEF, lane] / 2
        lower_bound += _lower_bound(sums[:, lane], node.pull > 0)
    return objective, lower_bound
