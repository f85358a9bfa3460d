"""Each class's own d × d block of the Hessian, built from its sampled rows and factorised.

A factor is (d + 1, stride), its rows padded to whole cache lines. It holds H = U' diag(D) U as the part of
the unit triangle U above the diagonal, and then a row of 1 / D. Zeros fill each row's first vector, so that
the solves work on aligned vectors only.
"""

import math

import numpy as np

from .jit import kernel, step
from .matmul import PANEL_DEPTH, aligned_buffer, matmul
from .simd import lanes, load, prefetch, store, total, where, zeros


@step
def _factorise(H: np.ndarray, U: np.ndarray, numbers: np.ndarray, scaled: np.ndarray) -> None:
    """From H's lower triangle. `numbers` is 0, 1, 2, ..., and `scaled` is scratch."""
    (d, stride), zero, wide = (len(H), U.shape[1]), zeros(H, 1), zeros(H, 4)
    n = lanes(zero)
    # Rounding may eat a tiny pivot. Raising it well above that noise keeps the factor bounded, if rougher.
    least = 1e-6 if H.itemsize == 4 else 1e-14
    for i in range(d):
        first, base = i // n * n, i * stride
        for j in range(first, stride):
            U[i, j] = H[j, i] if j < d else 0
        for k in range(i):
            scaled[k] = U[k, i] * H[k, k]
        for j in range(first, stride, lanes(wide)):
            sums = load(U, base + j, stride - j, wide)
            for k in range(i):
                sums -= load(U, k * stride + j, stride - j, wide) * scaled[k]
            store(U, base + j, stride - j, sums)
        H[i, i] = U[i, i] if U[i, i] > least * H[i, i] else 100 * least * H[i, i]
        U[d, i] = inverse = 1 / H[i, i]
        for j in range(first, stride, n):
            store(U, base + j, n, where(load(numbers, j, n, zero) > i, load(U, base + j, n, zero) * inverse, zero))
    for j in range(d, stride):
        U[d, j] = 0


@kernel
def factorise_blocks(
    X: np.ndarray, rows: np.ndarray, values: np.ndarray, starts: np.ndarray, shifts: np.ndarray, factors: np.ndarray
) -> None:
    """Factorise sum(value * x x') + diag(shifts[c]) over `starts[c]:starts[c + 1]`."""
    d, zero = X.shape[1], zeros(X, 1)
    H, gathered = np.empty((d, d), X.dtype), np.empty((PANEL_DEPTH, d), X.dtype)
    numbers, scaled = aligned_buffer(factors.shape[2], X), np.empty(d, X.dtype)
    for j in range(len(numbers)):
        numbers[j] = j
    for column in range(len(factors)):
        H.fill(0)
        for first in range(starts[column], starts[column + 1], PANEL_DEPTH):
            count = min(PANEL_DEPTH, starts[column + 1] - first)
            for i in range(count):
                at, scale = np.intp(rows[first + i]) * d, math.sqrt(values[first + i])
                ahead = np.intp(rows[min(first + i + 8, len(rows) - 1)]) * d
                for j in range(0, d, lanes(zero)):
                    prefetch(X, ahead + j)
                    store(gathered, i * d + j, d - j, load(X, at + j, d - j, zero) * scale)
            matmul(gathered[:count].T, gathered[:count], H, True, True)
        for i in range(d):
            H[i, i] += shifts[column, i]
        _factorise(H, factors[column], numbers, scaled)


@kernel
def solve_blocks(factors: np.ndarray, V: np.ndarray) -> None:
    """Overwrite each row of V (width, stride) with its solution under its own factor."""
    d, stride, zero = factors.shape[1] - 1, V.shape[1], zeros(V, 1)
    n, size = lanes(zero), factors[0].size
    for column in range(len(V)):
        U, base = column * size, column * stride
        for i in range(d):
            value = V[column, i]
            for j in range(i // n * n, stride, n):
                store(V, base + j, n, load(V, base + j, n, zero) - load(factors, U + i * stride + j, n, zero) * value)
        for j in range(0, stride, n):
            store(V, base + j, n, load(V, base + j, n, zero) * load(factors, U + d * stride + j, n, zero))
        for i in range(d - 1, -1, -1):
            first, sums, near = i // n * n, zero, V.dtype.type(0)
            for j in range(first + n, stride, n):
                prefetch(factors, U + size + i * stride + j)
                sums += load(V, base + j, n, zero) * load(factors, U + i * stride + j, n, zero)
            prefetch(factors, U + size + i * stride + first)
            # Values just written are read singly: a vector load would wait for them to reach the cache.
            for j in range(min(first + n, d) - 1, i, -1):
                near += V[column, np.uintp(j)] * factors[column, i, np.uintp(j)]
            V[column, i] -= total(sums) + near
