"""The exact Hessian of a tile of dense rows, summed in float64."""

import math

import numpy as np

from .jit import kernel
from .matmul import PANEL_DEPTH, matmul


@kernel
def add_outer_products(X: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Add z z' to the lower triangle of `out` for each row, where z is the Kronecker product of scales and x."""
    (n_rows, d), width = X.shape, scales.shape[1]
    Z = np.empty((min(n_rows, PANEL_DEPTH), width * d))
    for first in range(0, n_rows, PANEL_DEPTH):
        count = min(PANEL_DEPTH, n_rows - first)
        for i in range(count):
            for column in range(width):
                scale = np.float64(scales[first + i, column])
                for j in range(d):
                    Z[i, np.uintp(column * d + j)] = scale * X[np.uintp(first + i), j]
        matmul(Z[:count].T, Z[:count], out, True, True)


@kernel
def softmax_scales(residuals: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For probabilities p and weight w: sqrt(w) p as (rows, width), and sqrt(w p (1 - p)) as (width, rows, 1)."""
    n_rows, width = residuals.shape
    across, own = np.empty((n_rows, width)), np.empty((width, n_rows, 1))
    for row in range(n_rows):
        weight = np.float64(weights[row])
        for column in range(width):
            # For the true class this is 1 - p, which would cancel if it were taken from p.
            share = min(abs(residuals[row, column]) / weight, 1.0) if weight > 0 else 0.0
            across[row, column] = math.sqrt(weight) * (1 - share if column == truth[row] else share)
            own[column, row, 0] = math.sqrt(weight * share * (1 - share))
    return across, own
