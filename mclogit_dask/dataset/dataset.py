"""All the training rows as row blocks, wherever those live."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..execution.executor import Collection, Executor, Maker, Recipe
from ..execution.local import LocalCollection
from .basis import Basis
from .class_statistics import ClassStatistics, count_classes
from .row_block import RowBlock, join_blocks
from .statistics import InputStatistics
from .training_rows import TrainingRows


@dataclass(frozen=True)
class Layout:
    """How a fit wants its rows. Fits whose layouts differ only in how the rows are cut can share their blocks."""

    dtype: np.dtype
    intercept: bool
    whiten: bool  # Whether to mix the columns into uncorrelated ones.
    tamed: bool  # Whether the penalty keeps the fit from using differences that float32 would lose.
    n_blocks: int = field(default=1, compare=False)  # That a pass over all rows is shared out in.
    contiguous: bool = field(default=True, compare=False)  # Whether those are views of one block in this process.
    gathers_full_columns: bool = True  # Whether an embedding inside sparse rows is treated as dense.


@dataclass
class Dataset:
    executor: Executor
    blocks: Collection[RowBlock]  # In row order. They are here if the input was, and go to a cluster only when needed.
    layout: Layout
    basis: Basis
    input_statistics: InputStatistics
    class_statistics: ClassStatistics  # Under the sample weights that the blocks have now.
    n_rows: int
    stored: int  # Values of X.
    nbytes: int
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        executor: Executor, blocks: Collection[RowBlock], layout: Layout, basis: Basis, statistics: InputStatistics
    ) -> Dataset:
        return Dataset(
            executor=executor,
            blocks=blocks,
            layout=layout,
            basis=basis,
            input_statistics=statistics,
            class_statistics=statistics.by_class,
            n_rows=statistics.n_rows,
            stored=statistics.block_values(layout.intercept),
            nbytes=sum(statistics.block_bytes(layout.dtype).values()),
        )

    @property
    def dtype(self) -> np.dtype:
        return self.layout.dtype

    @property
    def sparse(self) -> bool:
        return self.input_statistics.stays_sparse

    @property
    def is_local(self) -> bool:
        """Whether this process holds all the blocks."""
        return isinstance(self.blocks, LocalCollection)

    def map_blocks[Shared, Result](
        self, function: Maker[RowBlock, Shared, None, Result], shared: Shared
    ) -> Collection[Result]:
        """`function([block], shared, None)` for each block, made where the block lives."""
        return self.blocks.derive(function, shared, [Recipe([number]) for number in range(len(self.blocks))])

    def with_blocks(self, blocks: Collection[RowBlock], share: float) -> Dataset:
        """Other blocks in the same basis, which hold about this `share` of as many rows."""
        n_rows, stored, nbytes = (max(1, round(share * size)) for size in (self.n_rows, self.stored, self.nbytes))
        return replace(self, blocks=blocks, n_rows=n_rows, stored=stored, nbytes=nbytes)

    def reweighted[Shared](self, function: Maker[RowBlock, Shared, None, RowBlock], shared: Shared) -> Dataset:
        """The same rows with the sample weights that `function([block], shared, None)` gives them."""
        blocks = self.map_blocks(function, shared)
        class_statistics = blocks.reduce(count_classes, self.class_statistics.n_classes)
        return replace(self, blocks=blocks, class_statistics=class_statistics)

    def weighted_by_class(self, factors: np.ndarray) -> Dataset:
        if (factors == 1).all():
            return self
        return self.reweighted(_weigh_classes, factors.astype(self.dtype))

    def for_map_reduce(self, fetch: bool = False) -> TrainingRows:
        """The blocks, spread over all threads or workers. With `fetch`, this process gets a copy as well."""
        blocks = self.blocks
        whole = None
        if self.is_local:
            here = blocks.gather()
            if len(here) == 1:
                whole = here[0]
                here = whole.split(self.layout.n_blocks)
            blocks = self.once("spread", lambda: self.executor.hold(here))
        elif fetch:
            whole = self.once("fetched", lambda: join_blocks(self.blocks.gather()))
        executor = self.executor
        return TrainingRows(blocks, executor.threads, self.n_rows, self.stored, self.sparse, whole, executor)

    def for_tasks(self, join: bool = False) -> Collection[RowBlock]:
        """The blocks where tasks can read them all. With `join`, those on workers become one block first."""
        blocks = self.blocks
        if self.is_local:
            return self.once("sent", lambda: self.executor.hold(blocks.gather()))
        if join and len(blocks) > 1:
            return self.once("joined", lambda: blocks.derive(_join, None, [Recipe(range(len(blocks)))]))
        return blocks

    def once[T](self, name: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is kept for later fits on these rows, as on a path over C."""
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]


def _weigh_classes(blocks: list[RowBlock], factors: np.ndarray, _: None) -> RowBlock:
    (block,) = blocks
    return replace(block, sample_weight=block.sample_weight * factors[block.labels])


def _join(blocks: list[RowBlock], *_: None) -> RowBlock:
    return join_blocks(blocks)
