"""Row blocks, a loss and a penalty, as the objective that a solver sees:

    sum over rows i of  loss_i(X[i] @ coef)  +  penalty(coef)

X is (rows, features) and coef is (features, classes). An intercept is the last feature, which is 1 in every row.
"""

import copy
import operator
import time
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from ..dataset.training_rows import TrainingRows
from ..kernels.arrays import plain
from ..kernels.rows import join_rows
from ..solvers.interfaces import HessianRequest, Point
from ..solvers.problems import Problems
from .exact_hessian import ExactHessian, lower_triangle
from .gap import duality_gaps
from .losses import Logistic
from .messages import PassRequest, PassSums, Sample, Sampling
from .pairs import PairSample, joined
from .passes import run_pass
from .penalties import ElasticNet
from .preconditioners import Factors
from .sample_size import SamplePlan
from .subproblem import Method, Subproblem
from .subsampled_hessian import SubsampledHessian
from .weak_features import weak_features

GRADIENT_BYTES = 200e6  # beyond three copies of the coefficients, for the threads' own gradients
# The first steps from zero need only a rough Hessian: that of every seventh row, a prime against rows in a cycle.
ROUGH_PASSES = 4
ROUGH_STRIDE = 7
ROUGH_ROWS_PER_COEFFICIENT = 80  # with fewer, that would be too rough


@dataclass
class PassCounts:
    """Shared by an objective and its subsets."""

    passes: int = 0
    classes_passed: int = 0  # in all passes together
    seconds: float = 0.0

    def __add__(self, other: PassCounts) -> PassCounts:
        return PassCounts(*map(operator.add, astuple(self), astuple(other), strict=True))

    def __sub__(self, other: PassCounts) -> PassCounts:
        return PassCounts(*map(operator.sub, astuple(self), astuple(other), strict=True))


class LinearObjective:
    """`cold` promises that the first coefficients are zero but for the intercepts."""

    def __init__(
        self, training_rows: TrainingRows, subproblem: Subproblem, penalty: ElasticNet, cold: bool = False
    ) -> None:
        self.training_rows = training_rows
        self.subproblem = subproblem
        self.penalty = replace(penalty, threads=training_rows.threads)
        self.cold = cold
        self.counts = PassCounts()
        self.weak_features = weak_features(penalty, subproblem.class_statistics)
        self.class_weights = subproblem.class_weights
        # The curvature that each class last had, or is expected to have. Subsets write to it too.
        self.masses = _masses_at_zero(subproblem)
        self._narrow_to(Problems(subproblem.widths), np.arange(len(subproblem.classes)))

    def _narrow_to(self, problems: Problems, columns: np.ndarray) -> None:
        """Keep only these problems, which have these `columns` of the subproblem."""
        self.problems = problems
        self.columns = columns
        self.column_of = self.subproblem.column_of(columns)
        self.rivals = problems.bounds[problems.of_class[:, None] + (0, 1)]  # (classes, 2): the bounds of its problem
        classes = self.subproblem.classes[columns]
        counts = self.subproblem.class_statistics.class_counts[classes]
        self.plan = SamplePlan(self.training_rows, problems, classes, counts)

    def subset(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        classes = self.problems.spread(kept)
        some = copy.copy(self)
        some.class_weights = self.class_weights[classes]
        some._narrow_to(self.problems.subset(kept), self.columns[classes])
        return some

    def in_float64(self) -> Self:
        wider = copy.copy(self)
        wider.penalty = self.penalty.of_features(slice(None), np.dtype(np.float64))
        wider.training_rows = replace(self.training_rows, whole=None)  # so that samples bring their own, wider rows
        wider._narrow_to(self.problems, self.columns)
        return wider

    def evaluate(self, coef: np.ndarray, penalties: np.ndarray, request: HessianRequest) -> Point:
        if self.subproblem.method is Method.SUBSAMPLED:
            return self._evaluate_with_sample(coef, penalties, request)
        stride = self._hessian_stride(coef.size)
        sums = self._run_pass(coef, None, request.curvature_floor, stride)
        sums.hessian *= stride
        hessian = ExactHessian(lower_triangle(sums.hessian, *coef.shape), self.problems)
        return Point(coef, self.problems.sum(sums.losses), plain(sums.gradient), hessian, penalties)

    def duality_gaps(self, point: Point, targets: np.ndarray, request: HessianRequest) -> np.ndarray:
        if isinstance(point.hessian, ExactHessian):  # the dual needs single rows, which a matrix has summed up
            self.masses[self.columns] = point.hessian.masses()
            point = self._evaluate_with_sample(point.coef, point.penalties, request)
        return duality_gaps(point, self.subproblem.loss, self.penalty, self.weak_features, targets)

    def losses(self, coef: np.ndarray) -> np.ndarray:
        """Each problem's loss, from a pass that samples nothing."""
        no_pairs = Sampling.nothing(len(self.columns), coef.dtype)
        return self.problems.sum(self._run_pass(coef, no_pairs).losses)

    def exact_hessian(self, coef: np.ndarray) -> np.ndarray:
        """The lower triangle, for one problem."""
        return lower_triangle(self._run_pass(coef, None).hessian, *coef.shape)

    def _evaluate_with_sample(self, coef: np.ndarray, penalties: np.ndarray, request: HessianRequest) -> Point:
        if isinstance(request.earlier, SubsampledHessian):
            masses = request.earlier.masses
            factors = request.earlier.factors
        else:
            masses = self.masses[self.columns]
            factors = Factors.none(coef.shape[1])
        sampling = self.plan.sampling(coef, request.sample_factors, masses, self.counts.passes)
        sums = self._run_pass(coef, sampling, request.curvature_floor)
        masses = np.fmax(np.nan_to_num(sums.masses, posinf=0), sampling.thresholds)
        self.masses[self.columns] = masses
        hessian = SubsampledHessian(self._pairs(sums.samples), masses, factors)
        return Point(coef, self.problems.sum(sums.losses), plain(sums.gradient), hessian, penalties)

    def _run_pass(self, coef: np.ndarray, sampling: Sampling | None, floor: float = 0.0, stride: int = 1) -> PassSums:
        began = time.perf_counter()
        intercepts_only = self.cold and not self.counts.passes
        loss = self.subproblem.loss
        request = PassRequest(coef, loss, self.column_of, self.rivals, sampling, float(floor), intercepts_only, stride)
        sums = self._sum_over_rows(request)
        self.counts.passes += 1
        self.counts.classes_passed += len(self.columns)
        self.counts.seconds += time.perf_counter() - began
        return sums

    def _sum_over_rows(self, request: PassRequest) -> PassSums:
        bytes_per_thread = request.coef.nbytes if request.sampling else 2 * request.coef.size**2
        return self.training_rows.blocks.reduce(run_pass, request, most_threads_in_a_pass(bytes_per_thread))

    def _hessian_stride(self, n_coefficients: int) -> int:
        is_early = self.subproblem.method is Method.EXACT_AT_LAST and self.cold and self.counts.passes < ROUGH_PASSES
        has_rows_to_spare = self.training_rows.n_rows > ROUGH_ROWS_PER_COEFFICIENT * n_coefficients + 2000
        return ROUGH_STRIDE if is_early and has_rows_to_spare else 1

    def _pairs(self, samples: list[Sample]) -> PairSample:
        """The blocks' samples as one, in order of row."""
        samples.sort(key=lambda sample: sample.first_row)
        rows = [sample.pairs.rows for sample in samples]
        if whole := self.training_rows.whole:
            X = whole.X
            row_weights = whole.sample_weight
        else:
            pieces = [sample.X for sample in samples if sample.X]
            offsets = np.cumsum([0, *(piece.shape[0] for piece in pieces)]).tolist()
            rows = [numbers + offset for numbers, offset in zip(rows, offsets, strict=False)]
            X = join_rows(pieces)
            row_weights = joined([sample.row_weights for sample in samples if sample.row_weights is not None])
        return PairSample(
            X=X,
            row_weights=row_weights,
            rows=plain(joined(rows)),
            classes=plain(joined([sample.pairs.classes for sample in samples])),
            values=plain(joined([sample.pairs.values for sample in samples])),
            duals=plain(joined([sample.pairs.duals for sample in samples])),
            problems=self.problems,
            threads=self.training_rows.threads,
        )


def most_threads_in_a_pass(bytes_per_thread: int) -> int:
    """In one process, if each needs sums of this size."""
    return 3 + int(GRADIENT_BYTES / bytes_per_thread)


def _masses_at_zero(subproblem: Subproblem) -> np.ndarray:
    """Each class's expected curvature before the first pass."""
    if subproblem.coupled:
        return subproblem.class_weights
    if isinstance(subproblem.loss, Logistic):
        return 2 * subproblem.class_weights
    return 2 * np.add(*subproblem.sides)
