"""What softmax and one-vs-rest share: one row of coefficients per class."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ..dataset.sparse_input import checked_csr
from .base import LinearClassifier
from .prediction import Scorer
from .to_sklearn import stock_coef


class FlatClassifier(LinearClassifier):
    """One row of coefficients per class, or one row in all for two classes."""

    _binary_scale: float  # two classes score -s and s times this

    @classmethod
    def from_coefficients(cls, coef: Any, intercept: Any, classes: Any) -> Self:
        """A model with these weights: `coef` is (classes, features), or (1, features) for two classes."""
        if sp.issparse(coef):
            coef = sp.csr_array(checked_csr(coef, "coef"), dtype=float)
        else:
            coef = np.array(coef, float, ndmin=2)
        intercept, classes = np.array(intercept, float, ndmin=1), np.asarray(classes)
        labels, order = np.unique(classes, return_index=True)
        rows = coef.shape[0]
        if coef.ndim != 2 or intercept.shape != (rows,) or classes.shape != labels.shape or len(labels) != max(rows, 2):
            raise ValueError(
                f"coef has shape {coef.shape}, intercept {intercept.shape} and classes {classes.shape}. Pass distinct "
                "classes, with one row of coef and one intercept each, or one in all for two classes."
            )
        if not np.isfinite(coef.sum() + intercept.sum()):
            raise ValueError("coef or intercept contains NaN or infinity. Pass finite weights.")
        model = cls()
        if rows == 1:
            coef, intercept = (coef, intercept) if order[0] == 0 else (-coef, -intercept)
        else:
            coef, intercept = coef[order], intercept[order]
        model.coef_, model.intercept_ = coef if sp.issparse(coef) else np.asfortranarray(coef), intercept
        model.classes_, model.class_prior_, model.n_features_in_ = (
            labels,
            np.full(len(labels), 1 / len(labels)),
            coef.shape[1],
        )
        return model

    def _n_coef_rows(self) -> int:
        shares_one_row = len(self.classes_) == 2 and np.size(self.intercept_) == 1
        return 1 if shares_one_row else len(self.classes_)

    def _scorer(self, dtype: np.dtype) -> Scorer:
        score = self._linear_scorer(dtype)
        if len(self.intercept_) == len(self.classes_):
            return score
        sides = np.array([-self._binary_scale, self._binary_scale], dtype)
        return lambda tile: score(tile) * sides

    def _decisions(self, dtype: np.dtype) -> Scorer:
        if len(self.intercept_) > 1:
            return super()._decisions(dtype)
        score = self._linear_scorer(dtype)
        return lambda tile: score(tile)[:, 0]

    def _stock(self, estimator: Any, rows: slice = slice(None), classes: np.ndarray | None = None) -> Any:
        """A scikit-learn linear model that holds these rows of our weights."""
        estimator.coef_ = stock_coef(self.coef_, rows)
        estimator.intercept_, estimator.n_features_in_ = self.intercept_[rows].copy(), self.n_features_in_
        estimator.classes_ = self.classes_.copy() if classes is None else classes
        estimator.n_iter_ = np.array([getattr(self, "n_iter_", 0)])
        if hasattr(self, "feature_names_in_"):
            estimator.feature_names_in_ = self.feature_names_in_
        return estimator
