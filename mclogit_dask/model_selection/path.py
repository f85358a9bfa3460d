"""Choosing C by cross-validation along a warm-started path."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.options import class_factors, is_number, is_whole
from ..execution.context import execution
from ..execution.progress import Show, progress_bar
from .folds import make_folds
from .grid import default_grid
from .walk import LOSSES, Walk

# By whether y is multi-label.
SCORINGS = {
    False: (*LOSSES, "accuracy", "top5_accuracy", "macro_f1"),
    True: ("log_loss", "accuracy", "micro_f1", "macro_f1", "precision_at_1", "precision_at_3", "precision_at_5"),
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
        score has turned or levelled off; or the values themselves, which are all tried.
    cv : int, scikit-learn splitter, or list of (training rows, held-out rows)
        A number means shuffled, stratified folds.
    scoring : str, optional
        A metric of `evaluate`. By default "log_loss"; for a hinge "accuracy", or "micro_f1" if multi-label.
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
        with progress_bar("Choosing C", model.verbose) as show, execution(model.n_jobs, is_lazy(X)) as executor:
            return self._fit_survey(ValidatedInput(executor, X, y, sample_weight), show)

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
        listed = list(self.Cs) if np.iterable(self.Cs) else [self.Cs] * is_whole(self.Cs)
        if not (listed and all(is_number(C) and C > 0 for C in listed)):
            raise ValueError(
                f"Cs must be a whole number of at least 1, or a list of positive numbers, not {self.Cs!r}."
            )
        splits = (np.iterable(self.cv) or hasattr(self.cv, "split")) and not isinstance(self.cv, str)
        if not (splits or (is_whole(self.cv) and self.cv >= 2)):
            raise ValueError(f"cv must be at least 2 folds, a splitter or a list of splits, not {self.cv!r}.")

    def _metric(self, multilabel: bool) -> str:
        probabilities = self.estimator._has_probabilities()
        allowed = [name for name in SCORINGS[multilabel] if probabilities or name not in LOSSES]
        if self.scoring is None:
            return "log_loss" if probabilities else "micro_f1" if multilabel else "accuracy"
        if self.scoring not in allowed:
            raise ValueError(f"scoring={self.scoring!r} does not suit this model and y. Choose one of {allowed}.")
        return self.scoring

    def _fit_survey(self, validated: ValidatedInput, show: Show = lambda share, words: None) -> Self:
        model, statistics = clone(self.estimator), validated.statistics
        model._check_survey(validated)
        metric, settings = self._metric(statistics.multilabel), model._settings(statistics)
        factors = class_factors(model.class_weight, statistics, statistics.class_weights)
        automatic = is_whole(self.Cs)
        grid = default_grid(statistics, self.Cs, model) if automatic else sorted(set(map(float, self.Cs)))

        def announce(done: int, C: float) -> None:
            show(done / (len(grid) + 1), f"trying C={C:g}")

        walk = Walk(
            model, make_folds(validated, self.cv, settings.seed, factors), settings.seed, metric, factors, announce
        )
        if automatic:
            walk.search(grid, statistics.count)
        else:
            for C in grid:
                walk.visit(C)
        results, best, start = walk.results(), walk.best, walk.best_start()
        del walk  # whose weights would double the memory of the last fit
        C = float(results["C"][best])
        if not results["converged"][max(best - 1, 0) : best + 2].all():
            warnings.warn(
                f"Some folds did not converge near C={C:g}, so another C may be better. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )

        show(len(grid) / (len(grid) + 1), f"fitting all rows at C={C:g}")
        options = model.set_params(C=C).get_params()
        if not settings.precise:  # a small fit is cheap, and so can be the very one that `estimator` would make
            model = start.set_params(**options | {"warm_start": True})
        model._fit_survey(validated)
        self.best_estimator_ = model.set_params(**options)
        self.C_, self.best_score_ = C, float(results["mean_score"][best])
        self.cv_results_, self.scoring_ = results, metric
        self.classes_, self.n_features_in_ = model.classes_, model.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if validated.feature_names is not None:
            self.feature_names_in_ = validated.feature_names
        return self
