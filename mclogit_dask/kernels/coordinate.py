"""Coordinate descent on a quadratic plus an L1 penalty, one class at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from .csr import Csr, RowArrays
from .jit import kernel, step
from .matmul import add_scaled, dot, prefetch_run
from .pairs import order_by_class
from .simd import prefetch

MOST_SWEEPS = 12  # over one class; what is left after that is collinear, and conjugate gradients are quicker
# A true class that has all of its row's curvature but for rounding keeps this share as its own.
LEAST_OWN_SHARE = 1e-7
ROWS_AHEAD = 8  # between asking for a row of X and using it


class Entries(NamedTuple):
    """The coefficients that may move, in float64. Class k has `offsets[k]:offsets[k + 1]` of them."""

    offsets: np.ndarray
    features: np.ndarray
    start: np.ndarray  # their values before the descent
    pull: np.ndarray  # minus the quadratic's gradient there
    shifts: np.ndarray  # what the ridge and the damping add to the curvature
    lasso: np.ndarray
    values: np.ndarray  # where the descent has taken them


class ClassPairs(NamedTuple):
    """(row, class) pairs. Class k has the pairs `order[starts[k]:starts[k + 1]]`."""

    starts: np.ndarray
    order: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    own: np.ndarray  # each pair's curvature within its class
    row_totals: np.ndarray  # each row's sum of values; empty for independent classes


class Design(NamedTuple):
    """One class's rows, scaled by the roots of their curvature. Entry j has `values[starts[j]:starts[j + 1]]`."""

    starts: np.ndarray
    positions: np.ndarray  # the row of each value; empty if the rows are dense
    values: np.ndarray


def _design(X: RowArrays, rows: np.ndarray, scales: np.ndarray, features: np.ndarray, places: np.ndarray) -> Design:
    """These rows of X, each times its scale, stored by feature for these features only.

    `places` (all features,) is scratch, and all zero. Only kernels call this: `_choose_design` gives it a body.
    """
    raise NotImplementedError


def _dense_design(
    X: np.ndarray, rows: np.ndarray, scales: np.ndarray, features: np.ndarray, places: np.ndarray
) -> Design:
    n = len(rows)
    d = X.shape[1]
    values = np.empty(n * len(features), X.dtype)
    for i in range(n):
        ahead = rows[min(i + ROWS_AHEAD, n - 1)]
        prefetch_run(X, np.intp(ahead) * d, d)
        for j in range(len(features)):
            values[np.uintp(j * n + i)] = X[np.uint32(rows[i]), np.uint32(features[j])] * scales[i]
    return Design(np.arange(len(features) + 1) * n, np.empty(0, np.int32), values)


def _sparse_design(X: Csr, rows: np.ndarray, scales: np.ndarray, features: np.ndarray, places: np.ndarray) -> Design:
    indptr, indices, data = X
    for j in range(len(features)):
        places[features[j]] = j + 1  # zero marks the features that are left out

    # Find the values of the wanted features: each one's position in `rows`, and where it is stored.
    most = 1
    for row in rows:
        most += indptr[row + 1] - indptr[row]
    found = np.empty((most, 2), np.int64)
    n = 0
    for i in range(len(rows)):
        ahead = rows[min(i + ROWS_AHEAD, len(rows) - 1)]
        prefetch(indices, indptr[ahead])
        for at in range(indptr[rows[i]], indptr[rows[i] + 1]):
            found[np.uintp(n), 0] = i
            found[np.uintp(n), 1] = at
            n += places[np.uint32(indices[np.uintp(at)])] > 0

    # Sort them by feature.
    found_features = np.empty(n, np.int32)
    for i in range(n):
        found_features[i] = places[indices[found[i, 1]]] - 1
    order, starts = order_by_class(found_features, len(features))
    design = Design(starts, np.empty(n, np.int32), np.empty(n, data.dtype))
    for place in range(n):
        i, at = found[order[place]]
        design.positions[place] = i
        design.values[place] = data[at] * scales[i]

    for feature in features:
        places[feature] = 0
    return design


# Not strict, since Numba would otherwise ask for the same annotations here as on the bodies.
@overload(_design, strict=False)
def _choose_design(
    X: types.Type, rows: types.Type, scales: types.Type, features: types.Type, places: types.Type
) -> Callable[..., Design]:
    return _dense_design if isinstance(X, types.Array) else _sparse_design


@step
def _feature_times(design: Design, j: int, vector: np.ndarray) -> float:
    """The design's feature j times `vector` (rows,)."""
    start = design.starts[j]
    stop = design.starts[j + 1]
    if not len(design.positions):
        return dot(design.values, start, vector, 0, stop - start)
    product = vector.dtype.type(0)
    for at in range(np.uintp(start), np.uintp(stop)):
        product += design.values[at] * vector[np.uint32(design.positions[at])]
    return product


@step
def _add_feature(design: Design, j: int, scale: float, out: np.ndarray) -> None:
    """Add a multiple of the design's feature j to `out` (rows,)."""
    start = design.starts[j]
    stop = design.starts[j + 1]
    if not len(design.positions):
        add_scaled(out, 0, scale, design.values, start, stop - start)
        return
    for at in range(np.uintp(start), np.uintp(stop)):
        out[np.uint32(design.positions[at])] += design.values[at] * scale


@step
def _soft_threshold(value: float, threshold: float) -> float:
    return math.copysign(max(abs(value) - threshold, 0.0), value)


@step
def _descend_class(design: Design, errors: np.ndarray, entries: Entries, k: int, precision: float) -> None:
    """Sweep class k's entries until a sweep gains less than the share `precision` of all that was gained.

    `errors` (rows,) is kept up to date: the design's transpose times it is the change in the loss's gradient.
    """
    first = entries.offsets[k]
    curvatures = np.empty(entries.offsets[k + 1] - first)
    for j in range(len(curvatures)):
        at = design.starts[j]
        squares = dot(design.values, at, design.values, at, design.starts[j + 1] - at)
        curvatures[j] = entries.shifts[first + j] + squares
    gained = 0.0
    for _ in range(MOST_SWEEPS):
        gain = 0.0
        for j in range(len(curvatures)):
            entry = first + j
            value = entries.values[entry]
            pull = entries.pull[entry] - entries.shifts[entry] * (value - entries.start[entry])
            pull -= _feature_times(design, j, errors)
            new = _soft_threshold(value + pull / curvatures[j], entries.lasso[entry] / curvatures[j])
            if new != value:
                entries.values[entry] = new
                _add_feature(design, j, new - value, errors)
                gain += curvatures[j] * (new - value) ** 2
        gained += gain
        if gain <= precision * gained:
            break


@kernel
def descend_sample(X: RowArrays, n_features: int, sample: ClassPairs, entries: Entries, precision: float) -> None:
    """Lower the quadratic whose Hessian is the sample's, over each class in turn while the others are held still."""
    coupled = len(sample.row_totals) > 0
    row_sums = np.zeros(len(sample.row_totals))  # of value times change of score
    places = np.zeros(n_features, np.int32)
    for k in range(len(sample.starts) - 1):
        features = entries.features[entries.offsets[k] : entries.offsets[k + 1]]
        if not len(features):
            continue
        pairs = sample.order[sample.starts[k] : sample.starts[k + 1]]
        rows = sample.rows[pairs]
        values = sample.values[pairs]
        scales = np.empty_like(values)
        errors = np.zeros_like(values)
        # In a softmax, the moves of earlier classes have already changed this one's gradient.
        for i in range(len(pairs)):
            scales[i] = math.sqrt(max(sample.own[pairs[i]], LEAST_OWN_SHARE * values[i]))
            if coupled and scales[i]:
                errors[i] = -values[i] / sample.row_totals[rows[i]] * row_sums[rows[i]] / scales[i]
        before = errors.copy()
        _descend_class(_design(X, rows, scales, features, places), errors, entries, k, precision)
        for i in range(len(pairs)):
            if coupled and scales[i]:
                row_sums[rows[i]] += values[i] * (errors[i] - before[i]) / scales[i]


@kernel
def descend_matrix(H: np.ndarray, lasso: np.ndarray, pull: np.ndarray, values: np.ndarray) -> None:
    """Lower the quadratic with the symmetric Hessian H. `pull`, minus its gradient, moves along with `values`."""
    for _ in range(MOST_SWEEPS):
        for j in range(len(values)):
            new = _soft_threshold(values[j] + pull[j] / H[j, j], lasso[j] / H[j, j])
            if new != values[j]:
                add_scaled(pull, 0, values[j] - new, H, j * len(H), len(H))
                values[j] = new
