"""Choosing C by cross-validation along a warm-started path."""

import copy
import math
import os
import time
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..engine.context import execution
from ..engine.lazy import is_lazy
from ..engine.progress import Show, progress_bar
from ..engine.survey import Survey
from ..estimators.base import LinearClassifier, is_whole
from .folds import Fold, make_folds
from .grid import SCORE_VARIANCES, default_grid

FOLD_TOL = 3e-3
THETA = 1.0
CLEARLY_WORSE = 0.005
LOSSES = ("log_loss", "brier")
SCORINGS = {
    False: (*LOSSES, "accuracy", "top5_accuracy", "macro_f1"),
    True: (
        "log_loss",
        "accuracy",
        "micro_f1",
        "macro_f1",
        "precision_at_1",
        "precision_at_3",
        "precision_at_5",
    ),
}


def _delegated(name: str) -> Any:
    """The method `name` of the best estimator, where it has one."""

    def method(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    method.__name__, method.__doc__ = name, f"`best_estimator_.{name}`"
    return available_if(lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name))(method)


class RegularizationPathCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Pick `C_` by cross-validation, then predict as `best_estimator_`, which is fitted on all rows.

    Parameters
    ----------
    estimator : SoftmaxClassifier, OvRClassifier or HierarchicalClassifier
        Its `random_state` draws the folds; its `n_jobs` and `verbose` hold for the whole search.
    Cs : int or list of numbers
        A number of values, spread over the range that the data's scale suggests and tried upwards until the
        score has clearly turned; or the values themselves, which are all tried.
    cv : int, scikit-learn splitter, or list of (training rows, held-out rows)
        A number means shuffled, stratified folds.
    scoring : str, optional
        A metric of `evaluate`. By default "log_loss"; for the hinges "accuracy", or "micro_f1" if multi-label.
    """

    def __init__(self, estimator: Any, Cs: Any = 10, cv: Any = 3, *, scoring: str | None = None) -> None:
        self.estimator, self.Cs, self.cv, self.scoring = estimator, Cs, cv, scoring

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    predict_node_proba = _delegated("predict_node_proba")
    predict_top_k = _delegated("predict_top_k")
    decision_function = _delegated("decision_function")
    save = LinearClassifier.save

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Read the data once, walk the path in every fold, and fit the best C on all rows."""
        self._check_options()
        model = self.estimator
        with (
            progress_bar("Choosing C", model.verbose) as show,
            execution(model.n_jobs, is_lazy(X)) as executor,
        ):
            return self._fit_survey(Survey(executor, X, y, sample_weight), show)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    def plot(self, ax: Any = None) -> Any:
        """Draw the held-out score against C, and return the Matplotlib Axes."""
        from ..evaluation.plots import regularization_path

        return regularization_path(self, ax)

    def _check_options(self) -> None:
        if not isinstance(self.estimator, LinearClassifier):
            raise TypeError(
                "estimator must be a SoftmaxClassifier, OvRClassifier or HierarchicalClassifier, not a "
                f"{type(self.estimator).__name__}. In a pipeline, wrap the last step only."
            )
        self.estimator._check_options()
        Cs = np.asarray(self.Cs)
        if not (
            Cs.dtype.kind in "iuf" and Cs.size and (Cs > 0).all() and (Cs.ndim == 1 or is_whole(self.Cs))
        ):
            raise ValueError(
                f"Cs must be a whole number of at least 1, or a list of positive numbers, not {self.Cs!r}."
            )
        if not (self.cv >= 2 if is_whole(self.cv) else np.iterable(self.cv) or hasattr(self.cv, "split")):
            raise ValueError(f"cv must be at least 2 folds, a splitter or a list of splits, not {self.cv!r}.")

    def _metric(self, multilabel: bool) -> str:
        probabilities = self.estimator._has_probabilities()
        allowed = [name for name in SCORINGS[multilabel] if probabilities or name not in LOSSES]
        if self.scoring is None:
            return "log_loss" if probabilities else "micro_f1" if multilabel else "accuracy"
        if self.scoring not in allowed:
            raise ValueError(
                f"scoring={self.scoring!r} does not suit this model and y. Choose one of {allowed}."
            )
        return self.scoring

    def _fit_survey(self, survey: Survey, show: Show = lambda share, words: None) -> Self:
        model, summary = clone(self.estimator), survey.summary
        model._check_survey(survey)
        metric, factors = (
            self._metric(summary.multilabel),
            model._class_factors(survey, summary.class_weights),
        )
        seed, hinge = model._settings(survey).seed, not model._has_probabilities()
        if automatic := is_whole(self.Cs):
            grid = default_grid(summary, self.Cs, model.l1_ratio, model.fit_intercept, hinge)
        else:
            grid = np.unique(np.asarray(self.Cs, float))
        walkers = [_Walker(model, fold, seed) for fold in make_folds(survey, self.cv, seed, factors)]
        rows: list[dict[str, Any]] = []
        losses, sign = np.empty((0, len(walkers))), 1 if metric in LOSSES else -1
        for C in grid.tolist():
            show(len(rows) / (len(grid) + 1), f"trying C={C:g}")
            rows.append(_visit(walkers, C, metric, factors))
            losses = np.vstack([losses, [sign * rows[-1][f"split{i}_score"] for i in range(len(walkers))]])
            # Until ordinary columns count, a turn may only mean that a few wide ones are noise.
            if (
                automatic
                and C >= grid[-1] / SCORE_VARIANCES[1]
                and _has_turned(losses, summary.count, sign < 0)
            ):
                break
        del walkers
        results = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        best = int(losses.mean(axis=1).argmin())
        if not results["converged"][max(best - 1, 0) : best + 2].all():
            message = f"Some folds did not converge near C={grid[best]:g}, so another C may be better. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        show(len(grid) / (len(grid) + 1), f"fitting all rows at C={grid[best]:g}")
        self.best_estimator_ = model.set_params(C=float(grid[best]))._fit_survey(survey)
        self.C_, self.Cs_, self.cv_results_, self.scoring_ = model.C, grid, results, metric
        self.best_score_ = float(results["mean_score"][best])
        self.classes_, self.n_features_in_ = model.classes_, model.n_features_in_
        vars(self).pop("feature_names_in_", None)
        if survey.feature_names is not None:
            self.feature_names_in_ = survey.feature_names
        return self


class _Walker:
    """One fold's model on its way along the path."""

    def __init__(self, template: Any, fold: Fold, seed: int) -> None:
        self.fold, self.model = fold, clone(template)
        self.model.set_params(
            warm_start=True, checkpoint=None, random_state=seed, tol=max(template.tol, FOLD_TOL)
        )
        if hasattr(template, "reference_class"):
            self.model.reference_class = None  # a fold may lack it
        self.behind: Any = None

    def advance(self, C: float) -> None:
        model, behind = self.model, self.behind
        self.behind = copy.copy(model) if hasattr(model, "coef_") else None
        if (
            behind is not None
            and C < np.inf
            and behind.coef_.shape == model.coef_.shape
            and not model.l1_ratio
        ):
            # Weights grow about linearly in log C.
            reach = THETA * min(math.log(C / model.C) / math.log(model.C / behind.C), 1.5)
            model.coef_ = model.coef_ + reach * (model.coef_ - behind.coef_)
            model.intercept_ = model.intercept_ + reach * (model.intercept_ - behind.intercept_)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.fold.fit(model.set_params(C=C))


def _visit(walkers: list[_Walker], C: float, metric: str, class_factors: np.ndarray) -> dict[str, Any]:
    """Move every fold to C. Returns a row of `cv_results_`."""
    began, scores = time.perf_counter(), []
    for walker in walkers:
        walker.advance(C)
        scores.append(walker.fold.score(walker.model, class_factors)[metric])
    return {
        "C": C,
        "mean_score": np.mean(scores),
        "std_score": np.std(scores),
        **{f"split{i}_score": score for i, score in enumerate(scores)},
        "passes": sum(walker.model.fit_report_.passes for walker in walkers),
        "seconds": time.perf_counter() - began,
        "converged": all(walker.model.converged_ for walker in walkers),
    }


def _has_turned(losses: np.ndarray, n_rows: int, counted: bool) -> bool:
    """Whether the last of `losses` (values of C, folds) is worse than the best in every fold, beyond doubt."""
    best = losses[losses.mean(axis=1).argmin()]
    excess, level = losses[-1] - best, abs(best.mean())
    # A score that counts rows moves in jumps, so it must also fall by its standard error.
    noise = math.sqrt(level * (1 - level) / n_rows) if counted else 0
    return bool((excess > 0).all() and excess.mean() > max(CLEARLY_WORSE * level, noise))
