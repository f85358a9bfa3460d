"""The Newton system of sparse rows, over only the weights that sampled rows touch.

Those are a small share of all. For the others the damped Hessian is diagonal, and the step is a division.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels import segments
from ...kernels.pairs import runs_in_order, sparse_scores, sparse_sums, touched_entries, weigh_scores
from ...kernels.weights import diagonal_step
from ...solvers.contract import Penalty
from .pairs import Pairs, joined, with_end


class SparseSystem:
    inverted, patience = False, math.inf

    def __init__(self, pairs: Pairs, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        self.pairs, self.penalty, self.damping, self.d = (
            pairs,
            penalty,
            damping.astype(descent.dtype),
            len(descent),
        )
        self.starts, self.rows, self.values, own = pairs.by_column()
        indptr, indices, data = pairs.X.arrays
        runs = runs_in_order(indptr, self.rows)
        self.stored, self.totals = (indices, data, runs), pairs.row_totals()
        self.work = len(pairs) * pairs.X.stored / max(pairs.X.shape[0], 1) * 4

        def entries(some: slice) -> tuple[np.ndarray, ...]:
            return touched_entries(*self.stored, self.starts[with_end(some)], own, self.d)

        self.features, counts, self.diagonal, self.crossed = map(joined, zip(*self._each(entries), strict=True))
        self.offsets = np.concatenate([[0], counts.cumsum()])
        self.descent, self.shifts = np.empty_like(self.diagonal), np.empty_like(self.diagonal)
        self._each_segment(segments.gather, descent, self.descent)
        self._each_segment(segments.add_shifts, penalty.ridge, penalty.metric, self.damping, self.shifts, self.diagonal)
        self._each(lambda some: segments.eliminate_pivots(self.offsets[with_end(some)], 0, self.diagonal, self.crossed))

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        ridge, metric = self.penalty.ridge, self.penalty.metric
        self.pairs.threads.split(
            lambda rows: diagonal_step(matrix[rows], ridge[rows], metric[rows], self.damping),
            self.d,
            matrix.size,
        )
        self._each_segment(segments.scatter, matrix, step)

    def product(self, vector: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        scores, out = np.zeros_like(self.values), np.empty_like(vector)
        self._each_run(sparse_scores, wanted, vector, scores)
        weigh_scores(self.rows, self.values, self.totals, scores)
        self._each_run(sparse_sums, wanted, scores, self.shifts, vector, out)
        return out

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        out, pivots = np.empty_like(vector), (0, self.diagonal, self.crossed)
        self._each(lambda some: segments.solve_with_pivots(self.offsets[with_end(some)], *pivots, vector, out))
        return out

    def sharpen(self) -> None:
        """The diagonal is all there is."""

    def _each(self, function: Callable[[slice], Any]) -> list[Any]:
        return self.pairs.over_columns(function, self.starts, self.work)

    def _each_segment(self, kernel: Callable[..., None], *arguments: Any) -> None:
        self._each(lambda some: kernel(some.start, self.features, self.offsets[with_end(some)], *arguments))

    def _each_run(self, kernel: Callable[..., None], wanted: np.ndarray, *arguments: Any) -> None:
        def run(some: slice) -> None:
            ends = with_end(some)
            kernel(
                *self.stored,
                self.starts[ends],
                self.features,
                self.offsets[ends],
                self.d,
                wanted[some],
                *arguments,
            )

        self._each(run)
