"""From the user's input to a data set of blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..execution.executor import Collection, Executor, Recipe, Summer, cluster_block_count
from ..execution.local import LocalCollection
from ..kernels.hashing import row_draws
from ..kernels.threads import slices
from .basis import Basis, DenseBasis
from .chunk import Chunk, LengthError, column_names, not_finite, read_chunk
from .dask_input import chunk_graphs, in_memory, is_lazy
from .dataset import Dataset
from .fingerprint import fingerprint
from .label_warning import warn_of_identifiers
from .row_block import RowBlock, join_blocks
from .sparse_basis import SparseBasis, heavy_columns
from .statistics import take_statistics
from .whitening import Whitener

BLOCK_BYTES = 32e6  # small enough to spill and move, large enough to dwarf a task's overhead


@dataclass(frozen=True)
class Layout:
    """How a solver wants its rows."""

    dtype: np.dtype
    intercept: bool
    whiten: bool  # whether to mix the columns into uncorrelated ones
    tamed: bool  # whether the penalty keeps the fit from using differences that float32 would lose


def read_and_sum(
    executor: Executor, X: Any, y: Any, sample_weight: Any, function: Summer, shared: Any, keep: bool = True
) -> tuple[Collection, Any]:
    """Any input as validated chunks, and the sum of `function(some chunks, shared)` over them.

    Input that is in memory stays in this process. Without `keep`, the chunks are not meant to be used again.
    """
    if y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    if not is_lazy(X):
        y, sample_weight = in_memory([y, sample_weight])
        whole = read_chunk(0, X, y, sample_weight, allow_empty=False)
        cuts = slices(len(whole), executor.threads.worth(whole.X.size / 2))
        chunks: Collection = LocalCollection(
            [whole.rows(rows, number) for number, rows in enumerate(cuts)], executor.threads
        )
        return chunks, chunks.reduce(function, shared)
    for graph in chunk_graphs(X, y, sample_weight):
        chunks = executor.read(graph, keep)
        try:
            return chunks, chunks.reduce(function, shared)
        except LengthError as error:
            chunks.release()
            failure = error
    raise failure


class ValidatedInput:
    """The input after one validating pass. Several fits can share it, and the blocks that it makes."""

    def __init__(self, executor: Executor, X: Any, y: Any, sample_weight: Any = None) -> None:
        self.executor, self.feature_names = executor, column_names(X)
        self.chunks, self.statistics = read_and_sum(executor, X, y, sample_weight, take_statistics, None)
        self._datasets: dict[Layout, Dataset] = {}
        statistics = self.statistics
        if not statistics.n_rows:
            raise ValueError("X has 0 samples. Pass at least one row of each of two classes.")
        if len(bad := np.flatnonzero(~np.isfinite(statistics.scatter + statistics.mean))):
            raise not_finite(bad[0], self.feature_names)
        if not statistics.count:
            raise ValueError("Every sample weight is zero. Give weight to rows of at least two classes.")
        warn_of_identifiers(statistics)

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the rows, labels and weights, in their order, however they are chunked."""
        return fingerprint(self.chunks, self.statistics)

    def dataset(self, layout: Layout) -> Dataset:
        if layout not in self._datasets:
            self._datasets[layout] = self._make_dataset(layout)
        return self._datasets[layout]

    def release(self) -> None:
        """Let go of the raw rows; no new layout can be made afterwards."""
        self.chunks.release()

    def _dense_basis(self, layout: Layout, columns: np.ndarray | None = None) -> DenseBasis:
        statistics, chosen = self.statistics, slice(None) if columns is None else columns
        sample = statistics.sample.dense(columns)
        plain = DenseBasis.standardising(
            statistics.mean[chosen], statistics.variances[chosen], sample, layout.intercept
        )
        if not (layout.whiten and plain.scale.any()):
            return plain
        whitener = Whitener(self.chunks, columns, statistics.count, plain, self.executor.threads.count)
        basis = whitener.whitened(layout.dtype, layout.tamed)
        if (lost := whitener.column_lost_to_rounding(basis)) is not None:
            column = lost if columns is None else columns[lost]
            name = column if self.feature_names is None else repr(self.feature_names[column])
            raise ValueError(
                f"Column {name} of X and another have the same huge values in some rows, beside which rounding erases "
                'their ordinary ones. If those mean "missing", fill them in and mark them in a column of their own.'
            )
        return basis

    def _make_dataset(self, layout: Layout) -> Dataset:
        statistics, executor = self.statistics, self.executor
        heavy = heavy_columns(statistics) if statistics.stays_sparse else None
        inner = self._dense_basis(layout, heavy)
        basis = inner if heavy is None else SparseBasis.of(statistics, heavy, inner)
        dtype = layout.dtype
        value_bytes = dtype.itemsize + 4 * statistics.sparse  # which also covers half-full rows that become dense
        sizes = {i: value_bytes * (statistics.stored[i] + 5 * length) for i, length in statistics.lengths.items()}
        nbytes = sum(sizes.values())
        if executor.remote:
            n_values = sum(statistics.stored.values())
            slots = cluster_block_count(executor.slots, statistics.n_rows, n_values, len(statistics.classes))
        else:
            slots = executor.threads.worth(nbytes / 16)
        recipes = _cut_blocks(statistics.lengths, sizes, slots * int(nbytes / (slots * BLOCK_BYTES) + 1))
        blocks = self.chunks.derive(_make_block, (basis, dtype, statistics.classes), recipes)
        return Dataset.of(executor, blocks, basis, statistics, dtype, nbytes)


def _cut_blocks(lengths: dict[int, int], sizes: dict[int, int], count: int) -> list[Recipe]:
    """Merge small chunks and cut large ones into about `count` blocks of consecutive rows."""
    target, recipes, first_row = sum(sizes.values()) / count, [], 0
    inputs: list[int] = []
    cuts: list[slice] = []
    filled = 0.0
    for number in sorted(lengths):
        for rows in slices(lengths[number], round(sizes[number] / target)) if lengths[number] else ():
            inputs.append(number)
            cuts.append(rows)
            filled += sizes[number] * (rows.stop - rows.start) / lengths[number]
            if filled >= 0.6 * target:
                recipes.append(Recipe(inputs, (first_row, cuts)))
                first_row += sum(cut.stop - cut.start for cut in cuts)
                inputs, cuts, filled = [], [], 0.0
    return recipes + [Recipe(inputs, (first_row, cuts))] * bool(inputs)


def _make_block(
    chunks: list[Chunk], shared: tuple[Basis, np.dtype, np.ndarray], own: tuple[int, list[slice]]
) -> RowBlock:
    (basis, dtype, classes), (first_row, cuts) = shared, own
    pieces = []
    for whole, rows in zip(chunks, cuts, strict=True):
        chunk = whole.rows(rows)
        X = chunk.X
        if (
            chunk.sample_weight is not None and not chunk.sample_weight.all()
        ):  # the basis takes no account of such rows' values
            X = sp.diags_array((chunk.sample_weight > 0).astype(X.dtype), format="csr") @ X
        X, norms = basis.rewrite(X, dtype)
        labels = np.searchsorted(classes, chunk.classes).astype(np.int32)[chunk.labels]
        leverage = (0.3 + 0.7 * norms / basis.metric.sum()).astype(dtype)
        pieces.append(
            RowBlock(X, labels, chunk.starts, chunk.row_weights().astype(dtype), leverage, np.empty(len(chunk), dtype))
        )
    block = join_blocks(pieces)
    block.first_row = first_row
    row_draws(first_row, 0, block.draws)
    return block
