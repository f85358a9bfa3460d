"""scikit-learn's own estimators with the options of one of ours, for `to_sklearn`."""

import math
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from ..dataset.sparse_input import Sparse
from .base import LinearClassifier

if TYPE_CHECKING:  # Importing these takes longer than a small fit.
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

# skl2onnx reads only dense coefficients. A model with more than this many was pruned to save memory, and stays sparse.
MOST_DENSE_COEFFICIENTS = 50_000_000


def stock_logistic(model: LinearClassifier, sees_labels: bool = True) -> "LogisticRegression":
    """An unfitted estimator with the model's objective. `sees_labels` is false inside a `OneVsRestClassifier`."""
    from sklearn.linear_model import LogisticRegression

    stock = LogisticRegression(fit_intercept=model.fit_intercept, class_weight=_class_weight(model, sees_labels))
    defaults = stock.get_params()
    if "alpha" in defaults:  # It takes the place of C from scikit-learn 1.10 on.
        stock.set_params(alpha=1 / model.C)
    else:
        stock.set_params(C=model.C)
    if model.l1_ratio > 0:
        stock.set_params(l1_ratio=model.l1_ratio, solver="saga")  # No other solver takes every ratio.
        if defaults.get("penalty") == "l2":  # scikit-learn 1.7 ignores the ratio under this default.
            stock.set_params(penalty="elasticnet")
    return stock


def stock_svm(model: LinearClassifier, loss: str, sees_labels: bool = True) -> "LinearSVC":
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


def stock_coef(coef: np.ndarray | Sparse, rows: slice) -> np.ndarray | sp.csr_matrix:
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
