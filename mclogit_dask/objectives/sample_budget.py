"""Keeping a sample near its planned size while it is drawn.

The plan rests on the curvature of the last point. After a step that was too long, the curvature can be a million times
that, and nearly every pair would be drawn.
"""

from functools import cached_property

import numpy as np

from ..dataset.row_block import RowBlock
from .messages import PassRequest

MOST_OVERRUN = 2  # times its planned size: a sample that grows beyond this ...
LEAST_THINNING = 4  # ... goes on so many times thinner, and again whenever it outruns the planned rate ...
SLACK = 1 / 8  # ... by this share of the planned size


class SampleBudget:
    """For the blocks of one task. It has only their share of the plan, so that more tasks draw no more in all."""

    def __init__(self, blocks: list[RowBlock], request: PassRequest) -> None:
        assert request.sampling
        self.sampling = request.sampling
        self._blocks = blocks
        self._column_of = request.column_of
        self._n_rows = sum(map(len, blocks))
        self._spent = 0.0  # this and the limit are shares of the whole plan
        self._limit: float | None = None  # once the sample has been thinned

    def spend(self, n_pairs: float, n_rows: int, masses: np.ndarray) -> None:
        """Note what a tile of rows has drawn, and thin `sampling` if need be. `masses` cover all tiles so far."""
        self._spent += n_pairs / self.sampling.expected
        if self._limit is not None:
            self._limit += self._share * n_rows / self._n_rows
        if self._is_overspent():
            jump = masses.sum() / (self._share * self.sampling.mass)
            self.sampling = self.sampling.thinned(float(np.fmax(jump, LEAST_THINNING)))
            self._limit = self._spent + SLACK * self._share

    def _is_overspent(self) -> bool:
        if self._limit is not None:
            return self._spent > self._limit
        # The first test spares most passes a count of their labels.
        return self._spent > MOST_OVERRUN * self._share_of_rows and self._spent > MOST_OVERRUN * self._share

    @property
    def _share_of_rows(self) -> float:
        return self._n_rows / self.sampling.n_rows

    @cached_property
    def _share(self) -> float:
        """Much of a class's curvature is in its own rows, which a few blocks hold if the rows are sorted by label."""
        n_labels = sum(np.count_nonzero(self._column_of.take(block.labels) >= 0) for block in self._blocks)
        return max(self._share_of_rows, n_labels / self.sampling.n_labels)
