"""Gathering the Hessian from tiles during a pass: a sample of it, or all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..dataset.row_block import RowBlock
from ..kernels.arrays import plain
from ..kernels.hessian import add_binary_hessian, add_softmax_hessian
from ..kernels.sampling import Drawn, RowDraws, RowTally, SoftmaxPlan, sample_binary, sample_shard, sample_softmax
from ..kernels.shards import Truth
from .messages import PassRequest, PassSums, Sample, Sampling, ShardSample
from .sample_budget import SampleBudget


def room_for_pairs(size: int, dtype: np.dtype) -> Drawn:
    return Drawn(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, dtype), np.empty(size, dtype))


def row_draws(block: RowBlock, rows: slice) -> RowDraws:
    return RowDraws(block.sample_weight[rows], block.leverage[rows], block.draws[rows])


class PairCollector:
    """Collects a sample of pairs from each block."""

    def __init__(self, blocks: list[RowBlock], request: PassRequest, sums: PassSums, tile_size: int) -> None:
        self.budget = SampleBudget(blocks, request)
        self.curvature_floor = request.curvature_floor
        self.sums = sums
        self.out = room_for_pairs(tile_size, sums.gradient.dtype)
        self.pieces: list[Drawn] = []

    @property
    def sampling(self) -> Sampling:
        return self.budget.sampling

    def add_softmax(self, block: RowBlock, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        n = sample_softmax(residuals, truth, row_draws(block, rows), self._softmax_plan(), self.sums.masses, self.out)
        self._keep(rows, n)
        self.budget.spend(n, len(residuals), self.sums.masses)

    def _softmax_plan(self) -> SoftmaxPlan:
        sampling = self.sampling
        return SoftmaxPlan(
            sampling.phases,
            sampling.thresholds,
            sampling.rarities,
            sampling.per_row,
            sampling.mean_misfit,
            self.curvature_floor,
        )

    def add_binary(self, block: RowBlock, rows: slice, curvatures: np.ndarray, residuals: np.ndarray) -> None:
        draws = row_draws(block, rows)
        sampling = self.sampling
        n = sample_binary(
            curvatures, residuals, draws, sampling.phases, sampling.thresholds, self.sums.masses, self.out
        )
        self._keep(rows, n)
        self.budget.spend(n, len(residuals), self.sums.masses)

    def add_listed(self, block: RowBlock, candidates: Drawn) -> None:
        """Sample from pairs that are listed one by one, with their true curvatures."""
        rows, classes, curvatures, residuals = candidates
        leverage = block.leverage.take(rows)
        thresholds = self.sampling.thresholds.take(classes)
        uniform = block.draws.take(rows) + self.sampling.phases.take(classes)
        kept = np.flatnonzero(curvatures * leverage > (uniform - np.floor(uniform)) * thresholds)
        values = np.maximum(curvatures, thresholds / leverage)
        self.sums.masses += np.bincount(classes, curvatures * leverage, len(self.sums.masses))
        self.pieces.append(Drawn(rows.take(kept), classes.take(kept), values.take(kept), residuals.take(kept)))

    def _keep(self, rows: slice, n: int) -> None:
        """Copy a tile's `n` pairs out of the buffer, with their rows numbered within the block."""
        out = self.out
        self.pieces.append(
            Drawn(out.rows[:n] + rows.start, out.classes[:n].copy(), out.values[:n].copy(), out.duals[:n].copy())
        )

    def end_block(self, block: RowBlock) -> None:
        """Join the block's pairs into one sample, with a copy of the rows that they use if that was asked for."""
        if not self.pieces:
            return
        pairs = self.pieces[0] if len(self.pieces) == 1 else Drawn(*map(np.concatenate, zip(*self.pieces, strict=True)))
        self.pieces = []
        sample = self._sample_of(block, pairs)
        if self.sampling.with_rows:
            self.sums.samples.append(sample.with_own_rows(block.X, block.sample_weight))
        else:
            self.sums.samples.append(replace(sample, pairs=pairs._replace(rows=pairs.rows + block.first_row)))

    def _sample_of(self, block: RowBlock, pairs: Drawn) -> Sample:
        return Sample(block.first_row, pairs)


class ShardCollector(PairCollector):
    """Collects the pairs of a class shard. It decides only by what all the shards know, so they keep the same rows."""

    def begin_block(self, truth: Truth) -> None:
        self.truth = truth
        self.planned_pairs = np.empty(len(truth.classes), np.float32)

    def add_shard(self, block: RowBlock, rows: slice, residuals: np.ndarray, truth: Truth) -> None:
        tally = RowTally(self.sums.masses, self.planned_pairs[rows])
        self._keep(rows, sample_shard(residuals, truth, row_draws(block, rows), self._softmax_plan(), tally, self.out))
        self.budget.spend(float(tally.planned_pairs.sum()), len(residuals), self.sums.masses)

    def _sample_of(self, block: RowBlock, pairs: Drawn) -> ShardSample:
        kept_so_far = (self.planned_pairs > 0).cumsum(dtype=np.int32)
        return ShardSample(
            block.first_row,
            pairs,
            n_slots=int(kept_so_far[-1]),
            slots=kept_so_far.take(pairs.rows) - 1,
            is_true=self.truth.classes.take(pairs.rows) == pairs.classes + self.truth.first,
        )


class MatrixCollector:
    """Sums one problem's Hessian: a binary one's lower triangle, or a softmax's in packed form."""

    def __init__(self, request: PassRequest, sums: PassSums) -> None:
        d, width = request.coef.shape
        self.stride = request.hessian_stride
        packed_shape = (width * (width - 1) // 2, d * (d + 1) // 2)
        self.out = np.zeros((d, d) if width == 1 else packed_shape)
        sums.hessian = self.out

    def add_softmax(self, block: RowBlock, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        self._add(add_softmax_hessian, block, rows, residuals, truth, block.sample_weight[rows])

    def add_binary(self, block: RowBlock, rows: slice, curvatures: np.ndarray, residuals: np.ndarray) -> None:
        self._add(add_binary_hessian, block, rows, curvatures)

    def _add(self, kernel: Callable[..., None], block: RowBlock, rows: slice, *per_row: np.ndarray) -> None:
        X = plain(block.X.dense_tile(rows)[:: self.stride], float)
        kernel(X, *(plain(values[:: self.stride]) for values in per_row), self.out)

    def end_block(self, block: RowBlock) -> None:
        """Nothing is kept per block."""
