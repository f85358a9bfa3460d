"""What any classifier makes of labelled rows, a tile at a time, wherever the rows are."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from ..dataset.chunk import Chunk, column_names
from ..dataset.dask_input import is_lazy
from ..dataset.sparse_input import checked_csr, checked_sparse
from ..dataset.validated_input import read_and_sum
from ..execution.context import execution
from ..kernels.threads import tiles

TOP = 5
FOREIGN_TILE_VALUES = 4_000_000  # other libraries have a large cost per call


@dataclass
class Opinion:
    """Classes are positions in the model's `classes_`."""

    ranked: np.ndarray  # (rows, up to TOP), best first
    log_proba: np.ndarray | None  # (rows, classes); the reader may overwrite it
    marked: np.ndarray | None = None  # (rows, classes): a multi-label prediction
    sigmoid_sums: np.ndarray | None = None  # (rows,), for logistic one-vs-rest


def is_ours(model: Any) -> bool:
    return hasattr(model, "_tiling")


def innermost(model: Any, X: Any) -> tuple[Any, Any]:
    """The classifier that predicts for a pipeline or a search, and X as that classifier receives it."""
    if hasattr(model, "__sklearn_tags__"):
        check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return innermost(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        X = checked_sparse(X, "X") if sp.issparse(X) else X  # scikit-learn's transformers trust the indices too.
        return innermost(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return model, X


@dataclass
class OwnReader:
    """Scores each tile once, and reads ranks and probabilities from those scores."""

    model: Any

    def __call__(self, chunk: Chunk) -> Iterator[tuple[slice, Opinion]]:
        model, dtype = self.model, self.model._dtype(chunk.X)
        score, (runs, take) = model._scorer(dtype), model._tiling(chunk.X, dtype)
        multilabel = getattr(model, "multilabel_", False)
        for rows in runs:
            scores = score(tile := take(rows))
            ranked = model._rank(tile, scores, min(TOP, scores.shape[1]))
            opinion = Opinion(ranked, None, scores > 0 if multilabel else None)
            if model._has_probabilities():
                first = np.arange(len(scores)), ranked[:, 0]
                highest, opinion.log_proba = scores[first], scores
                model._to_log_proba(scores)
                if hasattr(model, "_sigmoids") and not multilabel:
                    opinion.sigmoid_sums = expit(highest) / np.exp(scores[first])
            yield rows, opinion


@dataclass
class ForeignReader:
    """Asks through the public methods. `restore` turns a chunk's rows back into what the model expects."""

    model: BaseEstimator
    restore: Callable[[Any], Any]

    def __call__(self, chunk: Chunk) -> Iterator[tuple[slice, Opinion]]:
        for rows in tiles(len(chunk), FOREIGN_TILE_VALUES // len(self.model.classes_) + 1):
            yield rows, self._ask(self.restore(chunk.X[rows]))

    def _ask(self, X: Any) -> Opinion:
        model, log_proba, scores = self.model, None, None
        if hasattr(model, "predict_proba"):
            with np.errstate(divide="ignore"):
                log_proba = np.log(np.asarray(model.predict_proba(X), float))
            scores = log_proba.copy()
        elif hasattr(model, "decision_function"):
            scores = np.array(model.decision_function(X), float)
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        predicted = model.predict(X)
        predicted = predicted.toarray() if sp.issparse(predicted) else np.asarray(predicted)
        if predicted.ndim == 2:
            return Opinion(_highest(predicted if scores is None else scores), log_proba, predicted > 0)
        first = pd.Index(model.classes_).get_indexer(predicted)
        if len(strangers := predicted[first < 0].tolist()):
            raise ValueError(f"The model predicted {strangers[0]!r}, which its classes_ lacks. List every label there.")
        if scores is None:
            return Opinion(first[:, None], None)
        scores[np.arange(len(first)), first] = np.inf  # `predict` has the last word
        return Opinion(_highest(scores), log_proba)


Reader = OwnReader | ForeignReader


def sum_over_rows(
    function: Callable[[list[Chunk], Reader], Any], model: Any, X: Any, y: Any, sample_weight: Any = None
) -> Any:
    """Sum `function(some chunks, reader)` over labelled rows, in one pass."""
    model, X = innermost(model, X)
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise TypeError(f"A {type(model).__name__} lacks predict or classes_. Pass a fitted classifier.")
    reader: Reader
    if is_ours(model):
        model._check_columns(X)
        reader = OwnReader(copy.copy(model))
    elif is_lazy(X):
        names = column_names(X)
        reader = ForeignReader(model, lambda rows: rows if names is None else pd.DataFrame(rows, None, names))
    else:
        # Its rows need not be numbers, so the chunks hold only their positions.
        table = checked_csr(X, "X") if sp.issparse(X) else X
        reader = ForeignReader(model, lambda rows: _safe_indexing(table, rows[:, 0].astype(np.intp)))
        X = np.arange(X.shape[0] if hasattr(X, "shape") else len(X), dtype=float)[:, None]
    with execution(model.n_jobs if is_ours(model) else 1, is_lazy(X), local=not is_lazy(X)) as executor:
        return read_and_sum(executor, X, y, sample_weight, function, reader, keep=False)[1]


def _highest(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores.astype(float), axis=1, kind="stable")[:, :TOP]
