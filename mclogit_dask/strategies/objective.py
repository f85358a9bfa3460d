"""Row blocks and a loss, as the objective that a solver sees."""

import time
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ..engine.dataset import Source, Totals
from ..kernels.arrays import plain
from ..kernels.losses import LOGISTIC
from ..kernels.rows import join_rows
from ..solvers.contract import Curvature, Evaluation, Problems
from .curvature.dense import BlockStore
from .curvature.exact import ExactCurvature, lower_triangle
from .curvature.pairs import Pairs, joined
from .curvature.plan import SamplePlan
from .curvature.sampled import SampledCurvature
from .messages import Loss, Request, Sample, Sampling
from .passes import run_pass

BLOCK_BYTES = 250e6  # for the per-class blocks of all threads
GRADIENT_BYTES = 200e6  # beyond three copies of the weights, for the threads' own gradients


class Hessian(Enum):
    SAMPLED = auto()  # pairs, and products with them
    THRIFTY = auto()  # a matrix: of some rows at first, then exact, and at last the one before
    EXACT = auto()
    NONE = auto()  # a hinge's support vectors instead


@dataclass(frozen=True)
class Task:
    """What to fit: column c of the weights is class `classes[c]`, and `widths` groups columns into problems."""

    classes: np.ndarray
    widths: np.ndarray
    totals: Totals
    kind: int = LOGISTIC
    smoothing: float = 1.0
    hessian: Hessian = Hessian.SAMPLED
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

    @property
    def column_weights(self) -> np.ndarray:
        """The weight of each column's rows, or of its smaller side: the scale of its curvature."""
        own, rest = self.sides
        return np.maximum(own if self.coupled else np.minimum(own, rest), 0.1 * self.totals.weight / self.totals.count)

    def column_of(self, columns: np.ndarray) -> np.ndarray:
        """For each label in the blocks, its position among these columns, or -1."""
        positions = np.full(len(self.totals.class_counts), -1, np.int32)
        positions[self.classes[columns]] = np.arange(len(columns))
        return positions if self.class_of is None else positions[self.class_of]

    def of_columns(self, columns: np.ndarray) -> "Task":
        """Some of the binary problems."""
        return replace(self, classes=self.classes[columns], widths=self.widths[columns], against=self.sides[1][columns])


class LinearObjective:
    def __init__(self, source: Source, task: Task, cold: bool = False, masses: np.ndarray | None = None) -> None:
        """`cold` promises that the first weights are zero but for the intercepts; `masses` are `last_masses`."""
        self.source, self.task, self.cold = source, task, cold
        self.column_weights, self.problems = task.column_weights, Problems(task.widths)
        self.store = BlockStore(BLOCK_BYTES / (1 if task.coupled else 2))
        self.passes, self.columns_passed, self.seconds = 0, 0, 0.0
        self.hessian: np.ndarray | None = None
        self.reuses = 0
        # The curvature that each column last had, or is expected to have, which sets its sampling threshold.
        guess = self.column_weights * (1 if task.coupled else 2) if task.kind == LOGISTIC else 2 * np.add(*task.sides)
        self.last_masses = guess if masses is None else masses
        self._narrow_to(np.arange(len(task.classes)))

    def keep(self, problems: np.ndarray) -> None:
        columns = problems[self.problems.of_column]
        self.problems = Problems(self.problems.widths[problems])
        self.store.keep(columns)
        self._narrow_to(self.columns[columns])

    def _narrow_to(self, columns: np.ndarray) -> None:
        task, problems = self.task, self.problems
        self.columns, classes = columns, task.classes[columns]
        self.column_of = task.column_of(columns)
        self.rivals = problems.bounds[problems.of_column[:, None] + (0, 1)] if problems.coupled else None
        self.plan = SamplePlan(self.source, problems, classes, task.totals.class_counts[classes])

    def losses(self, weights: np.ndarray) -> np.ndarray:
        never = np.full(len(self.columns), np.inf, weights.dtype)
        request = Request(weights, self._loss(0), Sampling(never, np.zeros_like(never), 1, False))
        return self.source.blocks.reduce(run_pass, request).losses

    def exact_hessian(self, weights: np.ndarray) -> np.ndarray:
        """The lower triangle, for one problem."""
        summed = self.source.blocks.reduce(run_pass, Request(weights, self._loss(0), None)).hessian
        return lower_triangle(summed, *weights.shape)

    def evaluate(self, weights: np.ndarray, effort: float, caution: float) -> Evaluation:
        began, sampled = time.perf_counter(), self.task.hessian is Hessian.SAMPLED
        sampling = self.plan.sampling(weights, effort, self.last_masses[self.columns], self.passes) if sampled else None
        stride = self._hessian_stride(weights.size, caution)
        most_threads = 3 + int(GRADIENT_BYTES / (weights.nbytes + (not sampled) * 2 * weights.size**2))
        request = Request(weights, self._loss(caution), sampling, self.cold and not self.passes, stride)
        sums = self.source.blocks.reduce(run_pass, request, most_threads)
        curvature: Curvature
        if sampling:
            self.last_masses[self.columns] = np.maximum(sums.masses, sampling.thresholds)
            curvature = SampledCurvature(self._pairs(sums.samples), self.store)
        else:
            if stride or self.hessian is None:
                sums.hessian *= stride
                self.hessian = lower_triangle(sums.hessian, *weights.shape)
            curvature = ExactCurvature(self.hessian)
        self.passes += 1
        self.columns_passed += len(self.columns)
        self.seconds += time.perf_counter() - began
        return Evaluation(sums.losses, plain(sums.gradient), curvature)

    def _loss(self, caution: float) -> Loss:
        return Loss(self.column_of, self.rivals, self.task.kind, self.task.smoothing, float(caution))

    def _hessian_stride(self, n_weights: int, caution: float) -> int:
        """The first steps need only a rough Hessian, and the last ones hardly change it."""
        if self.task.hessian is not Hessian.THRIFTY:
            return 1
        if self.cold and self.passes < 4:
            return 7 if self.source.n_rows > 80 * n_weights + 2000 else 1  # a prime, against rows in a cycle
        self.reuses = (self.reuses + 1) % 3 if caution < 1e-3 else 0
        return int(not self.reuses)

    def _pairs(self, samples: list[Sample]) -> Pairs:
        samples.sort(key=lambda sample: sample.first_row)
        if self.source.whole:
            X, rows = self.source.whole.X, [sample.rows for sample in samples]
        else:
            pieces = [sample.X for sample in samples if sample.X]
            offsets = np.cumsum([0, *(piece.shape[0] for piece in pieces)]).tolist()
            X, rows = (join_rows(pieces), [sample.rows + at for sample, at in zip(samples, offsets, strict=False)])
        columns, values = (
            joined([sample.columns for sample in samples]),
            joined([sample.values for sample in samples]),
        )
        return Pairs(X, joined(rows), columns, values, self.problems, self.source.threads)
