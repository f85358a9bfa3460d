"""One pass over row blocks: the same function on a thread, on a worker and inside a task."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.block import Block
from ..engine.memory import Measured
from ..kernels.losses import binary_loss, flip_positives, softmax_loss
from ..kernels.matmul import PANEL_DEPTH, aligned_zeros, matmul
from ..kernels.rows import Rows
from ..kernels.sampling import sample_binary, sample_softmax
from ..kernels.threads import tiles

import os
TILE_VALUES = int(os.environ.get("TILE", 150_000))  # of X and scores together, to stay in the second-level cache
ROWS_PER_SUM = 65_536  # float32 gradient sums move to float64 after about this many rows


@dataclass(frozen=True)
class Loss:
    """Softmax within each range of `rivals`, or else a binary loss of `kind` in every column."""

    column_of: np.ndarray  # each class's column, or -1
    rivals: np.ndarray | None  # (width, 2)
    kind: int
    smoothing: float
    caution: float


@dataclass(frozen=True)
class Sampling:
    thresholds: np.ndarray  # per column
    phases: np.ndarray
    per_row: float
    expected: float  # pairs, at most
    with_rows: bool  # whether the sample must carry its rows of X


@dataclass(frozen=True)
class Request(Measured):
    weights: np.ndarray
    loss: Loss
    sampling: Sampling | None  # None asks for the exact Hessian


@dataclass
class Sample:
    """Pairs in row order. Rows are numbered within `X` if it is given, else within the whole data."""

    first_row: int
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    X: Rows | None


@dataclass
class Sums(Measured):
    """Sums, never means, so that chunking changes nothing but rounding."""

    losses: np.ndarray
    gradient: np.ndarray
    masses: np.ndarray
    hessian: np.ndarray  # empty unless it was asked for
    samples: list[Sample] = field(default_factory=list)

    def __iadd__(self, other: "Sums") -> "Sums":
        self.losses += other.losses
        self.gradient += other.gradient
        self.masses += other.masses
        self.hessian += other.hessian
        self.samples += other.samples
        return self


def run_pass(blocks: list[Block], request: Request) -> Sums:
    W, loss = request.weights, request.loss
    W = np.require(W, None, "CAW")
    (d, width), n_rows = W.shape, sum(map(len, blocks))
    tile_rows = min(_tile_rows(blocks[0].X, width, loss), max(map(len, blocks))) or 1
    scores = aligned_zeros((tile_rows, width), W.dtype)
    curvatures = aligned_zeros((tile_rows if loss.rivals is None else 0, width), W.dtype)
    sums = Sums(np.zeros(width), aligned_zeros(W.shape, W.dtype), np.zeros(width), np.zeros(0))
    collector = _Sampler(request, sums, scores.size) if request.sampling else _ExactHessian(request, sums)
    rows_per_sum, unsummed = max(ROWS_PER_SUM, 16 * d), 0
    long_sum = np.zeros(W.shape) if W.dtype == np.float32 and n_rows > 2 * rows_per_sum else None

    for block in blocks:
        starts = block.label_starts() if loss.rivals is None else None
        truth = loss.column_of[block.labels] if starts is None else block.labels
        for rows in tiles(len(block), tile_rows):
            tile, bends = scores[: rows.stop - rows.start], curvatures[: rows.stop - rows.start]
            block.X.multiply(rows, W, tile)
            if starts is None:
                softmax_loss(tile, truth[rows], block.weights[rows], loss.rivals, sums.losses)
                collector.add_softmax(block, rows, tile, truth[rows])
            else:
                targets = starts[rows.start : rows.stop + 1], block.labels, loss.column_of
                flip_positives(tile, *targets, block.listed_only)
                binary_loss(tile, block.weights[rows], loss.kind, loss.smoothing, loss.caution, sums.losses, bends)
                flip_positives(tile, *targets, False)
                collector.add_binary(block, rows, bends)
            block.X.accumulate(rows, tile, sums.gradient)
            if long_sum is not None and (unsummed := unsummed + len(tile)) >= rows_per_sum:
                long_sum += sums.gradient
                sums.gradient[:], unsummed = 0, 0
        collector.finish(block)
    if long_sum is not None:
        sums.gradient += long_sum
    return sums


def _tile_rows(X: Rows, width: int, loss: Loss) -> int:
    per_row = X.stored / max(X.shape[0], 1) + width * (2 if loss.rivals is None else 1)
    return PANEL_DEPTH * max(1, round(TILE_VALUES * 4 / X.dtype.itemsize / per_row / PANEL_DEPTH))


class _Sampler:
    """Collects each block's curvature pairs."""

    def __init__(self, request: Request, sums: Sums, tile_size: int) -> None:
        assert request.sampling
        self.sampling, self.caution, self.sums = request.sampling, request.loss.caution, sums
        self.thresholds, self.limit = self.sampling.thresholds, 3 * self.sampling.expected
        self.out = np.empty(tile_size, np.int32), np.empty(tile_size, np.int32), np.empty(tile_size, sums.gradient.dtype)
        self.pieces: list[tuple[np.ndarray, ...]] = []
        self.count = 0

    def add_softmax(self, block: Block, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        per_row = block.weights[rows], block.leverage[rows], block.draws[rows]
        plan = self.sampling.phases, self.thresholds, self.sampling.per_row, self.caution
        self._keep(rows, sample_softmax(residuals, truth, *per_row, *plan, self.sums.masses, self.out))

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        plan = self.sampling.phases, self.thresholds
        self._keep(rows, sample_binary(curvatures, block.leverage[rows], block.draws[rows], *plan, self.sums.masses, self.out))

    def _keep(self, rows: slice, n: int) -> None:
        self.pieces.append((self.out[0][:n] + rows.start, self.out[1][:n].copy(), self.out[2][:n].copy()))
        self.count += n
        if self.count > self.limit:  # the curvature has grown far beyond the last pass's
            self.thresholds, self.limit = self.thresholds * 4, self.count + self.sampling.expected / 2

    def finish(self, block: Block) -> None:
        if not self.pieces:
            return
        rows, columns, values = self.pieces[0] if len(self.pieces) == 1 else map(np.concatenate, zip(*self.pieces, strict=True))
        self.pieces, X = [], None
        if self.sampling.with_rows:
            new = np.diff(rows, prepend=-1) > 0
            X, rows = block.X[rows[new]], new.cumsum(dtype=np.int32) - 1
        else:
            rows += block.first_row
        self.sums.samples.append(Sample(block.first_row, rows, columns, values, X))


class _ExactHessian:
    """Sums the lower triangle of the Hessian, in float64, with column c's features at c * d:(c + 1) * d."""

    def __init__(self, request: Request, sums: Sums) -> None:
        self.d, self.width = request.weights.shape
        self.hessian = sums.hessian = np.zeros((self.d * self.width,) * 2)
        self.own = np.zeros((self.d, self.width * self.d))  # the diagonal blocks, side by side

    def add_softmax(self, block: Block, rows: slice, residuals: np.ndarray, truth: np.ndarray) -> None:
        X, weights = block.X.dense_tile(rows), block.weights[rows] * (truth >= 0)
        shares = residuals / np.where(weights > 0, weights, 1)[:, None].astype(float)
        at_truth = np.arange(len(X)), truth
        misfit = -shares[at_truth]
        shares[at_truth] = 1 - misfit
        own = shares * (1 - shares)
        own[at_truth] = misfit * (1 - misfit)  # 1 - share would cancel where the fit is good
        self._add_own(X, own * weights[:, None])
        for some in tiles(len(X), PANEL_DEPTH):
            spread = _outer_rows(shares[some] * np.sqrt(weights[some])[:, None], X[some])
            matmul(-spread.T, spread, self.hessian, True, True)

    def add_binary(self, block: Block, rows: slice, curvatures: np.ndarray) -> None:
        self._add_own(block.X.dense_tile(rows), curvatures)

    def _add_own(self, X: np.ndarray, curvatures: np.ndarray) -> None:
        for some in tiles(len(X), 4 * PANEL_DEPTH):
            matmul(X[some].astype(float).T, _outer_rows(curvatures[some], X[some]), self.own, True, False)

    def finish(self, block: Any) -> None:
        for at in range(0, len(self.hessian), self.d):
            self.hessian[at : at + self.d, at : at + self.d] = self.own[:, at : at + self.d]


def _outer_rows(scales: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.einsum("ic,ij->icj", scales, X, dtype=float, order="C").reshape(len(X), -1)
