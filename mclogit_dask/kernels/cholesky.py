"""Each class's own m × m block of the Hessian, built from its pairs and factorised.

A factor is (m + 1, stride), its rows padded to whole cache lines. It holds H = U' diag(D) U as the part of
the unit triangle U above the diagonal, and then a row of 1 / D. Zeros fill each row's first vector, so that
the solves work on aligned vectors only. Class k's factor is `factors[slots[k]]`.

The blocks are too small for LAPACK to do well. These are milliseconds for all classes, in float32 on one core, beside
OpenBLAS called from Numba (syrk and potrf to build, two trsv to solve). Batched NumPy built them 2 to 4 times slower.

    classes     m   pairs each   build: here  OpenBLAS   solve: here  OpenBLAS
       1000    17          200           4.2       6.2          0.21      0.36
       1000    65          450            40        51           1.0       2.3
        500   129          800            76        92           1.4       4.2
        100   257         1500            83        91           0.9       1.9
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import kernel, step
from .matmul import PANEL_DEPTH, aligned_buffer, matmul
from .simd import lanes, load, prefetch, store, total, where, zeros
from .sparse_pairs import PairsByClass, row_at

# Rounding may eat a pivot that is under this many units in the last place of its diagonal entry. It is then
# raised well above that noise, which keeps the factor bounded, if rougher.
NOISY_PIVOT = 16
RAISED_PIVOT = 1600
ROWS_AHEAD = 8  # between asking for a row of X and using it


class DensePairsByClass(NamedTuple):
    """Class k has the pairs `order[starts[k]:starts[k + 1]]`."""

    starts: np.ndarray
    order: np.ndarray
    rows: np.ndarray  # of each pair
    own: np.ndarray  # each pair's curvature within its class


@step
def _factorise(H: np.ndarray, shifts: np.ndarray, U: np.ndarray) -> None:
    """Write the factor of H + diag(shifts) to U, a row at a time. An infinite shift leaves that feature out.

    H is (m, m), and only its lower triangle is read. Its diagonal is overwritten with D.
    """
    m = len(H)
    stride = U.shape[1]
    zero = zeros(H, 1)
    wide = zeros(H, 4)
    n = lanes(zero)
    precision = np.finfo(H.dtype).eps
    margin = (NOISY_PIVOT + m) * precision  # with less, the errors of a singular block can grow without bound
    scaled = np.empty(m, H.dtype)  # column i of U, times D
    column_numbers = aligned_buffer(stride, H)
    for j in range(stride):
        column_numbers[j] = j
    for i in range(m):
        first = i // n * n  # where the vector that holds the diagonal starts
        base = i * stride
        H[i, i] += shifts[i] + H[i, i] * margin

        # Row i of H, less what the rows above account for.
        for j in range(first, stride):
            U[i, j] = H[j, i] if j < m else 0
        for k in range(i):
            scaled[k] = U[k, i] * H[k, k]
        for j in range(first, stride, lanes(wide)):
            sums = load(U, base + j, stride - j, wide)
            for k in range(i):
                sums -= load(U, k * stride + j, stride - j, wide) * scaled[k]
            store(U, base + j, stride - j, sums)

        # Divide it by its pivot.
        is_sound = U[i, i] > NOISY_PIVOT * precision * H[i, i]
        pivot = U[i, i] if is_sound else RAISED_PIVOT * precision * H[i, i]
        H[i, i] = pivot if pivot < np.inf else 0
        inverse = 1 / pivot
        U[m, i] = inverse
        for j in range(first, stride, n):
            above_diagonal = load(column_numbers, j, n, zero) > i
            store(U, base + j, n, where(above_diagonal, load(U, base + j, n, zero) * inverse, zero))
    for j in range(m, stride):
        U[m, j] = 0


@kernel
def factorise_dense_blocks(
    X: np.ndarray, pairs: DensePairsByClass, shifts: np.ndarray, slots: np.ndarray, factors: np.ndarray
) -> None:
    """For each class k, factorise sum(own * x x') over its pairs, plus diag(shifts[k]). `shifts` is (classes, d)."""
    d = X.shape[1]
    zero = zeros(X, 1)
    H = np.empty((d, d), X.dtype)
    panel = np.empty((PANEL_DEPTH, d), X.dtype)  # rows, times the roots of their curvature
    for k in range(len(slots)):
        H.fill(0)
        their_pairs = pairs.order[pairs.starts[k] : pairs.starts[k + 1]]
        their_rows = pairs.rows[their_pairs]
        their_own = pairs.own[their_pairs]
        for first in range(0, len(their_rows), PANEL_DEPTH):
            count = min(PANEL_DEPTH, len(their_rows) - first)
            for i in range(count):
                at = np.intp(their_rows[first + i]) * d
                ahead = np.intp(their_rows[min(first + i + ROWS_AHEAD, len(their_rows) - 1)]) * d
                scale = math.sqrt(their_own[first + i])
                for j in range(0, d, lanes(zero)):
                    prefetch(X, ahead + j)
                    store(panel, i * d + j, d - j, load(X, at + j, d - j, zero) * scale)
            matmul(panel[:count].T, panel[:count], H, True, True)
        _factorise(H, shifts[k], factors[slots[k]])


@kernel
def factorise_sparse_blocks(
    pairs: PairsByClass,
    own: np.ndarray,
    features: np.ndarray,
    shifts: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
) -> None:
    """The same for sparse rows, over each class's own `features` (classes, m), which are padded with -1."""
    m = features.shape[1]
    H = np.empty((m, m), pairs.data.dtype)
    position_of = np.full(pairs.n_features + 1, -1, np.int32)
    positions = np.empty(m + 1, np.uint32)  # in the block, of one row's values
    values = np.empty(m + 1, pairs.data.dtype)
    for k in range(len(slots)):
        H.fill(0)
        for i in range(m):
            position_of[features[k, i]] = i
        for place in range(pairs.starts[k], pairs.starts[k + 1]):
            n = 0
            for at in row_at(pairs, place):
                positions[n] = position_of[pairs.indices[at]]
                values[n] = pairs.data[at]
                n += position_of[pairs.indices[at]] >= 0
            for a in range(n):
                weighted = own[pairs.order[place]] * values[a]
                for b in range(a + 1):
                    H[positions[a], positions[b]] += weighted * values[b]
        # A row's features come in any order, so their products fell on both sides of the diagonal.
        for i in range(m):
            for j in range(i):
                H[i, j] += H[j, i]
        for i in range(m):
            position_of[features[k, i]] = -1
        _factorise(H, shifts[k], factors[slots[k]])


@step
def _solve(factors: np.ndarray, slot: int, v: np.ndarray) -> None:
    """Overwrite `v` (stride,) with the solution of U' diag(D) U x = v."""
    m = factors.shape[1] - 1
    stride = len(v)
    zero = zeros(v, 1)
    n = lanes(zero)
    size = factors[0].size
    U = slot * size  # the factor's flat position; the next one is prefetched

    # Forward substitution with U', and division by D.
    for i in range(m):
        value = v[i]
        for j in range(i // n * n, stride, n):
            store(v, j, n, load(v, j, n, zero) - load(factors, U + i * stride + j, n, zero) * value)
    for j in range(0, stride, n):
        store(v, j, n, load(v, j, n, zero) * load(factors, U + m * stride + j, n, zero))

    # Back substitution with U. `near` sums the vector that holds the diagonal, and `far` those after it.
    for i in range(m - 1, -1, -1):
        first = i // n * n
        far = zero
        near = v.dtype.type(0)
        for j in range(first + n, stride, n):
            prefetch(factors, U + size + i * stride + j)
            far += load(v, j, n, zero) * load(factors, U + i * stride + j, n, zero)
        prefetch(factors, U + size + i * stride + first)
        # Values just written are read singly: a vector load would wait for them to reach the cache.
        for j in range(min(first + n, m) - 1, i, -1):
            near += v[np.uintp(j)] * factors[slot, i, np.uintp(j)]
        v[i] -= total(far) + near


@kernel
def solve_blocks(
    factors: np.ndarray, slots: np.ndarray, entries: np.ndarray, wanted: np.ndarray, vector: np.ndarray, out: np.ndarray
) -> None:
    """Solve each wanted class's block for its `entries` (classes, m) of `vector`. An entry of -1 is left out."""
    v = aligned_buffer(factors.shape[2], vector)
    for k in np.flatnonzero(wanted):
        v.fill(0)
        for i in range(entries.shape[1]):
            if entries[k, i] >= 0:
                v[i] = vector[np.uintp(entries[k, i])]
        _solve(factors, slots[k], v)
        for i in range(entries.shape[1]):
            if entries[k, i] >= 0:
                out[np.uintp(entries[k, i])] = v[i]
