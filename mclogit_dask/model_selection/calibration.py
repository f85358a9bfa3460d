"""Calibration on held-out rows: honest probabilities, and thresholds that say which answers to trust."""

import copy
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..dataset.matrices import Matrix
from ..dataset.reading import LabelledRows
from ..dataset.validation import as_matrix
from ..estimators.pipeline import ModelPipeline
from ..preprocessing import TableEncoder
from .calibrated_classifier import CalibratedClassifier
from .known_features import blank_table
from .promises import Promises

NO_PROMISES = Promises()


def calibrate(
    model: Any, X: Any, y: Any, precision: float | None = None, coverage: float | None = None, confidence: float = 0.9
) -> Any:
    """Give a model that predicts as `model` does, with probabilities that are calibrated on held-out rows.

    Parameters
    ----------
    model : fitted classifier of this package, or a pipeline or search that ends in one
        It is left as it is. One without probabilities gains them.
    X, y
        Rows that the model was neither fitted nor chosen on, in any form that `fit` takes. The promises below are for
        rows that are drawn like these. Labels that the model lacks count as errors.
    precision : float, optional
        The result gains `threshold_` and `accepts(X)`. At least this share of the rows that it accepts is right.
    coverage : float, optional
        The result gains `predict_set(X)`, whose lists hold the true label this often, on average over rows.
    confidence : float, default=0.9
        The chance, over the draw of X and y, that the promise of `precision` holds. It allows for the search over
        thresholds.

    Returns
    -------
    CalibratedClassifier
        A pipeline comes back as a pipeline that ends in one, and has its methods.

    Warns
    -----
    PromiseWarning
        If the rows cannot support a promise. No row is then accepted, or each set holds every label that is scored.

    See Also
    --------
    tune_threshold : For several labels per row, where neither promise can be made.

    Examples
    --------
    >>> from mclogit_dask import OvRClassifier, calibrate, make_classes
    >>> X, y = make_classes(6000, 20, 10)
    >>> hinge = OvRClassifier(loss="squared_hinge").fit(X[:2000], y[:2000])
    >>> model = calibrate(hinge, X[2000:4000], y[2000:4000], precision=0.9, coverage=0.95)
    >>> model.predict_proba(X).shape
    (6000, 10)
    >>> is_right = model.predict(X[4000:]) == y[4000:]
    >>> bool(is_right[model.accepts(X[4000:])].mean() > 0.9)
    True
    >>> bool(model.predict_set(X[:1])[0][0] == model.predict(X[:1])[0])
    True
    """
    return calibrate_held_out(model, LabelledRows(X, y), Promises(precision, coverage, confidence))


def tune_threshold(model: Any, X: Any, y: Any) -> Any:
    """Calibrate a multi-label model, and have it predict the labels above the threshold with the best micro F1.

    Parameters
    ----------
    model : fitted multi-label classifier of this package, or a pipeline or search that ends in one
        It is left as it is.
    X, y
        Rows that the model was not fitted on, and their 0/1 matrix, in any form that `fit` takes.

    Returns
    -------
    CalibratedClassifier
        Its `label_threshold_` is one probability for all labels. A pipeline comes back as a pipeline.

    Examples
    --------
    >>> import numpy as np
    >>> from mclogit_dask import OvRClassifier, evaluate, make_classes, tune_threshold
    >>> X, y = make_classes(3000, 20, 10)
    >>> Y = np.eye(10, dtype=int)[y]
    >>> timid = OvRClassifier(C=0.001).fit(X[:1000], Y[:1000])
    >>> tuned = tune_threshold(timid, X[1000:2000], Y[1000:2000])
    >>> evaluate(tuned, X[2000:], Y[2000:])["micro_f1"] > evaluate(timid, X[2000:], Y[2000:])["micro_f1"]
    True
    """
    return calibrate_held_out(model, LabelledRows(X, y), tunes_threshold=True)


def calibrate_held_out(
    model: Any,
    rows: LabelledRows,
    promises: Promises = NO_PROMISES,
    encoder: TableEncoder | None = None,
    tunes_threshold: bool = False,
) -> Any:
    """As `calibrate`. `encoder` is the one that made the rows' X, if that is not a step of `model`."""
    wrap = partial(CalibratedClassifier, **asdict(promises), tunes_threshold=tunes_threshold)
    return _calibrate_last_step(model, rows, blank_row(encoder), wrap)


def blank_row(encoder: TableEncoder | None) -> Matrix | None:
    """The features (1, n_features) of a row whose cells are all missing."""
    return None if encoder is None else encoder.transform(blank_table(encoder))


def uncalibrated(model: Any) -> Any:
    """What a search has chosen, or a calibration has wrapped; or else the model itself."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    if isinstance(model, CalibratedClassifier):
        return model.model
    return uncalibrated(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _calibrate_last_step(
    model: Any, rows: LabelledRows, blank: Any, wrap: Callable[[Any], CalibratedClassifier]
) -> Any:
    """`blank` is a row of missing cells, in the form of the rows' X, or None."""
    model = uncalibrated(model)
    if not isinstance(model, Pipeline):
        return wrap(copy.copy(model)).fit_held_out(rows, None if blank is None else as_matrix(blank))
    *steps, (name, last) = model.steps
    if steps:
        rows = rows._replace(X=model[:-1].transform(rows.X))
        blank = _transformed_blank(model[:-1], blank)
    calibrated = ModelPipeline.of(model)
    calibrated.steps = [*copy.deepcopy(steps), (name, _calibrate_last_step(last, rows, blank, wrap))]
    return calibrated


def _transformed_blank(transformers: Pipeline, blank: Any) -> Any:
    for position, (_, step) in enumerate(transformers.steps):
        if isinstance(step, TableEncoder):
            return transformers[position:].transform(blank_table(step))
    return None if blank is None else transformers.transform(blank)
