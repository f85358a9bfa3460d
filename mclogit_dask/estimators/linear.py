"""Scores that are linear in X."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..dataset.sparse_input import check_once
from ..kernels.arrays import plain
from ..kernels.rows import DenseRows, Rows
from .prediction import Predictor, Scorer


class LinearPredictor(Predictor):
    coef_: Any
    intercept_: np.ndarray

    def _require_fit(self) -> None:
        super()._require_fit()
        self._check_coefficients()

    def _check_coefficients(self) -> None:
        """Kernels trust shapes and indices, and the user or a model file may have set these attributes."""
        n_rows = self._n_coef_rows()
        shapes = {
            "coef_": (n_rows, self.n_features_in_),
            "intercept_": (n_rows,),
            "class_prior_": (len(self.classes_),),
        }
        for name, expected in shapes.items():
            shape = np.shape(getattr(self, name))
            if shape != expected:
                raise ValueError(
                    f"{name} has shape {shape}, but the model's classes and features need {expected}. "
                    "Give it that shape, or fit the model again."
                )
        if sp.issparse(self.coef_):
            check_once(self.coef_, "coef_")

    def _n_coef_rows(self) -> int:
        """How many rows of coefficients the model's classes need."""
        return np.size(self.intercept_)

    def _dtype(self, X: Any) -> np.dtype:
        # Widening a sparse model's weights on every call would cost more than the prediction.
        if self.coef_.dtype == np.float64 or sp.issparse(getattr(X, "_meta", X)):
            return self.coef_.dtype
        dtypes = getattr(X, "dtypes", None)
        single = getattr(X, "dtype", None) == np.float32 if dtypes is None else (dtypes == np.float32).all()
        return np.dtype(np.float32 if single else np.float64)

    def _linear_scorer(self, dtype: np.dtype) -> Scorer:
        """X @ coef_.T + intercept_"""
        W = self.coef_.T.tocsr() if sp.issparse(self.coef_) else plain(self.coef_.T, dtype, writable=False)
        intercept = self.intercept_.astype(dtype, copy=False)

        def score(tile: Rows) -> np.ndarray:
            if not sp.issparse(W):
                scores = np.empty((tile.shape[0], W.shape[1]), dtype)
                tile.multiply(slice(0, len(scores)), W, scores)
            elif isinstance(tile, DenseRows):
                scores = np.ascontiguousarray(tile.values @ W, dtype)
            else:
                scores = (tile.to_scipy() @ W).toarray()
            scores += intercept
            return scores

        return score
