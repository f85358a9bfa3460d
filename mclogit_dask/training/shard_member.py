"""What one member of a team does: Newton's method on a class shard of a softmax, and reports to the driver."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..dataset.basis import Basis
from ..dataset.matrices import to_dense
from ..dataset.row_block import RowBlock, join_blocks
from ..dataset.training_rows import TrainingRows
from ..execution.local import LocalCollection
from ..execution.memory import Measured
from ..execution.team import Seat
from ..kernels.arrays import aligned_empty
from ..kernels.threads import Threads, tiles
from ..objectives.linear import PassCounts
from ..objectives.sharded.objective import ShardObjective
from ..objectives.subproblem import Subproblem
from ..solvers.newton import Solution, Start, minimise
from .class_shard import Coefficients, pruned
from .costs import SoftmaxShape
from .saved_state import SavedState
from .settings import Settings
from .starting_points import cold_start, warm_start

REPORT_BYTES = 6e7


@dataclass(frozen=True)
class ShardSetup(Measured):
    """What all the members of one team share."""

    settings: Settings
    basis: Basis
    shape: SoftmaxShape
    coef_dtype: np.dtype
    subproblem: Subproblem  # With its classes in the order of the shards.
    bounds: np.ndarray  # Shard i has its columns `bounds[i]:bounds[i + 1]`.
    joins_rows: bool  # Whether a process copies all the rows into one block, which samples then need only name.
    seconds_between_saves: float


class IterationReport(NamedTuple):
    """From the first member."""

    objective: float
    gap: float
    counts: PassCounts  # Since its last report.


@dataclass
class ShardReport(Measured):
    """Some classes of a member's shard. All the members report all theirs at the same iteration."""

    columns: slice
    state: SavedState  # Of those columns only.
    solution: Solution | None  # Once the fit has ended, without its coefficients.


@dataclass
class ShardAssignment(Measured):
    """A `team.Assignment`."""

    setup: ShardSetup
    starts: list[SavedState | None]  # For each thread's shard.

    def prepare(self, blocks: list[RowBlock]) -> list[Callable[[Seat], None]]:
        shape = self.setup.shape
        whole = join_blocks(blocks) if self.setup.joins_rows else None
        collection = LocalCollection(blocks if whole is None else [whole], Threads())
        rows = TrainingRows(collection, Threads(), shape.n_rows, shape.stored, shape.sparse, whole)
        return [_Member(self.setup, rows, start).solve for start in self.starts]


class _Recalled(Exception):
    """Ends the solver once its state has been reported."""


class _Member:
    def __init__(self, setup: ShardSetup, rows: TrainingRows, saved: SavedState | None) -> None:
        self.setup = setup
        self.rows = rows
        self.saved = saved

    def solve(self, seat: Seat) -> None:
        setup = self.setup
        self.seat = seat
        penalty = setup.settings.penalty(setup.basis, setup.shape.dtype)
        self.objective = ShardObjective(self.rows, setup.subproblem, penalty, seat, setup.bounds)
        start = self._start()
        self.objective.cold = start.cold
        self.counted = PassCounts()
        self.saved_at = time.thread_time()
        try:
            solution = minimise(self.objective, start, setup.settings.stop, self._watch)
        except _Recalled:
            return
        end = Start(solution.coef, start.damping, int(solution.iterations[0]))
        self._report_state(end, replace(solution, coef=np.empty(0)))

    def _start(self) -> Start:
        setup = self.setup
        columns = self.objective.own
        saved = self.saved
        self.saved = None  # It is as large as the shard.
        if saved is None:
            return cold_start(setup.subproblem, self.objective.penalty, columns)
        coef = setup.basis.express(to_dense(saved.model.coef.T), saved.model.intercept, setup.shape.dtype)
        start = warm_start(setup.subproblem, coef, saved.iteration)
        return replace(start, damping=start.damping[columns] if saved.damping is None else saved.damping)

    def _watch(self, point: Start, objective: float, gap: float) -> None:
        seat = self.seat
        if seat.everyone.rank == 0:
            seat.report(IterationReport(objective, gap, self.objective.counts - self.counted))
            self.counted = replace(self.objective.counts)
        if gap <= self.setup.settings.tol:  # The end is too near for a save to pay.
            return
        # Processor time measures what a loss would waste.
        is_due = point.iteration > 0 and time.thread_time() - self.saved_at >= self.setup.seconds_between_saves
        is_due, is_recalled = seat.everyone.reduce(np.array([is_due, seat.is_recalled()]), np.logical_or)
        if is_due or is_recalled:
            self._report_state(point, None)
            self.saved_at = time.thread_time()
        if is_recalled:
            raise _Recalled

    def _report_state(self, point: Start, solution: Solution | None) -> None:
        """In runs of classes, which bounds the memory that restoring, pruning and receiving them takes."""
        setup = self.setup
        prune = setup.settings.prune
        first = self.objective.own.start
        class_bytes = setup.basis.n_features * setup.coef_dtype.itemsize
        for run in tiles(point.coef.shape[1], int(REPORT_BYTES / class_bytes) + 1):
            some = aligned_empty((len(point.coef), run.stop - run.start), point.coef.dtype)
            some[:] = point.coef[:, run]
            coef, intercept = setup.basis.restore(some, setup.coef_dtype)
            model = Coefficients(pruned(coef.T, prune) if prune else coef.T, intercept)
            state = SavedState(model, point.damping[run], point.iteration)
            self.seat.report(ShardReport(slice(first + run.start, first + run.stop), state, solution))
