"""The stages of a pass for a single column of coefficients, taken a few dense rows at a time.

One column does so little with a row that reading it is the whole cost. This way it is read from memory once.
"""

from typing import NamedTuple

import numpy as np

from .jit import kernel
from .losses import BinaryOptions, TilePositives, binary_loss, flip_positives
from .products import add_vector_times_dense, dense_times_vector

RUN_VALUES = 6000  # of X, which stay in the first-level cache


class ColumnResults(NamedTuple):
    losses: np.ndarray  # (1,), added to
    gradient: np.ndarray  # (features, 1), added to
    residuals: np.ndarray  # (rows, 1), overwritten
    curvatures: np.ndarray  # (rows, 1), overwritten


@kernel
def pass_one_column(
    X: np.ndarray,
    coef: np.ndarray,
    positives: TilePositives,
    sample_weight: np.ndarray,
    options: BinaryOptions,
    out: ColumnResults,
) -> None:
    """A binary loss and its derivatives on the rows X (rows, features), at `coef` (features, 1)."""
    run = 16 * (RUN_VALUES // 16 // X.shape[1] + 1)  # rows, in whole vectors
    last = 0
    for top in range(0, len(X), run):
        here = slice(top, top + run)
        first_row = positives.first_row + top
        first = last
        while last < len(positives.rows) and positives.rows[last] < first_row + run:
            last += 1
        rows = positives.rows[first:last]
        columns = positives.columns[first:last]

        tile = out.residuals[here]
        dense_times_vector(X[here], coef, tile)
        flip_positives(tile, rows, columns, first_row)
        binary_loss(tile, sample_weight[here], options, out.losses, out.curvatures[here])
        flip_positives(tile, rows, columns, first_row)
        add_vector_times_dense(X[here], tile, out.gradient)
