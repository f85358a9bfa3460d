"""Vector arithmetic by segments: column c owns `offsets[c]:offsets[c + 1]` of a flat vector."""

import numpy as np

from .jit import kernel
from .matmul import add_scaled, dot
from .simd import lanes, load, maximum, store, total, zeros


@kernel
def dots(offsets: np.ndarray, sums: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for column in range(len(sums)):
        sums[column] = dot(a, offsets[column], b, offsets[column], offsets[column + 1] - offsets[column])


@kernel
def advance(
    offsets: np.ndarray, scales: np.ndarray, a: np.ndarray, da: np.ndarray, b: np.ndarray, db: np.ndarray
) -> None:
    """a += scales * da, and b -= scales * db"""
    for column in range(len(scales)):
        at, length = offsets[column], offsets[column + 1] - offsets[column]
        add_scaled(a, at, scales[column], da, at, length)
        add_scaled(b, at, -scales[column], db, at, length)


@kernel
def scale_and_add(offsets: np.ndarray, scales: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """a = scales * a + b"""
    zero = zeros(a, 1)
    for column in range(len(scales)):
        stop = offsets[column + 1]
        for at in range(offsets[column], stop, lanes(zero)):
            store(a, at, stop - at, load(a, at, stop - at, zero) * scales[column] + load(b, at, stop - at, zero))


@kernel
def eliminate_pivots(offsets: np.ndarray, pivot: int, diagonal: np.ndarray, crossed: np.ndarray) -> None:
    """Prepare `solve_with_pivots`, in place, from the Hessian's diagonal and its row for each segment's `pivot`.

    With the intercept as the pivot, this centres the features on each class's own rows. It costs no more than
    the plain diagonal, and removes a class's largest and smallest eigenvalues.
    """
    zero = zeros(diagonal, 1)
    for column in range(len(offsets) - 1):
        place, stop = offsets[column] + pivot, offsets[column + 1]
        crossed[place], inverse = 0, 1 / diagonal[place]
        for at in range(offsets[column], stop, lanes(zero)):
            whole, cross = load(diagonal, at, stop - at, zero + 1), load(crossed, at, stop - at, zero)
            store(diagonal, at, stop - at, 1 / maximum(whole - cross * inverse * cross, whole * 1e-3))
            store(crossed, at, stop - at, cross * inverse)


@kernel
def solve_with_pivots(
    offsets: np.ndarray, pivot: int, inverses: np.ndarray, means: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    zero = zeros(vector, 1)
    for column in range(len(offsets) - 1):
        place, stop, sums = offsets[column] + pivot, offsets[column + 1], zero
        value = vector[place]
        for at in range(offsets[column], stop, lanes(zero)):
            mean = load(means, at, stop - at, zero)
            solution = (load(vector, at, stop - at, zero) - mean * value) * load(inverses, at, stop - at, zero)
            store(out, at, stop - at, solution)
            sums += mean * solution
        out[place] -= total(sums)


@kernel
def gather(first: int, features: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Copy the listed features of each column of `matrix` (d, width), from column `first` on."""
    for column in range(len(offsets) - 1):
        for entry in range(np.uintp(offsets[column]), np.uintp(offsets[column + 1])):
            out[entry] = matrix[np.uint32(features[entry]), np.uintp(first + column)]


@kernel
def scatter(first: int, features: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, values: np.ndarray) -> None:
    for column in range(len(offsets) - 1):
        for entry in range(np.uintp(offsets[column]), np.uintp(offsets[column + 1])):
            matrix[np.uint32(features[entry]), np.uintp(first + column)] = values[entry]


@kernel
def add_shifts(
    first: int,
    features: np.ndarray,
    offsets: np.ndarray,
    ridge: np.ndarray,
    metric: np.ndarray,
    damping: np.ndarray,
    shifts: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Set each entry's shift to ridge + damping * metric, and add it to the diagonal."""
    for column in range(len(offsets) - 1):
        for entry in range(np.uintp(offsets[column]), np.uintp(offsets[column + 1])):
            feature = np.uint32(features[entry])
            shifts[entry] = ridge[feature] + damping[first + column] * metric[feature]
            diagonal[entry] += shifts[entry]
