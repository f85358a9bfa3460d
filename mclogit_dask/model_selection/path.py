"""Choosing C by cross-validation along a warm-started path."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier, set_feature_names
from ..estimators.class_weights import class_factors
from ..estimators.options import is_number, is_whole
from ..estimators.prediction import Saveable
from ..evaluation.metrics import RANKING_METRICS
from ..execution.context import execution
from ..execution.progress import Show, progress_bar
from ..training.monitor import Monitor
from .folds import make_folds
from .grid import default_grid
from .walk import LOSSES, Walk

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ONE_LABEL_SCORINGS = (*LOSSES, "accuracy", "top5_accuracy", "macro_f1")
MULTILABEL_SCORINGS = ("log_loss", "accuracy", "micro_f1", "macro_f1", *RANKING_METRICS)


def _delegated(name: str) -> Callable[..., Any]:
    """The method `name` of the best estimator, where it has one."""

    def method(self: RegularizationPathCV, X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    def is_available(self: RegularizationPathCV) -> bool:
        return hasattr(getattr(self, "best_estimator_", self.estimator), name)

    method.__name__ = name
    method.__doc__ = f"As `best_estimator_.{name}`."
    return available_if(is_available)(method)


class RegularizationPathCV(Saveable, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Choose C by cross-validation, and then predict as a model with that C, which is fitted on all rows.

    Parameters
    ----------
    estimator : one of this package's classifiers
        Its `random_state` draws the folds. Its `n_jobs` and `verbose` hold for the whole search.
    Cs : int or list of numbers, default=10
        A number of values, which are spread over the range that the data's scale suggests, and tried upwards until
        the score has turned or levelled off. Or the values themselves, which are all tried.
    cv : int, scikit-learn splitter, or list of (training rows, held-out rows), default=3
        A number means shuffled, stratified folds.
    scoring : str, optional
        A metric of `evaluate`. By default "log_loss". Without probabilities it is "accuracy", or "micro_f1" for
        several labels per row.

    Attributes
    ----------
    C_ : float
    best_estimator_ : classifier
    best_score_ : float
        Its mean over the folds, by the metric `scoring_`.
    cv_results_ : dict of arrays
        For each C that was tried: `C`, `mean_score`, `std_score`, each fold's score, `passes`, `seconds`, `converged`.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from mclogit_dask import RegularizationPathCV, SoftmaxClassifier, make_classes
    >>> search = RegularizationPathCV(SoftmaxClassifier(), Cs=[1e-6, 1]).fit(*make_classes(2000, 20, 10))
    >>> search.C_
    1.0
    """

    def __init__(
        self, estimator: LinearClassifier, Cs: int | Iterable[float] = 10, cv: Any = 3, *, scoring: str | None = None
    ) -> None:
        self.estimator = estimator
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    predict_node_proba = _delegated("predict_node_proba")
    predict_top_k = _delegated("predict_top_k")
    decision_function = _delegated("decision_function")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.classifier_tags = inner.classifier_tags
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Read the data once, walk the path in every fold, and fit the best C on all rows.

        Parameters
        ----------
        X, y, sample_weight
            As the estimator's `fit` takes them.
        groups : array-like or Dask collection, of shape (n_rows,), optional
            They go to the splitter. If `cv` is a number, the rows of a group stay in one fold.

        Returns
        -------
        self
        """
        self.check_options()
        model = self.estimator
        with progress_bar("Choosing C", model.verbose) as show, execution(model.n_jobs, is_lazy(X)) as executor:
            return self.fit_validated(ValidatedInput(executor, X, y, sample_weight), show, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As `best_estimator_.score`."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out score against C.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from ..evaluation.plots import regularization_path

        return regularization_path(self, ax)

    def check_options(self) -> None:
        """Raise if a parameter has a value that is not allowed."""
        if not isinstance(self.estimator, LinearClassifier):
            raise TypeError(
                "estimator must be a SoftmaxClassifier, OvRClassifier, HierarchicalClassifier or LabelTreeClassifier, "
                f"not a {type(self.estimator).__name__}. In a pipeline, wrap the last step only."
            )
        self.estimator.check_options()
        if not _is_count_or_values(self.Cs):
            raise ValueError(
                f"Cs must be a whole number of at least 1, or a list of positive numbers, not {self.Cs!r}."
            )
        gives_splits = (np.iterable(self.cv) or hasattr(self.cv, "split")) and not isinstance(self.cv, str)
        if not (gives_splits or (is_whole(self.cv) and self.cv >= 2)):
            raise ValueError(f"cv must be at least 2 folds, a splitter or a list of splits, not {self.cv!r}.")

    def fit_validated(self, validated: ValidatedInput, show: Show, groups: Any = None) -> Self:
        """Fit on input that has been read already."""
        model = clone(self.estimator)
        model.check_input(validated)
        settings = model.settings_for(validated.statistics)
        walk = self._walk(validated, settings.seed, show, groups)
        results = walk.results()
        best = walk.best
        metric = walk.metric
        # A small fit is cheap, and so can be the very one that `estimator` would make.
        start = None if settings.precise else walk.best_start()
        del walk  # Its coefficients would double the memory of the last fit.
        C = float(results["C"][best])
        if not results["converged"][max(best - 1, 0) : best + 2].all():
            warnings.warn(
                f"Some folds did not converge near C={C:g}, so another C may be better. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )

        n_values = self._most_visits()
        show(n_values / (n_values + 1), f"fitting all rows at C={C:g}")
        options = model.set_params(C=C).get_params()
        if start is not None:
            model = start.set_params(**options | {"warm_start": True})
        model.fit_validated(validated, Monitor(validated.executor.ledger))
        self.best_estimator_ = model.set_params(**options)
        self.C_ = C
        self.best_score_ = float(results["mean_score"][best])
        self.cv_results_ = results
        self.scoring_ = metric
        self.classes_ = model.classes_
        self.n_features_in_ = model.n_features_in_
        set_feature_names(self, validated.feature_names)
        return self

    def _walk(self, validated: ValidatedInput, seed: int, show: Show, groups: Any) -> Walk:
        statistics = validated.statistics
        metric = self._metric(statistics.multilabel)
        factors = class_factors(self.estimator.class_weight, statistics, statistics.by_class)

        def announce(n_done: int, C: float) -> None:
            show(n_done / (self._most_visits() + 1), f"trying C={C:g}")

        walk = Walk(self.estimator, make_folds(validated, self.cv, seed, factors, groups), seed, metric, announce)
        if isinstance(self.Cs, Iterable):
            for C in sorted(set(map(float, self.Cs))):
                walk.visit(C)
        else:
            walk.search(default_grid(statistics, self.Cs, self.estimator), statistics.by_class.count)
        return walk

    def _most_visits(self) -> int:
        return len(set(self.Cs)) if isinstance(self.Cs, Iterable) else self.Cs

    def _metric(self, multilabel: bool) -> str:
        has_probabilities = self.estimator.has_probabilities
        if self.scoring is None:
            counting_rows = "micro_f1" if multilabel else "accuracy"
            return "log_loss" if has_probabilities else counting_rows
        scorings = MULTILABEL_SCORINGS if multilabel else ONE_LABEL_SCORINGS
        allowed = [name for name in scorings if has_probabilities or name not in LOSSES]
        if self.scoring not in allowed:
            raise ValueError(f"scoring={self.scoring!r} does not suit this model and y. Choose one of {allowed}.")
        return self.scoring


def _is_count_or_values(Cs: object) -> bool:
    if not isinstance(Cs, Iterable):
        return is_whole(Cs) and Cs >= 1
    values = list(Cs)
    return bool(values) and all(is_number(C) and C > 0 for C in values)
