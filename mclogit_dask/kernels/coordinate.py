"""Coordinate descent on the sampled quadratic model of an L1 problem, one column of weights at a time."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .jit import kernel, step
from .matmul import add_scaled, dot, prefetch_run
from .simd import prefetch
from .tangles import compress, untangle

MOST_SWEEPS = 1000
WEIGHT, PULL, SHIFT, LASSO, STEP = range(5)  # the columns of `entries`


@kernel
def nonzero_entries(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(features, offsets): column c is non-zero in rows `features[offsets[c]:offsets[c + 1]]`."""
    d, width = matrix.shape
    offsets = np.zeros(width + 2, np.int64)
    for j in range(d):
        for column in range(width):
            offsets[column + 2] += matrix[j, column] != 0
    for column in range(width):
        offsets[column + 2] += offsets[column + 1]
    features = np.empty(offsets[-1], np.int32)
    for j in range(d):
        for column in range(width):
            if matrix[j, column] != 0:
                features[offsets[column + 1]] = j
                offsets[column + 1] += 1
    return features, offsets[:-1]


def _transpose(X: Any, rows: np.ndarray, scales: np.ndarray, features: np.ndarray, places: np.ndarray) -> Any:
    """Compiled only: the scaled `rows` and `features` of X by feature, as (starts, positions, values).

    X is a dense array, which needs no positions, or the arrays of a CSR matrix. `places` is scratch, all zero.
    """


@overload(_transpose)
def _choose_transpose(X: Any, rows: Any, scales: Any, features: Any, places: Any) -> Any:
    def dense(X: Any, rows: Any, scales: Any, features: Any, places: Any) -> Any:
        n, d = len(rows), X.shape[1]
        starts, values = np.empty(len(features) + 2, np.int64), np.empty(n * len(features), X.dtype)
        for j in range(len(starts)):
            starts[j] = j * n
        for i in range(n):
            prefetch_run(X, np.intp(rows[min(i + 8, n - 1)]) * d, d)
            for j in range(len(features)):
                values[np.uintp(j * n + i)] = X[np.uint32(rows[i]), np.uint32(features[j])] * scales[i]
        return starts, np.empty(0, np.int32), values

    def sparse(X: Any, rows: Any, scales: Any, features: Any, places: Any) -> Any:
        (indptr, indices, data), most = X, 1
        for j in range(len(features)):
            places[features[j]] = j + 1
        for row in rows:
            most += indptr[row + 1] - indptr[row]
        found, n = np.empty((most, 2), np.int64), 0
        for i in range(len(rows)):
            prefetch(indices, indptr[rows[min(i + 8, len(rows) - 1)]])
            for at in range(indptr[rows[i]], indptr[rows[i] + 1]):
                found[np.uintp(n), 0], found[np.uintp(n), 1] = i, at
                n += places[np.uint32(indices[np.uintp(at)])] > 0
        starts, positions, values = (
            np.zeros(len(features) + 2, np.int64),
            np.empty(n, np.int32),
            np.empty(n, data.dtype),
        )
        for k in range(n):
            starts[places[indices[found[k, 1]]] + 1] += 1
        for j in range(len(features)):
            starts[j + 2] += starts[j + 1]
        for k in range(n):
            i, at = found[k, 0], found[k, 1]
            place = places[indices[at]]
            positions[starts[place]], values[starts[place]] = i, data[at] * scales[i]
            starts[place] += 1
        for feature in features:
            places[feature] = 0
        return starts, positions, values

    return dense if isinstance(X, types.Array) else sparse


@step
def _pull(design: Any, errors: np.ndarray, entries: np.ndarray, j: int) -> float:
    """Minus the smooth part of the model's gradient."""
    (starts, positions, values), sums = design, errors.dtype.type(0)
    for at in range(np.uintp(starts[j]), np.uintp(starts[j + (len(positions) > 0)])):
        sums += values[at] * errors[np.uint32(positions[at])]
    sums += dot(values, starts[j], errors, 0, starts[j + (len(positions) == 0)] - starts[j])
    return entries[j, PULL] - entries[j, SHIFT] * np.float64(entries[j, STEP]) - sums


@step
def _add_feature(design: Any, j: int, scale: float, out: np.ndarray) -> None:
    starts, positions, values = design
    for at in range(np.uintp(starts[j]), np.uintp(starts[j + (len(positions) > 0 and scale != 0)])):
        out[np.uint32(positions[at])] += values[at] * scale
    add_scaled(out, 0, scale, values, starts[j], starts[j + (len(positions) == 0 and scale != 0)] - starts[j])


@step
def _move(design: Any, errors: np.ndarray, entries: np.ndarray, j: int, weight: float) -> float:
    """Make entry j's step lead to `weight`, and return by how much it changed."""
    before = entries[j, STEP]
    entries[j, STEP] = weight - entries[j, WEIGHT]
    _add_feature(design, j, entries[j, STEP] - before, errors)
    return entries[j, STEP] - before


@step
def _tangle(design: Any, n: int, entries: np.ndarray, members: np.ndarray) -> np.ndarray:
    """A factor of these entries' Hessian."""
    vectors = np.zeros((len(members), n + len(members)))
    for i, j in enumerate(members):
        _add_feature(design, j, 1.0, vectors[i])
        vectors[i, n + i] = math.sqrt(entries[j, SHIFT])
    return compress(vectors)


@step
def _move_together(design: Any, errors: np.ndarray, entries: np.ndarray, members: np.ndarray, L: np.ndarray) -> float:
    weights, pull, lasso = np.empty(len(members)), np.empty(len(members)), np.empty(len(members))
    for i, j in enumerate(members):
        weights[i], lasso[i] = entries[j, WEIGHT] + entries[j, STEP], entries[j, LASSO]
        pull[i] = _pull(design, errors, entries, j)
    gain = untangle(L, weights, pull, lasso)
    for i, j in enumerate(members):
        _move(design, errors, entries, j, weights[i])
    return gain


@step
def _descend(
    design: Any, errors: np.ndarray, entries: np.ndarray, tangled: Any, first: int, precision: float, negligible: float
) -> float:
    """Sweep one column's entries until a sweep gains little; returns twice the model's decrease, about."""
    starts, _, values = design
    curvatures, gained, every = np.empty(len(entries)), 0.0, True
    for j in range(len(entries)):
        curvatures[j] = entries[j, SHIFT] + dot(values, starts[j], values, starts[j], starts[j + 1] - starts[j])
    if tangled is not None:
        members = np.nonzero(tangled[first : first + len(entries)])[0]
        L = _tangle(design, len(errors), entries, members)
    for _ in range(MOST_SWEEPS):
        gain = 0.0
        if tangled is not None:
            gain = _move_together(design, errors, entries, members, L)
        for j in range(len(entries)):
            weight = np.float64(entries[j, WEIGHT]) + entries[j, STEP]
            if weight or every:
                free = weight + _pull(design, errors, entries, j) / curvatures[j]
                shrunk = math.copysign(max(abs(free) - entries[j, LASSO] / curvatures[j], 0.0), free)
                gain += curvatures[j] * _move(design, errors, entries, j, shrunk) ** 2
        gained += gain
        settled = gain <= precision * max(gained, negligible)
        if settled and every:
            break
        every = settled  # between full sweeps, only the weights that are not zero
    return gained


@kernel
def sweep_columns(
    X: Any,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
    starts: np.ndarray,
    coupling: tuple[np.ndarray, np.ndarray, np.ndarray],
    features: np.ndarray,
    offsets: np.ndarray,
    n_features: int,
    entries: np.ndarray,
    tangled: np.ndarray | None,
    precision: float,
    negligible: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Minimise the model over each column in turn, the others held still.

    `pairs` is (rows, values, own curvatures) in column order. `coupling` is each pair's score under the step so
    far, and each row's sum of values and of values times scores; those two are empty for independent columns.
    `entries` has a row per active weight: the weight, minus the smooth gradient, ridge plus damping, lasso, step.
    `tangled` marks those that must move together, if any; they need float64.
    """
    (rows, values, own), (scores, totals, sums) = pairs, coupling
    places = np.zeros(n_features, np.int32)
    for column in range(len(gains)):
        first, n = starts[column], starts[column + 1] - starts[column]
        scales, errors, before = (np.empty(n, values.dtype), np.empty(n, values.dtype), np.empty(n, values.dtype))
        for i in range(n):
            pair, row = first + i, rows[first + i]
            scales[i] = math.sqrt(own[pair] + 1e-7 * values[pair] + 1e-30)
            mean = sums[row] / totals[row] if len(totals) else 0.0
            errors[i] = before[i] = values[pair] * (scores[pair] - mean) / scales[i]
        low, high = offsets[column], offsets[column + 1]
        design = _transpose(X, rows[first : first + n], scales, features[low:high], places)
        gains[column] = _descend(design, errors, entries[low:high], tangled, low, precision, negligible[column])
        for i in range(n):
            change = (errors[i] - before[i]) / scales[i]
            scores[first + i] += change
            if len(totals):
                sums[rows[first + i]] += values[first + i] * change
