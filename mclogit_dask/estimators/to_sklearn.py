"""scikit-learn's own estimators with the options and coefficients of one of ours."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ..kernels.threads import tiles
from ..training.class_shard import Coef
from .base import LinearClassifier

if TYPE_CHECKING:  # Importing these takes longer than a small fit.
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

# skl2onnx reads only dense coefficients. A model with more than this many was pruned to save memory, and stays sparse.
MOST_DENSE_COEFFICIENTS = 50_000_000


def softmax_to_sklearn(model: LinearClassifier) -> LogisticRegression:
    stock = _with_coefficients(_logistic(model), model, slice(None), model.classes_)
    if len(stock.intercept_) == len(model.classes_) == 2:  # scikit-learn expects two classes to share one row.
        stock.coef_ = stock.coef_[1:] - stock.coef_[:1]
        stock.intercept_ = np.diff(stock.intercept_)
    return stock


def ovr_to_sklearn(model: LinearClassifier, loss: str, multilabel: bool) -> BaseEstimator:
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import LabelBinarizer

    def unfitted(sees_labels: bool) -> BaseEstimator:
        return _logistic(model, sees_labels) if loss == "logistic" else _svm(model, loss, sees_labels)

    n_rows = len(model.intercept_)
    if n_rows == 1 or not (loss == "logistic" or multilabel):  # LinearSVC is one-vs-rest by itself.
        return _with_coefficients(unfitted(sees_labels=True), model, slice(None), model.classes_)
    stock = OneVsRestClassifier(unfitted(sees_labels=False))
    sides = np.array([0, 1])
    stock.estimators_ = [_with_coefficients(unfitted(sees_labels=False), model, row, sides) for row in tiles(n_rows, 1)]
    stock.label_binarizer_ = LabelBinarizer().fit(np.eye(2, n_rows, dtype=int) if multilabel else model.classes_)
    stock.classes_ = model.classes_.copy()
    stock.n_features_in_ = model.n_features_in_
    return stock


def _with_coefficients(
    stock: BaseEstimator, model: LinearClassifier, rows: slice, classes: np.ndarray
) -> BaseEstimator:
    """Make a linear model of scikit-learn hold these rows of our coefficients."""
    stock.coef_ = _copy_of_rows(model.coef_, rows)
    stock.intercept_ = model.intercept_[rows].copy()
    stock.classes_ = classes.copy()
    stock.n_features_in_ = model.n_features_in_
    stock.n_iter_ = np.array([getattr(model, "n_iter_", 0)])
    if hasattr(model, "feature_names_in_"):
        stock.feature_names_in_ = model.feature_names_in_
    return stock


def _logistic(model: LinearClassifier, sees_labels: bool = True) -> LogisticRegression:
    """An unfitted estimator with the model's objective. `sees_labels` is false inside a `OneVsRestClassifier`."""
    from sklearn.linear_model import LogisticRegression

    stock = LogisticRegression(fit_intercept=model.fit_intercept, class_weight=_class_weight(model, sees_labels))
    stock.set_params(alpha=1 / model.C)
    if model.l1_ratio > 0:
        stock.set_params(l1_ratio=model.l1_ratio, solver="saga")  # No other solver takes every ratio.
    return stock


def _svm(model: LinearClassifier, loss: str, sees_labels: bool = True) -> LinearSVC:
    """The same for a hinge. `LinearSVC` has no elastic net, and has L1 only with the squared hinge."""
    from sklearn.svm import LinearSVC

    is_l1 = model.l1_ratio == 1 and loss == "squared_hinge"
    return LinearSVC(
        C=model.C,
        loss=loss,
        penalty="l1" if is_l1 else "l2",
        fit_intercept=model.fit_intercept,
        class_weight=_class_weight(model, sees_labels),
    )


def _copy_of_rows(coef: Coef, rows: slice) -> np.ndarray | sp.csr_matrix:
    """A copy of these rows of a model's coefficients, in a form that scikit-learn's linear models hold."""
    if not sp.issparse(coef):
        return np.array(coef[rows], order="C")
    chosen = sp.csr_matrix(coef[rows], copy=True)
    return chosen if math.prod(coef.shape) > MOST_DENSE_COEFFICIENTS else chosen.toarray()


def _class_weight(model: LinearClassifier, sees_labels: bool) -> dict[object, float] | str | None:
    if model.class_weight is None or isinstance(model.class_weight, str):
        return model.class_weight
    # A binary problem calls its sides 0 and 1, and would take the weights of classes with those names for theirs.
    return dict(model.class_weight) if sees_labels else None
