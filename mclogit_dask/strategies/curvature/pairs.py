"""A sample of the curvature: (row, column, value) pairs, in row order, over the rows of a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ...kernels.arrays import aligned_empty
from ...kernels.pairs import deal_pairs, own_curvatures, sum_by
from ...kernels.rows import Rows
from ...kernels.threads import Threads, slices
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

    @cached_property
    def totals(self) -> np.ndarray:
        """Each row's sum of values, in float64; empty if the columns are independent."""
        return sum_by(self.rows, self.values, self.X.shape[0]) if self.coupled else np.empty(0)

    def own(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The curvature of these pairs within their own columns."""
        return own_curvatures(rows, values, self.totals) if self.coupled else values

    def by_column(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(starts, rows, values), where column c has `starts[c]:starts[c + 1]` of the others."""
        shares, width = slices(len(self), self.threads.worth(2 * len(self))), len(self.problems.of_column)
        counts = np.array(self.threads.map(lambda some: sum_by(self.columns[some], None, width), shares), int)
        starts = np.concatenate([[0], counts.sum(axis=0).cumsum()])
        places = starts[:-1] + counts.cumsum(axis=0) - counts
        rows, values = (aligned_empty(own.shape, own.dtype) for own in (self.rows, self.values))

        def deal(i: int) -> None:
            deal_pairs((self.rows[shares[i]], self.columns[shares[i]], self.values[shares[i]]), places[i], rows, values)

        self.threads.map(deal, range(len(shares)))
        return starts, rows, values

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
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate(arrays, out=aligned_empty((sum(map(len, arrays)),), arrays[0].dtype))
