"""The exact minimum over a few nearly collinear weights under an L1 penalty, where coordinate descent would crawl."""

import math

import numpy as np

from .jit import step
from .matmul import add_scaled, dot


@step
def compress(vectors: np.ndarray) -> np.ndarray:
    """A lower triangle whose rows have the inner products of the rows of `vectors`, which are overwritten.

    Gram-Schmidt resolves twice as many digits as a Cholesky factor of those products would.
    """
    m, n = vectors.shape
    L = np.zeros((m, m))
    for i in range(m):
        square = dot(vectors, i * n, vectors, i * n, n) + 1e-300
        L[i, i] = math.sqrt(square)
        for j in range(i + 1, m):
            share = dot(vectors, i * n, vectors, j * n, n) / square
            add_scaled(vectors, j * n, -share, vectors, i * n, n)
            L[j, i] = share * L[i, i]
    return L


@step
def _newton_step(L: np.ndarray, signs: np.ndarray, pull: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """With the Hessian L L', for the weights that have a sign."""
    m = len(L)
    free, move = np.zeros((m, m)), np.zeros(m)
    for i in range(m):
        add_scaled(free, i * m, abs(signs[i]), L, i * m, m)
    T = compress(free)
    for i in range(m):
        if signs[i]:
            move[i] = (pull[i] - lasso[i] * signs[i] - dot(T, i * m, move, 0, i)) / T[i, i]
    for i in range(m - 1, -1, -1):
        move[i] /= T[i, i]
        add_scaled(move, 0, -move[i], T, i * m, i)
    return move


@step
def untangle(L: np.ndarray, weights: np.ndarray, pull: np.ndarray, lasso: np.ndarray) -> float:
    """Move `weights` to the minimum, given the Hessian L L' and minus the smooth gradient. Returns the move's square.

    An active-set method: a weight leaves where a step takes it to zero, and joins where its pull exceeds its penalty.
    """
    m, gain = len(L), 0.0
    signs = np.sign(weights)
    for _ in range(3 * m):
        move, length, leaving = _newton_step(L, signs, pull, lasso), 1.0, -1
        for i in range(m):
            if (weights[i] + length * move[i]) * signs[i] < 0:
                length, leaving = -weights[i] / move[i], i
        image = np.zeros(m)
        for i in range(m):
            weights[i] += length * move[i]
            add_scaled(image, 0, length * move[i], L, i * m, m)
        gain += dot(image, 0, image, 0, m)
        joining, excess = -1, 0.0
        for i in range(m):
            pull[i] -= dot(L, i * m, image, 0, m)
            if not signs[i] and abs(pull[i]) - lasso[i] > excess:
                joining, excess = i, abs(pull[i]) - lasso[i]
        if leaving >= 0:
            weights[leaving] = signs[leaving] = 0
        elif joining >= 0:
            signs[joining] = math.copysign(1.0, pull[joining])
        else:
            break
    return gain
