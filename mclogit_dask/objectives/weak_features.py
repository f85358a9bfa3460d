"""Features whose penalty is too small to carry a duality gap: the intercept, columns in huge units, or all of them.

The gap charges them as if their penalty were `LEAST_CURVATURE` times the loss's own curvature along them.
"""

import numpy as np
import scipy.sparse as sp

from ..dataset.class_statistics import ClassStatistics
from ..kernels.rows import DenseRows, Rows, as_rows
from .penalties import ElasticNet

LEAST_CURVATURE = 1e-20  # float64 leaves about 1e-14 of a sum, whose square over this is still far below any `tol`
# A huge code in two columns gives each a huge curvature, but their difference none. So a value counts only up to this
# many times its column's small ones, and the charge stays under the curvature of the ordinary rows.
HUGE = 1e9
SMALL_QUANTILE = 0.05  # of a column's non-zeros
DIGITS_PER_BIN = 4  # binary digits, in a histogram of sizes
N_BINS = 128


def weak_features(penalty: ElasticNet, statistics: ClassStatistics) -> np.ndarray:
    """The features whose penalty is under `LEAST_CURVATURE` times the loss's curvature at zero coefficients."""
    with np.errstate(over="ignore"):
        strengths = penalty.ridge + penalty.lasso.astype(float) ** 2 * statistics.count / statistics.weight
    return np.flatnonzero(strengths <= LEAST_CURVATURE * statistics.weight * penalty.mean_squares.astype(float))


def weak_columns(X: Rows, weak: np.ndarray, intercept: bool) -> tuple[Rows, Rows]:
    """Those columns in float64, and the squares of their values as they count towards the charge."""
    if len(weak) == int(intercept):  # the intercept alone, or none
        ones = DenseRows(np.ones((X.shape[0], len(weak))))
        return ones, ones
    columns = X.of_features(weak).astype(np.dtype(np.float64))
    if isinstance(columns, DenseRows):
        sizes = abs(columns.values)
        return columns, DenseRows(np.minimum(sizes, _limits(sizes, np.arange(len(weak)), len(weak))) ** 2)
    matrix = sp.csr_array(abs(columns.to_scipy()))
    matrix.data = np.minimum(matrix.data, _limits(matrix.data, matrix.indices, len(weak))[matrix.indices]) ** 2
    return columns, as_rows(matrix)


def _limits(sizes: np.ndarray, features: np.ndarray, n_features: int) -> np.ndarray:
    """For each feature, `HUGE` times its small values, to within a bin. `features` broadcasts against `sizes`."""
    if not sizes.any() or sizes.max() <= HUGE * sizes.min(where=sizes > 0, initial=np.inf):
        return np.full(n_features, np.inf)
    bins = (np.frexp(sizes)[1] // DIGITS_PER_BIN + N_BINS // 2).clip(0, N_BINS - 1)
    counts = np.bincount((features * N_BINS + bins)[sizes > 0], minlength=n_features * N_BINS)
    counts_below = counts.reshape(n_features, N_BINS).cumsum(axis=1)
    small_bins = (counts_below > SMALL_QUANTILE * counts_below[:, -1:]).argmax(axis=1)
    return HUGE * 2.0 ** (DIGITS_PER_BIN * (small_bins - N_BINS // 2))
