"""Rows times coefficients, and the transpose, in the shapes that a general matrix product serves badly.

That is CSR rows, a single column of coefficients, and single (row, class) pairs.
"""

import numpy as np

from .jit import kernel
from .matmul import STRIP_REGISTERS, add_scaled, dot
from .simd import lanes, load, prefetch, store, zeros

LOOKAHEAD = 12  # non-zeros between asking for a row of coefficients and using it


@kernel
def dense_times_vector(X: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    """out = X @ w, where w is (features, 1) and `out` is (rows, 1)."""
    d = X.shape[1]
    for row in range(len(X)):
        out[row, 0] = dot(X, row * d, w, 0, d)


@kernel
def add_vector_times_dense(X: np.ndarray, r: np.ndarray, g: np.ndarray) -> None:
    """g += X.T @ r, where r is (rows, 1) and g is (features, 1)."""
    d = X.shape[1]
    zero = zeros(X, 4)
    for column in range(0, d, lanes(zero)):
        sums = load(g, column, d - column, zero)
        for row in range(len(X)):
            sums += load(X, row * d + column, d - column, zero) * r[row, 0]
        store(g, column, d - column, sums)


@kernel
def csr_times_dense(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, W: np.ndarray, out: np.ndarray) -> None:
    """out = X @ W, where W is (features, classes) and `out` is (rows, classes)."""
    width = W.shape[1]
    zero = zeros(W, STRIP_REGISTERS)
    for row in range(len(out)):
        run = range(np.uintp(indptr[row]), np.uintp(indptr[row + 1]))
        if width == 1:
            score = W.dtype.type(0)
            for at in run:
                score += data[at] * W[np.uint32(indices[at]), 0]
            out[row, 0] = score
            continue
        for column in range(0, width, lanes(zero)):
            sums = zero
            for at in run:
                sums += load(W, indices[at] * width + column, width - column, zero) * data[at]
            store(out, row * width + column, width - column, sums)


@kernel
def add_csr_transposed_times_dense(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, R: np.ndarray, G: np.ndarray
) -> None:
    """G += X.T @ R, where R is (rows, classes) and G is (features, classes)."""
    width = R.shape[1]
    last = len(indices) - 1
    for row in range(len(R)):
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            if width == 1:
                G[np.uint32(indices[at]), 0] += data[at] * R[row, 0]
            else:
                ahead = min(int(np.intp(at)) + LOOKAHEAD, last)
                prefetch(G, indices[ahead] * width)
                add_scaled(G, indices[at] * width, data[at], R, row * width, width)


@kernel
def dense_pair_scores(X: np.ndarray, rows: np.ndarray, classes: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Each pair's row of X times its class's row of V (classes, features)."""
    d = X.shape[1]
    scores = np.empty(len(rows), X.dtype)
    for pair in range(len(rows)):
        scores[pair] = dot(X, np.intp(rows[pair]) * d, V, np.intp(classes[pair]) * d, d)
    return scores


@kernel
def add_dense_pairs(
    X: np.ndarray, rows: np.ndarray, classes: np.ndarray, residuals: np.ndarray, sums: np.ndarray
) -> None:
    """Add each pair's row of X, times its residual, to its class's row of `sums` (classes, features)."""
    d = X.shape[1]
    for pair in range(len(rows)):
        add_scaled(sums, np.intp(classes[pair]) * d, residuals[pair], X, np.intp(rows[pair]) * d, d)


@kernel
def csr_pair_scores(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, rows: np.ndarray, classes: np.ndarray, W: np.ndarray
) -> np.ndarray:
    """Each pair's row times its class's column of W (features, classes)."""
    scores = np.empty(len(rows), data.dtype)
    for pair in range(len(rows)):
        row = np.uint32(rows[pair])
        score = data.dtype.type(0)
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            score += data[at] * W[np.uint32(indices[at]), np.uint32(classes[pair])]
        scores[pair] = score
    return scores


@kernel
def add_csr_pairs(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    residuals: np.ndarray,
    G: np.ndarray,
) -> None:
    """Add each pair's row, times its residual, to its class's column of G (features, classes)."""
    for pair in range(len(rows)):
        row = np.uint32(rows[pair])
        for at in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            G[np.uint32(indices[at]), np.uint32(classes[pair])] += data[at] * residuals[pair]
