"""Validated training rows as the kernels read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..execution.memory import Measured
from ..kernels.arrays import plain
from ..kernels.pairs import order_by_class
from ..kernels.rows import Rows, join_rows
from ..kernels.threads import slices
from .labels import concatenated_ranges, join_starts, slice_labels

_GOLDEN_ANGLE = 0.381966  # As a share of a turn. Its multiples are spread evenly, modulo one.


@dataclass
class RowBlock(Measured):
    X: Rows  # (rows, features), in the solver's basis.
    labels: np.ndarray  # int32 class numbers. ~k lists a row as a negative of class k.
    starts: np.ndarray | None  # Of each row's labels, as the module `labels` explains.
    sample_weight: np.ndarray
    leverage: np.ndarray  # About 1. Rows far from the rest have more, and are sampled more often.
    draws: np.ndarray  # Random numbers in [0, 1), which the row's number fixes.
    first_row: int = 0
    listed_only: bool = False  # Whether a row takes part only in the problems that its labels name.

    def __len__(self) -> int:
        return len(self.sample_weight)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        realign(self)
        realign(self.X)

    def __getitem__(self, rows: slice) -> RowBlock:
        """A view of consecutive rows."""
        labels, starts = slice_labels(self.labels, self.starts, rows)
        return RowBlock(
            X=self.X[rows],
            labels=labels,
            starts=starts,
            sample_weight=self.sample_weight[rows],
            leverage=self.leverage[rows],
            draws=self.draws[rows],
            first_row=self.first_row + rows.start,
            listed_only=self.listed_only,
        )

    def relabelled(self, rows: np.ndarray, labels: np.ndarray, starts: np.ndarray | None = None) -> RowBlock:
        """A copy of the rows with these numbers, under new labels."""
        return RowBlock(
            X=self.X[rows],
            labels=labels.astype(np.int32),
            starts=starts,
            sample_weight=self.sample_weight[rows],
            leverage=self.leverage[rows],
            draws=self.draws[rows],
            first_row=self.first_row,
        )

    def stacked(self, rows: np.ndarray, labels: np.ndarray) -> RowBlock:
        """These rows, repeats allowed, each taking part only in the problem that its new label names."""
        block = self.relabelled(rows, labels)
        # With the same draw, the copies of a row would all be sampled together.
        draws = (block.draws + labels * _GOLDEN_ANGLE) % 1
        return replace(block, draws=draws.astype(self.draws.dtype), listed_only=True)

    def astype(self, dtype: np.dtype) -> RowBlock:
        return replace(
            self,
            X=self.X.astype(dtype),
            sample_weight=self.sample_weight.astype(dtype),
            leverage=self.leverage.astype(dtype),
            draws=self.draws.astype(dtype),
        )

    def rows_of(self, classes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each of `classes` in turn, and how many each has."""
        order, class_starts = order_by_class(self.labels, n_classes)
        counts = class_starts[classes + 1] - class_starts[classes]
        places = order[concatenated_ranges(class_starts[classes], counts)]
        rows = places if self.starts is None else self.starts.searchsorted(places, "right") - 1
        return rows, counts

    def split(self, count: int) -> list[RowBlock]:
        """At most `count` views."""
        return [self[rows] for rows in slices(len(self), count)]


def join_blocks(blocks: Sequence[RowBlock]) -> RowBlock:
    """One block, whose rows are numbered from zero."""
    if len(blocks) == 1:
        return replace(blocks[0], first_row=0)
    return RowBlock(
        X=join_rows([block.X for block in blocks]),
        labels=np.concatenate([block.labels for block in blocks]),
        starts=join_starts([block.starts for block in blocks]),
        sample_weight=np.concatenate([block.sample_weight for block in blocks]),
        leverage=np.concatenate([block.leverage for block in blocks]),
        draws=np.concatenate([block.draws for block in blocks]),
        listed_only=blocks[0].listed_only,
    )


def realign(record: object) -> None:
    """Arrays come off the network unaligned or read-only, which is slower and a new type to Numba."""
    for name, value in vars(record).items():
        if isinstance(value, np.ndarray):
            vars(record)[name] = plain(value)
