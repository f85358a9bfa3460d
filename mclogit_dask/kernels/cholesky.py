"""Each class's own d × d block of the Hessian, built from its sampled rows and factorised."""

import math

import numpy as np

from .jit import kernel, step
from .matmul import PANEL_DEPTH, add_scaled, dot, matmul
from .simd import lanes, load, prefetch, store, zeros


@step
def _factorise(H: np.ndarray, U: np.ndarray) -> None:
    """Upper-triangular U with U'U = H, from H's lower triangle."""
    d, zero = len(H), zeros(H, 4)
    # Rounding may eat a tiny pivot. Raising it only makes the factor a rougher preconditioner.
    least = 1e-6 if H.itemsize == 4 else 1e-14
    for i in range(d):
        for j in range(i, d):
            U[i, j] = H[j, i]
    for i in range(d):
        for j in range(i, d, lanes(zero)):
            sums = load(U, i * d + j, d - j, zero)
            for k in range(i):
                sums -= load(U, k * d + j, d - j, zero) * U[k, i]
            store(U, i * d + j, d - j, sums)
        U[i, i] = max(U[i, i], least * H[i, i])
        scale = 1 / math.sqrt(U[i, i])
        for j in range(i, d, lanes(zero)):
            store(U, i * d + j, d - j, load(U, i * d + j, d - j, zero) * scale)


@kernel
def factorise_blocks(
    X: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    shifts: np.ndarray,
    free: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Factorise sum(value * x x') + diag(shifts[c]) over `starts[c]:starts[c + 1]`, among `free` features."""
    d, zero = X.shape[1], zeros(X, 1)
    H, gathered = np.empty((d, d), X.dtype), np.empty((PANEL_DEPTH, d), X.dtype)
    for column in range(len(factors)):
        H.fill(0)
        for first in range(starts[column], starts[column + 1], PANEL_DEPTH):
            count = min(PANEL_DEPTH, starts[column + 1] - first)
            for i in range(count):
                at, scale = np.intp(rows[first + i]) * d, math.sqrt(values[first + i])
                ahead = np.intp(rows[min(first + i + 4, len(rows) - 1)]) * d
                for j in range(0, d, lanes(zero)):
                    prefetch(X, ahead + j)
                    store(gathered, i * d + j, d - j, load(X, at + j, d - j, zero) * scale)
            matmul(gathered[:count].T, gathered[:count], H, True, True)
        for i in range(d):
            H[i, i] += shifts[column, i]
            if not free[column, i]:
                for j in range(d):
                    H[i, j] = H[j, i] = i == j
        _factorise(H, factors[column])


@kernel
def solve_blocks(factors: np.ndarray, V: np.ndarray) -> None:
    """Overwrite each row of V (width, d) with its solution under its own factor."""
    d = V.shape[1]
    for column in range(len(V)):
        U, base = factors[column], column * d
        for i in range(d):
            V[column, i] /= U[i, i]
            add_scaled(V, base + i + 1, -V[column, i], U, i * d + i + 1, d - i - 1)
        for i in range(d - 1, -1, -1):
            V[column, i] = (V[column, i] - dot(U, i * d + i + 1, V, base + i + 1, d - i - 1)) / U[i, i]
