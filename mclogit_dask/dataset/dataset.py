"""Training rows as blocks, wherever they live, with the class_statistics that strategies plan by."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..execution.executor import Collection, Executor, Maker, Recipe, cluster_block_count
from ..execution.local import LocalCollection
from ..execution.memory import available_memory
from ..kernels.rows import SparseRows
from ..kernels.threads import Threads
from .basis import Basis
from .row_block import RowBlock, join_blocks
from .statistics import InputStatistics

# Up to this size the rows are also kept as one block here, so that a curvature sample need only name them.
WHOLE_BYTES = 128e6


@dataclass
class ClassStatistics:
    """Rows without weight are not counted."""

    count: int
    weight: float
    class_counts: np.ndarray
    class_weights: np.ndarray

    def __iadd__(self, other: "ClassStatistics") -> "ClassStatistics":
        return ClassStatistics(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


def count_classes(blocks: list[RowBlock], n_classes: int) -> ClassStatistics:
    class_statistics = ClassStatistics(0, 0.0, np.zeros(n_classes), np.zeros(n_classes))
    for block in blocks:
        weights = block.sample_weight if block.starts is None else block.sample_weight.repeat(np.diff(block.starts))
        labels, weights = block.labels[block.labels >= 0], weights[block.labels >= 0]
        by_class = (np.bincount(labels, values, n_classes) for values in (weights > 0, weights))
        class_statistics += ClassStatistics(
            int(np.count_nonzero(block.sample_weight)), block.sample_weight.sum(dtype=float), *by_class
        )
    return class_statistics


@dataclass
class TrainingRows:
    """Blocks as an objective reads them."""

    blocks: Collection
    threads: Threads  # of the process that runs the solver
    n_rows: int
    stored: int  # values in X
    sparse: bool
    whole: RowBlock | None  # all the rows, if they are at hand

    @staticmethod
    def held(blocks: list[RowBlock], threads: Threads, width: int = 1) -> "TrainingRows":
        whole = blocks[0] if len(blocks) == 1 and blocks[0].first_row == 0 else None
        n_rows, stored = sum(map(len, blocks)), sum(block.X.stored for block in blocks)
        shards = LocalCollection(_for_threads(whole, threads, width) if whole else blocks, threads)
        return TrainingRows(shards, threads, n_rows, stored, isinstance(blocks[0].X, SparseRows), whole)


def _for_threads(whole: RowBlock, threads: Threads, width: int) -> list[RowBlock]:
    """A block for each thread that a pass with this many columns of weights repays."""
    return whole.split(threads.worth(whole.X.stored * max(width, 2) / 4))


@dataclass
class Dataset:
    executor: Executor
    blocks: Collection  # in row order; here if the input was, and then sent to a cluster only when needed
    basis: Basis
    class_statistics: ClassStatistics
    dtype: np.dtype
    n_rows: int
    stored: int
    nbytes: int
    sparse: bool
    in_row_order: bool = True  # whether each block's `first_row` is its position among these rows
    _shared: dict[str, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        executor: Executor, blocks: Collection, basis: Basis, statistics: InputStatistics, dtype: np.dtype, nbytes: int
    ) -> "Dataset":
        nearly_all_sampled = not statistics.stays_sparse and statistics.n_rows < 20 * basis.size
        if isinstance(blocks, LocalCollection) and (nbytes <= WHOLE_BYTES or nearly_all_sampled):
            blocks = LocalCollection([join_blocks(blocks.items)], executor.threads)
        class_statistics = ClassStatistics(
            statistics.count, statistics.weight, statistics.class_counts, statistics.class_weights
        )
        stored = (
            sum(statistics.stored.values()) if statistics.stays_sparse else statistics.n_rows * statistics.n_features
        )
        stored += statistics.n_rows * basis.intercept
        return Dataset(
            executor, blocks, basis, class_statistics, dtype, statistics.n_rows, stored, nbytes, statistics.stays_sparse
        )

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
        return replace(
            self, blocks=blocks, class_statistics=blocks.reduce(count_classes, len(self.class_statistics.class_counts))
        )

    def weighted_by_class(self, factors: np.ndarray) -> "Dataset":
        return self if (factors == 1).all() else self.transformed(_weigh_classes, factors.astype(self.dtype))

    def for_map_reduce(self, sampled_share: float) -> TrainingRows:
        """The blocks spread over all threads or workers, for an objective that samples this share of rows."""
        executor, blocks, whole = self.executor, self.blocks, None
        if isinstance(blocks, LocalCollection):
            whole, items = blocks.items[0] if len(blocks) == 1 else None, blocks.items
            if whole and executor.remote:
                n_classes = len(self.class_statistics.class_counts)
                items = whole.split(cluster_block_count(executor.slots, self.n_rows, self.stored, n_classes))
            elif whole:
                items = _for_threads(whole, executor.threads, len(self.class_statistics.class_counts))
            blocks = self.once("spread", lambda: executor.hold(items))
        elif self.nbytes <= WHOLE_BYTES and sampled_share > 0.2 and self.in_row_order and not blocks.streamed:
            # Fetching small data once moves less than its samples would over the rounds.
            whole = self.once("whole", lambda: join_blocks(self.blocks.gather()))
        return TrainingRows(blocks, executor.threads, self.n_rows, self.stored, self.sparse, whole)

    def for_tasks(self) -> Collection:
        """The blocks for tasks that read them all."""
        blocks = self.blocks
        if isinstance(blocks, LocalCollection):
            return self.once("sent", lambda: self.executor.hold(blocks.items))
        if self.nbytes <= min(WHOLE_BYTES, self.executor.room / 2) and len(blocks) > 1:
            return self.once("joined", lambda: blocks.derive(_join, None, [Recipe(range(len(blocks)))]))
        return blocks

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self._shared:
            self._shared[name] = make()
        return self._shared[name]


def _weigh_classes(blocks: list[RowBlock], factors: np.ndarray, _: None) -> RowBlock:
    (block,) = blocks
    return replace(block, sample_weight=block.sample_weight * factors[block.labels])


def _join(blocks: list[RowBlock], *_: None) -> RowBlock:
    return join_blocks(blocks)
