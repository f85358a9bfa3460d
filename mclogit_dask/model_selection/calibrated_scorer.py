"""Another model's scores, turned into calibrated probabilities."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..estimators.row_scorer import RowScorer
from ..estimators.scores import Scores
from ..kernels.ranking import log_sigmoid, log_softmax
from ..kernels.rows import Rows
from ..training.class_shard import ABSENT
from ..trees.structure import Tree


class Scaling(NamedTuple):
    """As the attributes of `CalibratedClassifier`."""

    temperature: float
    offset: float = 0.0
    floor: float = 0.0

    def apply(self, logits: np.ndarray, is_scored: np.ndarray) -> None:
        """In place. Logits that do not count keep their extreme values."""
        np.multiply(logits, 1 / self.temperature, out=logits, where=is_scored)
        logits += self.offset


@dataclass
class CalibratedScorer(RowScorer):
    inner: RowScorer
    scaling: Scaling
    label_threshold: float | None = None  # The probability above which a multi-label model predicts a label.

    def to_log_proba(self, scores: Scores) -> None:
        self.inner.to_logits(scores)
        is_scored = scores.is_scored(self.traits.class_prior)
        self.scaling.apply(scores.values, is_scored)
        floor = self.scaling.floor
        if self.traits.multilabel:
            log_sigmoid(scores.values)
            scores.raise_to_floor(floor, own_share=1 - floor)
        else:
            log_softmax_of_scored(scores.values, is_scored)
            scores.raise_to_floor(floor, own_share=1 - floor * len(self.traits.classes))

    def marks(self, scores: Scores) -> sp.csr_array:
        if self.label_threshold is None:
            return self.inner.marks(scores)
        log_proba = replace(scores, values=scores.values.copy())
        self.to_log_proba(log_proba)
        return log_proba.above(math.log(self.label_threshold))

    # All else is the inner model's own.

    @property
    def tree(self) -> Tree | None:
        return self.inner.tree

    @property
    def scores_all_classes(self) -> bool:
        return self.inner.scores_all_classes

    @property
    def scores_per_row(self) -> int:
        return self.inner.scores_per_row

    def dtype_for(self, X: Any) -> np.dtype:
        return self.inner.dtype_for(X)

    def scores(self, tile: Rows) -> Scores:
        return self.inner.scores(tile)

    def rank(self, tile: Rows, scores: Scores, k: int) -> np.ndarray:
        return self.inner.rank(tile, scores, k)

    def best_classes(self, tile: Rows) -> np.ndarray:
        return self.inner.best_classes(tile)

    def decisions(self, tile: Rows) -> np.ndarray:
        return self.inner.decisions(tile)


def log_softmax_of_scored(logits: np.ndarray, is_scored: np.ndarray) -> None:
    """In place. The other classes get no probability, at any temperature."""
    is_unscored = ~is_scored
    np.copyto(logits, -np.inf, where=is_unscored)
    log_softmax(logits)
    np.copyto(logits, ABSENT, where=is_unscored)
