"""One pass over row blocks: the same function on a thread, on a worker and inside a task."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..dataset.row_block import RowBlock
from ..kernels.arrays import aligned_zeros, plain
from ..kernels.losses import TilePositives, find_labels, flip_positives
from ..kernels.matmul import PANEL_DEPTH
from ..kernels.one_column import ColumnResults, pass_one_column
from ..kernels.rows import DenseRows, Rows
from ..kernels.sampling import Drawn
from ..kernels.threads import stop_if_cancelled, tiles
from .collectors import MatrixCollector, PairCollector
from .losses import BinaryLoss, Softmax
from .messages import PassRequest, PassSums

# Values of X and scores together. Larger tiles leave the cache; smaller ones make threads wait for the GIL.
TILE_VALUES = 250_000
ROWS_PER_SUM = 65_536  # float32 gradient sums move to float64 after about this many rows
WIDENED_VALUES = 2_000_000  # of float32 rows, copied to float64 at a time for a pass that needs the digits


def run_pass(blocks: list[RowBlock], request: PassRequest) -> PassSums:
    """The loss, its gradient and the requested curvature, summed over these blocks a tile at a time."""
    request = replace(request, coef=plain(request.coef))
    W = request.coef
    n_features, n_classes = W.shape
    sums = PassSums(np.zeros(n_classes), aligned_zeros(W.shape, W.dtype), np.zeros(n_classes), np.zeros(0))
    work = _tiles_for(blocks, request, sums)

    rows_per_sum = max(ROWS_PER_SUM, 16 * n_features)
    needs_long_sum = W.dtype == np.float32 and sum(map(len, blocks)) > 2 * rows_per_sum
    long_sum = np.zeros(W.shape) if needs_long_sum else None
    unsummed = 0  # rows since the gradient last moved to `long_sum`
    for block in _in_dtype(blocks, W.dtype):
        work.begin(block)
        for rows in tiles(len(block), work.tile_rows):
            stop_if_cancelled()
            work.add(block, rows)
            unsummed += work.tile_rows
            if long_sum is not None and unsummed >= rows_per_sum:
                long_sum += sums.gradient
                sums.gradient[:] = 0
                unsummed = 0
        work.collector.end_block(block)
    if long_sum is not None:
        sums.gradient += long_sum
    return sums


def _in_dtype(blocks: list[RowBlock], dtype: np.dtype) -> Iterator[RowBlock]:
    """The blocks in this dtype. One that must be copied comes in pieces, to bound the memory."""
    for block in blocks:
        if block.X.dtype == dtype:
            yield block
        else:
            yield from (piece.astype(dtype) for piece in block.split(block.X.stored // WIDENED_VALUES + 1))


def _tiles_for(blocks: list[RowBlock], request: PassRequest, sums: PassSums) -> "_Tiles":
    if isinstance(request.loss, Softmax):
        return _SoftmaxTiles(blocks, request, sums, request.coef.shape[1])
    if blocks[0].listed_only:
        return _ListedTiles(blocks, request, sums, 1)
    return _BinaryTiles(blocks, request, sums, request.coef.shape[1])


class _Tiles:
    """Adds tiles of rows to the sums: `begin` once per block, then `add` for each of its tiles."""

    def __init__(self, blocks: list[RowBlock], request: PassRequest, sums: PassSums, scores_per_row: int) -> None:
        self.request = request
        self.sums = sums
        longest_block = max(map(len, blocks))
        self.tile_rows = max(1, min(_tile_rows(blocks[0].X, scores_per_row, request), longest_block))
        tile_size = self.tile_rows * scores_per_row
        self.collector = PairCollector(request, sums, tile_size) if request.sampling else MatrixCollector(request, sums)
        self._buffers: dict[str, np.ndarray] = {}

    def begin(self, block: RowBlock) -> None:
        raise NotImplementedError

    def add(self, block: RowBlock, rows: slice) -> None:
        raise NotImplementedError

    def buffer(self, name: str, rows: slice) -> np.ndarray:
        """A (rows, classes) array that every tile reuses."""
        if name not in self._buffers:
            W = self.request.coef
            self._buffers[name] = aligned_zeros((self.tile_rows, W.shape[1]), W.dtype)
        return self._buffers[name][: rows.stop - rows.start]

    def scores(self, block: RowBlock, rows: slice) -> np.ndarray:
        tile = self.buffer("scores", rows)
        if self.request.intercepts_only:
            tile[:] = self.request.coef[-1]
        else:
            block.X.multiply(rows, self.request.coef, tile)
        return tile


class _SoftmaxTiles(_Tiles):
    def begin(self, block: RowBlock) -> None:
        self.truth = self.request.column_of.take(block.labels)

    def add(self, block: RowBlock, rows: slice) -> None:
        loss = self.request.loss
        assert isinstance(loss, Softmax)
        tile = self.scores(block, rows)
        truth = self.truth[rows]
        loss.value_and_gradient(tile, truth, block.sample_weight[rows], self.request.rivals, self.sums.losses)
        self.collector.add_softmax(block, rows, tile, truth)
        block.X.accumulate(rows, tile, self.sums.gradient)


class Positives:
    """The rows of a block that belong to a column's class, in order, and those columns."""

    def __init__(self, block: RowBlock, column_of: np.ndarray) -> None:
        listed, self.columns = find_labels(block.labels, column_of)
        self.rows = listed if block.starts is None else block.starts.searchsorted(listed, "right") - 1

    def among(self, rows: slice) -> TilePositives:
        """Those in a tile of rows."""
        here = slice(*self.rows.searchsorted((rows.start, rows.stop)))
        return TilePositives(self.rows[here], self.columns[here], rows.start)


class _BinaryTiles(_Tiles):
    """Every row is a negative of every class but those that its labels name."""

    def begin(self, block: RowBlock) -> None:
        self.positives = Positives(block, self.request.column_of)

    def add(self, block: RowBlock, rows: slice) -> None:
        request = self.request
        assert isinstance(request.loss, BinaryLoss)
        curvatures = self.buffer("curvatures", rows)
        positives = self.positives.among(rows)
        sample_weight = block.sample_weight[rows]
        if request.coef.shape[1] == 1 and isinstance(block.X, DenseRows):
            tile = self.buffer("scores", rows)
            options = request.loss.options(request.curvature_floor)
            out = ColumnResults(self.sums.losses, self.sums.gradient, tile, curvatures)
            pass_one_column(block.X.values[rows], request.coef, positives, sample_weight, options, out)
        else:
            tile = self.scores(block, rows)
            flip_positives(tile, *positives)
            request.loss.value_and_gradient(tile, sample_weight, request.curvature_floor, self.sums.losses, curvatures)
            flip_positives(tile, *positives)
            block.X.accumulate(rows, tile, self.sums.gradient)
        self.collector.add_binary(block, rows, curvatures, tile)


class _ListedTiles(_Tiles):
    """Every row belongs to one binary problem, and meets only that class."""

    def begin(self, block: RowBlock) -> None:
        classes = np.maximum(block.labels, ~block.labels)  # a negative of class k has the label ~k
        self.columns = self.request.column_of.take(classes)

    def add(self, block: RowBlock, rows: slice) -> None:
        request = self.request
        assert isinstance(request.loss, BinaryLoss)
        assert isinstance(self.collector, PairCollector)
        W = request.coef
        listed = (np.flatnonzero(self.columns[rows] >= 0) + rows.start).astype(np.int32)
        if not len(listed):
            return
        columns = self.columns.take(listed)
        sample_weight = block.sample_weight.take(listed)
        signs = np.where(block.labels.take(listed) < 0, 1, -1).astype(W.dtype)
        errors = block.X.multiply_pairs(listed, columns, W) * signs

        # As one row of many columns, so that each pair's loss comes back on its own.
        losses = np.zeros(len(errors))
        curvatures = np.empty_like(errors)
        one = np.ones(1, W.dtype)
        request.loss.value_and_gradient(errors[None], one, request.curvature_floor, losses, curvatures[None])
        residuals = errors * signs * sample_weight
        self.sums.losses += np.bincount(columns, losses * sample_weight, W.shape[1])
        self.collector.add_listed(block, Drawn(listed, columns, curvatures * sample_weight, residuals))
        block.X.accumulate_pairs(listed, columns, residuals, self.sums.gradient)


def _tile_rows(X: Rows, scores_per_row: int, request: PassRequest) -> int:
    """The rows in a tile: as many whole panels as hold about `TILE_VALUES` float32 values."""
    stored = X.stored / max(X.shape[0], 1) if request.sampling else X.shape[1]  # the exact Hessian takes dense tiles
    is_softmax = isinstance(request.loss, Softmax)
    per_row = stored + scores_per_row * (1 if is_softmax else 2)
    if isinstance(X, DenseRows) and is_softmax:
        per_row /= 2  # the products then pack their panels less often, which gains 3%
    if scores_per_row == 1 and request.sampling:
        per_row = 5  # so little is done with a tile that the calls would cost more than leaving the cache
    tile_values = TILE_VALUES * 4 / request.coef.itemsize
    return PANEL_DEPTH * max(1, round(tile_values / per_row / PANEL_DEPTH))
