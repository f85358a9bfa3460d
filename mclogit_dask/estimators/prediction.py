"""The methods that every fitted classifier has."""

import os
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ..dataset.chunk import Chunk
from ..dataset.dask_input import is_lazy
from ..dataset.reading import LabelledRows, sum_over_input
from ..dataset.validation import column_names
from ..kernels.rows import Rows
from .lazy_prediction import map_rows
from .row_scorer import ModelTraits, RowScorer
from .tiled_prediction import predict_tiles

MOST_COLUMNS_NAMED = 5  # In a message.
UNCHECKED = object()


class Saveable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for `mclogit_dask.load`.

        Parameters
        ----------
        path : str or path
            A file or an fsspec URL. A file that is there already is replaced only once the new one is complete.
        """
        from .. import save  # This is the one import that points up the layers.

        save(self, path)


class Predictor(Saveable, ClassifierMixin, BaseEstimator):
    """Other packages ask a model only for `has_probabilities` and `row_scorer`. Subclasses define `_make_scorer`."""

    classes_: np.ndarray
    class_prior_: np.ndarray
    n_features_in_: int
    n_jobs: int | None

    @property
    def has_probabilities(self) -> bool:
        """Whether the model has `predict_proba`."""
        return True

    def row_scorer(self, X: Any = UNCHECKED) -> RowScorer:
        """The fitted model as a scorer of tiles. If X is given, it is first checked to have the model's columns."""
        self._require_fit()
        traits = ModelTraits(
            name=type(self).__name__,
            classes=self.classes_,
            class_prior=self.class_prior_,
            n_features=self.n_features_in_,
            feature_names=getattr(self, "feature_names_in_", None),
            has_probabilities=self.has_probabilities,
            multilabel=getattr(self, "multilabel_", False),
            sparse_output=getattr(self, "sparse_output_", False),
        )
        if X is not UNCHECKED:
            self._check_columns(X, traits)
        return self._make_scorer(traits)

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        """Predict the label with the highest score.

        Parameters
        ----------
        X : array, sparse matrix, pandas or Arrow table, or Dask array or frame, of shape (n_rows, n_features)
            A Dask collection gives a lazy result, here and in the other methods that predict.

        Returns
        -------
        ndarray of shape (n_rows,)
            A multi-label model gives a 0/1 matrix (n_rows, n_classes), which is sparse if y was.
        """
        scorer = self.row_scorer(X)
        return predict_tiles(scorer, scorer.labels, X, self.n_jobs)

    def decision_function(self, X: Any) -> Any:
        """Score every class.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            With two classes, one score per row, which is positive for the second.
        """
        scorer = self.row_scorer(X)
        return predict_tiles(scorer, scorer.decisions, X, self.n_jobs, self.classes_)

    @available_if(lambda self: self.has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """Give the logarithms of `predict_proba`, which are finite even where that underflows.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        scorer = self.row_scorer(X)
        return predict_tiles(scorer, scorer.log_proba, X, self.n_jobs, self.classes_)

    @available_if(lambda self: self.has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Give the probability of every class.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        scorer = self.row_scorer(X)
        return predict_tiles(scorer, scorer.proba, X, self.n_jobs, self.classes_)

    def predict_top_k(self, X: Any, k: int = 5) -> tuple[Any, Any]:
        """Give each row's best labels, without holding a score for every row and class.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.
        k : int, default=5
            How many labels. There are never more than the model has classes.

        Returns
        -------
        labels : ndarray of shape (n_rows, k)
            The best first.
        probabilities : ndarray of shape (n_rows, k)
            Their scores, if the model has no probabilities.
        """
        if not isinstance(k, Integral) or k < 1:
            raise ValueError(f"k must be a whole number of at least 1, not {k!r}.")
        scorer = self.row_scorer(X)
        k = min(k, len(self.classes_))
        both = predict_tiles(scorer, partial(_top_side_by_side, scorer, k), X, self.n_jobs)
        labels_of = partial(_ranked_labels, self.classes_)
        values_of = partial(_ranked_values, scorer.dtype_for(X))
        if not is_lazy(X):
            return labels_of(both), values_of(both)
        no_rows = np.empty((0, 2 * k))
        return map_rows(labels_of, both, labels_of(no_rows)), map_rows(values_of, both, values_of(no_rows))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy: the weighted share of rows that are predicted exactly.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            It is computed at once, for Dask input too.
        """
        rows = LabelledRows(X, y, sample_weight)
        right, total = sum_over_input(_weigh_right_rows, self.row_scorer(X), rows, self.n_jobs)
        if not total:
            raise ValueError("There are no rows with weight to score. Pass at least one.")
        return float(right / total)

    def _require_fit(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_columns(self, X: Any, traits: ModelTraits) -> None:
        given_names = column_names(X)
        names = [] if given_names is None else list(given_names)
        fitted_names = [] if traits.feature_names is None else list(traits.feature_names)
        if names != fitted_names:
            table = pd.DataFrame(columns=names) if names else np.empty((0, traits.n_features))
            try:  # It only warns if one side has no names.
                validate_data(self, table, reset=False, skip_check_array=True)
            except ValueError as error:
                pairs = zip(names, fitted_names, strict=False)
                moved = [f"{name!r} is where {fitted!r} was. " for name, fitted in pairs if name != fitted]
                listed = "".join(moved[:MOST_COLUMNS_NAMED])
                raise ValueError(f"{error}{listed} Pass the columns that it was fitted on.") from None
        if is_lazy(X):
            traits.check_width(X.shape[1] if X.ndim == 2 else 1)


def _top_side_by_side(scorer: RowScorer, k: int, tile: Rows) -> np.ndarray:
    """(rows, 2k): class numbers and then their values, so that a lazy pair of results is computed once."""
    return np.hstack(scorer.top(tile, k))


def _ranked_labels(classes: np.ndarray, both: np.ndarray | pd.DataFrame) -> np.ndarray:
    k = both.shape[1] // 2
    return classes[np.asarray(both)[:, :k].astype(np.intp)]


def _ranked_values(dtype: np.dtype, both: np.ndarray | pd.DataFrame) -> np.ndarray:
    k = both.shape[1] // 2
    return np.asarray(both)[:, k:].astype(dtype)


def _weigh_right_rows(chunks: list[Chunk], scorer: RowScorer) -> np.ndarray:
    """The weight of the rows that are predicted exactly, and that of all."""
    sums = np.zeros(2)
    classes = scorer.traits.classes
    for chunk in chunks:
        sample_weight = chunk.row_weights()
        truth = chunk.indicators(classes) if scorer.traits.multilabel else chunk.positions_in(classes)
        for rows, tile in scorer.tiles(chunk.X):
            if scorer.traits.multilabel:
                is_right = (scorer.marks(scorer.scores(tile)) != truth[rows]).sum(axis=1) == 0
            else:
                is_right = scorer.best_classes(tile) == truth[rows]
            sums[0] += sample_weight[rows] @ is_right
        sums[1] += sample_weight.sum()
    return sums
