"""Gathering curvature from tiles during a pass: a sample of it, or the exact Hessian."""

from collections.abc import Callable

import numpy as np

from ..engine.block import Block
from ..kernels.arrays import plain
from ..kernels.hessian import add_binary_hessian, add_softmax_hessian
from ..kernels.sampling import sample_binary, sample_softmax
from .messages import Request, Sample, Sums


class Sampler:
    """Collects each block's curvature pairs."""

    def __init__(self, request: Request, sums: Sums, tile_size: int) -> None:
        assert request.sampling
        self.sampling, self.caution, self.sums = request.sampling, request.loss.caution, sums
        self.thresholds, self.limit = self.sampling.thresholds, 3 * self.sampling.expected
        self.out = (
            np.empty(tile_size, np.int32),
            np.empty(tile_size, np.int32),
            np.empty(tile_size, sums.gradient.dtype),
        )
        self.pieces: list[tuple[np.ndarray, ...]] = []
        self.count = 0

    def add_softmax(self, block: Block, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        per_row = block.weights[rows], block.leverage[rows], block.draws[rows]
        plan = self.sampling.phases, self.thresholds, self.sampling.per_row, self.sampling.mean_misfit, self.caution
        self._keep(rows, sample_softmax(residuals, truth, *per_row, *plan, self.sums.masses, self.out))

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        plan = self.sampling.phases, self.thresholds
        self._keep(
            rows, sample_binary(curvatures, block.leverage[rows], block.draws[rows], *plan, self.sums.masses, self.out)
        )

    def add_own(self, block: Block, rows: slice, curvatures: np.ndarray, columns: np.ndarray) -> None:
        leverage, thresholds = block.leverage[rows], self.thresholds.take(columns)
        uniform = block.draws[rows] + self.sampling.phases.take(columns)
        kept = np.flatnonzero(curvatures * leverage > (uniform - np.floor(uniform)) * thresholds)
        values = np.maximum(curvatures, thresholds / leverage).take(kept)
        self.sums.masses += np.bincount(columns, curvatures * leverage, len(self.thresholds))
        self.pieces.append(((kept + rows.start).astype(np.int32), columns.take(kept), values))

    def _keep(self, rows: slice, n: int) -> None:
        self.pieces.append((self.out[0][:n] + rows.start, self.out[1][:n].copy(), self.out[2][:n].copy()))
        self.count += n
        if self.count > self.limit:  # the curvature has grown far beyond the last pass's
            self.thresholds, self.limit = self.thresholds * 4, self.count + self.sampling.expected / 2

    def end_block(self, block: Block) -> None:
        if not self.pieces:
            return
        rows, columns, values = (
            self.pieces[0] if len(self.pieces) == 1 else map(np.concatenate, zip(*self.pieces, strict=True))
        )
        self.pieces, X = [], None
        if self.sampling.with_rows:
            new = np.diff(rows, prepend=-1) > 0
            X, rows = block.X[rows[new]], new.cumsum(dtype=np.int32) - 1
        else:
            rows += block.first_row
        self.sums.samples.append(Sample(block.first_row, rows, columns, values, X))


class ExactHessian:
    """Sums one problem's Hessian: a binary one's lower triangle, or a softmax's in packed form."""

    def __init__(self, request: Request, sums: Sums) -> None:
        (d, width), self.stride = request.weights.shape, request.hessian_stride
        sums.hessian = self.out = np.zeros((d, d) if width == 1 else (width * (width - 1) // 2, d * (d + 1) // 2))

    def add_softmax(self, block: Block, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        self._add(add_softmax_hessian, block, rows, residuals, truth, block.weights[rows])

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        self._add(add_binary_hessian, block, rows, curvatures)

    def _add(self, kernel: Callable[..., None], block: Block, rows: slice, *per_row: np.ndarray) -> None:
        if stride := self.stride:
            X = plain(block.X.dense_tile(rows)[::stride], float)
            kernel(X, *(plain(values[::stride]) for values in per_row), self.out)

    def end_block(self, block: Block) -> None:
        """Nothing is kept per block."""
