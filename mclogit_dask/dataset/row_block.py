"""A block of training rows in the solver's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..execution.memory import Measured
from ..kernels.arrays import plain
from ..kernels.pairs import order_by_class
from ..kernels.rows import Rows, join_rows
from ..kernels.threads import slices


@dataclass
class RowBlock(Measured):
    X: Rows
    labels: np.ndarray  # int32 class numbers; ~k lists a row as a negative of class k
    starts: np.ndarray | None  # row i has labels[starts[i]:starts[i + 1]]; None for exactly one each
    sample_weight: np.ndarray
    leverage: np.ndarray  # about 1; rows far from the rest are sampled more often
    draws: np.ndarray  # in [0, 1), fixed by the row's number
    first_row: int = 0
    listed_only: bool = False  # whether a row takes chunk only in the problems that its labels name

    def __len__(self) -> int:
        return len(self.sample_weight)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays come off the network unaligned or read-only, which is slower and a new type to Numba.
        for owner in (state, vars(state["X"])):
            owner.update({k: plain(v) for k, v in owner.items() if isinstance(v, np.ndarray)})
        vars(self).update(state)

    def label_starts(self) -> np.ndarray:
        return np.arange(len(self) + 1) if self.starts is None else self.starts

    def __getitem__(self, rows: slice) -> "RowBlock":
        """A view of consecutive rows."""
        labels, starts = slice_labels(self.labels, self.starts, rows)
        per_row = self.sample_weight[rows], self.leverage[rows], self.draws[rows]
        return RowBlock(self.X[rows], labels, starts, *per_row, self.first_row + rows.start, self.listed_only)

    def stacked(self, rows: np.ndarray, labels: np.ndarray) -> "RowBlock":
        """These rows, repeats allowed, each taking chunk only in the problem that its new label names."""
        draws = (self.draws[rows] + labels * 0.381966) % 1  # or a repeated row would be sampled in step
        per_row = self.sample_weight[rows], self.leverage[rows], draws.astype(self.draws.dtype)
        return RowBlock(self.X[rows], labels.astype(np.int32), None, *per_row, self.first_row, listed_only=True)

    def astype(self, dtype: np.dtype) -> "RowBlock":
        weights, leverage, draws = (values.astype(dtype) for values in (self.sample_weight, self.leverage, self.draws))
        return replace(self, X=self.X.astype(dtype), sample_weight=weights, leverage=leverage, draws=draws)

    def rows_of(self, classes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each of `classes` in turn, and how many each has."""
        order, starts = order_by_class(self.labels, n_classes)
        counts = starts[classes + 1] - starts[classes]
        listed = order[np.arange(counts.sum()) + (starts[classes + 1] - counts.cumsum()).repeat(counts)]
        return listed if self.starts is None else self.starts.searchsorted(listed, "right") - 1, counts

    def split(self, count: int) -> list["RowBlock"]:
        return [self[rows] for rows in slices(len(self), count)]


def slice_labels(labels: np.ndarray, starts: np.ndarray | None, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
    if starts is None:
        return labels[rows], None
    starts = starts[rows.start : rows.stop + 1]
    return labels[starts[0] : starts[-1]], starts - starts[0]


def join_blocks(blocks: Sequence[RowBlock]) -> RowBlock:
    """One block, whose rows are numbered from zero."""
    first = blocks[0]
    if len(blocks) == 1:
        return replace(first, first_row=0)
    labels, weights, leverage, draws = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("labels", "sample_weight", "leverage", "draws")
    )
    starts = None
    if first.starts is not None:
        starts = np.concatenate([[0], *(np.diff(block.label_starts()) for block in blocks)]).cumsum()
    X = join_rows([block.X for block in blocks])
    return RowBlock(X, labels, starts, weights, leverage, draws, 0, first.listed_only)
