"""The driver's side of a softmax in class shards: it deals out the classes, and collects what the members report.

It holds one copy of the model, or with `prune` only what is kept. That copy is also where the next team starts, if a
worker is lost.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..dataset.basis import Basis
from ..dataset.training_rows import TrainingRows
from ..execution.team import Grid, Host
from ..kernels.arrays import aligned_empty, aligned_zeros, plain
from ..kernels.segments import put_columns, take_columns
from ..objectives.linear import PassCounts
from ..objectives.subproblem import Subproblem
from ..solvers.newton import Solution
from . import grid_plan
from .class_shard import ABSENT, ClassShard, Coef, Coefficients
from .costs import SoftmaxShape
from .saved_state import SavedState
from .settings import Settings
from .shard_member import IterationReport, ShardAssignment, ShardReport, ShardSetup


class Observer(NamedTuple):
    """Who follows a fit."""

    show: Callable[[float, float], None] | None = None  # Called with each iteration's objective and gap.
    save: Callable[[SavedState], None] | None = None  # It may keep the state, whose values may then become later ones.


class _Moment(NamedTuple):
    iteration: int
    is_end: bool


@dataclass
class ShardedSoftmax:
    """A `team.Teamwork`. Models have a row for each class of the subproblem's statistics, solved for or not."""

    rows: TrainingRows
    subproblem: Subproblem
    shape: SoftmaxShape
    settings: Settings
    basis: Basis
    coef_dtype: np.dtype

    def __post_init__(self) -> None:
        self.counts = PassCounts()
        self._solution: Solution | None = None
        self._dense_coef: np.ndarray | None = None  # (features, classes)

    def run(self, start: SavedState | None, observer: Observer) -> ClassShard:
        self._saved = start
        self._observer = observer
        rows = self.rows
        executor = rows.executor
        assert executor is not None
        is_at_hand = rows.whole is not None and not executor.remote
        executor.run_team(self, executor.hold([rows.whole]) if is_at_hand else rows.blocks)
        assert self._saved is not None and self._solution is not None
        return ClassShard(
            classes=np.arange(len(self._saved.model.intercept)),
            coef=self._saved.model.coef,
            intercept=self._saved.model.intercept,
            problems=np.zeros(1, int),
            objectives=self._solution.objectives,
            gaps=self._solution.gaps,
            iterations=self._solution.iterations,
            statuses=self._solution.statuses,
            passes=self.counts.passes,
        )

    @property
    def is_done(self) -> bool:
        return self._solution is not None

    def choose_grid(self, hosts: Sequence[Host]) -> Grid | None:
        return grid_plan.best_grid(self.shape, hosts)

    def begin(self, grid: Grid, hosts: Sequence[Host]) -> None:
        shards = grid_plan.deal_classes(self.shape.n_classes, grid.size)
        self._grid = grid
        self._order = np.concatenate(shards)  # The subproblem's column for each of the team's.
        self._arrived: defaultdict[_Moment, list[ShardReport]] = defaultdict(list)
        self._latest: dict[int, _Moment] = {}  # By the first column of a report.
        self._setup = ShardSetup(
            settings=self.settings,
            basis=self.basis,
            shape=self.shape,
            coef_dtype=self.coef_dtype,
            subproblem=replace(self.subproblem, classes=self.subproblem.classes[self._order]),
            bounds=np.cumsum([0, *map(len, shards)]),
            joins_rows=grid_plan.joins_rows(self.shape, grid, min(host.memory for host in hosts)),
            seconds_between_saves=grid_plan.seconds_between_saves(self.shape, grid, self._observer.save is not None),
        )

    def assign(self, process: int) -> ShardAssignment:
        shards = np.split(self._order, self._setup.bounds[1:-1])
        return ShardAssignment(self._setup, [self._start_of(shards[rank]) for rank in self._grid.ranks_in(process)])

    def receive(self, report: IterationReport | ShardReport) -> bool:
        if isinstance(report, IterationReport):
            self.counts += report.counts
            if self._observer.show:
                self._observer.show(report.objective, report.gap)
            return False
        moment = _Moment(report.state.iteration, is_end=report.solution is not None)
        if moment < self._latest.get(report.columns.start, moment):
            return False
        self._latest[report.columns.start] = moment
        arrived = self._arrived[moment]
        arrived.append(self._without_dense_coef(report))
        if sum(len(some.state.model.intercept) for some in arrived) < self.shape.n_classes:
            return False
        self._saved = self._joined(self._arrived.pop(moment))
        self._solution = report.solution
        if self._observer.save and not self.is_done:
            self._observer.save(self._saved)
        return True

    def _start_of(self, columns: np.ndarray) -> SavedState | None:
        saved = self._saved
        if saved is None:
            return None
        classes = self.subproblem.classes[columns]
        model = Coefficients(_take_rows(saved.model.coef, classes), saved.model.intercept[classes])
        return SavedState(model, None if saved.damping is None else saved.damping[columns], saved.iteration)

    def _without_dense_coef(self, report: ShardReport) -> ShardReport:
        """Move them into the one copy. If a loss leaves it with shards of two iterations, it is still a fair start."""
        coef, intercept = report.state.model
        if not isinstance(coef, np.ndarray):
            return report
        if self._dense_coef is None:
            shape = self.basis.n_features, self.subproblem.class_statistics.n_classes
            self._dense_coef = aligned_zeros(shape, self.coef_dtype)
        put_columns(self._dense_coef, self._setup.subproblem.classes[report.columns], plain(coef.T))
        return replace(report, state=replace(report.state, model=Coefficients(np.empty(0), intercept)))

    def _joined(self, reports: list[ShardReport]) -> SavedState:
        states = [report.state for report in sorted(reports, key=lambda report: report.columns.start)]
        classes = self._setup.subproblem.classes
        n_classes = self.subproblem.class_statistics.n_classes
        intercept = np.full(n_classes, ABSENT, self.coef_dtype)
        intercept[classes] = np.concatenate([state.model.intercept for state in states])
        damping = np.empty(len(classes))
        damping[self._order] = np.concatenate([state.damping for state in states if state.damping is not None])
        coef: Coef
        if self._dense_coef is None:
            empty_row = sp.csr_array((1, self.basis.n_features), dtype=self.coef_dtype)
            places = np.full(n_classes, len(classes))
            places[classes] = np.arange(len(classes))
            coef = sp.vstack([*(state.model.coef for state in states), empty_row], format="csr")[places]
        else:
            coef = self._dense_coef.T
        return SavedState(Coefficients(coef, intercept), damping, states[0].iteration)


def _take_rows(coef: Coef, classes: np.ndarray) -> Coef:
    """NumPy would read a model that is stored by feature with a cache miss for every value."""
    if not (isinstance(coef, np.ndarray) and coef.flags.f_contiguous):
        return coef[classes]
    out = aligned_empty((coef.shape[1], len(classes)), coef.dtype)
    take_columns(plain(coef.T), classes, out)
    return out.T
