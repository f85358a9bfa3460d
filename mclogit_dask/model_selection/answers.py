"""Which rows a calibrated model accepts, its sets of candidates, and how both would have fared on labelled rows."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..dataset.chunk import Chunk
from ..dataset.labels import as_labels
from ..estimators.row_scorer import RowScorer
from ..estimators.scores import Scores, Shortlist
from ..execution.memory import Measured
from ..kernels.rows import Rows
from .known_features import KnownFeatures

OUTCOME = np.dtype([("proba", float), ("is_right", bool), ("is_known", bool), ("true_log_proba", float)])


@dataclass(frozen=True)
class Answerer(Measured):
    scorer: RowScorer
    known: KnownFeatures

    def accepts(self, threshold: float, tile: Rows) -> np.ndarray:
        return (self.scorer.top(tile, 1).values[:, 0] >= threshold) & self.known.in_rows(tile)


class _Candidates(NamedTuple):
    best: np.ndarray  # (rows,)
    best_proba: np.ndarray
    # Log-probabilities, but infinity for the best class, which is in every set, and minus infinity for a class
    # that was not scored, which is in none.
    scores: Scores


def candidate_sets(scorer: RowScorer, threshold: float, tile: Rows) -> np.ndarray:
    """(rows,) of lists: each row's best label, and then the others that are as probable as `threshold`."""
    scores = _candidates(scorer, tile).scores
    rows, columns = np.nonzero(_is_in_set(scores, threshold))
    classes = scores.classes[rows, columns] if isinstance(scores, Shortlist) else columns
    order = np.lexsort((classes, -scorer.traits.class_prior[classes], -scores.values[rows, columns], rows))
    labels = as_labels(scorer.traits.classes[classes[order]])
    starts = np.searchsorted(rows, np.arange(tile.shape[0] + 1))
    return np.fromiter((labels[start:stop] for start, stop in pairwise(starts)), np.dtype(object), tile.shape[0])


def count_candidates(chunks: list[Chunk], scorer_and_threshold: tuple[RowScorer, float]) -> int:
    """The summed sizes of the rows' sets."""
    scorer, threshold = scorer_and_threshold
    tiles = (tile for chunk in chunks for _, tile in scorer.tiles(chunk.X))
    return sum(int(_is_in_set(_candidates(scorer, tile).scores, threshold).sum()) for tile in tiles)


def list_outcomes(chunks: list[Chunk], answerer: Answerer) -> list[tuple[int, np.ndarray]]:
    """For each tile, its chunk's number and an `OUTCOME` per row. A label that the model lacks is in no set."""
    scorer = answerer.scorer
    by_tile = []
    for chunk in filter(len, chunks):
        truth = chunk.positions_in(scorer.traits.classes)
        for run, tile in scorer.tiles(chunk.X):
            best, best_proba, scores = _candidates(scorer, tile)
            rows = np.arange(len(best))
            columns = scores.columns_of(rows, np.maximum(truth[run], 0))
            is_listed = (truth[run] >= 0) & (columns >= 0)
            outcomes = np.empty(len(best), OUTCOME)
            outcomes["proba"] = best_proba
            outcomes["is_right"] = best == truth[run]
            outcomes["is_known"] = answerer.known.in_rows(tile)
            outcomes["true_log_proba"] = np.where(is_listed, scores.values[rows, columns], -np.inf)
            by_tile.append((chunk.number, outcomes))
    return by_tile


def _candidates(scorer: RowScorer, tile: Rows) -> _Candidates:
    scores = scorer.scores(tile)
    best = scorer.rank(tile, scores, 1)[:, 0]
    scorer.to_log_proba(scores)
    rows = np.arange(len(best))
    best_proba = np.exp(scores.at(rows, best))
    np.copyto(scores.values, -np.inf, where=~scores.is_scored(scorer.traits.class_prior))
    scores.values[rows, scores.columns_of(rows, best)] = np.inf
    return _Candidates(best, best_proba, scores)


def _is_in_set(candidates: Scores, threshold: float) -> np.ndarray:
    return candidates.values > (math.log(threshold) if threshold else -math.inf)
