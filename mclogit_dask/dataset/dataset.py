"""Training rows as blocks, wherever they live, with the totals that strategies plan by."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..execution.executor import Executor, Maker, Recipe, Shards, cluster_block_count
from ..execution.local import HeldShards
from ..execution.memory import available_memory
from ..kernels.rows import SparseRows
from ..kernels.threads import Threads
from .basis import Basis
from .row_block import Block, join_blocks
from .statistics import Summary

# Up to this size the rows are also kept as one block here, so that a curvature sample need only name them.
WHOLE_BYTES = 128e6


@dataclass
class Totals:
    """Rows without weight are not counted."""

    count: int
    weight: float
    class_counts: np.ndarray
    class_weights: np.ndarray

    def __iadd__(self, other: "Totals") -> "Totals":
        return Totals(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


def count_classes(blocks: list[Block], n_classes: int) -> Totals:
    totals = Totals(0, 0.0, np.zeros(n_classes), np.zeros(n_classes))
    for block in blocks:
        weights = block.weights if block.starts is None else block.weights.repeat(np.diff(block.starts))
        labels, weights = block.labels[block.labels >= 0], weights[block.labels >= 0]
        by_class = (np.bincount(labels, values, n_classes) for values in (weights > 0, weights))
        totals += Totals(int(np.count_nonzero(block.weights)), block.weights.sum(dtype=float), *by_class)
    return totals


@dataclass
class Source:
    """Blocks as an objective reads them."""

    blocks: Shards
    threads: Threads  # of the process that runs the solver
    n_rows: int
    stored: int  # values in X
    sparse: bool
    whole: Block | None  # all the rows, if they are at hand

    @staticmethod
    def held(blocks: list[Block], threads: Threads, width: int = 1) -> "Source":
        whole = blocks[0] if len(blocks) == 1 and blocks[0].first_row == 0 else None
        n_rows, stored = sum(map(len, blocks)), sum(block.X.stored for block in blocks)
        shards = HeldShards(_for_threads(whole, threads, width) if whole else blocks, threads)
        return Source(shards, threads, n_rows, stored, isinstance(blocks[0].X, SparseRows), whole)


def _for_threads(whole: Block, threads: Threads, width: int) -> list[Block]:
    """A block for each thread that a pass with this many columns of weights repays."""
    return whole.split(threads.worth(whole.X.stored * max(width, 2) / 4))


@dataclass
class Dataset:
    executor: Executor
    blocks: Shards  # in row order; here if the input was, and then sent to a cluster only when needed
    basis: Basis
    totals: Totals
    dtype: np.dtype
    n_rows: int
    stored: int
    nbytes: int
    sparse: bool
    in_row_order: bool = True  # whether each block's `first_row` is its position among these rows
    _shared: dict[str, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        executor: Executor, blocks: Shards, basis: Basis, summary: Summary, dtype: np.dtype, nbytes: int
    ) -> "Dataset":
        nearly_all_sampled = not summary.stays_sparse and summary.n_rows < 20 * basis.size
        if isinstance(blocks, HeldShards) and (nbytes <= WHOLE_BYTES or nearly_all_sampled):
            blocks = HeldShards([join_blocks(blocks.items)], executor.threads)
        totals = Totals(summary.count, summary.weight, summary.class_counts, summary.class_weights)
        stored = sum(summary.stored.values()) if summary.stays_sparse else summary.n_rows * summary.n_features
        stored += summary.n_rows * basis.intercept
        return Dataset(executor, blocks, basis, totals, dtype, summary.n_rows, stored, nbytes, summary.stays_sparse)

    @property
    def room(self) -> float:
        """The bytes of these rows that one task may depend on."""
        return min(available_memory() / 8, self.nbytes / 2) if self.blocks.streamed else self.executor.room

    @property
    def fits_in_a_task(self) -> bool:
        return self.nbytes <= self.room

    def selection(self, function: Maker, shared: Any, share: float) -> "Dataset":
        """About this `share` of the rows, chosen from each block by `function([block], shared, None)`."""
        blocks = self.blocks.derive(function, shared, [Recipe([i]) for i in range(len(self.blocks))])
        n_rows, stored, nbytes = (max(1, round(share * size)) for size in (self.n_rows, self.stored, self.nbytes))
        return replace(self, blocks=blocks, n_rows=n_rows, stored=stored, nbytes=nbytes, in_row_order=False)

    def transformed(self, function: Maker, shared: Any, own: list[Any] | None = None) -> "Dataset":
        """The same rows with other weights or labels: `function([block], shared, own[i])` for each block."""
        recipes = [Recipe([i], own and own[i]) for i in range(len(self.blocks))]
        blocks = self.blocks.derive(function, shared, recipes)
        return replace(self, blocks=blocks, totals=blocks.reduce(count_classes, len(self.totals.class_counts)))

    def weighted_by_class(self, factors: np.ndarray) -> "Dataset":
        return self if (factors == 1).all() else self.transformed(_weigh_classes, factors.astype(self.dtype))

    def for_map_reduce(self, sampled_share: float) -> Source:
        """The blocks spread over all threads or workers, for an objective that samples this share of rows."""
        executor, blocks, whole = self.executor, self.blocks, None
        if isinstance(blocks, HeldShards):
            whole, items = blocks.items[0] if len(blocks) == 1 else None, blocks.items
            if whole and executor.remote:
                n_classes = len(self.totals.class_counts)
                items = whole.split(cluster_block_count(executor.slots, self.n_rows, self.stored, n_classes))
            elif whole:
                items = _for_threads(whole, executor.threads, len(self.totals.class_counts))
            blocks = self.once("spread", lambda: executor.hold(items))
        elif self.nbytes <= WHOLE_BYTES and sampled_share > 0.2 and self.in_row_order and not blocks.streamed:
            # Fetching small data once moves less than its samples would over the rounds.
            whole = self.once("whole", lambda: join_blocks(self.blocks.gather()))
        return Source(blocks, executor.threads, self.n_rows, self.stored, self.sparse, whole)

    def for_tasks(self) -> Shards:
        """The blocks for tasks that read them all."""
        blocks = self.blocks
        if isinstance(blocks, HeldShards):
            return self.once("sent", lambda: self.executor.hold(blocks.items))
        if self.nbytes <= min(WHOLE_BYTES, self.executor.room / 2) and len(blocks) > 1:
            return self.once("joined", lambda: blocks.derive(_join, None, [Recipe(range(len(blocks)))]))
        return blocks

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self._shared:
            self._shared[name] = make()
        return self._shared[name]


def _weigh_classes(blocks: list[Block], factors: np.ndarray, _: None) -> Block:
    (block,) = blocks
    return replace(block, weights=block.weights * factors[block.labels])


def _join(blocks: list[Block], *_: None) -> Block:
    return join_blocks(blocks)
