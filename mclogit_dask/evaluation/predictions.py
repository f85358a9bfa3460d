"""What any classifier makes of labelled rows, a tile at a time, wherever the rows are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from ..dataset.chunk import Chunk
from ..dataset.dask_input import is_lazy
from ..dataset.labels import Label, as_labels
from ..dataset.matrices import Matrix
from ..dataset.polars_input import refuse_lazy_polars
from ..dataset.reading import LabelledRows, sum_over_input
from ..dataset.sparse_input import checked_csr, checked_sparse
from ..dataset.validation import column_names
from ..estimators.prediction import Predictor
from ..estimators.row_scorer import RowScorer, TilePrediction
from ..estimators.scores import Scores
from ..execution.memory import Measured
from ..kernels.rows import Rows
from ..kernels.threads import tiles
from ..trees.structure import Tree

TOP = 5  # So many classes are ranked for each row.
FOREIGN_TILE_VALUES = 4_000_000  # Other libraries have a large cost per call.


class ModelView(Protocol):
    """All that evaluation asks of a model."""

    @property
    def classes(self) -> np.ndarray: ...

    @property
    def tree(self) -> Tree | None: ...

    def predict_tiles(self, X: Matrix) -> Iterator[tuple[slice, TilePrediction]]:
        """Runs of a chunk's rows, each with what the model makes of it."""


@dataclass
class ScoredPrediction(TilePrediction):
    """That of a model which has scores but no probabilities."""

    scores: Scores = field(kw_only=True)


@dataclass
class LabelledTile:
    """Some `rows` of a chunk, with what a model makes of them."""

    chunk: Chunk
    rows: slice
    prediction: TilePrediction
    # Each row's class, with -1 for a label that the model lacks. For several labels, boolean (rows, classes).
    truth: np.ndarray | sp.csr_array
    sample_weight: np.ndarray

    def given_labels(self, chosen: np.ndarray) -> list[Label]:
        """The one label of each chosen row, whether or not the model has it."""
        return as_labels(self.chunk.classes[self.chunk.labels[self.rows][chosen]])

    def hits(self) -> np.ndarray:
        """With several labels per row: whether the row has each of its ranked classes."""
        ranked = self.prediction.ranked
        n_rows, n_ranked = ranked.shape
        return self.truth[np.arange(n_rows).repeat(n_ranked), ranked.ravel()].reshape(ranked.shape)


def labelled_tiles(chunk: Chunk, model: ModelView) -> Iterator[LabelledTile]:
    if not len(chunk):
        return
    sample_weight = chunk.row_weights()
    truth = None
    for rows, prediction in model.predict_tiles(chunk.X):
        if truth is None:  # Only a prediction shows whether another library's model has several labels per row.
            multilabel = prediction.marked is not None
            chunk.require_like_model(multilabel)
            truth = chunk.indicators(model.classes) if multilabel else chunk.positions_in(model.classes)
        yield LabelledTile(chunk, rows, prediction, truth[rows], sample_weight[rows])


def sum_over_rows[Total](function: Callable[[list[Chunk], ModelView], Total], model: Any, rows: LabelledRows) -> Total:
    """The sum of `function(some chunks, view of the model)`, in one pass."""
    model, X = innermost(model, rows.X)
    view: ModelView
    if isinstance(model, Predictor):
        view = OwnModel(model.row_scorer(X))
        return sum_over_input(function, view, rows._replace(X=X), model.n_jobs)
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise TypeError(f"A {type(model).__name__} lacks predict or classes_. Pass a fitted classifier.")
    if is_lazy(X):
        view = ForeignModel(model, partial(_with_names, column_names(X)))
    else:
        # Its rows need not be numbers, so the chunks hold only their positions.
        view = ForeignModel(model, partial(_rows_at, checked_csr(X, "X") if sp.issparse(X) else X))
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        X = np.arange(n_rows, dtype=float)[:, None]
    return sum_over_input(function, view, rows._replace(X=X), n_jobs=1)


def innermost(model: Any, X: Any) -> tuple[Any, Any]:
    """The classifier that predicts for a pipeline or a search, and X as that classifier receives it."""
    refuse_lazy_polars(X, "X")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):  # scikit-learn's searches have no public base class.
        return innermost(model.best_estimator_, X)
    if not isinstance(model, Pipeline):
        return model, X
    if sp.issparse(X):
        X = checked_sparse(X, "X")  # scikit-learn's transformers trust the indices too.
    return innermost(model[-1], model[:-1].transform(X) if len(model) > 1 else X)


@dataclass
class OwnModel(Measured):
    scorer: RowScorer

    @property
    def classes(self) -> np.ndarray:
        return self.scorer.traits.classes

    @property
    def tree(self) -> Tree | None:
        return self.scorer.tree

    def predict_tiles(self, X: Matrix) -> Iterator[tuple[slice, TilePrediction]]:
        for rows, tile in self.scorer.tiles(X):
            yield rows, self._predict(tile)

    def _predict(self, tile: Rows) -> TilePrediction:
        scorer = self.scorer
        if scorer.traits.has_probabilities:
            return scorer.predict_all(tile, TOP)
        scores = scorer.scores(tile)
        ranked = scorer.rank(tile, scores, min(TOP, len(self.classes)))
        marked = scorer.marks(scores) if scorer.traits.multilabel else None
        return ScoredPrediction(ranked, None, marked, scores=scores)


@dataclass
class ForeignModel:
    """Another library's classifier, which is asked through whichever of scikit-learn's methods it has."""

    model: BaseEstimator
    restore: Callable[[Matrix], Any]  # It turns a chunk's rows back into what the model expects.

    @property
    def classes(self) -> np.ndarray:
        return self.model.classes_

    @property
    def tree(self) -> None:
        return None

    def predict_tiles(self, X: Matrix) -> Iterator[tuple[slice, TilePrediction]]:
        for rows in tiles(X.shape[0], FOREIGN_TILE_VALUES // len(self.classes) + 1):
            yield rows, self._predict(self.restore(X[rows]))

    def _predict(self, X: Any) -> TilePrediction:
        log_proba = self._log_proba(X)
        scores = self._decisions(X) if log_proba is None else log_proba.values
        predicted = self.model.predict(X)
        predicted = predicted.toarray() if sp.issparse(predicted) else np.asarray(predicted)
        if predicted.ndim == 2:
            ranked = _highest(predicted if scores is None else scores)
            marked = sp.csr_array(predicted > 0)
        else:
            ranked = self._ranked(predicted, scores)
            marked = None
        if log_proba is None and scores is not None:
            return ScoredPrediction(ranked, None, marked, scores=Scores(scores))
        return TilePrediction(ranked, log_proba, marked)

    def _ranked(self, predicted: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        best = pd.Index(self.classes).get_indexer(predicted)
        if (best < 0).any():
            stranger = predicted[best < 0].tolist()[0]
            raise ValueError(f"The model predicted {stranger!r}, which its classes_ lacks. List every label there.")
        if scores is None:
            return best[:, None]
        scores = scores.copy()
        scores[np.arange(len(best)), best] = np.inf  # `predict` has the last word.
        return _highest(scores)

    def _log_proba(self, X: Any) -> Scores | None:
        if not hasattr(self.model, "predict_proba"):
            return None
        with np.errstate(divide="ignore"):
            return Scores(np.log(np.asarray(self.model.predict_proba(X), float)))

    def _decisions(self, X: Any) -> np.ndarray | None:
        if not hasattr(self.model, "decision_function"):
            return None
        scores = np.array(self.model.decision_function(X), float)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _with_names(names: np.ndarray | None, rows: Matrix) -> Matrix | pd.DataFrame:
    return rows if names is None else pd.DataFrame(rows, columns=names)


def _rows_at(table: Any, positions: np.ndarray) -> Any:
    return _safe_indexing(table, positions[:, 0].astype(np.intp))


def _highest(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores.astype(float), axis=1, kind="stable")[:, :TOP]
