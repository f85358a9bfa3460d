"""One pass over row blocks: the same function on a thread, on a worker and inside a task."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.block import Block
from ..kernels.arrays import aligned_zeros, plain
from ..kernels.losses import binary_loss, find_labels, flip_positives, softmax_loss
from ..kernels.matmul import PANEL_DEPTH
from ..kernels.one_column import pass_one_column
from ..kernels.rows import DenseRows, Rows
from ..kernels.threads import tiles
from .collectors import ExactHessian, Sampler
from .messages import Request, Sums

# Values of X and scores together. Larger tiles leave the cache; smaller ones make threads wait for the GIL.
TILE_VALUES = 250_000
ROWS_PER_SUM = 65_536  # float32 gradient sums move to float64 after about this many rows


def run_pass(blocks: list[Block], request: Request) -> Sums:
    W = plain(request.weights)
    (d, width), first = W.shape, blocks[0]
    kind = _SoftmaxTiles if request.loss.rivals is not None else _OwnColumnTiles if first.listed_only else _BinaryTiles
    sums = Sums(np.zeros(width), aligned_zeros(W.shape, W.dtype), np.zeros(width), np.zeros(0))
    columns = 1 if kind is _OwnColumnTiles else width
    tile_rows = max(1, min(_tile_rows(first.X, columns, request), max(map(len, blocks))))
    collector = Sampler(request, sums, tile_rows * columns) if request.sampling else ExactHessian(request, sums)
    work = kind(replace(request, weights=W), sums, collector, tile_rows)

    rows_per_sum, unsummed = max(ROWS_PER_SUM, 16 * d), 0
    long_sum = np.zeros(W.shape) if W.dtype == np.float32 and sum(map(len, blocks)) > 2 * rows_per_sum else None
    for block in blocks:
        work.begin(block)
        for rows in tiles(len(block), tile_rows):
            work.add(block, rows)
            if long_sum is not None and (unsummed := unsummed + tile_rows) >= rows_per_sum:
                long_sum += sums.gradient
                sums.gradient[:], unsummed = 0, 0
        collector.end_block(block)
    if long_sum is not None:
        sums.gradient += long_sum
    return sums


class _Tiles:
    """Adds tiles of rows to the sums: `begin` once per block, then `add` for each of its tiles."""

    def __init__(self, request: Request, sums: Sums, collector: Any, tile_rows: int) -> None:
        self.request, self.loss, self.sums = request, request.loss, sums
        self.collector, self.tile_rows = collector, tile_rows
        self._buffers: dict[str, np.ndarray] = {}

    def buffer(self, name: str, rows: slice) -> np.ndarray:
        if name not in self._buffers:
            W = self.request.weights
            self._buffers[name] = aligned_zeros((self.tile_rows, W.shape[1]), W.dtype)
        return self._buffers[name][: rows.stop - rows.start]

    def scores(self, block: Block, rows: slice) -> np.ndarray:
        tile = self.buffer("scores", rows)
        if self.request.intercepts_only:
            tile[:] = self.request.weights[-1]
        else:
            block.X.multiply(rows, self.request.weights, tile)
        return tile


class _SoftmaxTiles(_Tiles):
    def begin(self, block: Block) -> None:
        self.truth = self.loss.column_of.take(block.labels)

    def add(self, block: Block, rows: slice) -> None:
        tile, truth = self.scores(block, rows), self.truth[rows]
        softmax_loss(tile, truth, block.weights[rows], self.loss.rivals, self.sums.losses)
        self.collector.add_softmax(block, rows, tile, truth)
        block.X.accumulate(rows, tile, self.sums.gradient)


class Positives:
    """The rows of a block that belong to a column's class, in order, and those columns."""

    def __init__(self, block: Block, column_of: np.ndarray) -> None:
        listed, self.columns = find_labels(block.labels, column_of)
        self.rows = listed if block.starts is None else block.starts.searchsorted(listed, "right") - 1

    def among(self, rows: slice) -> tuple[np.ndarray, np.ndarray, int]:
        """As `flip_positives` takes them."""
        here = slice(*self.rows.searchsorted((rows.start, rows.stop)))
        return self.rows[here], self.columns[here], rows.start


class _BinaryTiles(_Tiles):
    """Every row is a negative of every column but those that its labels name."""

    def begin(self, block: Block) -> None:
        self.positives = Positives(block, self.loss.column_of)

    def add(self, block: Block, rows: slice) -> None:
        curvatures, sums, W = self.buffer("curvatures", rows), self.sums, self.request.weights
        positives, weights, loss = self.positives.among(rows), block.weights[rows], self.loss.binary
        if W.shape[1] == 1 and isinstance(block.X, DenseRows):
            pass_one_column(block.X.values[rows], W, positives, weights, loss, (sums.losses, sums.gradient, curvatures))
        else:
            tile = self.scores(block, rows)
            flip_positives(tile, *positives)
            binary_loss(tile, weights, *loss, sums.losses, curvatures)
            flip_positives(tile, *positives)
            block.X.accumulate(rows, tile, sums.gradient)
        self.collector.add_binary(block, rows, curvatures)


class _OwnColumnTiles(_Tiles):
    """Every row belongs to one binary problem, and meets only that column."""

    def begin(self, block: Block) -> None:
        self.columns = self.loss.column_of.take(np.maximum(block.labels, ~block.labels))

    def add(self, block: Block, rows: slice) -> None:
        W, columns = self.request.weights, self.columns[rows]
        signs = np.where(block.labels[rows] < 0, 1, -1).astype(W.dtype)
        weights = block.weights[rows] * (columns >= 0)
        errors = block.X.multiply_own(rows, W, columns) * signs
        # As one row of many columns, so that each entry's loss comes back on its own.
        losses, curvatures = np.zeros(len(errors)), np.empty_like(errors)
        binary_loss(errors[None], np.ones(1, W.dtype), *self.loss.binary, losses, curvatures[None])
        self.sums.losses += np.bincount(np.maximum(columns, 0), losses * weights, W.shape[1])
        self.collector.add_own(block, rows, curvatures * weights, np.maximum(columns, 0))
        block.X.accumulate_own(rows, errors * signs * weights, columns, self.sums.gradient)


def _tile_rows(X: Rows, columns: int, request: Request) -> int:
    stored = X.stored / max(X.shape[0], 1) if request.sampling else X.shape[1]  # the exact Hessian takes dense tiles
    per_row = stored + columns * (2 if request.loss.rivals is None else 1)
    if isinstance(X, DenseRows) and request.loss.rivals is not None:
        per_row /= 2  # the products then pack their panels less often, which gains 3%
    # A single column does so little with a tile that the calls would cost more than leaving the cache.
    per_row = 5 if columns == 1 and request.sampling else per_row
    return PANEL_DEPTH * max(1, round(TILE_VALUES * 4 / X.dtype.itemsize / per_row / PANEL_DEPTH))
