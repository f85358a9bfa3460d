"""With several labels per row: the probability above which predicting a label gives the best micro-averaged F1."""

import math

import numpy as np

from ..dataset.chunk import Chunk
from ..estimators.row_scorer import RowScorer

N_BINS = 1000  # Bin b holds the probabilities above b / N_BINS, up to the next such value.


def count_by_probability(chunks: list[Chunk], scorer: RowScorer) -> np.ndarray:
    """(2, N_BINS): how many (row, label) pairs fall in each bin, and how many true ones. The first bin of all pairs
    is left empty, since no threshold is below it."""
    counts = np.zeros((2, N_BINS), np.int64)
    for chunk in filter(len, chunks):
        truth = chunk.indicators(scorer.traits.classes)
        for rows, tile in scorer.tiles(chunk.X):
            scores = scorer.scores(tile)
            scorer.to_log_proba(scores)
            is_scored = scores.is_scored(scorer.traits.class_prior) | scorer.scores_all_classes
            counts[0] += _histogram(scores.values[is_scored & (scores.values > -math.log(N_BINS))])
            true_rows, true_classes = truth[rows].nonzero()
            columns = scores.columns_of(true_rows, true_classes)
            counts[1] += _histogram(np.where(columns >= 0, scores.values[true_rows, columns], -np.inf))
    return counts


def best_label_threshold(counts: np.ndarray) -> float:
    """Of equally good thresholds, the nearest to one half."""
    marked, right = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    n_true = right[0]
    f1 = 2 * right[1:] / np.maximum(marked[1:] + n_true, 1)
    best = (1 + np.flatnonzero(f1 == f1.max())) / N_BINS
    return float(best[abs(best - 0.5).argmin()])


def _histogram(log_proba: np.ndarray) -> np.ndarray:
    bins = np.ceil(N_BINS * np.exp(log_proba, dtype=float)).astype(int) - 1
    return np.bincount(bins.clip(0, N_BINS - 1), minlength=N_BINS)
