"""Row blocks and a loss, as the objective that a solver sees."""

import os
import time
from dataclasses import dataclass

import numpy as np

from ..engine.dataset import Source, Totals
from ..kernels.losses import LOGISTIC
from ..kernels.rows import join_rows
from ..solvers.contract import Curvature, Evaluation, Problems
from .passes import Loss, Request, Sample, Sampling, run_pass
from .systems import BlockStore, ExactCurvature, SampledCurvature

P = lambda k, v: float(os.environ.get(k, v))
PAIRS_PER_ROW = P("PPR", 12)  # with 6, a softmax needed half as many passes again
PAIRS_PER_FEATURE = P("PPF", 5)
SAMPLE_BYTES = 120e6
BLOCK_BYTES = 250e6
GRADIENT_BYTES = 200e6  # beyond three copies of the weights, for the threads' own gradients
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Task:
    """What to fit: column c of the weights is class `classes[c]`, and `widths` groups columns into problems."""

    classes: np.ndarray
    widths: np.ndarray
    totals: Totals
    kind: int = LOGISTIC
    smoothing: float = 1.0
    exact: bool = False  # whether to form the exact Hessian
    effort: float = 1.0
    against: np.ndarray | None = None  # each binary problem's negative weight, if not that of all other rows
    class_of: np.ndarray | None = None  # the class of each label in the blocks, if they differ

    @property
    def coupled(self) -> bool:
        return len(self.classes) > len(self.widths)

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight for and against each column's class."""
        own = self.totals.class_weights[self.classes]
        return own, np.maximum(self.totals.weight - own if self.against is None else self.against, 1e-12 * own)


class LinearObjective:
    def __init__(self, source: Source, task: Task) -> None:
        self.source, self.task = source, task
        self.classes, self.problems = task.classes, Problems(task.widths)
        self.coupled = self.problems.coupled
        self.store = BlockStore(BLOCK_BYTES / (1 if self.coupled else 2))
        self.passes, self.columns_passed, self.seconds = 0, 0, 0.0
        self.hessian: np.ndarray | None = None
        # The curvature that each column is expected to have, which sets its sampling threshold.
        own, rest = task.sides
        self.masses = own if self.coupled else 2 * (np.minimum(own, rest) if task.kind == LOGISTIC else own + rest)
        self.columns, self.last_masses = np.arange(len(own)), self.masses.copy()

    def keep(self, problems: np.ndarray) -> None:
        columns = problems[self.problems.of_column]
        self.classes, self.masses, self.columns = self.classes[columns], self.masses[columns], self.columns[columns]
        self.problems = Problems(self.problems.widths[problems])

    def losses(self, weights: np.ndarray) -> np.ndarray:
        never, phases = np.full(len(self.classes), np.inf, weights.dtype), np.zeros(len(self.classes), weights.dtype)
        request = Request(weights, self._loss(0), Sampling(never, phases, 1, 1, False))
        return self.source.blocks.reduce(run_pass, request).losses

    def _loss(self, caution: float) -> Loss:
        task, problems = self.task, self.problems
        column_of = np.full(len(task.totals.class_counts), -1, np.int32)
        column_of[self.classes] = np.arange(len(self.classes))
        column_of = column_of if task.class_of is None else column_of[task.class_of]
        rivals = problems.bounds[problems.of_column[:, None] + (0, 1)] if self.coupled else None
        return Loss(column_of, rivals, task.kind, task.smoothing, float(caution))

    def evaluate(self, weights: np.ndarray, effort: float, caution: float) -> Evaluation:
        began, task = time.perf_counter(), self.task
        loss = self._loss(caution)
        sampling = None if task.exact else self._plan_sample(weights, effort * task.effort)
        self.hessian = None
        each = weights.nbytes + task.exact * 8 * weights.size**2
        sums = self.source.blocks.reduce(run_pass, Request(weights, loss, sampling), 3 + int(GRADIENT_BYTES / each))
        self.passes += 1
        self.columns_passed += len(self.classes)
        curvature: Curvature
        if sampling:
            self.masses = self.last_masses[self.columns] = np.maximum(sums.masses, sampling.thresholds)
            curvature = self._assemble(sums.samples)
        else:
            self.hessian = sums.hessian
            curvature = ExactCurvature(sums.hessian)
        self.seconds += time.perf_counter() - began
        return Evaluation(sums.losses, np.require(sums.gradient, None, "CAW"), curvature)

    def _plan_sample(self, weights: np.ndarray, effort: float) -> Sampling:
        source, problems, d = self.source, self.problems, len(weights)
        counts = self.task.totals.class_counts[self.classes]
        pairs = pairs_wanted(source.sparse, d, source.n_rows, counts, self.coupled) * effort
        row_bytes = 0 if source.whole else source.stored / source.n_rows * weights.itemsize * (1 + source.sparse)
        budget = max(SAMPLE_BYTES, weights.nbytes) * effort**0.5
        per_row = PAIRS_PER_ROW * effort
        if self.coupled:
            # Here the thresholds thin rows: every class gets the same share of its rows, but a rare one more.
            widths = problems.widths[problems.of_column]
            row_pairs = np.minimum(widths, per_row + 1)
            rows, available = problems.sum(pairs / row_pairs)[problems.of_column], counts
            share = np.maximum(rows, 2000 * effort) / problems.sum(counts)[problems.of_column]
            wanted = np.maximum(share * counts, rows / widths / 2)
            per_row = per_row if problems.widths.max() > per_row + 4 else 1e9
        else:
            wanted, available, row_pairs = pairs, np.full(len(pairs), source.n_rows), np.ones(len(pairs))
        wanted = np.minimum(wanted, available)
        wanted = wanted * min(1, budget / (wanted @ (row_pairs * (24 + 16 * source.sparse) + row_bytes) + 1))
        thresholds = np.where(wanted < available, self.masses / np.maximum(wanted, 1), 1e-20 * self.masses)
        phases = (self.classes * _GOLDEN + self.passes * 2**0.5) % 1
        as_dtype = (values.astype(weights.dtype) for values in (thresholds, phases))
        return Sampling(*as_dtype, per_row, wanted @ row_pairs, source.whole is None)

    def _assemble(self, samples: list[Sample]) -> SampledCurvature:
        samples.sort(key=lambda sample: sample.first_row)
        if self.source.whole:
            X, rows = self.source.whole.X, [sample.rows for sample in samples]
        else:
            pieces = [sample.X for sample in samples if sample.X]
            offsets = np.cumsum([0, *(piece.shape[0] for piece in pieces)]).tolist()
            X, rows = join_rows(pieces), [sample.rows + at for sample, at in zip(samples, offsets, strict=False)]
        columns, values = [sample.columns for sample in samples], [sample.values for sample in samples]
        return SampledCurvature(X, *map(np.concatenate, (rows, columns, values)), self.coupled, self.source.threads, self.store)


def pairs_wanted(sparse: bool, d: int, n_rows: int, class_counts: np.ndarray, coupled: bool) -> np.ndarray:
    """How many pairs each class's curvature deserves. It is bounded by the features, however many the rows."""
    if sparse:  # most features are rare, so nearly every row of the class tells something new
        return np.minimum((PAIRS_PER_ROW + 1) * class_counts + P("SP0", 200), 100 * d + 1000)
    # Beyond the least that gives a fair d × d block, as many as keep the solve cheap beside the pass.
    cheap = n_rows / 280 * max(1, 32 / len(class_counts) if coupled else 1)
    least = PAIRS_PER_FEATURE * (2 if coupled else 1) * d + 100
    return np.full(len(class_counts), min(max(cheap, least), 100 * d + 1000))
