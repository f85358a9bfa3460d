"""Which values of C are worth trying, judged from the data's scale.

A penalty is a prior. Under the L2 penalty a score has the prior variance C times the summed variances of the
columns, so that product, not C, is what stays alike from one data set to the next.
"""

import numpy as np

from ..dataset.statistics import InputStatistics
from ..estimators.base import LinearClassifier

# The grid runs between these prior variances of a score.
LEAST_SCORE_VARIANCE = 0.1
MOST_SCORE_VARIANCE = 3000
# Under L1, it starts where the penalty is five times the gradient that noise gives the largest class and widest column.
LEAST_LASSO_REACH = 0.2
MOST_LASSO_REACH = 300
ORDINARY_QUANTILE = 0.7  # Columns with more variance than this share of all count as wide.
HINGE_SHARE = 0.3  # Margins end at 1, where log-odds go on growing.
ROUNDING = 1e-20  # A variance under this share of the squared mean is that of a constant.


def penalised_variances(statistics: InputStatistics, model: LinearClassifier) -> np.ndarray:
    """The variances of the columns that are not constant, in the units to which C refers."""
    columns = statistics.columns
    variances = columns.variances if model.fit_intercept else columns.mean_squares
    variances = variances[variances > ROUNDING * columns.mean**2]
    if not len(variances) or model.learns_a_metric(statistics):
        return np.ones(1)
    return variances


def default_grid(statistics: InputStatistics, count: int, model: LinearClassifier) -> list[float]:
    """From where the widest columns begin to count, to where ordinary ones are nearly free."""
    variances = penalised_variances(statistics, model)
    ordinary = np.minimum(variances, np.quantile(variances, ORDINARY_QUANTILE, method="lower")).sum()
    noise = variances.max() * max(statistics.by_class.class_counts.max(), 1)

    ridge_ends = np.array([LEAST_SCORE_VARIANCE / variances.sum(), MOST_SCORE_VARIANCE / ordinary])
    lasso_ends = np.array([LEAST_LASSO_REACH / np.sqrt(noise), MOST_LASSO_REACH / np.sqrt(ordinary)])
    mean_weight = statistics.by_class.weight / statistics.by_class.count
    ends = ((1 - model.l1_ratio) * ridge_ends + model.l1_ratio * lasso_ends) / mean_weight
    if not model.has_probabilities:
        ends *= HINGE_SHARE
    grid = np.geomspace(ends[0], ends[1], count) if count > 1 else [np.sqrt(ends.prod())]
    return sorted({rounded(C) for C in grid})


def rounded(C: float) -> float:
    """Three digits can be typed back in, and hide the rounding that depends on chunking."""
    return float(f"{C:.3g}")
