"""A sample of the curvature: (row, column, value) pairs, in row order, over the rows of a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...kernels.pairs import order_by_column, own_curvatures
from ...kernels.rows import Rows
from ...kernels.threads import Threads
from ...solvers.contract import Problems


@dataclass
class Pairs:
    X: Rows
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    problems: Problems
    threads: Threads

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def coupled(self) -> bool:
        return self.problems.coupled

    def where(self, kept: np.ndarray) -> "Pairs":
        at = np.flatnonzero(kept)
        return replace(self, rows=self.rows.take(at), columns=self.columns.take(at), values=self.values.take(at))

    def own(self) -> np.ndarray:
        """Each pair's curvature within its own column."""
        return own_curvatures(self.rows, self.values) if self.coupled else self.values

    def row_totals(self) -> np.ndarray:
        """Each row's sum of values; empty if the columns are independent."""
        return (np.bincount(self.rows, self.values) if self.coupled else np.empty(0)).astype(self.values.dtype)

    def by_column(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """(starts, rows, values, own curvatures), where column c has `starts[c]:starts[c + 1]` of the others."""
        order, starts = order_by_column(self.columns, len(self.problems.of_column))
        values = self.values.take(order)
        return starts, self.rows.take(order), values, self.own().take(order) if self.coupled else values

    def over_columns(self, function: Callable[[slice], Any], starts: np.ndarray, work: float) -> list[Any]:
        """Apply `function` to ranges of columns with about equally many pairs, one range per thread."""
        width, count = len(starts) - 1, self.threads.worth(work)
        if count == 1:
            return [function(slice(0, width))]
        cuts = [0, *starts.searchsorted(np.arange(1, count) * starts[-1] // count), width]
        return self.threads.map(function, [slice(a, b) for a, b in pairwise(cuts) if a < b])


def with_end(columns: slice) -> slice:
    """The slice of an array of starts that bounds these columns."""
    return slice(columns.start, columns.stop + 1)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
