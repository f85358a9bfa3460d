"""Scores that are linear in X."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..kernels.arrays import plain
from ..kernels.rows import DenseRows, Rows
from .prediction import Predictor, Scorer


class LinearPredictor(Predictor):
    coef_: Any
    intercept_: np.ndarray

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
