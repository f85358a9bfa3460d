"""The user's objective and tolerances, in the solver's terms.

Every strategy minimises, over weights W and intercepts b,

    sum_i weight_i * loss(y_i, W x_i + b) + (1 / C) * ((1 - l1_ratio) / 2 * |W|_2^2 + l1_ratio * |W|_1)

which has scikit-learn's minimiser for the same C and l1_ratio.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.basis import Basis
from ..engine.summary import Summary
from ..engine.survey import Layout
from ..engine.whitening import WIDEST_CHECKED
from ..solvers.contract import FULL_PRECISION, Penalty, Stop

SMALL_FLOPS = 2e9  # an exact Newton iteration below this makes a fit small, and small fits are solved fully
FLOAT32_TOL = 1e-5  # the least gap that float32 sums resolve; float32 coefficients can hold its square


@dataclass(frozen=True)
class Settings:
    C: float
    l1_ratio: float
    fit_intercept: bool
    tol: float
    max_iter: int
    seed: int
    precise: bool = False  # go on past `tol` to full precision
    double: bool = False  # work and answer in float64, whatever the input

    @property
    def stop(self) -> Stop:
        tol = max(self.tol, FULL_PRECISION)
        return Stop(tol, FULL_PRECISION if self.precise else tol, self.max_iter)

    def penalty(self, basis: Basis, dtype: np.dtype) -> Penalty:
        ridge, lasso = basis.unit**2 * (1 - self.l1_ratio) / self.C, basis.unit * self.l1_ratio / self.C
        metric, tangled = basis.metric.copy(), None
        if basis.tangled:  # damping them as much as other columns would hide their differences
            metric[list(basis.tangled)] = list(basis.tangled.values())
            tangled = metric < basis.metric
        ridge, lasso, metric = (np.minimum(values, 1e30).astype(dtype) for values in (ridge, lasso, metric))
        return Penalty(ridge, lasso, metric, basis.intercept, tangled)

    def finest(self, summary: Summary) -> float:
        """The least difference within a column that the penalty lets a weight make use of."""
        return max(0.1 / (self.C * summary.weight) ** 0.5, 1e-6)

    def layout(self, summary: Summary) -> Layout:
        single = summary.dtype == np.float32 and self.tol >= FLOAT32_TOL and not (self.precise or self.double)
        n, p, n_classes = summary.n_rows, summary.n_features, len(summary.classes)
        # Nanoseconds, roughly. Whitening can save some passes and many products.
        whitening, one_pass = 0.016 * n * p * p + 0.1 * p**3, 0.017 * n * p * max(n_classes, 8)
        product = 0.25 * p * min(n * min(n_classes, 10), 10 * p * n_classes)
        cheap = summary.sparse or whitening < 10 * one_pass + 150 * product + 2e7
        # Among columns in large units the penalty does not tame collinearity, which would then hide from the solver.
        needed = p <= WIDEST_CHECKED and summary.variances.max() > 100
        rotate = not (self.l1_ratio and np.inf > self.C)  # which would mix up an L1 penalty
        return Layout(np.dtype(np.float32 if single else np.float64), self.fit_intercept, bool(cheap or needed), rotate)

    def model_dtype(self, summary: Summary, basis: Basis) -> np.dtype:
        single = summary.dtype == np.float32 and self.tol >= FLOAT32_TOL**2 and not (basis.fragile or self.double)
        return np.dtype(np.float32 if single else np.float64)


def newton_flops(n_rows: float, n_weights: float) -> float:
    """The cost of forming and solving one problem's exact Hessian."""
    return float(n_rows) * float(n_weights) ** 2 + float(n_weights) ** 3 / 3
