"""The elastic net, with a strength for each feature, since the solver's features are rescaled:

    sum over features j of  ridge[j] / 2 * |coef[j]|_2^2  +  lasso[j] * |coef[j]|_1

Matrices are (features, classes).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..kernels import penalties as kernels
from ..kernels.arrays import aligned_empty
from ..kernels.threads import Threads
from ..solvers.interfaces import StepSums
from ..solvers.problems import Problems


@dataclass
class ElasticNet:
    """A `solvers.interfaces.Penalty`. Arrays have one value per feature, in the dtype of the coefficients."""

    ridge: np.ndarray
    lasso: np.ndarray
    mean_squares: np.ndarray
    intercept: bool  # whether the last feature is the intercept's 1
    threads: Threads = field(default_factory=Threads)

    @cached_property
    def has_lasso(self) -> bool:
        return bool(self.lasso.any())

    @cached_property
    def is_zero(self) -> bool:
        return not (self.has_lasso or self.ridge.any())

    def of_features(self, features: np.ndarray | slice, dtype: np.dtype) -> ElasticNet:
        ridge = self.ridge[features].astype(dtype)
        lasso = self.lasso[features].astype(dtype)
        return replace(self, ridge=ridge, lasso=lasso, mean_squares=self.mean_squares[features].astype(dtype))

    def value(self, coef: np.ndarray) -> np.ndarray:
        return self._sum(coef, lambda j: kernels.penalty_values(coef[j], self.ridge[j], self.lasso[j]))

    def centre(self, coef: np.ndarray, problems: Problems) -> np.ndarray:
        if not problems.coupled:
            return np.zeros(len(problems))
        bounds = problems.bounds
        return self._sum(coef, lambda j: kernels.centre_softmaxes(coef[j], self.ridge[j], self.lasso[j], bounds))

    def descent(self, coef: np.ndarray, gradient: np.ndarray, problems: Problems) -> np.ndarray:
        out = aligned_empty(coef.shape, coef.dtype)
        softmaxes = problems.bounds if problems.coupled else problems.bounds[:1]  # one bound encloses none

        def of_some(j: slice) -> None:
            kernels.steepest_descent(coef[j], gradient[j], self.ridge[j], self.lasso[j], out[j], softmaxes)

        self.threads.split(of_some, len(coef), coef.size)
        return out

    def take_step(
        self, coef: np.ndarray, gradient: np.ndarray, direction: np.ndarray, step_sizes: np.ndarray
    ) -> StepSums:
        def of_some(j: slice) -> np.ndarray:
            return kernels.take_step(coef[j], gradient[j], direction[j], self._strengths(j), step_sizes)

        return StepSums(*self._sum(coef, of_some))

    def arrival_slopes(self, old: np.ndarray, new: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        def of_some(j: slice) -> np.ndarray:
            return kernels.arrival_slopes(old[j], new[j], gradient[j], self.ridge[j], self.lasso[j])

        return self._sum(old, of_some)

    def conjugate_gaps(
        self, coef: np.ndarray, gradient: np.ndarray, scales: np.ndarray, floor_rows: np.ndarray, floors: np.ndarray
    ) -> np.ndarray:
        """value(coef) + conjugate(-v) + coef . v for each class, where v = scales * gradient.

        Where `floor_rows[j]` is not negative, that row of `floors` adds to feature j's curvature.
        """

        def of_some(j: slice) -> np.ndarray:
            return kernels.conjugate_gaps(coef[j], gradient[j], self._strengths(j), floor_rows[j], floors, scales)

        return self._sum(coef, of_some)

    def scales_into_domain(self, coef: np.ndarray, gradient: np.ndarray, floor_rows: np.ndarray) -> np.ndarray:
        """For each class, the share of the gradient that the lasso can hold at all features without a floor."""
        ratios = kernels.largest_lasso_ratios(coef, gradient, self.ridge, self.lasso, floor_rows)
        return (1 - 4 * np.finfo(float).eps) / ratios

    def _strengths(self, features: slice) -> kernels.Strengths:
        return kernels.Strengths(self.ridge[features], self.lasso[features], self.mean_squares[features])

    def _sum(self, matrix: np.ndarray, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The sum of `function` over ranges of features, on as many threads as pay."""
        first, *others = self.threads.split(function, len(matrix), matrix.size)
        return sum(others, first)
