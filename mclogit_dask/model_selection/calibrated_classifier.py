"""The model that calibration gives."""

import warnings
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from ..dataset.dask_input import is_lazy
from ..dataset.labels import as_labels
from ..dataset.matrices import Matrix
from ..dataset.reading import LabelledRows, read_and_sum
from ..estimators.base import LinearClassifier, set_feature_names
from ..estimators.hierarchical import HierarchicalClassifier
from ..estimators.options import check_min_confidence
from ..estimators.prediction import Predictor
from ..estimators.row_scorer import ModelTraits, RowScorer
from ..estimators.tiled_prediction import predict_tiles
from ..execution.context import execution
from ..kernels.rows import Rows
from .answers import OUTCOME, Answerer, candidate_sets, count_candidates, list_outcomes
from .calibrated_nodes import CalibratedNodes
from .calibrated_scorer import CalibratedScorer, Scaling
from .known_features import KnownFeatures
from .label_threshold import best_label_threshold, count_by_probability
from .promises import Promises, PromiseWarning, coverage_threshold, percent, precision_threshold
from .temperature import fit_scaling
from .trial import Trial, count_rows


def _has_tree(calibrated: CalibratedClassifier) -> bool:
    return isinstance(calibrated.model, HierarchicalClassifier)


def _has_promise(name: str, calibrated: CalibratedClassifier) -> bool:
    if getattr(calibrated, name) is None:
        raise AttributeError(f"This model was calibrated without a {name}. Pass {name}= to calibrate.")
    return True


class CalibratedClassifier(Predictor):
    """What `calibrate` gives: a fitted model, with its log-probabilities or else its scores divided by a temperature.

    Parameters
    ----------
    model : fitted classifier of this package
    n_jobs : int, optional
        By default the model's.
    precision, coverage, confidence : float, optional
        As in `calibrate`.
    tunes_threshold : bool, default=False
        With several labels per row, predict those above the probability that gives the best micro-averaged F1.

    Attributes
    ----------
    temperature_ : float
        Above 1, the model was too sure of itself.
    offset_ : float
        With several labels per row, each has the probability `sigmoid(score / temperature_ + offset_)`.
    floor_ : float
        A label tree scores only the classes that its search reaches. Each of the others has this probability.
    threshold_, accepted_share_ : float
        With `precision`: the least probability that `accepts` takes, and the share of the calibration rows that it
        took. The threshold is infinite if they cannot support the promise.
    used_features_, blank_row_ : ndarray of shape (n_features,)
        With `precision`: which features have a coefficient, and their values in a table's row of missing cells.
    set_threshold_, mean_set_size_ : float
        With `coverage`: the probability above which `predict_set` lists a label, and how many it listed for a
        calibration row.
    shortfalls_ : dict
        For "precision" or "coverage", if the rows cannot support it, the reason.
    exact_ : bool
        Whether this very model was measured, on held-out rows. If models of folds stood in for it, its promises are
        approximate.
    label_threshold_ : float or None
        With `tunes_threshold`: the probability above which a label is predicted.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, calibrate, make_classes
    >>> X, y = make_classes(3000, 20, 10)
    >>> model = calibrate(SoftmaxClassifier().fit(X[:1000], y[:1000]), X[1000:], y[1000:], coverage=0.99)
    >>> model.exact_, model.shortfalls_
    (True, {})
    """

    def __init__(
        self,
        model: Any,
        n_jobs: int | None = None,
        *,
        precision: float | None = None,
        coverage: float | None = None,
        confidence: float = 0.9,
        tunes_threshold: bool = False,
    ) -> None:
        self.model = model
        self.n_jobs = getattr(model, "n_jobs", None) if n_jobs is None else n_jobs
        self.precision = precision
        self.coverage = coverage
        self.confidence = confidence
        self.tunes_threshold = tunes_threshold

    @property
    def nodes_(self) -> np.ndarray:
        """Those of a hierarchy."""
        return self.model.nodes_

    def fit(self, X: Any, y: Any) -> Self:
        """Find the scaling with the least log loss, and the thresholds.

        Parameters
        ----------
        X, y
            Held-out rows. Those of classes that the model lacks are errors, but have no say in the scaling.

        Returns
        -------
        self
        """
        return self.fit_held_out(LabelledRows(X, y), blank=None)

    def predict(self, X: Any, min_confidence: float | None = None) -> Any:
        """Predict as the model does, or only as far as the calibrated probabilities allow.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            Anything that `fit` takes. A Dask collection gives a lazy result.
        min_confidence : float, optional
            In a hierarchy that was given, stop at the deepest node that is this probable. Any other model gives its
            label if that is this probable. A row with neither gets None.

        Returns
        -------
        ndarray of shape (n_rows,)
            Of objects, with `min_confidence`. A multi-label model gives a 0/1 matrix (n_rows, n_classes).
        """
        if min_confidence is None:
            return super().predict(X)
        check_min_confidence(min_confidence)
        scorer = self.row_scorer(X)
        if self.multilabel_:
            raise ValueError("min_confidence is for one label per row. Compare predict_proba with it instead.")
        if _has_tree(self) and (self.model.hierarchy is not None or self.model.separator is not None):
            answer = partial(CalibratedNodes.of(scorer, self.model.tree_).confident_nodes, min_confidence)
        else:
            answer = partial(_confident_labels, scorer, min_confidence)
        return predict_tiles(scorer, answer, X, self.n_jobs)

    @available_if(_has_tree)
    def predict_node_proba(self, X: Any) -> Any:
        """Give the calibrated probability of lying at or beneath each node of a hierarchy.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_nodes)
            In the order of `nodes_`.
        """
        scorer = self.row_scorer(X)
        nodes = CalibratedNodes.of(scorer, self.model.tree_)
        return predict_tiles(scorer, nodes.node_proba, X, self.n_jobs, self.nodes_)

    @available_if(partial(_has_promise, "precision"))
    def accepts(self, X: Any) -> Any:
        """Tell which rows' predictions can be taken without review, at the `precision` that was asked for.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            True where the prediction has a probability of at least `threshold_`, and the row has a known feature.
        """
        scorer = self.row_scorer(X)
        answerer = Answerer(scorer, KnownFeatures(self.used_features_, self.blank_row_))
        return predict_tiles(scorer, partial(answerer.accepts, self.threshold_), X, self.n_jobs)

    @available_if(partial(_has_promise, "coverage"))
    def predict_set(self, X: Any) -> Any:
        """Give each row's candidates, which hold its label as often as `coverage` asks, on average over rows.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of lists, of shape (n_rows,)
            Each list starts with the prediction, and goes on in order of probability.
        """
        scorer = self.row_scorer(X)
        return predict_tiles(scorer, partial(candidate_sets, scorer, self.set_threshold_), X, self.n_jobs)

    def describe_promises(self) -> list[str]:
        """Say what the model promises, or why it cannot.

        Returns
        -------
        list of str
            Sentences. There are none if neither `precision` nor `coverage` was asked for.
        """
        self._require_fit()
        sentences = []
        if self.precision is not None and "precision" not in self.shortfalls_:
            sentences.append(
                f"Rows are accepted from a probability of {self.threshold_:.4g}, which is about "
                f"{self.accepted_share_:.1%} of them. With {percent(self.confidence)} confidence, "
                f"at least {percent(self.precision)} of those are right."
            )
        if self.coverage is not None and "coverage" not in self.shortfalls_:
            sentences.append(
                f"A row's candidates, {self.mean_set_size_:.1f} on average, hold its label at least "
                f"{percent(self.coverage)} of the time."
            )
        if sentences and self.exact_:
            sentences.append("This is exact for rows drawn like the held-out ones, if nothing was chosen on those.")
        elif sentences:
            sentences.append("This is approximate: it was measured out of fold, for rows drawn like the training rows.")
        return [*self.shortfalls_.values(), *sentences]

    def check_options(self) -> None:
        """Raise if the model cannot be calibrated as the parameters ask."""
        if not isinstance(self.model, LinearClassifier):
            raise TypeError(
                f"calibrate takes this package's classifiers, not a {type(self.model).__name__}. "
                "For others, use scikit-learn's CalibratedClassifierCV."
            )
        multilabel = self.model.row_scorer().traits.multilabel
        Promises(self.precision, self.coverage, self.confidence).check_for(multilabel)
        if self.tunes_threshold and not multilabel:
            raise ValueError(
                "A decision threshold is for several labels per row, and this model predicts one. "
                "To choose which rows to accept, pass precision= to calibrate."
            )

    def fit_held_out(self, rows: LabelledRows, blank: Matrix | None) -> Self:
        """`blank` is as `KnownFeatures.of` takes it."""
        self.check_options()
        scorer = self.model.row_scorer(rows.X)
        lazy = is_lazy(rows.X)
        with execution(self.n_jobs, lazy, local=not lazy) as executor:
            chunks, _ = read_and_sum(executor, rows, count_rows, None)
            trials = [Trial(scorer, self.model.coef_, chunks)]
            return self.fit_trials(trials, fit_scaling(scorer, trials), blank, exact=True)

    def fit_trials(self, trials: list[Trial], scaling: Scaling, blank: Matrix | None, exact: bool) -> Self:
        """Adopt the scaling, and find the thresholds that hold over all the trials' rows."""
        traits = self.model.row_scorer().traits
        self.temperature_ = scaling.temperature
        self.offset_ = scaling.offset
        self.floor_ = scaling.floor
        self.exact_ = exact
        self.label_threshold_: float | None = None
        self.shortfalls_: dict[str, str] = {}
        self.classes_ = traits.classes
        self.class_prior_ = traits.class_prior
        self.n_features_in_ = traits.n_features
        self.multilabel_ = traits.multilabel
        set_feature_names(self, traits.feature_names)

        trials = [trial._replace(scorer=self._scaled(trial.scorer)) for trial in trials]
        if self.tunes_threshold and trials:
            counts = [trial.chunks.reduce(count_by_probability, trial.scorer) for trial in trials]
            self.label_threshold_ = best_label_threshold(np.sum(counts, axis=0))
        if self.precision is not None or self.coverage is not None:
            self._fit_promises(trials, blank)
        for shortfall in self.shortfalls_.values():
            warnings.warn(shortfall, PromiseWarning, stacklevel=2)
        return self

    def _fit_promises(self, trials: list[Trial], blank: Matrix | None) -> None:
        by_tile = [np.empty(0, OUTCOME)]
        for trial in trials:
            numbered = trial.chunks.reduce(list_outcomes, Answerer(trial.scorer, KnownFeatures.of(trial.coef, blank)))
            by_tile += [outcomes for _, outcomes in sorted(numbered, key=itemgetter(0))]
        outcomes = np.concatenate(by_tile)
        n_rows = max(len(outcomes), 1)
        shortfalls = {}
        if self.precision is not None:
            known = KnownFeatures.of(self.model.coef_, blank)
            self.used_features_ = known.is_used
            self.blank_row_ = known.blank_row
            eligible = outcomes[outcomes["is_known"]]
            self.threshold_, shortfalls["precision"] = precision_threshold(
                eligible["proba"], eligible["is_right"], self.precision, self.confidence
            )
            self.accepted_share_ = float(np.count_nonzero(eligible["proba"] >= self.threshold_) / n_rows)
        if self.coverage is not None:
            self.set_threshold_, shortfalls["coverage"] = coverage_threshold(outcomes["true_log_proba"], self.coverage)
            sizes = [trial.chunks.reduce(count_candidates, (trial.scorer, self.set_threshold_)) for trial in trials]
            self.mean_set_size_ = sum(sizes) / n_rows
        self.shortfalls_ = {name: reason for name, reason in shortfalls.items() if reason}

    def _scaled(self, inner: RowScorer) -> CalibratedScorer:
        traits = replace(inner.traits, name=type(self).__name__, has_probabilities=True)
        return CalibratedScorer(
            traits, inner, Scaling(self.temperature_, self.offset_, self.floor_), self.label_threshold_
        )

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        return self._scaled(self.model.row_scorer())


def _confident_labels(scorer: RowScorer, min_confidence: float, tile: Rows) -> np.ndarray:
    classes, proba = scorer.top(tile, 1)
    labels = np.fromiter(as_labels(scorer.traits.classes[classes[:, 0]]), np.dtype(object), len(classes))
    labels[proba[:, 0] < min_confidence] = None
    return labels
