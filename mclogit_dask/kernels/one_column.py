"""The stages of a pass for a single column of weights, taken a few dense rows at a time.

One column does so little with a row that reading it is the whole cost. This way it is read from memory once.
"""

import numpy as np

from .jit import kernel
from .losses import binary_loss, flip_positives
from .products import add_vector_times_dense, dense_times_vector

RUN_VALUES = 6000  # of X, which stay in the first-level cache


@kernel
def pass_one_column(
    X: np.ndarray,
    w: np.ndarray,
    positives: tuple[np.ndarray, np.ndarray, int],
    weights: np.ndarray,
    loss: tuple[int, float, float],
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add to the losses and gradient, and fill the curvatures, that are `out`. See `flip_positives` for `positives`."""
    (rows, columns, first_row), (losses, gradient, curvatures) = positives, out
    run, last = 16 * (RUN_VALUES // 16 // X.shape[1] + 1), 0
    scores = np.empty((run, 1), X.dtype)
    for top in range(0, len(X), run):
        here, first = slice(top, top + run), last
        tile = scores[: len(X[here])]
        while last < len(rows) and rows[last] < first_row + top + run:
            last += 1
        dense_times_vector(X[here], w, tile)
        flip_positives(tile, rows[first:last], columns[first:last], first_row + top)
        binary_loss(tile, weights[here], *loss, losses, curvatures[here])
        flip_positives(tile, rows[first:last], columns[first:last], first_row + top)
        add_vector_times_dense(X[here], tile, gradient)
