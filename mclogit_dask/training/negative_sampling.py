"""`negative_ratio`: each class of one-vs-rest keeps all its positives and its own draw of negatives."""

from dataclasses import dataclass

import numpy as np

from ..dataset.row_block import RowBlock
from ..execution.memory import Measured
from ..kernels.hashing import draw_rows
from ..objectives.losses import Logistic
from .settings import Settings


@dataclass(frozen=True)
class NegativeSampling(Measured):
    rates: np.ndarray  # The share of each class's negatives that is kept.
    seed: int
    # A margin has no log-odds to shift. So there, and without an intercept, the kept negatives are weighted up instead.
    shifts_intercept: bool

    @staticmethod
    def of(rates: np.ndarray, settings: Settings) -> "NegativeSampling":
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
