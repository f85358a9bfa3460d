"""The linear system of a Newton step, from a curvature sample or from the exact Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.linalg

from ..kernels import pairs, segments
from ..kernels.cholesky import factorise_blocks, solve_blocks
from ..kernels.rows import DenseRows, Rows, SparseRows
from ..kernels.threads import Threads
from ..kernels.weights import diagonal_step
from ..solvers.contract import Penalty, System

NEVER = -1  # a patience that does not run out
import os
PAT = float(os.environ.get("PAT", 1))


@dataclass
class BlockStore:
    """The factorised per-class blocks, kept from one iteration to the next while they still help."""

    budget: float  # bytes
    factors: np.ndarray | None = None
    products: int = 0  # that the last solve needed
    wanted: bool = False


@dataclass
class SampledCurvature:
    """Pairs in row order; `rows` index `X`."""

    X: Rows
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    coupled: bool
    threads: Threads
    store: BlockStore

    def system(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> System:
        kind = _DenseSystem if isinstance(self.X, DenseRows) else _SparseSystem
        return kind(self, descent, penalty, damping.astype(descent.dtype))

    def own(self) -> np.ndarray:
        """Each pair's curvature within its own column."""
        return pairs.own_curvatures(self.rows, self.values) if self.coupled else self.values

    def over_columns(self, function: Callable[[slice], Any], starts: np.ndarray, work: float) -> list[Any]:
        """Apply `function` to ranges of columns with about equally many pairs, one range per thread."""
        width, count = len(starts) - 1, self.threads.worth(work)
        cuts = [0, *starts.searchsorted(np.arange(1, count) * starts[-1] // count), width] if count > 1 else [0, width]
        return self.threads.map(function, [slice(a, b) for a, b in pairwise(cuts) if a < b])


class _FullSystem:
    """A system over every weight, as (width, d) flattened."""

    inverted = False

    def __init__(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        self.d, self.width = descent.shape
        self.offsets = np.arange(self.width + 1) * self.d
        self.shifts = (penalty.ridge + damping[:, None] * penalty.metric).astype(descent.dtype, copy=False)
        self.descent = self.gather(descent)

    @property
    def features(self) -> np.ndarray:
        return np.tile(np.arange(self.d), self.width)

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.T.flatten()

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        matrix[:] = step.reshape(self.width, self.d).T


class _DenseSystem(_FullSystem):
    """Preconditioned by one curvature per class until that has cost as much as building the classes' blocks."""

    def __init__(self, sample: SampledCurvature, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        super().__init__(descent, penalty, damping)
        assert isinstance(sample.X, DenseRows)
        self.sample, self.X, self.store, self.own = sample, sample.X.values, sample.store, sample.own()
        per_class = np.bincount(sample.columns, self.own, self.width)
        self.diagonal = (self.shifts + per_class[:, None] * penalty.metric).astype(descent.dtype).ravel()
        d, store = self.d, self.store
        # Processor cycles, as measured: per pair for a product and for its block, per class for factorising.
        product, build = 20 + d / 5, 30 + d + d * d / 45 + (d**3 / 40 + 40 * d) * self.width / (len(self.own) + 1)
        self.price = max(1, int(PAT * build / (product + 30_000 / (len(self.own) + 1))))
        self.affordable = self.width * d * d * descent.itemsize <= store.budget
        store.wanted = store.products > self.price / 2 or (store.wanted and not sample.coupled)
        store.products = 0
        if penalty.lasso.any() or not sample.coupled or (store.factors is not None and len(store.factors) != self.width):
            store.factors = None
        self.patience = NEVER if not self.affordable else 0 if store.wanted else self.price

    def product(self, vector: np.ndarray) -> np.ndarray:
        sample, V = self.sample, vector.reshape(self.width, self.d)
        self.patience -= 1
        self.store.products += 1

        def of_pairs(some: slice) -> np.ndarray:
            out = np.zeros_like(V) if some.start else self.shifts * V
            # A row's pairs belong together.
            rows = sample.rows
            ends = (rows.searchsorted(rows[at]) if at < len(rows) else at for at in (some.start, some.stop))
            some = slice(*ends)
            pairs.dense_product(self.X, rows[some], sample.columns[some], sample.values[some], sample.coupled, V, out)
            return out

        total, *others = sample.threads.split(of_pairs, len(sample.rows), len(sample.rows) * self.d / 2)
        for other in others:
            total += other
        return total.ravel()

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        if (factors := self.store.factors) is None:
            return vector / self.diagonal
        V = vector.reshape(self.width, self.d).copy()
        self.sample.threads.split(lambda some: solve_blocks(factors[some], V[some]), self.width, factors.size)
        return V.ravel()

    def sharpen(self, free: np.ndarray | None) -> None:
        sample, store, d = self.sample, self.store, self.d
        order, starts = pairs.order_by_column(sample.columns, self.width)
        rows, own = sample.rows[order], self.own[order]
        mask = np.ones((self.width, d), bool) if free is None else free.reshape(self.width, d)
        factors = np.empty((self.width, d, d), self.X.dtype) if store.factors is None else store.factors

        def build(some: slice) -> None:
            ends = starts[some.start : some.stop + 1]
            factorise_blocks(self.X, rows, own, ends, self.shifts[some], mask[some], factors[some])

        sample.over_columns(build, starts, len(rows) * d * d / 8)
        store.factors, store.products, store.wanted = factors, 0, True
        self.patience, self.inverted = NEVER, not sample.coupled


class _SparseSystem:
    """Only the weights that sampled rows touch, a small share of all. The others' Hessian is diagonal."""

    inverted, patience = False, NEVER

    def __init__(self, sample: SampledCurvature, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        assert isinstance(sample.X, SparseRows)
        self.sample, self.penalty, self.damping = sample, penalty, damping
        (self.d, width), X, dtype = descent.shape, sample.X, descent.dtype
        order, self.starts = pairs.order_by_column(sample.columns, width)
        self.rows, self.values = sample.rows[order], sample.values[order]
        self.totals = np.bincount(sample.rows, sample.values).astype(dtype) if sample.coupled else np.empty(0, dtype)
        runs, own = pairs.runs_in_order(X.indptr, self.rows), sample.own()[order] if sample.coupled else self.values
        self.stored = X.indices, X.data, runs
        self.work = len(order) * X.stored / max(X.shape[0], 1) * 4

        def entries(some: slice) -> tuple[np.ndarray, ...]:
            starts, at = self.starts[some.start : some.stop + 1], slice(self.starts[some.start], self.starts[some.stop])
            most = min(int(runs[at, 1].sum() - runs[at, 0].sum()), self.d * (some.stop - some.start)) + 1
            features, diagonal = np.empty(most, np.int32), np.empty(most, dtype)
            counts = pairs.touched_entries(*self.stored, starts, own, self.d, features, diagonal)
            return features[: counts.sum()], diagonal[: counts.sum()], counts

        self.features, self.diagonal, counts = map(np.concatenate, zip(*self._each(entries), strict=True))
        self.offsets = np.concatenate([[0], counts.cumsum()])
        self.descent = self.gather(descent)
        if penalty.lasso.any():  # a weight held at zero has no descent, and is not in the active set
            active = np.flatnonzero(self.descent != 0)
            self.features, self.diagonal, self.descent = self.features[active], self.diagonal[active], self.descent[active]
            self.offsets = active.searchsorted(self.offsets)
        self.shifts = np.empty_like(self.diagonal)
        self._each_segment(segments.add_shifts, penalty.ridge, penalty.metric, damping, self.shifts, self.diagonal)

    def _each(self, function: Callable[[slice], Any]) -> list[Any]:
        return self.sample.over_columns(function, self.starts, self.work)

    def _each_segment(self, kernel: Callable[..., None], *arguments: Any) -> None:
        self._each(lambda some: kernel(some.start, self.features, self.offsets[some.start : some.stop + 1], *arguments))

    def _each_run(self, kernel: Callable[..., None], *arguments: Any) -> None:
        def run(some: slice) -> None:
            ends = slice(some.start, some.stop + 1)
            kernel(*self.stored, self.starts[ends], self.features, self.offsets[ends], self.d, *arguments)

        self._each(run)

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        vector = np.empty(len(self.features), matrix.dtype)
        self._each_segment(segments.gather, matrix, vector)
        return vector

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        ridge, metric = self.penalty.ridge, self.penalty.metric
        self.sample.threads.split(
            lambda rows: diagonal_step(matrix[rows], ridge[rows], metric[rows], self.damping), self.d, matrix.size
        )
        self._each_segment(segments.scatter, matrix, step)

    def product(self, vector: np.ndarray) -> np.ndarray:
        scores, out = np.empty_like(self.values), self.shifts * vector
        self._each_run(pairs.sparse_scores, vector, scores)
        pairs.weigh_scores(self.rows, self.values, self.totals, scores)
        self._each_run(pairs.sparse_sums, scores, out)
        return out

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        return vector / self.diagonal

    def sharpen(self, free: np.ndarray | None) -> None:
        """The diagonal is all there is."""


@dataclass
class ExactCurvature:
    lower: np.ndarray  # the Hessian's lower triangle

    def system(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> System:
        return _ExactSystem(self.lower, descent, penalty, damping)


class _ExactSystem(_FullSystem):
    """Solved by Cholesky. Damping makes a softmax's flat direction, the same shift of every class, definite."""

    def __init__(self, lower: np.ndarray, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        super().__init__(descent, penalty, damping)
        self.lower, self.patience = lower, 0

    def product(self, vector: np.ndarray) -> np.ndarray:
        image = scipy.linalg.blas.dsymv(1.0, self.lower.T, vector, lower=False)
        return (image + self.shifts.ravel() * vector).astype(vector.dtype)

    def sharpen(self, free: np.ndarray | None) -> None:
        self.free: Any = slice(None) if free is None else np.flatnonzero(free)
        for margin in (1e-14, 1e-10, 1e-6, 1e-2):  # for rounding, which can leave a flat direction negative
            H = self.lower.copy() if free is None else self.lower[np.ix_(self.free, self.free)]
            H.flat[:: len(H) + 1] = H.diagonal() * (1 + margin) + self.shifts.ravel()[self.free]
            self.factor, failed = scipy.linalg.lapack.dpotrf(H.T, lower=False, clean=False, overwrite_a=True)
            if not failed:
                break
        self.patience, self.inverted = NEVER, True

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(vector)
        if len(self.factor):
            solution[self.free] = scipy.linalg.lapack.dpotrs(self.factor, vector[self.free], lower=False)[0]
        return solution
