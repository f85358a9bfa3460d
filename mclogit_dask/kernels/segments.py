"""Arithmetic on flat vectors of coefficients, in which class k has the entries `offsets[k]:offsets[k + 1]`."""

from typing import NamedTuple

import numpy as np

from .jit import kernel
from .matmul import add_scaled, dot
from .simd import lanes, load, maximum, store, total, zeros

# Centring may leave a feature this share of its curvature, and no less, lest rounding be inverted.
LEAST_CENTRED_SHARE = 1e-3


class EntryIndex(NamedTuple):
    """Which coefficients a flat vector holds: class k's are those of `features[offsets[k]:offsets[k + 1]]`."""

    features: np.ndarray
    offsets: np.ndarray


@kernel
def dots(offsets: np.ndarray, sums: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """Fill `sums` (classes,) with each class's inner product of `a` and `b`."""
    for k in range(len(sums)):
        sums[k] = dot(a, offsets[k], b, offsets[k], offsets[k + 1] - offsets[k])


@kernel
def advance(
    offsets: np.ndarray, scales: np.ndarray, a: np.ndarray, da: np.ndarray, b: np.ndarray, db: np.ndarray
) -> None:
    """a += scales * da, and b -= scales * db, for the classes whose scale is not zero."""
    for k in range(len(scales)):
        if scales[k]:
            length = offsets[k + 1] - offsets[k]
            add_scaled(a, offsets[k], scales[k], da, offsets[k], length)
            add_scaled(b, offsets[k], -scales[k], db, offsets[k], length)


@kernel
def scale_and_add(offsets: np.ndarray, scales: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """a = scales * a + b, with one scale for each class."""
    zero = zeros(a, 1)
    for k in range(len(scales)):
        stop = offsets[k + 1]
        for at in range(offsets[k], stop, lanes(zero)):
            store(a, at, stop - at, load(a, at, stop - at, zero) * scales[k] + load(b, at, stop - at, zero))


@kernel
def eliminate_pivots(
    offsets: np.ndarray,
    pivots: np.ndarray,
    diagonal: np.ndarray,
    crossed: np.ndarray,
    inverses: np.ndarray,
    means: np.ndarray,
) -> None:
    """Fill `inverses` and `means` for `solve_with_pivots`, from the Hessian's diagonal and its rows at the `pivots`.

    With the intercept as the pivot, this centres the features on each class's own rows. It costs no more than
    the plain diagonal, and removes a class's largest and smallest eigenvalues.
    """
    zero = zeros(diagonal, 1)
    for k in range(len(pivots)):
        stop = offsets[k + 1]
        inverse = 1 / diagonal[pivots[k]]
        for at in range(offsets[k], stop, lanes(zero)):
            whole = load(diagonal, at, stop - at, zero + 1)
            cross = load(crossed, at, stop - at, zero)
            centred = maximum(whole - cross * inverse * cross, whole * LEAST_CENTRED_SHARE)
            store(inverses, at, stop - at, 1 / centred)
            store(means, at, stop - at, cross * inverse)
        inverses[pivots[k]] = inverse
        means[pivots[k]] = 0


@kernel
def solve_with_pivots(
    offsets: np.ndarray,
    pivots: np.ndarray,
    inverses: np.ndarray,
    means: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Solve for `vector` with the diagonal of the centred features, as `eliminate_pivots` has prepared it.

    `pivots` has each class's pivot entry. The other arrays have one value for each entry.
    """
    zero = zeros(vector, 1)
    for k in range(len(pivots)):
        stop = offsets[k + 1]
        at_pivot = vector[pivots[k]]
        sums = zero
        for at in range(offsets[k], stop, lanes(zero)):
            mean = load(means, at, stop - at, zero)
            solution = (load(vector, at, stop - at, zero) - mean * at_pivot) * load(inverses, at, stop - at, zero)
            store(out, at, stop - at, solution)
            sums += mean * solution
        out[pivots[k]] -= total(sums)


@kernel
def gather_entries(first: int, features: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Copy the entries from `matrix` (features, classes), for the classes from `first` on."""
    for k in range(len(offsets) - 1):
        for entry in range(np.uintp(offsets[k]), np.uintp(offsets[k + 1])):
            out[entry] = matrix[np.uint32(features[entry]), np.uintp(first + k)]


@kernel
def scatter_entries(
    first: int, features: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, values: np.ndarray
) -> None:
    """The inverse of `gather_entries`."""
    for k in range(len(offsets) - 1):
        for entry in range(np.uintp(offsets[k]), np.uintp(offsets[k + 1])):
            matrix[np.uint32(features[entry]), np.uintp(first + k)] = values[entry]


@kernel
def fill_shifts(
    features: np.ndarray,
    offsets: np.ndarray,
    ridge: np.ndarray,
    mean_squares: np.ndarray,
    damping: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """Set each entry's shift to its feature's ridge, plus its class's damping times its feature's mean square."""
    for k in range(len(damping)):
        for entry in range(np.uintp(offsets[k]), np.uintp(offsets[k + 1])):
            feature = np.uint32(features[entry])
            shifts[entry] = ridge[feature] + damping[k] * mean_squares[feature]


@kernel
def locate_entries(features: np.ndarray, offsets: np.ndarray, n_features: int, sought: np.ndarray) -> np.ndarray:
    """The entry of each feature in `sought` (classes, m), or -1 where the class has none or the feature is -1."""
    entry_of = np.full(n_features + 1, -1)  # the extra place answers for the feature -1
    entries = np.empty(sought.shape, np.int64)
    for k in range(len(sought)):
        for entry in range(offsets[k], offsets[k + 1]):
            entry_of[features[entry]] = entry
        for i in range(sought.shape[1]):
            entries[k, i] = entry_of[sought[k, i]]
        for entry in range(offsets[k], offsets[k + 1]):
            entry_of[features[entry]] = -1
    return entries


@kernel
def nonzero_entries(a: np.ndarray, b: np.ndarray) -> EntryIndex:
    """The entries where either matrix (features, classes) is not zero. Each class ends on the last feature."""
    n_features, n_classes = a.shape
    offsets = np.zeros(n_classes + 2, np.int64)  # counted as in `pairs.order_by_class`
    in_use = np.zeros(n_features, np.bool_)
    for j in range(n_features):
        count = 0
        for k in range(n_classes):
            is_entry = (a[j, k] != 0) | (b[j, k] != 0) | (j == n_features - 1)
            offsets[k + 2] += is_entry
            count += is_entry
        in_use[j] = count > 0
    for k in range(n_classes):
        offsets[k + 2] += offsets[k + 1]
    features = np.empty(offsets[-1], np.int32)
    for used in np.flatnonzero(in_use):
        for k in range(n_classes):
            if a[used, k] != 0 or b[used, k] != 0 or used == n_features - 1:
                features[offsets[k + 1]] = used
                offsets[k + 1] += 1
    return EntryIndex(features, offsets[:-1])


@kernel
def take_columns(matrix: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """out = matrix[:, columns], in a fraction of NumPy's time."""
    for j in range(len(matrix)):
        for k in range(len(columns)):
            out[j, k] = matrix[j, np.uintp(columns[k])]


@kernel
def put_columns(matrix: np.ndarray, columns: np.ndarray, new: np.ndarray) -> None:
    """matrix[:, columns] = new"""
    for j in range(len(matrix)):
        for k in range(len(columns)):
            matrix[j, np.uintp(columns[k])] = new[j, k]
