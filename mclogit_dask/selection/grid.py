"""Which values of C are worth trying, judged from the data's scale.

A penalty is a prior. Under the L2 penalty a score has the prior variance C times the summed variances of the
columns, so that product, not C, is what stays alike from one data set to the next.
"""

import numpy as np

from ..engine.summary import Summary

SCORE_VARIANCES = np.array([0.1, 3000])
HINGE_SHARE = 0.1  # margins end at 1, where log-odds go on growing


def default_grid(summary: Summary, count: int, l1_ratio: float, intercept: bool, hinge: bool) -> np.ndarray:
    variances = summary.scatter / summary.count + (0 if intercept else summary.mean**2)
    variances = variances[variances > 1e-20 * summary.mean**2]
    variances = variances if len(variances) else np.ones(1)
    # The grid starts where the widest columns begin to count, and ends where ordinary ones are nearly free.
    total, ordinary = (
        variances.sum(),
        np.minimum(variances, np.quantile(variances, 0.7, method="lower")).sum(),
    )
    ridge = SCORE_VARIANCES / [total, ordinary]
    # The lasso starts a little above the largest gradient that noise alone would give.
    lasso = np.array([0.2, 300]) / np.sqrt([variances.max() * max(summary.class_counts.max(), 1), ordinary])
    ends = (
        ((1 - l1_ratio) * ridge + l1_ratio * lasso)
        * summary.count
        / summary.weight
        * (HINGE_SHARE if hinge else 1)
    )
    grid = np.geomspace(*ends, count) if count > 1 else [np.sqrt(ends.prod())]
    # Three digits can be typed back in, and hide the rounding that depends on chunking.
    return np.unique([float(f"{C:.3g}") for C in grid])
