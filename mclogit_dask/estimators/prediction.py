"""Prediction for anything that can score a tile of rows: tiled, on all cores, and lazy for Dask input."""

import copy
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ..dataset.chunk import Chunk, as_matrix, column_names, not_finite
from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import read_and_sum
from ..execution.context import execution, local_threads
from ..kernels.ranking import log_softmax, top_classes
from ..kernels.rows import Rows, as_rows
from ..kernels.threads import WORTH_A_THREAD, slices, tiles
from .lazy_prediction import map_rows

Scorer = Callable[[Rows], np.ndarray]  # a tile of rows to new, C-contiguous scores (rows, classes)
TILE_VALUES = 200_000
MOST_RANKED_BY_INSERTION = 100


class Predictor(ClassifierMixin, BaseEstimator):
    """Subclasses have `classes_`, `class_prior_`, `n_features_in_` and `n_jobs`, and define `_scorer` and `_dtype`."""

    classes_: np.ndarray
    class_prior_: np.ndarray
    n_features_in_: int
    n_jobs: int | None

    def _dtype(self, X: Any) -> np.dtype:
        """The dtype in which rows like X are scored."""
        raise NotImplementedError

    def _scorer(self, dtype: np.dtype) -> Scorer:
        raise NotImplementedError

    def _to_log_proba(self, scores: np.ndarray) -> None:
        """Overwrite a tile of scores with log-probabilities."""
        log_softmax(scores)

    def _has_probabilities(self) -> bool:
        return True

    def _tie_breakers(self, tile: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each class's priority, and a salt for each row or for none."""
        return self.class_prior_, np.empty(0, np.uint64)

    def predict(self, X: Any) -> Any:
        """The label with the highest score for each row."""
        return self._map(X, "_labels")

    def decision_function(self, X: Any) -> Any:
        """Scores (rows, classes); with two classes, one per row, positive for the second."""
        return self._map(X, "_decisions", per_class=True)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of `predict_proba`, finite even where that underflows."""
        return self._map(X, "_log_proba", per_class=True)

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> Any:
        """Probabilities (rows, classes), in the order of `classes_`."""
        return self._map(X, "_proba", per_class=True)

    def predict_top_k(self, X: Any, k: int = 5) -> tuple[Any, Any]:
        """`(labels, probabilities)`, each (rows, min(k, classes)), best first; scores if there are no probabilities."""
        if not isinstance(k, Integral) or k < 1:
            raise ValueError(f"k must be a whole number of at least 1, not {k!r}.")
        self._check_columns(X)
        k = min(k, len(self.classes_))
        both = self._map(X, "_top", k)
        halves = partial(_ranked_labels, self.classes_), partial(_ranked_values, self._dtype(X))
        if not is_lazy(both):
            return halves[0](both), halves[1](both)
        labels, values = (map_rows(half, both, half(np.empty((0, 2 * k)))) for half in halves)
        return labels, values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy: the weighted share of rows that are predicted exactly."""
        right, total = self._sum_over_chunks(_count_right, X, y, sample_weight)
        if not total:
            raise ValueError("There are no rows with weight to score. Pass at least one.")
        return float(right / total)

    def _sum_over_chunks(
        self, function: Callable[[list[Chunk], Any], Any], X: Any, y: Any, sample_weight: Any = None
    ) -> Any:
        """Sum `function(chunks, model)` over labelled rows, wherever they are, with a one-thread copy of the model."""
        self._check_columns(X)
        model = copy.copy(self)
        model.n_jobs = 1
        with execution(self.n_jobs, is_lazy(X), local=not is_lazy(X)) as executor:
            return read_and_sum(executor, X, y, sample_weight, function, model, keep=False)[1]

    # Each of these makes, for one dtype, the function from a tile of rows to its result.

    def _labels(self, dtype: np.dtype) -> Callable[[Rows], np.ndarray]:
        score = self._scorer(dtype)
        return lambda tile: self.classes_[self._rank(tile, score(tile), 1)[:, 0]]

    def _decisions(self, dtype: np.dtype) -> Scorer:
        score = self._scorer(dtype)
        return (lambda tile: np.diff(score(tile))[:, 0]) if len(self.classes_) == 2 else score

    def _log_proba(self, dtype: np.dtype) -> Scorer:
        return then(self._scorer(dtype), self._to_log_proba)

    def _proba(self, dtype: np.dtype) -> Scorer:
        return then(self._log_proba(dtype), lambda values: np.exp(values, out=values))

    def _top(self, dtype: np.dtype, k: int) -> Scorer:
        """Class numbers and then their values, side by side, so that a lazy pair is computed once."""
        score = self._scorer(dtype)

        def top(tile: Rows) -> np.ndarray:
            best = self._rank(tile, scores := score(tile), k)
            if not self._has_probabilities():
                return np.hstack([best, np.take_along_axis(scores, best, 1)])
            self._to_log_proba(scores)
            return np.hstack([best, np.exp(np.take_along_axis(scores, best, 1))])

        return top

    def _rank(self, tile: Rows, scores: np.ndarray, k: int) -> np.ndarray:
        priority, salts = self._tie_breakers(tile)
        if k > MOST_RANKED_BY_INSERTION and not len(salts):
            by_priority = np.argsort(-priority, kind="stable")
            return by_priority[np.argsort(-scores[:, by_priority], kind="stable")[:, :k]]
        best = np.empty((len(scores), k), np.int64)
        top_classes(scores, priority, salts, best)
        return best

    def _map(self, X: Any, method: str, *arguments: Any, per_class: bool = False, columns: Any = None) -> Any:
        self._check_columns(X)
        if not is_lazy(X):
            return self._map_matrix(method, arguments, as_matrix(X, allow_empty=False))
        model = copy.copy(self)  # as it is now, even if it is fitted again before the result is computed
        model.n_jobs = 1
        dtype = self._dtype(X)
        function = partial(model._map_chunk, method, arguments, dtype)
        return map_rows(
            function, X, function(np.empty((0, self.n_features_in_), dtype)), self.classes_ if per_class else columns
        )

    def _map_chunk(self, method: str, arguments: tuple[Any, ...], dtype: np.dtype, chunk: Any) -> np.ndarray:
        return self._map_matrix(method, arguments, as_matrix(chunk), dtype)

    def _tiling(self, X: Any, dtype: np.dtype) -> tuple[list[slice], Callable[[slice], Rows]]:
        """Runs of a matrix's rows whose scores stay in cache, and the function that makes a tile of one."""
        self._check_width(X.shape[1])
        take = as_rows(X, dtype).__getitem__ if sp.issparse(X) else lambda rows: as_rows(X[rows], dtype)

        def checked(rows: slice) -> Rows:
            tile = take(rows)
            if (column := tile.first_non_finite_column()) is not None:
                raise not_finite(column, self._names)
            return tile

        per_row = X.size / max(X.shape[0], 1) + len(self.classes_)
        return tiles(X.shape[0], max(96, int(TILE_VALUES / per_row))), checked

    def _map_matrix(self, method: str, arguments: tuple[Any, ...], X: Any, dtype: np.dtype | None = None) -> np.ndarray:
        """The results of `method` for the rows of a matrix that `as_matrix` has validated."""
        n, dtype = X.shape[0], dtype or self._dtype(X)
        (runs, take), function = self._tiling(X, dtype), getattr(self, method)(dtype, *arguments)

        def compute(rows: slice) -> np.ndarray:
            return function(take(rows))

        first, *others = runs or [slice(0, 0)]
        if not others:
            return compute(first)
        head = compute(first)
        out = np.empty((n, *head.shape[1:]), head.dtype)
        out[first] = head

        def fill(group: slice) -> None:
            for rows in others[group]:
                out[rows] = compute(rows)

        with local_threads(self.n_jobs) as threads:
            threads.map(fill, slices(len(others), threads.worth(len(others) * WORTH_A_THREAD / 2)))
        return out

    def _require_fit(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_columns(self, X: Any) -> None:
        self._require_fit()
        names, fitted = (list(names) if names is not None else [] for names in (column_names(X), self._names))
        if names != fitted:
            table = pd.DataFrame(columns=names) if names else np.empty((0, self.n_features_in_))
            try:  # which only warns if one side has no names
                validate_data(self, table, reset=False, skip_check_array=True)
            except ValueError as error:
                moved = [f"{a!r} is where {b!r} was. " for a, b in zip(names, fitted, strict=False) if a != b]
                raise ValueError(f"{error}{''.join(moved[:5])} Pass the columns that it was fitted on.") from None
        if is_lazy(X):
            self._check_width(X.shape[1] if X.ndim == 2 else 1)

    @property
    def _names(self) -> np.ndarray | None:
        return getattr(self, "feature_names_in_", None)

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input. Pass the columns that it was fitted on."
            )


def then(first: Scorer, change: Callable[[np.ndarray], Any]) -> Scorer:
    """`first`, with its result changed in place."""

    def both(tile: Rows) -> np.ndarray:
        change(values := first(tile))
        return values

    return both


def _ranked_labels(classes: np.ndarray, both: Any) -> np.ndarray:
    return classes[np.asarray(both)[:, : both.shape[1] // 2].astype(np.intp)]


def _ranked_values(dtype: np.dtype, both: Any) -> np.ndarray:
    return np.asarray(both)[:, both.shape[1] // 2 :].astype(dtype)


def _count_right(chunks: list[Chunk], model: Predictor) -> np.ndarray:
    counts = np.zeros(2)
    for chunk in chunks:
        predicted = model._map_matrix("_labels", (), chunk.X)
        if predicted.ndim == 2:
            right = (predicted == chunk.indicators(model.classes_)).all(axis=1)
        else:
            right = pd.Index(model.classes_).get_indexer(predicted) == chunk.positions_in(model.classes_)
        counts += chunk.row_weights() @ right, chunk.row_weights().sum()
    return counts
