"""How much of the curvature a pass should sample. It is bounded by the model's size, however many the rows."""

import numpy as np

from ...engine.dataset import Dataset, Source
from ...solvers.contract import Problems
from ..messages import Sampling
from ..settings import newton_flops

PAIRS_PER_ROW = 12  # of a softmax; with 6 it needed half as many passes again
PAIRS_PER_FEATURE = 5.5  # of a dense binary problem; each step then cuts the gap about tenfold
SAMPLE_BYTES = 120e6  # or the size of the weights, or of eight dense rows per feature, if that is more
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


def expected_pairs(dataset: Dataset, classes: np.ndarray, precise: bool) -> float:
    """In a typical sample for one problem of these classes."""
    counts = dataset.totals.class_counts[classes]
    pairs = pairs_wanted(dataset.sparse, dataset.basis.size, dataset.n_rows, counts, True).sum()
    return min(pairs * (10 if precise else 1), dataset.n_rows * min(len(classes), PAIRS_PER_ROW + 1))


def matrix_is_cheaper(dataset: Dataset, width: int, pairs: float) -> bool:
    """A sampled step costs about 5,000 flops' time per pair, and a third of a millisecond of Python."""
    rows = dataset.n_rows / 3  # by symmetry, and since not every step needs all of them
    return newton_flops(rows, width * dataset.basis.size + 30) < 5000 * pairs + 3e7


class SamplePlan:
    """Thresholds for a binary problem thin its pairs; those for a softmax thin each class's rows."""

    def __init__(self, source: Source, problems: Problems, classes: np.ndarray, counts: np.ndarray) -> None:
        self.source, self.problems, self.classes, self.counts = source, problems, classes, counts
        self._by_effort: dict[float, tuple[np.ndarray, float, float]] = {}

    def sampling(self, weights: np.ndarray, effort: float, masses: np.ndarray, turn: int) -> Sampling:
        if effort not in self._by_effort:
            self._by_effort[effort] = self._sizes(weights, effort)
        shares, per_row, expected = self._by_effort[effort]
        thresholds, offsets = np.array([masses * shares, phases(self.classes, turn)], weights.dtype)
        mean_misfit = masses.sum() / max(self.counts.sum(), 1)
        return Sampling(thresholds, offsets, expected, self.source.whole is None, float(per_row), mean_misfit)

    def _sizes(self, weights: np.ndarray, effort: float) -> tuple[np.ndarray, float, float]:
        """Each threshold as a share of its column's curvature, the pairs per row, and the pairs in all."""
        source, problems, counts = self.source, self.problems, self.counts
        pairs = effort * pairs_wanted(source.sparse, len(weights), source.n_rows, counts, problems.coupled)
        per_row = PAIRS_PER_ROW * effort
        if source.sparse or len(weights) > 256:  # pairs then outweigh a narrow softmax's passes, so it takes fewer
            per_row *= np.clip((problems.widths.max() / 400) ** 0.5, 0.45, 1)
        if problems.coupled:
            # Every class gets the same share of its rows, but a rare one more.
            widths = problems.widths[problems.of_column]
            row_pairs = np.minimum(widths, per_row + 1)
            rows, available = problems.sum(pairs / row_pairs)[problems.of_column], counts
            share = np.maximum(rows, 2000 * effort) / problems.sum(counts)[problems.of_column]
            wanted = np.maximum(share * counts, rows / widths / 2)
            per_row = per_row if problems.widths.max() > per_row * 1.35 + 1 else 1e9
        else:
            wanted, available, row_pairs = pairs, np.full(len(pairs), source.n_rows), np.ones(len(pairs))
        size = np.minimum(wanted, available) @ (row_pairs * (24 + 16 * source.sparse) + self._row_bytes(weights))
        room = max(SAMPLE_BYTES, weights.nbytes, 0 if source.sparse else 8 * len(weights) * self._row_bytes(weights))
        kept = np.minimum(wanted, available) * min(1, room / (size + 1))
        # Where barely all dense rows are wanted, those with next to no curvature are still better left out.
        least = 0 if source.sparse else (kept / wanted) ** 8 / wanted
        shares = np.where(kept < available, 1 / np.maximum(kept, 1), least + 1e-20)
        return shares, per_row, kept @ row_pairs

    def _row_bytes(self, weights: np.ndarray) -> float:
        """Of a row that has to travel with the sample."""
        source = self.source
        return 0 if source.whole else source.stored / source.n_rows * weights.itemsize * (1 + source.sparse)
