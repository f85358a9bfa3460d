"""Which values of C are worth trying, judged from the data's scale.

A penalty is a prior. Under the L2 penalty a score has the prior variance C times the summed variances of the
columns, so that product, not C, is what stays alike from one data set to the next.
"""

import numpy as np

from ..dataset.statistics import InputStatistics
from ..estimators.base import LinearClassifier

SCORE_VARIANCES = np.array([0.1, 3000])
HINGE_SHARE = 0.3  # margins end at 1, where log-odds go on growing


def default_grid(statistics: InputStatistics, count: int, model: LinearClassifier) -> list[float]:
    """From where the widest columns begin to count, to where ordinary ones are nearly free."""
    variances = statistics.scatter / statistics.count + (0 if model.fit_intercept else statistics.mean**2)
    variances = variances[variances > 1e-20 * statistics.mean**2]
    variances = variances if len(variances) else np.ones(1)
    ordinary = np.minimum(variances, np.quantile(variances, 0.7, method="lower")).sum()
    ridge = SCORE_VARIANCES / [variances.sum(), ordinary]
    # The lasso starts at five times the gradient that noise would give the largest class and widest column.
    lasso = np.array([0.2, 300]) / np.sqrt([variances.max() * max(statistics.class_counts.max(), 1), ordinary])
    ends = ((1 - model.l1_ratio) * ridge + model.l1_ratio * lasso) * statistics.count / statistics.weight
    ends *= 1 if model._has_probabilities() else HINGE_SHARE
    grid = np.geomspace(ends[0], ends[1], count) if count > 1 else [np.sqrt(ends.prod())]
    return sorted({rounded(C) for C in grid})


def rounded(C: float) -> float:
    """Three digits can be typed back in, and hide the rounding that depends on chunking."""
    return float(f"{C:.3g}")
