"""What any fitted model does with a tile of rows. Prediction, evaluation and calibration use nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..dataset.matrices import Matrix
from ..dataset.validation import not_finite
from ..execution.memory import Measured
from ..kernels.ranking import log_softmax, top_classes
from ..kernels.rows import Rows, as_rows
from ..kernels.threads import tiles
from ..trees.search import Ranking
from ..trees.structure import Tree
from .scores import Scores

TILE_VALUES = 200_000  # Of X and its scores together, so that both stay in cache.
FEWEST_TILE_ROWS = 96  # With fewer, reading the model would cost more than using it.
MOST_RANKED_BY_INSERTION = 100
NO_SALTS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class ModelTraits:
    """What a model says about its input and output."""

    name: str  # Of its class, for messages.
    classes: np.ndarray
    class_prior: np.ndarray
    n_features: int
    feature_names: np.ndarray | None
    has_probabilities: bool
    multilabel: bool
    sparse_output: bool  # Whether a multi-label prediction is a sparse matrix.

    def check_width(self, n_features: int) -> None:
        if n_features != self.n_features:
            raise ValueError(
                f"X has {n_features} features, but {self.name} is expecting {self.n_features} features "
                "as input. Pass the columns that it was fitted on."
            )


@dataclass
class TilePrediction:
    """All that the metrics need. Classes are positions in the model's `classes_`."""

    ranked: np.ndarray  # (rows, up to k), best first.
    log_proba: Scores | None  # The reader may overwrite it.
    marked: sp.csr_array | None = None  # (rows, classes): a multi-label prediction.
    sigmoid_sums: np.ndarray | None = None  # (rows,), for logistic one-vs-rest.


@dataclass
class RowScorer(Measured, ABC):
    """A snapshot of a fitted model. It shares the model's arrays, and is what travels to workers."""

    traits: ModelTraits

    @property
    def tree(self) -> Tree | None:
        """The tree in which mistakes can be near or far, if the model has one."""
        return None

    @property
    def scores_all_classes(self) -> bool:
        """Or else its `scores` are a `Shortlist`."""
        return True

    # What a kind of model defines.

    @abstractmethod
    def dtype_for(self, X: Any) -> np.dtype:
        """The dtype in which rows like X are scored."""

    @abstractmethod
    def scores(self, tile: Rows) -> Scores:
        """New scores, in the dtype of the tile."""

    def to_log_proba(self, scores: Scores) -> None:
        """Overwrite scores with log-probabilities."""
        log_softmax(scores.values)

    def to_logits(self, scores: Scores) -> None:
        """Overwrite scores with what calibration scales."""
        if self.traits.has_probabilities and not self.traits.multilabel:
            self.to_log_proba(scores)

    def marks(self, scores: Scores) -> sp.csr_array:
        """The labels that a multi-label model predicts, as a boolean matrix (rows, classes)."""
        return scores.above(0)

    def tie_breakers(self, tile: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each class's priority, and a salt for each row or for none."""
        return self.traits.class_prior, NO_SALTS

    def rank(self, tile: Rows, scores: Scores, k: int) -> np.ndarray:
        """The best classes (rows, k), given the tile's scores."""
        priority, salts = self.tie_breakers(tile)
        if k > MOST_RANKED_BY_INSERTION and not len(salts):
            by_priority = np.argsort(-priority, kind="stable")
            return by_priority[np.argsort(-scores.values[:, by_priority], kind="stable")[:, :k]]
        best = np.empty((tile.shape[0], k), np.int64)
        top_classes(scores.values, priority, salts, best)
        return best

    # What follows from that. A model overrides these where it has a quicker way.

    def best_classes(self, tile: Rows) -> np.ndarray:
        return self.rank(tile, self.scores(tile), 1)[:, 0]

    def top(self, tile: Rows, k: int) -> Ranking:
        """The best classes with their probabilities, or with their scores if there are none."""
        scores = self.scores(tile)
        best = self.rank(tile, scores, k)
        if not self.traits.has_probabilities:
            return Ranking(best, scores.of_ranked(best))
        self.to_log_proba(scores)
        return Ranking(best, np.exp(scores.of_ranked(best)))

    def labels(self, tile: Rows) -> np.ndarray | sp.csr_array:
        if not self.traits.multilabel:
            return self.traits.classes[self.best_classes(tile)]
        marks = self.marks(self.scores(tile)).astype(int)
        return marks if self.traits.sparse_output else marks.toarray()

    def decisions(self, tile: Rows) -> np.ndarray:
        """As `decision_function` gives them."""
        scores = self.scores(tile).dense()
        if len(self.traits.classes) == 2 and not self.traits.multilabel:
            return scores[:, 1] - scores[:, 0]
        return scores

    def log_proba(self, tile: Rows) -> np.ndarray:
        scores = self.scores(tile)
        self.to_log_proba(scores)
        return scores.dense()

    def proba(self, tile: Rows) -> np.ndarray:
        log_proba = self.log_proba(tile)
        return np.exp(log_proba, out=log_proba)

    def predict_all(self, tile: Rows, k: int) -> TilePrediction:
        """From one scoring of the tile."""
        return self._prediction(tile, self.scores(tile), k)

    def _prediction(self, tile: Rows, scores: Scores, k: int) -> TilePrediction:
        ranked = self.rank(tile, scores, min(k, len(self.traits.classes)))
        marked = self.marks(scores) if self.traits.multilabel else None
        if not self.traits.has_probabilities:
            return TilePrediction(ranked, None, marked)
        self.to_log_proba(scores)
        return TilePrediction(ranked, scores, marked)

    # Cutting a matrix into tiles.

    @property
    def scores_per_row(self) -> int:
        return len(self.traits.classes)

    def tiling(self, X: Matrix, dtype: np.dtype | None = None) -> tuple[list[slice], Callable[[slice], Rows]]:
        """Runs of a validated matrix's rows, and the function that makes a tile of one."""
        self.traits.check_width(X.shape[1])
        dtype = dtype or self.dtype_for(X)
        # Dense rows are converted a tile at a time, so that a large array is never copied whole.
        sparse_rows = None if isinstance(X, np.ndarray) else as_rows(X, dtype)

        def make_tile(rows: slice) -> Rows:
            tile = as_rows(X[rows], dtype) if sparse_rows is None else sparse_rows[rows]
            column = tile.first_non_finite_column()
            if column is not None:
                raise not_finite(column, self.traits.feature_names)
            return tile

        values_per_row = X.size / max(X.shape[0], 1) + self.scores_per_row
        return tiles(X.shape[0], max(FEWEST_TILE_ROWS, int(TILE_VALUES / values_per_row))), make_tile

    def tiles(self, X: Matrix) -> Iterator[tuple[slice, Rows]]:
        runs, make_tile = self.tiling(X)
        return ((rows, make_tile(rows)) for rows in runs)
