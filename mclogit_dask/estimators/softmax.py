"""Multinomial logistic regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..dataset.chunk import as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..training.job import Job
from ..training.monitor import Outcome
from ..training.settings import Settings, newton_flops
from ..training.softmax import fit_joint, require_room
from ..training.standard_errors import MOST_FREE_PARAMETERS, standard_errors
from .flat import FlatClassifier
from .options import SHARED_RULES, Rule, one_of
from .to_sklearn import stock_logistic


class SoftmaxClassifier(FlatClassifier):
    """One joint softmax over all classes, fitted by map-reduce over row chunks.

    Parameters
    ----------
    C, l1_ratio, fit_intercept, class_weight, warm_start, random_state
        As in scikit-learn's `LogisticRegression`. `C=numpy.inf` means no penalty.
    solver : "auto", "newton" or "newton-cg"
        "newton" forms the exact Hessian, which has (classes × features)² entries. "auto" chooses by cost.
    reference_class : label, optional
        Report `coef_` and `intercept_` relative to this class. Predictions do not depend on it.
    tol : float
        The fit stops when `gap_`, its bound on the relative distance from the minimum objective, is at most this.
    max_iter, n_jobs, verbose, checkpoint
        The most iterations; threads without a `Client`; a progress bar; a folder to resume from.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**SHARED_RULES, "solver": one_of("auto", "newton", "newton-cg")}
    _binary_scale = 0.5
    solver: str
    reference_class: Any

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        solver: str = "auto",
        reference_class: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        random_state: Any = 0,
        tol: float = 1e-4,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: Any = None,
    ) -> None:
        self._store(locals())

    def summary(self) -> pd.DataFrame:
        """Coefficients relative to the reference class, with Wald tests and 95% intervals.

        It needs a fit with `C=numpy.inf`. The reference is named in the frame's `attrs` and its column header.
        """
        from scipy.stats import norm

        self._require_fit()
        errors = getattr(self, "std_err_", "the model was not fitted on data")
        if isinstance(errors, str):
            raise ValueError(f"There are no standard errors: {errors}.")
        labels, reference = as_labels(self.classes_), self.reference_class_
        coef = np.column_stack([self.coef_, self.intercept_]).astype(float)
        coef = np.vstack([0 * coef, coef]) if len(coef) == 1 else coef
        coef -= coef[labels.index(reference)]
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        classes, terms = np.nonzero(errors > 0)
        estimate, error = coef[classes, terms], errors[classes, terms]
        table = pd.DataFrame({"class": self.classes_[classes], "term": np.array([*names, "intercept"], object)[terms]})
        table = table.assign(
            coef=estimate, std_err=error, z=estimate / error, p_value=2 * norm.sf(abs(estimate / error))
        )
        table = table.assign(ci_low=estimate - norm.ppf(0.975) * error, ci_high=estimate + norm.ppf(0.975) * error)
        table.attrs["reference_class"], table.columns.name = reference, f"against {reference!r}"
        return table

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn `LogisticRegression` with the same predictions."""
        self._require_fit()
        stock = self._stock(stock_logistic(self))
        if stock.coef_.shape[0] == len(self.classes_) == 2:
            stock.coef_, stock.intercept_ = stock.coef_[1:] - stock.coef_[:1], np.diff(stock.intercept_)
        return stock

    def _check_size(self, validated: ValidatedInput) -> None:
        if self.reference_class is not None and self.reference_class not in as_labels(validated.statistics.classes):
            raise ValueError(
                f"reference_class={self.reference_class!r} is not a label of y. "
                f"Choose one of {validated.statistics.classes[:10].tolist()}."
            )
        require_room(validated.statistics, self.solver, validated.executor)

    def _newton_flops(self, statistics: InputStatistics) -> float:
        K, p = len(statistics.classes), statistics.n_features
        return newton_flops(statistics.count, (K if K > 2 else 1) * (p + 1))

    def _why_no_errors(self, statistics: InputStatistics) -> str:
        free = (len(statistics.classes) - 1) * (statistics.n_features + self.fit_intercept)
        if np.inf > self.C:
            return f"the penalty of C={self.C} biases the coefficients. Fit with C=numpy.inf"
        if free > MOST_FREE_PARAMETERS:
            return f"the Hessian of {free:,} free parameters is too large. Use at most {MOST_FREE_PARAMETERS:,}"
        return ""

    def _settings(self, statistics: InputStatistics) -> Settings:
        settings = super()._settings(statistics)
        return settings if self._why_no_errors(statistics) else replace(settings, precise=True)

    def _solve(self, statistics: InputStatistics, job: Job) -> tuple[Outcome, list[Any]]:
        labels, live = as_labels(statistics.classes), job.dataset.class_statistics.class_weights > 0
        reference = int(live.argmax()) if self.reference_class is None else labels.index(self.reference_class)
        if not live[reference]:
            raise ValueError(f"reference_class={self.reference_class!r} has no rows with weight. Choose another class.")
        obstacle = self._why_no_errors(statistics)
        job = job if obstacle else replace(job, dtype=np.dtype(np.float64))
        outcome = fit_joint(job, self.solver, with_hessian=not obstacle)
        if self.reference_class is not None and len(outcome.coef) > 1:
            outcome.coef -= outcome.coef[reference].copy()
            outcome.intercept = outcome.intercept - outcome.intercept[reference]
        self.reference_class_ = labels[reference]
        # Either the errors (classes, features + 1), zero where nothing is estimated, or why there are none.
        self.std_err_ = obstacle or standard_errors(outcome, job.dataset.basis, live, reference)
        return outcome, labels
