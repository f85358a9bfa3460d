"""How much of the Hessian a pass should sample. It is bounded by the model's size, however many the rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dataset.training_rows import TrainingRows
from ..solvers.problems import Problems
from .messages import Sampling

PAIRS_PER_ROW = 12  # of a softmax; with 6 it needed half as many passes again
PAIRS_PER_FEATURE = 5.5  # of a dense binary problem; each step then cuts the gap about tenfold
LEAST_SOFTMAX_ROWS = 2000
# A class with under this share of the mean's rows is drawn more often as a rival, up to a limit. Its few pairs would
# otherwise leave its step noisy, and the duality gap no room to balance its intercept.
RARE = 0.7
LEAST_RARITY = 0.01
SAMPLE_BYTES = 120e6  # or the size of the coefficients, or of eight dense rows per feature, if that is more
MOST_EXTRA_ROOM = 4  # times that, for a problem in trouble
# A dense softmax gets that extra room from the start, as far as it needs it for so many pairs for each coefficient.
# With only one, most directions of a class had no sampled curvature, and line searches cut the steps to a twentieth.
LEAST_PAIRS_PER_COEFFICIENT = 2 * PAIRS_PER_FEATURE
NEGLIGIBLE_SHARE = 1e-20  # of a class's curvature, under which a pair is not kept even if all are wanted
_GOLDEN = (5**0.5 - 1) / 2


class _RowKind(NamedTuple):
    """How the sample differs between dense and CSR rows."""

    pair_bytes: int  # with what a Newton system keeps for each
    words_per_value: int  # in a copy of a row
    least_rows_per_feature: int  # for which there is always room
    many_features: int  # beyond this, pairs outweigh a narrow softmax's passes
    drops_flat_rows: bool  # whether rows with next to no curvature are left out even where barely all are wanted


_DENSE = _RowKind(pair_bytes=28, words_per_value=1, least_rows_per_feature=8, many_features=256, drops_flat_rows=True)
_CSR = _RowKind(pair_bytes=56, words_per_value=2, least_rows_per_feature=0, many_features=0, drops_flat_rows=False)


class _Demand(NamedTuple):
    """What the sample should hold, before memory limits it."""

    wanted: np.ndarray  # rows, per class
    available: np.ndarray  # rows, per class
    row_pairs: np.ndarray  # per class: the pairs that each of those rows brings
    per_row: float  # the other classes that a softmax's row is paired with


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
    least = (LEAST_PAIRS_PER_COEFFICIENT if coupled else PAIRS_PER_FEATURE) * d + 100
    return np.full(len(class_counts), min(max(cheap, least), most))


@dataclass
class SamplePlan:
    """Thresholds for a binary problem thin its pairs; those for a softmax thin each class's rows."""

    training_rows: TrainingRows
    problems: Problems
    classes: np.ndarray
    counts: np.ndarray  # of each class's rows

    def __post_init__(self) -> None:
        self._kind = _CSR if self.training_rows.sparse else _DENSE

    def sampling(self, coef: np.ndarray, factors: np.ndarray, masses: np.ndarray, turn: int) -> Sampling:
        """`factors` enlarge each problem's sample, and `masses` are the curvatures that the classes last had.

        `coef` may be a class shard. Everything else covers all the classes.
        """
        rows = self.training_rows
        kind = self._kind
        n_features = len(coef)
        # Unless all rows are at hand, the sample carries a copy of its own.
        row_bytes = 0 if rows.whole else rows.stored / rows.n_rows * coef.itemsize * kind.words_per_value
        coef_bytes = n_features * len(self.classes) * coef.itemsize
        room = max(SAMPLE_BYTES, coef_bytes, kind.least_rows_per_feature * n_features * row_bytes)
        room *= min(factors.max(), MOST_EXTRA_ROOM)
        if self.problems.coupled and not rows.sparse:
            least_pairs = LEAST_PAIRS_PER_COEFFICIENT * n_features * len(self.classes)
            least_bytes = least_pairs * (kind.pair_bytes + row_bytes / (PAIRS_PER_ROW + 1))
            room = max(room, min(least_bytes, MOST_EXTRA_ROOM * SAMPLE_BYTES))

        usual = pairs_wanted(rows.sparse, n_features, rows.n_rows, self.counts, self.problems.coupled)
        if self.problems.coupled:
            demand = self._softmax_demand(usual, factors, n_features, room)
        else:
            demand = _Demand(usual * factors, np.full(len(usual), rows.n_rows), np.ones(len(usual)), per_row=1)

        kept = np.minimum(demand.wanted, demand.available)
        needed_bytes = kept @ (demand.row_pairs * kind.pair_bytes + row_bytes)
        kept = kept * min(1, room / (needed_bytes + 1))
        rarities = np.clip(self.counts / (RARE * self.counts.mean() + 1e-9), LEAST_RARITY, 1)
        return Sampling(
            thresholds=self._thresholds(demand, kept, masses, coef.dtype),
            phases=phases(self.classes, turn).astype(coef.dtype),
            rarities=rarities.astype(coef.dtype),
            expected=max(float(kept @ demand.row_pairs), 1),
            n_rows=rows.n_rows,
            n_labels=max(int(self.counts.sum()), 1),
            with_rows=rows.whole is None,
            per_row=float(demand.per_row),
            mass=max(float(masses.sum()), np.finfo(float).tiny ** 0.5),
        )

    def _softmax_demand(self, usual: np.ndarray, factors: np.ndarray, n_features: int, room: float) -> _Demand:
        """`usual` has each class's pairs before the `factors`, and `room` is in bytes."""
        problems = self.problems
        per_row = self._pairs_per_row(n_features)
        wanted = self._rows_wanted(usual, per_row) * problems.spread(factors)
        # More rows come before more pairs for each.
        affordable = room / self._kind.pair_bytes / np.minimum(wanted, self.counts).sum()
        per_row = max(per_row, min(per_row * factors.max(), affordable))
        if 1.35 * per_row + 1 >= problems.widths.max():  # nearly all classes, so take them all
            per_row = 1e9 * factors.max()
        row_pairs = np.minimum(problems.spread(problems.widths), per_row + 1)
        return _Demand(wanted, self.counts, row_pairs, per_row)

    def _thresholds(self, demand: _Demand, kept: np.ndarray, masses: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """For each class, the curvature from which a row is surely drawn, such that about `kept` rows are."""
        least = (kept / demand.wanted) ** 8 / demand.wanted if self._kind.drops_flat_rows else 0
        shares = np.where(kept < demand.available, 1 / np.maximum(kept, 1), least + NEGLIGIBLE_SHARE)
        return np.maximum(masses * shares, np.finfo(dtype).tiny ** 0.8).astype(dtype)

    def _pairs_per_row(self, n_features: int) -> float:
        if n_features > self._kind.many_features:  # a narrow softmax then takes fewer
            return PAIRS_PER_ROW * float(np.clip((self.problems.widths.max() / 400) ** 0.5, 0.45, 1))
        return PAIRS_PER_ROW

    def _rows_wanted(self, pairs: np.ndarray, per_row: float) -> np.ndarray:
        """Every class of a softmax gets the same share of its rows, but a rare one more."""
        problems = self.problems
        widths = problems.spread(problems.widths)
        rows = problems.spread(problems.sum(pairs / np.minimum(widths, per_row + 1)))
        share = np.maximum(rows, LEAST_SOFTMAX_ROWS) / problems.spread(problems.sum(self.counts))
        return np.maximum(share * self.counts, rows / widths / 2)
