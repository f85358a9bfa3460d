"""Calibration: one or two numbers that make a model's probabilities honest, and change no prediction."""

import copy
from dataclasses import replace
from typing import Any, Self

from sklearn.pipeline import Pipeline

from ..dataset.reading import LabelledRows
from ..estimators.base import set_feature_names
from ..estimators.prediction import Predictor
from ..estimators.row_scorer import ModelTraits, RowScorer
from ..evaluation.predictions import innermost
from .calibrated_scorer import CalibratedScorer, Scaling
from .temperature import fit_scaling


def calibrate(model: Any, X: Any, y: Any) -> Any:
    """Give a model that predicts as `model` does, with probabilities that are calibrated on held-out rows.

    Parameters
    ----------
    model : fitted classifier of this package, or a pipeline or search that ends in one
        It is left as it is. One without probabilities gains them.
    X, y
        Rows that the model was not fitted on, in any form that `fit` takes.

    Returns
    -------
    CalibratedClassifier
        A pipeline comes back as a pipeline that ends in one.

    Examples
    --------
    >>> from mclogit_dask import OvRClassifier, calibrate, make_classes
    >>> X, y = make_classes(3000, 20, 10)
    >>> hinge = OvRClassifier(loss="squared_hinge").fit(X[:2000], y[:2000])
    >>> calibrate(hinge, X[2000:], y[2000:]).predict_proba(X).shape
    (3000, 10)
    """
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        calibrated = copy.copy(model)
        calibrated.steps = [*copy.deepcopy(steps), (name, calibrate(last, model[:-1].transform(X) if steps else X, y))]
        return calibrated
    model, X = innermost(model, X)
    if isinstance(model, CalibratedClassifier):
        model = model.model
    return CalibratedClassifier(copy.copy(model)).fit(X, y)


class CalibratedClassifier(Predictor):
    """What `calibrate` gives: a fitted model, with its log-probabilities or else its scores divided by a temperature.

    Parameters
    ----------
    model : fitted classifier of this package
    n_jobs : int, optional
        By default the model's.

    Attributes
    ----------
    temperature_ : float
        Above 1, the model was too sure of itself.
    offset_ : float
        With several labels per row, each has the probability `sigmoid(score / temperature_ + offset_)`.
    floor_ : float
        A label tree scores only the classes that its search reaches. Each of the others has this probability.
    """

    def __init__(self, model: Any, n_jobs: int | None = None) -> None:
        self.model = model
        self.n_jobs = getattr(model, "n_jobs", None) if n_jobs is None else n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Find the scaling with the least log loss.

        Parameters
        ----------
        X, y
            Held-out rows. Those of classes that the model lacks are ignored.

        Returns
        -------
        self
        """
        if not isinstance(self.model, Predictor):
            raise TypeError(
                f"calibrate takes this package's classifiers, not a {type(self.model).__name__}. "
                "For others, use scikit-learn's CalibratedClassifierCV."
            )
        scorer = self.model.row_scorer(X)
        scaling = fit_scaling(scorer, LabelledRows(X, y), self.n_jobs)
        self.temperature_ = scaling.temperature
        self.offset_ = scaling.offset
        self.floor_ = scaling.floor
        self.classes_ = scorer.traits.classes
        self.class_prior_ = scorer.traits.class_prior
        self.n_features_in_ = scorer.traits.n_features
        self.multilabel_ = scorer.traits.multilabel
        set_feature_names(self, scorer.traits.feature_names)
        return self

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        inner = self.model.row_scorer()
        traits = replace(inner.traits, name=traits.name, has_probabilities=True)
        return CalibratedScorer(traits, inner, Scaling(self.temperature_, self.offset_, self.floor_))
