"""One pass over row blocks: the same function on a thread, on a worker and inside a task."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..dataset.row_block import RowBlock
from ..kernels.arrays import aligned_empty, aligned_zeros, plain
from ..kernels.losses import TilePositives, find_labels, flip_positives
from ..kernels.matmul import PANEL_DEPTH
from ..kernels.one_column import ColumnResults, pass_one_column
from ..kernels.rows import DenseRows, Rows
from ..kernels.sampling import Drawn
from ..kernels.shards import Normalisers, Terms, Truth, softmax_residuals, softmax_terms
from ..kernels.threads import stop_if_cancelled, tiles
from .collectors import MatrixCollector, PairCollector, ShardCollector
from .losses import BinaryLoss, Softmax
from .messages import PassRequest, PassSums

# Values of X and scores together. Larger tiles leave the cache; smaller ones make threads wait for the GIL.
TILE_VALUES = 250_000
ROWS_PER_SUM = 65_536  # float32 gradient sums move to float64 after about this many rows
WIDENED_VALUES = 2_000_000  # of float32 rows, copied to float64 at a time for a pass that needs the digits
# The bytes of scores that a class shard keeps between two exchanges. Threads meet cheaply, so theirs stay in cache.
THREAD_WAVE_BYTES = 8e6
WORKER_WAVE_BYTES = 24e6


def run_pass(blocks: list[RowBlock], request: PassRequest) -> PassSums:
    """The loss, its gradient and the requested curvature, summed over these blocks a tile at a time."""
    request = replace(request, coef=plain(request.coef))
    W = request.coef
    n_features, n_classes = W.shape
    masses = np.zeros(request.shard.n_classes if request.shard else n_classes)
    sums = PassSums(np.zeros(n_classes), aligned_zeros(W.shape, W.dtype), masses, np.zeros(0))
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


def _tiles_for(blocks: list[RowBlock], request: PassRequest, sums: PassSums) -> _Tiles:
    if request.shard:
        return _ShardWaves(blocks, request, sums)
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
        self.collector = self._make_collector(blocks, self.tile_rows * scores_per_row)
        self._buffers: dict[str, np.ndarray] = {}

    def _make_collector(self, blocks: list[RowBlock], tile_size: int) -> PairCollector | MatrixCollector:
        if self.request.sampling:
            return PairCollector(blocks, self.request, self.sums, tile_size)
        return MatrixCollector(self.request, self.sums)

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
        return self.fill_scores(block, rows, self.buffer("scores", rows))

    def fill_scores(self, block: RowBlock, rows: slice, tile: np.ndarray) -> np.ndarray:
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


class _ShardWaves(_Tiles):
    """A class shard of a softmax. A row's residuals need its normaliser over all the shards.

    So `add` takes a *wave* of tiles. It keeps their exponentials, exchanges the normalisers, and goes over them again.
    """

    collector: ShardCollector

    def __init__(self, blocks: list[RowBlock], request: PassRequest, sums: PassSums) -> None:
        assert request.shard
        self.peers = request.shard.peers
        self.first = request.shard.first
        W = request.coef
        # The shards' widths differ a little, but their tiles and waves must not.
        mean_width = math.ceil(request.shard.n_classes / self.peers.size)
        super().__init__(blocks, request, sums, mean_width)
        self.residuals = aligned_empty((self.tile_rows, W.shape[1]), W.dtype)
        wave_bytes = WORKER_WAVE_BYTES if self.peers.is_remote else THREAD_WAVE_BYTES * (self.peers.size > 1)
        self.tile_rows *= max(1, round(wave_bytes / (self.tile_rows * mean_width * W.itemsize)))
        self.terms = aligned_empty((min(self.tile_rows, max(map(len, blocks))), W.shape[1]), W.dtype)

    def _make_collector(self, blocks: list[RowBlock], tile_size: int) -> ShardCollector:
        return ShardCollector(blocks, self.request, self.sums, self.tile_rows * self.request.coef.shape[1])

    def begin(self, block: RowBlock) -> None:
        self.truth = Truth(self.request.column_of.take(block.labels), self.first, np.empty(len(block)))
        self.collector.begin_block(self.truth)

    def add(self, block: RowBlock, rows: slice) -> None:
        places = tiles(rows.stop - rows.start, len(self.residuals))  # of the tiles, within the wave
        own = np.empty((len(Normalisers._fields), rows.stop - rows.start), self.terms.dtype)
        for place in places:
            tile_rows = _shifted(place, rows.start)
            tile = self.fill_scores(block, tile_rows, self.terms[place])
            softmax_terms(tile, self._truth_of(tile_rows), Normalisers(*own[:, place]))
        whole = self.peers.reduce(own, _join_normalisers)
        for place in places:
            tile_rows = _shifted(place, rows.start)
            truth = self._truth_of(tile_rows)
            terms = Terms(self.terms[place], Normalisers(*own[:, place]).tops)
            tile = self.residuals[: len(terms.tops)]
            sample_weight = block.sample_weight[tile_rows]
            softmax_residuals(terms, Normalisers(*whole[:, place]), truth, sample_weight, self.sums.losses, tile)
            self.collector.add_shard(block, tile_rows, tile, truth)
            block.X.accumulate(tile_rows, tile, self.sums.gradient)

    def _truth_of(self, rows: slice) -> Truth:
        return Truth(self.truth.classes[rows], self.first, self.truth.misfits[rows])


def _shifted(rows: slice, offset: int) -> slice:
    return slice(rows.start + offset, rows.stop + offset)


def _join_normalisers(some: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Those over the classes of both. All are `Normalisers` as the rows of one array."""
    a = Normalisers(*some)
    b = Normalisers(*more)
    tops = np.maximum(a.tops, b.tops)
    others = a.others * np.exp(a.tops - tops) + b.others * np.exp(b.tops - tops)
    return np.stack(Normalisers(tops, others, np.maximum(a.true_scores, b.true_scores)))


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
