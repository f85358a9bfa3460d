"""The best model without being asked: the automatic choice as an estimator."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..dataset.dask_input import is_lazy
from ..dataset.reading import LabelledRows
from ..estimators.options import is_whole
from ..estimators.pipeline import ModelPipeline
from ..estimators.prediction import Saveable
from ..execution.progress import progress_bar
from ..preprocessing import TableEncoder
from ..preprocessing.table import as_frame
from .auto_search import CLASSIFIERS, Attempt, Choice, Constraints, RawTable, choose
from .out_of_fold import calibrate_out_of_fold
from .promises import Promises

# What the choice may set, beside the strategy.
CHOSEN = ("C", "loss", "prune", "n_trees", "word_ngrams", "char_ngrams")
OWN_PARAMETERS = ("random_state", "n_jobs", "verbose")
TYPICAL_STEPS = 10  # The number of candidates is not known beforehand, so the bar is half full after this many.


def _delegated(name: str, promise: str | None = None) -> Callable[..., Any]:
    """The method `name` of the best estimator. Some are there only if the parameter `promise` is set."""

    def method(self: AutoClassifier, X: Any, *arguments: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *arguments, **options)

    method.__name__ = name
    method.__doc__ = f"As `best_estimator_.{name}`."
    return available_if(lambda self: promise is None or getattr(self, promise) is not None)(method)


class AutoClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """Choose text features, strategy and C on held-out rows, fit the best on all rows, and calibrate it out of fold.

    Parameters
    ----------
    strategy : {"auto", "softmax", "ovr", "hierarchical", "label-tree"}, default="auto"
        Any other than "auto" leaves only the features and C to choose.
    fixed_params : dict, optional
        Parameters of `TableEncoder` and of the classifiers that are not to be chosen, such as `{"text": "title",
        "char_ngrams": 0, "C": 1}`. Only strategies that have them all are tried.
    cv : int, optional
        Measure every candidate on this many folds. By default it gets up to five, fewer if it is costly or behind.
    precision, coverage, confidence : float, optional
        As in `calibrate`. Out of fold, the promises are approximate.
    random_state : int, default=0
        The seed of the folds and the fits.
    n_jobs : int, default=-1
        Threads in this process.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_estimator_ : pipeline or CalibratedClassifier
        The encoder, unless X was a matrix, and the calibrated classifier.
    best_strategy_ : str
    best_params_ : dict
        As `fixed_params`, and with `best_strategy_` as `strategy`, these repeat the choice without a search.
    cv_results_ : dict of arrays
        For each candidate that was tried: `strategy`, `word_ngrams`, `char_ngrams`, `C`, `score`, the held-out `rows`
        that the score is of, and `seconds`.
    scoring_ : str
        The metric of `evaluate` that `score` is: "accuracy", or "ndcg_at_3" for several labels per row.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> from mclogit_dask import AutoClassifier
    >>> jobs = pd.DataFrame({"title": ["head nurse", "night nurse", "head chef", "pastry chef"] * 5})
    >>> model = AutoClassifier(fixed_params={"text": "title"}).fit(jobs, ["care", "care", "food", "food"] * 5)
    >>> model.predict(["ward nurse"]).tolist(), model.best_strategy_
    (['care'], 'softmax')
    """

    def __init__(
        self,
        strategy: str = "auto",
        fixed_params: Mapping[str, Any] | None = None,
        *,
        cv: int | None = None,
        precision: float | None = None,
        coverage: float | None = None,
        confidence: float = 0.9,
        random_state: int = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.strategy = strategy
        self.fixed_params = fixed_params
        self.cv = cv
        self.precision = precision
        self.coverage = coverage
        self.confidence = confidence
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    predict_top_k = _delegated("predict_top_k")
    accepts = _delegated("accepts", "precision")
    predict_set = _delegated("predict_set", "coverage")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose, fit and calibrate.

        Parameters
        ----------
        X : table, list of texts, or matrix
            An array of numbers, a sparse matrix or a Dask array is used as it is. All else goes to a `TableEncoder`.
        y, sample_weight
            As the classifiers' `fit` takes them. y may be a 0/1 matrix.

        Returns
        -------
        self
        """
        promises = Promises(self.precision, self.coverage, self.confidence)
        promises.check_for(multilabel=_is_indicator_matrix(y))
        fixed = dict(self.fixed_params or {})
        for_encoder = {name: fixed.pop(name) for name in TableEncoder().get_params() if name in fixed}
        constraints = self._constraints(fixed, list(for_encoder))
        if _is_matrix(X) and for_encoder:
            raise ValueError(f"{min(for_encoder)} is for tables, but X is a matrix. Leave it out of fixed_params.")

        with progress_bar("Choosing", self.verbose) as show:
            table = None if _is_matrix(X) else RawTable(as_frame(X), TableEncoder(**for_encoder))
            rows = LabelledRows(X if table is None else table.encoder.fit_transform(table.frame), y, sample_weight)
            steps = count()
            choice = choose(rows, table, constraints, lambda words: show(_share_after(next(steps)), words))
            rows = rows._replace(X=choice.X)
            show(_share_after(next(steps)), "fitting all rows")
            model = calibrate_out_of_fold(choice.classifier.fit(*rows), rows, promises, choice.encoder)
        self._adopt(choice, model)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As `best_estimator_.score`."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight=sample_weight)

    def _constraints(self, options: dict[str, Any], fixed_features: Sequence[str]) -> Constraints:
        if self.strategy not in ("auto", *CLASSIFIERS):
            raise ValueError(f"strategy must be one of {['auto', *CLASSIFIERS]}, not {self.strategy!r}.")
        if not (self.cv is None or (is_whole(self.cv) and self.cv >= 2)):
            raise ValueError(f"cv must be None or at least 2 folds, not {self.cv!r}.")
        if not is_whole(self.random_state):
            raise ValueError(f"random_state must be a whole number, not {self.random_state!r}.")
        for name in set(OWN_PARAMETERS) & set(options):
            raise ValueError(f"Give {name} to AutoClassifier itself, not in fixed_params.")
        named = list(CLASSIFIERS) if self.strategy == "auto" else [self.strategy]
        strategies = [name for name in named if set(options) <= set(CLASSIFIERS[name]().get_params())]
        if not strategies:
            raise ValueError(f"None of the strategies {named} has all of {sorted(options)}. Change fixed_params.")
        options |= {"random_state": self.random_state, "n_jobs": self.n_jobs}
        return Constraints(strategies, options, fixed_features, self.cv)

    def _adopt(self, choice: Choice, model: BaseEstimator) -> None:
        encoder = choice.encoder
        settings = choice.classifier.get_params() | (encoder.get_params() if encoder else {})
        self.best_estimator_ = ModelPipeline([("encoder", encoder), ("classifier", model)]) if encoder else model
        self.best_strategy_ = choice.strategy
        self.best_params_ = {
            **(self.fixed_params or {}),
            **{name: settings[name] for name in CHOSEN if name in settings},
        }
        self.cv_results_ = {
            name: np.array([getattr(attempt, name) for attempt in choice.attempts]) for name in Attempt._fields
        }
        self.scoring_ = choice.metric
        self.classes_ = model.classes_
        self.n_features_in_ = (encoder or model).n_features_in_


def _is_matrix(X: Any) -> bool:
    if sp.issparse(X) or is_lazy(X):
        return not (hasattr(X, "columns") or hasattr(X, "to_frame"))
    return isinstance(X, np.ndarray | list) and len(X) > 0 and np.asarray(X[:1]).dtype.kind in "biuf"


def _is_indicator_matrix(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def _share_after(n_steps: int) -> float:
    return n_steps / (n_steps + TYPICAL_STEPS)
