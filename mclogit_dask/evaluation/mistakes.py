"""What is kept of a model's mistakes: which classes it confuses, and the rows that it is surest are mislabelled."""

import heapq
import math
from collections import Counter
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from ..dataset.labels import Label, as_labels
from .predictions import LabelledTile, ScoredPrediction

Confusions = Counter[tuple[Label, Label]]  # The weight of each (label, predicted label) that differ.


def tile_confusions(tile: LabelledTile, classes: np.ndarray) -> Confusions:
    """With several labels per row, each label that is missed is paired with each that is predicted in error."""
    if isinstance(tile.truth, np.ndarray):
        best = tile.prediction.ranked[:, 0]
        rows = np.flatnonzero(best != tile.truth)
        labels = tile.given_labels(rows)
        predicted = best[rows]
        weights = tile.sample_weight[rows]
    else:
        missed = (tile.truth > tile.prediction.marked).multiply(tile.sample_weight[:, None])
        pairs = sp.coo_array(missed.T @ (tile.prediction.marked > tile.truth))
        labels = as_labels(classes[pairs.row])
        predicted = pairs.col
        weights = pairs.data
    confusions: Confusions = Counter()
    for pair, weight in zip(zip(labels, as_labels(classes[predicted]), strict=True), weights.tolist(), strict=True):
        confusions[pair] += weight
    return confusions


class Suspect(NamedTuple):
    """The first three fields put the likeliest wrong label first, however the rows were chunked."""

    support: float  # The label's value less the predicted one's, or infinity if the model cannot judge the label.
    chunk: int
    row: int  # Within the chunk.
    label: Label
    predicted: Label
    label_value: float  # A probability, or else a score.
    predicted_value: float


class Suspects:
    """The `limit` most suspect rows so far, or all. Those of different rows add up."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.have_probabilities = False
        self._found: list[Suspect] = []

    def __iadd__(self, other: Suspects) -> Self:
        self.have_probabilities |= other.have_probabilities
        self._add(other._found)
        return self

    def in_order(self) -> list[Suspect]:
        return sorted(self._found) if self.limit is None else heapq.nsmallest(self.limit, self._found)

    def add_tile(self, tile: LabelledTile, classes: np.ndarray) -> None:
        self.have_probabilities = tile.prediction.log_proba is not None
        pairs = _wrong_predictions(tile) if isinstance(tile.truth, np.ndarray) else _inversions(tile)
        is_seen = pairs.labels >= 0
        label_values = np.where(is_seen, _values(tile, pairs.rows, pairs.labels), np.nan)
        predicted_values = _values(tile, pairs.rows, pairs.predicted)
        labels = as_labels(classes[pairs.labels]) if tile.chunk.multilabel else tile.given_labels(pairs.rows)
        found = map(
            Suspect,
            np.nan_to_num(label_values - predicted_values, nan=math.inf).tolist(),
            [tile.chunk.number] * len(labels),
            (tile.rows.start + pairs.rows).tolist(),
            labels,
            as_labels(classes[pairs.predicted]),
            label_values.tolist(),
            predicted_values.tolist(),
            strict=True,
        )
        self._add(list(found))

    def _add(self, found: list[Suspect]) -> None:
        self._found += found
        if self.limit is not None and len(self._found) > 2 * self.limit:
            self._found = self.in_order()


class _Pairs(NamedTuple):
    """Some of a tile's rows, each with a label that it has and one that the model prefers, as class numbers."""

    rows: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray


def _wrong_predictions(tile: LabelledTile) -> _Pairs:
    best = tile.prediction.ranked[:, 0]
    rows = np.flatnonzero(best != tile.truth)
    return _Pairs(rows, tile.truth[rows], best[rows])


def _inversions(tile: LabelledTile) -> _Pairs:
    """With several labels per row: those whose weakest label is below the best label that they lack."""
    assert isinstance(tile.truth, sp.csr_array)
    label_rows, labels = tile.truth.nonzero()
    weakest_first = np.lexsort((_values(tile, label_rows, labels), label_rows))
    rows, firsts = np.unique(label_rows[weakest_first], return_index=True)
    weakest = labels[weakest_first[firsts]]

    is_lacking = ~tile.hits()[rows]
    best_lacking = tile.prediction.ranked[rows, is_lacking.argmax(axis=1)]
    is_inverted = is_lacking.any(axis=1) & (_values(tile, rows, best_lacking) > _values(tile, rows, weakest))
    return _Pairs(rows[is_inverted], weakest[is_inverted], best_lacking[is_inverted])


def _values(tile: LabelledTile, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The probability of each (row, class), or else its score, or NaN for a model that gives only labels."""
    prediction = tile.prediction
    if prediction.log_proba is not None:
        return np.exp(prediction.log_proba.at(rows, classes), dtype=float)
    if isinstance(prediction, ScoredPrediction):
        return prediction.scores.at(rows, classes).astype(float)
    return np.full(len(rows), np.nan)
