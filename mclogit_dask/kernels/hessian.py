"""The exact Hessian of a tile of dense rows, summed in float64."""

import math

import numpy as np

from .jit import kernel, step
from .matmul import PANEL_DEPTH, matmul
from .simd import lanes, load, store, zeros

PRODUCTS_IN_CACHE = 60_000  # of two features, over all the rows that are multiplied at once
LEAST_DEPTH = 24  # of those rows


@step
def _put_scaled(out: np.ndarray, start: int, scale: float, values: np.ndarray, first: int, length: int) -> None:
    """out[start:start + length] = scale * values[first:first + length], by flat position."""
    zero = zeros(out, 1)
    for j in range(0, length, lanes(zero)):
        store(out, start + j, length - j, load(values, first + j, length - j, zero) * scale)


@kernel
def add_binary_hessian(X: np.ndarray, curvatures: np.ndarray, out: np.ndarray) -> None:
    """Add curvature * x x' to the lower triangle of `out` (d, d), for each row x. `curvatures` is (rows, 1)."""
    n_rows, d = X.shape
    scaled = np.empty((PANEL_DEPTH, d))
    for first in range(0, n_rows, PANEL_DEPTH):
        count = min(PANEL_DEPTH, n_rows - first)
        for i in range(count):
            _put_scaled(scaled, i * d, curvatures[np.uintp(first + i), 0], X, (first + i) * d, d)
        matmul(X[first : first + count].T, scaled[:count], out, True, True)


@kernel
def add_softmax_hessian(
    X: np.ndarray, residuals: np.ndarray, truth: np.ndarray, sample_weight: np.ndarray, out: np.ndarray
) -> None:
    """Add weight * p[k] * p[l] * x[i] * x[j] for each row to `out`, whose rows are l < k and whose columns are j <= i.

    That is a quarter of the Hessian, and `unpack_hessian` makes the rest of it without any cancellation.
    X is (rows, d) and `residuals` is (rows, classes). `truth` has each row's class.
    """
    n_rows, d = X.shape
    n_classes = residuals.shape[1]
    n_class_pairs, n_products = out.shape
    depth = max(LEAST_DEPTH, min(PANEL_DEPTH, PRODUCTS_IN_CACHE // n_products))
    class_pairs = np.empty((depth, n_class_pairs))  # p[k] * p[l]
    products = np.empty((depth, n_products))  # x[i] * x[j]
    p = np.empty((depth, n_classes))  # probabilities times the root of the row's weight
    for first in range(0, n_rows, depth):
        count = min(depth, n_rows - first)
        for i in range(count):
            row = np.uintp(first + i)
            weight = np.float64(sample_weight[row])
            scale = 1 / math.sqrt(weight) if weight > 0 else 0.0
            for k in range(n_classes):
                p[i, k] = max(residuals[row, k] + (weight if k == truth[row] else 0.0), 0.0) * scale
        for i in range(count):
            for k in range(1, n_classes):
                _put_scaled(class_pairs, i * n_class_pairs + k * (k - 1) // 2, p[i, k], p, i * n_classes, k)
            for j in range(d):
                _put_scaled(products, i * n_products + j * (j + 1) // 2, X[first + i, j], X, (first + i) * d, j + 1)
        matmul(class_pairs[:count].T, products[:count], out, True, False)


@kernel
def unpack_hessian(packed: np.ndarray, n_classes: int, d: int, out: np.ndarray) -> None:
    """Fill the lower triangle of `out`, which is zero and has class k's features at k * d:(k + 1) * d."""
    for k in range(n_classes):
        for other in range(k):
            for i in range(d):
                for j in range(i + 1):
                    value = packed[k * (k - 1) // 2 + other, i * (i + 1) // 2 + j]
                    out[k * d + i, other * d + j] = out[k * d + j, other * d + i] = -value
                    out[k * d + i, k * d + j] += value
                    out[other * d + i, other * d + j] += value
