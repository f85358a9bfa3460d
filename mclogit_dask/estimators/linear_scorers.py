"""Scores that are linear in X, and the two flat models that use them as they are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from ..kernels.arrays import plain
from ..kernels.ranking import log_sigmoid, log_softmax
from ..kernels.rows import Rows
from ..training.class_shard import Coef
from .row_scorer import NO_SALTS, RowScorer, TilePrediction
from .scores import Scores


@dataclass
class LinearScorer(RowScorer):
    coef: Coef
    intercept: np.ndarray
    # The coefficients as tiles of some dtype need them. They are made at the first such tile.
    _prepared: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_prepared": {}}

    def dtype_for(self, X: Any) -> np.dtype:
        # Widening the coefficients of a model for sparse rows, on every call, would cost more than the prediction.
        if self.coef.dtype == np.float64 or sp.issparse(getattr(X, "_meta", X)):
            return self.coef.dtype
        column_dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
        return np.dtype(np.float32 if all(dtype == np.float32 for dtype in column_dtypes) else np.float64)

    def linear_scores(self, tile: Rows) -> np.ndarray:
        """X @ coef.T + intercept"""
        W = self._prepared_for(tile.dtype)
        if isinstance(W, np.ndarray):
            scores = np.empty((tile.shape[0], W.shape[1]), tile.dtype)
            tile.multiply(slice(0, len(scores)), W, scores)
        else:
            scores = tile.times_sparse(W)
        scores += self.intercept.astype(tile.dtype, copy=False)
        return scores

    def _prepared_for(self, dtype: np.dtype) -> np.ndarray | sp.csr_array:
        """A dense (features, classes) array, or a sparse (classes, features) one."""
        if dtype not in self._prepared:
            coef = self.coef
            if isinstance(coef, np.ndarray):
                self._prepared[dtype] = plain(coef.T, dtype, writable=False)
            else:
                self._prepared[dtype] = coef.tocsr()
        return self._prepared[dtype]


@dataclass
class SoftmaxScorer(LinearScorer):
    """One row of coefficients for each class, or one in all for two classes."""

    binary_scale = 0.5  # Two classes that share the score s get -s and s times this.

    def scores(self, tile: Rows) -> Scores:
        scores = self.linear_scores(tile)
        if len(self.intercept) == 1:
            scores = scores * np.array([-self.binary_scale, self.binary_scale], tile.dtype)
        return Scores(scores)

    def decisions(self, tile: Rows) -> np.ndarray:
        return self.linear_scores(tile)[:, 0] if len(self.intercept) == 1 else super().decisions(tile)


@dataclass
class OvRScorer(SoftmaxScorer):
    tie_break: str
    seed: int

    binary_scale = 1.0

    def to_log_proba(self, scores: Scores) -> None:
        log_sigmoid(scores.values)
        if not self.traits.multilabel:
            log_softmax(scores.values)  # In log space, since every sigmoid may underflow.

    def tie_breakers(self, tile: Rows) -> tuple[np.ndarray, np.ndarray]:
        if self.tie_break == "prior":
            return super().tie_breakers(tile)
        salts = tile.hashes(self.seed) if self.tie_break == "random" else NO_SALTS
        return np.zeros(len(self.traits.classes)), salts

    def decisions(self, tile: Rows) -> np.ndarray:
        scores = self.linear_scores(tile)
        return scores[:, 0] if len(self.intercept) == 1 else scores

    def sigmoids(self, tile: Rows) -> np.ndarray:
        scores = self.scores(tile)
        log_sigmoid(scores.values)
        scores.exponentiate()
        return scores.values

    def predict_all(self, tile: Rows, k: int) -> TilePrediction:
        scores = self.scores(tile)
        highest = scores.values.max(axis=1)
        prediction = self._prediction(tile, scores, k)
        if prediction.log_proba is not None and not self.traits.multilabel:
            # The best class's sigmoid is its probability times their sum.
            best_log_proba = prediction.log_proba.of_ranked(prediction.ranked[:, :1])[:, 0]
            prediction.sigmoid_sums = expit(highest) / np.exp(best_log_proba)
        return prediction
