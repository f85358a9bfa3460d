"""The Newton system of sparse rows, over only the weights that sampled rows touch.

Those are a small share of all. For the others the damped Hessian is diagonal, and the step is a division.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels import segments
from ...kernels.arrays import aligned_empty
from ...kernels.sparse_pairs import order_by_length, sparse_scores, sparse_sums, touched_entries
from ...kernels.weights import diagonal_step
from ...solvers.contract import Penalty
from .pairs import Pairs, with_end


class SparseSystem:
    inverted, patience = False, math.inf

    def __init__(self, pairs: Pairs, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> None:
        self.pairs, self.threads, self.penalty, self.d = pairs, pairs.threads, penalty, len(descent)
        self.damping, dtype = damping.astype(descent.dtype), descent.dtype
        self.starts, self.rows, self.values = pairs.by_column()
        (indptr, indices, data), runs = pairs.X.arrays, aligned_empty((len(pairs), 2), np.int64)
        self.stored, self.sample = (indices, data, runs), (self.rows, self.values, pairs.totals)
        self.work = len(pairs) * pairs.X.stored / max(pairs.X.shape[0], 1) * 4

        counts, found = np.zeros(len(self.starts), np.int64), {}

        def find_entries(some: slice) -> None:
            starts = self.starts[with_end(some)]
            stored = order_by_length(indptr, starts, self.rows, self.values, runs)
            most = min(stored + len(starts), self.d * len(starts) + 1)
            found[some.start] = aligned_empty((most,), np.int32), *aligned_empty((2, most), dtype)
            counts[1:][some] = touched_entries(self.stored, starts, self.sample, self.d, found[some.start])

        self._each(find_entries)
        self.offsets = counts.cumsum()
        self.features, self.scores = aligned_empty((self.offsets[-1],), np.int32), aligned_empty((len(pairs),), dtype)
        self.diagonal, self.crossed, self.descent, self.shifts = aligned_empty((4, self.offsets[-1]), dtype)

        def complete(some: slice) -> None:
            offsets = self.offsets[with_end(some)]
            for whole, part in zip((self.features, self.diagonal, self.crossed), found.pop(some.start), strict=True):
                whole[offsets[0] : offsets[-1]] = part[: offsets[-1] - offsets[0]]
            segments.gather(some.start, self.features, offsets, descent, self.descent)
            shifts = penalty.ridge, penalty.metric, self.damping, self.shifts
            segments.add_shifts(some.start, self.features, offsets, *shifts, self.diagonal)
            segments.eliminate_pivots(offsets, 0, self.diagonal, self.crossed)

        self._each(complete)

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        ridge, metric = self.penalty.ridge, self.penalty.metric
        self.pairs.threads.split(
            lambda rows: diagonal_step(matrix[rows], ridge[rows], metric[rows], self.damping), self.d, matrix.size
        )
        self._each(lambda some: segments.scatter(some.start, self.features, self.offsets[with_end(some)], matrix, step))

    def product(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        scores = self.scores
        sums = sum(self._each_run(sparse_scores, wanted, self.sample, vector, scores))
        means = (sums / (self.pairs.totals + 1e-300)).astype(vector.dtype)
        self._each_run(sparse_sums, wanted, (self.rows, self.values, means), scores, self.shifts, vector, out)

    def precondition(self, vector: np.ndarray, out: np.ndarray) -> None:
        pivots = 0, self.diagonal, self.crossed
        self._each(lambda some: segments.solve_with_pivots(self.offsets[with_end(some)], *pivots, vector, out))

    def sharpen(self) -> None:
        """The diagonal is all there is."""

    def _each(self, function: Callable[[slice], Any]) -> list[Any]:
        return self.pairs.over_columns(function, self.starts, self.work)

    def _each_run(self, kernel: Callable[..., Any], wanted: np.ndarray, *arguments: Any) -> list[Any]:
        def run(some: slice) -> Any:
            columns = self.starts[with_end(some)], self.offsets[with_end(some)], wanted[some]
            return kernel(self.stored, *columns, self.features, self.d, *arguments)

        return self._each(run)
