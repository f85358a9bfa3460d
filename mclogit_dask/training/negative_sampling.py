"""`negative_ratio`: each class of one-vs-rest keeps all its positives and its own draw of negatives."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..dataset.row_block import RowBlock
from ..execution.memory import Measured
from ..kernels.hashing import draw_rows
from ..kernels.threads import stop_if_cancelled, tiles
from ..objectives.losses import Logistic
from ..objectives.passes import TILE_VALUES
from .settings import Settings

# The intercepts are checked on this many times as many negatives as a class was fitted on. Scoring a row for a whole
# group of classes is so much cheaper than fitting it that this takes less time than the fit.
CHECKED_PER_SAMPLED = 100
LEAST_SLOPE = 0.5  # Of the logarithm of the ratio of the two sides' errors. It is 2 where all sigmoids are near 0 or 1.


class BalanceRequest(NamedTuple):
    coef: np.ndarray  # (coordinates, classes)
    classes: np.ndarray
    n_classes: int  # Of the whole model.
    share: float  # Of the negatives, that are scored.


@dataclass(frozen=True)
class NegativeSampling(Measured):
    rates: np.ndarray  # The share of each class's negatives that is kept.
    seed: int
    # A margin has no log-odds to shift. So there, and without an intercept, the kept negatives are weighted up instead.
    shifts_intercept: bool

    @staticmethod
    def of(rates: np.ndarray, settings: Settings) -> NegativeSampling:
        return NegativeSampling(rates, settings.seed, isinstance(settings.loss, Logistic) and settings.fit_intercept)

    def intercept_shifts(self, classes: np.ndarray) -> np.ndarray:
        """What each intercept needs added to undo the sampling."""
        return np.log(self.rates[classes]) if self.shifts_intercept else np.zeros(len(classes))

    def negative_weight_shares(self, classes: np.ndarray) -> np.ndarray:
        """The share of each class's negative weight that its sample has."""
        return self.rates[classes] if self.shifts_intercept else np.ones(len(classes))

    def sample(self, block: RowBlock, classes: np.ndarray) -> RowBlock:
        """The positives of all these classes, and then each one's negatives, stacked."""
        positives, counts = block.rows_of(classes, len(self.rates))
        rows = [positives]
        labels = [classes.repeat(counts)]
        for k, own_positives in zip(classes, np.split(positives, counts.cumsum()[:-1]), strict=True):
            drawn = draw_rows(block.first_row, len(block), self.seed, k, self.rates[k])
            is_negative = own_positives.searchsorted(drawn) == own_positives.searchsorted(drawn, "right")
            rows.append(drawn[is_negative])
            labels.append(np.full(is_negative.sum(), ~k))
        stacked = block.stacked(np.concatenate(rows), np.concatenate(labels))
        if not self.shifts_intercept:
            negatives = slice(len(positives), None)
            stacked.sample_weight[negatives] /= self.rates[~stacked.labels[negatives]]
        return stacked

    def balance_request(self, coef: np.ndarray, classes: np.ndarray) -> BalanceRequest:
        return BalanceRequest(coef, classes, len(self.rates), min(1.0, CHECKED_PER_SAMPLED * self.rates.mean()))

    def balancing_shifts(self, errors: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """What each intercept still needs added, given the result of `sum_errors`.

        At the best intercept, the negatives' errors add up to the positives'. A model errs less on the negatives that
        it was fitted on than on the others, so `intercept_shifts` alone leaves the sigmoids too high. This is a Newton
        step on the logarithm of the ratio of the two sums, which is nearly linear in the intercept.
        """
        sums = errors[:, 0] + np.finfo(np.float32).tiny
        slope = (errors[:, 1] / sums).sum(axis=0)
        negatives, positives = sums
        largest = -np.log(self.rates[classes])
        return np.clip(np.log(positives / negatives) / np.maximum(slope, LEAST_SLOPE), -largest, largest)


def sum_errors(blocks: list[RowBlock], request: BalanceRequest) -> np.ndarray:
    """(2, 2, classes): over negatives and positives, the weighted sums of the wrong answer's sigmoid and its slope."""
    n_columns = len(request.classes)
    sums = np.zeros((2, 2, n_columns))
    for block in blocks:
        rows, counts = block.rows_of(request.classes, request.n_classes)
        columns = np.arange(n_columns, dtype=np.int32).repeat(counts)
        errors = expit(-block.X.multiply_pairs(rows.astype(np.int32), columns, request.coef), dtype=float)
        weighted = errors * block.sample_weight[rows]
        sums[1, 0] += np.bincount(columns, weighted, n_columns)
        sums[1, 1] += np.bincount(columns, weighted * (1 - errors), n_columns)
        sums[0] += _sum_negatives_errors(block, request, rows, columns) / request.share
    return sums


def _sum_negatives_errors(
    block: RowBlock, request: BalanceRequest, positive_rows: np.ndarray, positive_columns: np.ndarray
) -> np.ndarray:
    """(2, classes), over the block's share of the rows."""
    W = request.coef
    is_drawn = block.draws < request.share
    drawn = np.flatnonzero(is_drawn)
    places = np.where(is_drawn[positive_rows], drawn.searchsorted(positive_rows), -1)  # Of the positives, among those.
    sums = np.zeros((2, W.shape[1]))
    for some in tiles(len(drawn), TILE_VALUES // (2 * W.shape[1] + block.X.stored // max(len(block), 1)) + 1):
        stop_if_cancelled()
        rows = drawn[some]
        tile, curvatures = np.empty((2, len(rows), W.shape[1]), W.dtype)
        block.X[rows].multiply(slice(0, len(rows)), W, tile)
        is_here = (some.start <= places) & (places < some.stop)
        tile[places[is_here] - some.start, positive_columns[is_here]] = np.finfo(W.dtype).min  # That is no error.
        Logistic().value_and_gradient(tile, block.sample_weight[rows], 0.0, np.zeros(W.shape[1]), curvatures)
        sums[0] += tile.sum(axis=0)
        sums[1] += curvatures.sum(axis=0)
    return sums
