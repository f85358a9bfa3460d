"""How much of the Hessian a pass should sample. It is bounded by the model's size, however many the rows."""

from dataclasses import dataclass

import numpy as np

from ..dataset.dataset import TrainingRows
from ..solvers.problems import Problems
from .messages import Sampling

PAIRS_PER_ROW = 12  # of a softmax; with 6 it needed half as many passes again
PAIRS_PER_FEATURE = 5.5  # of a dense binary problem; each step then cuts the gap about tenfold
LEAST_SOFTMAX_ROWS = 2000
# A class with under this share of the mean's rows is drawn more often as a rival, up to a limit. Its few pairs would
# otherwise leave its step noisy, and the duality gap no room to balance its intercept.
RARE, LEAST_RARITY = 0.7, 0.01
SAMPLE_BYTES = 120e6  # or the size of the coefficients, or of eight dense rows per feature, if that is more
MOST_EXTRA_ROOM = 4  # times that, for a problem in trouble
PAIR_BYTES, SPARSE_PAIR_BYTES = 28, 56  # with what a Newton system keeps for each
NEGLIGIBLE_SHARE = 1e-20  # of a class's curvature, under which a pair is not kept even if all are wanted
_GOLDEN = (5**0.5 - 1) / 2


def phases(classes: np.ndarray, turn: int) -> np.ndarray:
    """Each `turn` draws afresh, so that the errors of successive steps do not add up."""
    return (classes * _GOLDEN + turn * 2**0.5) % 1


def pairs_wanted(sparse: bool, d: int, n_rows: int, class_counts: np.ndarray, coupled: bool) -> np.ndarray:
    """How many pairs each class's curvature deserves."""
    most = 100 * d + 1000
    if sparse:  # most features are rare, so nearly every row of the class tells something new
        return np.minimum((PAIRS_PER_ROW + 1) * class_counts + 200, most)
    # Beyond the least that gives a fair d × d block, as many as keep the solve cheap beside the pass.
    cheap = n_rows / 280 * max(1, 32 / len(class_counts) if coupled else 1)
    least = PAIRS_PER_FEATURE * (2 if coupled else 1) * d + 100
    return np.full(len(class_counts), min(max(cheap, least), most))


@dataclass
class SamplePlan:
    """Thresholds for a binary problem thin its pairs; those for a softmax thin each class's rows."""

    training_rows: TrainingRows
    problems: Problems
    classes: np.ndarray
    counts: np.ndarray  # of each class's rows

    def sampling(self, coef: np.ndarray, factors: np.ndarray, masses: np.ndarray, turn: int) -> Sampling:
        """`factors` enlarge each problem's sample, and `masses` are the curvatures that the classes last had."""
        training_rows = self.training_rows
        problems = self.problems
        usual = pairs_wanted(training_rows.sparse, len(coef), training_rows.n_rows, self.counts, problems.coupled)
        row_bytes = (
            0
            if training_rows.whole
            else training_rows.stored / training_rows.n_rows * coef.itemsize * (1 + training_rows.sparse)
        )
        pair_bytes = SPARSE_PAIR_BYTES if training_rows.sparse else PAIR_BYTES
        room = max(SAMPLE_BYTES, coef.nbytes, 0 if training_rows.sparse else 8 * len(coef) * row_bytes)
        room *= min(factors.max(), MOST_EXTRA_ROOM)

        if problems.coupled:
            available = self.counts
            per_row = self._pairs_per_row(len(coef))
            wanted = self._rows_wanted(usual, per_row) * problems.spread(factors)
            # More rows come before more pairs for each.
            affordable = room / pair_bytes / np.minimum(wanted, available).sum()
            per_row = max(per_row, min(per_row * factors.max(), affordable))
            if 1.35 * per_row + 1 >= problems.widths.max():
                per_row = 1e9 * factors.max()  # all of them
            row_pairs = np.minimum(problems.spread(problems.widths), per_row + 1)
        else:
            available = np.full(len(usual), training_rows.n_rows)
            per_row = 1
            wanted = usual * factors
            row_pairs = np.ones(len(usual))

        kept = np.minimum(wanted, available)
        kept = kept * min(1, room / (kept @ (row_pairs * pair_bytes + row_bytes) + 1))
        # Where barely all dense rows are wanted, those with next to no curvature are still better left out.
        least = 0 if training_rows.sparse else (kept / wanted) ** 8 / wanted
        shares = np.where(kept < available, 1 / np.maximum(kept, 1), least + NEGLIGIBLE_SHARE)
        thresholds = np.maximum(masses * shares, np.finfo(coef.dtype).tiny ** 0.8).astype(coef.dtype)
        offsets = phases(self.classes, turn).astype(coef.dtype)
        mean_misfit = max(masses.sum() / max(self.counts.sum(), 1), np.finfo(float).tiny)
        rarities = np.clip(self.counts / (RARE * self.counts.mean() + 1e-9), LEAST_RARITY, 1).astype(coef.dtype)
        return Sampling(
            thresholds, offsets, rarities, kept @ row_pairs, training_rows.whole is None, float(per_row), mean_misfit
        )

    def _pairs_per_row(self, n_features: int) -> float:
        if (
            self.training_rows.sparse or n_features > 256
        ):  # pairs then outweigh a narrow softmax's passes, so it takes fewer
            return PAIRS_PER_ROW * float(np.clip((self.problems.widths.max() / 400) ** 0.5, 0.45, 1))
        return PAIRS_PER_ROW

    def _rows_wanted(self, pairs: np.ndarray, per_row: float) -> np.ndarray:
        """Every class of a softmax gets the same share of its rows, but a rare one more."""
        problems = self.problems
        widths = problems.spread(problems.widths)
        rows = problems.spread(problems.sum(pairs / np.minimum(widths, per_row + 1)))
        share = np.maximum(rows, LEAST_SOFTMAX_ROWS) / problems.spread(problems.sum(self.counts))
        return np.maximum(share * self.counts, rows / widths / 2)
