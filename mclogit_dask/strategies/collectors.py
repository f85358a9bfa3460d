"""Gathering curvature from tiles during a pass: a sample of it, or the exact Hessian."""

import numpy as np

from ..engine.block import Block
from ..kernels.hessian import add_outer_products, softmax_scales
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
        plan = self.sampling.phases, self.thresholds, self.sampling.per_row, self.caution
        self._keep(rows, sample_softmax(residuals, truth, *per_row, *plan, self.sums.masses, self.out))

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        plan = self.sampling.phases, self.thresholds
        self._keep(
            rows,
            sample_binary(curvatures, block.leverage[rows], block.draws[rows], *plan, self.sums.masses, self.out),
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

    def finish(self) -> None:
        """The samples are in place already."""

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
    """Sums the lower triangle of one problem's Hessian, with column c's features at c * d:(c + 1) * d."""

    def __init__(self, request: Request, sums: Sums) -> None:
        self.sums, (self.d, width) = sums, request.weights.shape
        self.across, self.own = np.zeros((self.d * width,) * 2), np.zeros((width, self.d, self.d))

    def add_softmax(self, block: Block, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        X, (across, own) = block.X.dense_tile(rows), softmax_scales(residuals, truth, block.weights[rows])
        add_outer_products(X, across, self.across)
        for scales, out in zip(own, self.own, strict=True):
            add_outer_products(X, scales, out)

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        add_outer_products(block.X.dense_tile(rows), np.sqrt(curvatures, dtype=float), self.own[0])

    def end_block(self, block: Block) -> None:
        """Nothing is kept per block."""

    def finish(self) -> None:
        hessian = self.sums.hessian = np.negative(self.across, out=self.across)
        for at, own in zip(range(0, len(hessian), self.d), self.own, strict=True):
            hessian[at : at + self.d, at : at + self.d] = own
