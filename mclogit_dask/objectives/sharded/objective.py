"""One class shard's view of a softmax objective.

A pass is a grid of row groups and columns of classes. With one row group, each shard passes its own classes over all
the rows. With several, the shards of a column lend each other their coefficients, pass all of those over their own
rows, and return each gradient and sample to its owner.
"""

import operator
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from ...dataset.row_block import realign
from ...dataset.training_rows import TrainingRows
from ...execution.team import Seat
from ...kernels.arrays import aligned_empty, plain
from ...solvers.problems import Problems, SoftmaxShard
from ..linear import LinearObjective
from ..messages import PassRequest, PassShard, PassSums, Sample, ShardSample
from ..pairs import Extent, joined
from ..passes import run_pass
from ..penalties import ElasticNet
from ..subproblem import Subproblem
from .pairs import ShardPairs
from .penalty import ShardPenalty

EXCHANGES_PER_PRODUCT = 3  # the rows' mean scores, and two inner products


class ShardObjective(LinearObjective):
    """`rows` are those of the seat's row group, but count all. The shards have the subproblem's columns in turn.

    Shard i has the columns `bounds[i]:bounds[i + 1]`.
    """

    def __init__(
        self, rows: TrainingRows, subproblem: Subproblem, penalty: ElasticNet, seat: Seat, bounds: np.ndarray
    ) -> None:
        self.seat = seat
        rank = seat.everyone.rank
        self.own = slice(int(bounds[rank]), int(bounds[rank + 1]))
        first_in_column = rank - seat.column.rank
        self.column_bounds: list[int] = bounds[first_in_column : first_in_column + seat.column.size + 1].tolist()
        super().__init__(rows, subproblem, ShardPenalty.of(penalty, seat.everyone))
        self.class_weights = subproblem.class_weights[self.own]

    def _narrow_to(self, problems: Problems, columns: np.ndarray) -> None:
        """Sampling is planned for the whole softmax, by every shard alike."""
        super()._narrow_to(Problems(self.subproblem.widths), columns)
        self.problems = SoftmaxShard(len(columns), self.own.stop - self.own.start, self.seat.everyone)

    def _sum_over_rows(self, request: PassRequest) -> PassSums:
        column = self.seat.column
        blocks = self.training_rows.blocks.gather()
        request = replace(request, shard=PassShard(self.seat.row, self.column_bounds[0], len(self.columns)))
        if column.size == 1:
            return run_pass(blocks, request)
        sums = run_pass(blocks, replace(request, coef=self._coef_of_column(request.coef)))
        bounds = [bound - self.column_bounds[0] for bound in self.column_bounds]
        parts = [_of_classes(sums, slice(*ends)) for ends in pairwise(bounds)]
        del sums
        received = column.swap(parts)
        realign(received[0])
        return reduce(operator.iadd, received)

    def _coef_of_column(self, coef: np.ndarray) -> np.ndarray:
        column = self.seat.column
        out = aligned_empty((len(coef), self.column_bounds[-1] - self.column_bounds[0]), coef.dtype)
        return np.concatenate(column.swap([coef] * column.size), axis=1, out=out)

    def _pairs(self, samples: list[Sample]) -> ShardPairs:
        pairs = super()._pairs(samples)  # which puts the samples in order
        parts = [sample for sample in samples if isinstance(sample, ShardSample)]
        first_slots = np.cumsum([0, *(part.n_slots for part in parts)]).tolist()
        n_slots = first_slots[-1]
        peers = self.seat.everyone
        extent = Extent(
            n_pairs=int(peers.reduce(np.array([len(pairs)]))[0]),
            n_rows=n_slots,
            n_classes=len(self.columns),
            share_in_process=peers.share_in_process,
            exchange_cost=peers.cost(EXCHANGES_PER_PRODUCT, n_slots * pairs.values.itemsize),
        )
        return ShardPairs(
            **vars(pairs),
            slots=plain(joined([part.slots + first for part, first in zip(parts, first_slots, strict=False)])),
            is_true=plain(joined([part.is_true for part in parts])),
            first_class=self.own.start,
            whole=extent,
            peers=peers,
        )


def _of_classes(sums: PassSums, classes: slice) -> PassSums:
    """What the shard that has these classes of a column needs."""
    return replace(
        sums,
        losses=sums.losses[classes].copy(),
        gradient=sums.gradient[:, classes].copy(),
        masses=sums.masses.copy(),
        samples=[sample.of_classes(classes) for sample in sums.samples if isinstance(sample, ShardSample)],
    )
