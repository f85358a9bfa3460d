"""Solving a group of independent problems where its rows are, from the user's coordinates and back to them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..dataset.basis import Basis
from ..dataset.dataset import Dataset
from ..dataset.matrices import spread_columns, to_dense
from ..dataset.row_block import RowBlock, join_blocks
from ..dataset.training_rows import TrainingRows
from ..execution.memory import Measured
from ..kernels.arrays import HUGE_PAGE
from ..kernels.threads import Threads
from ..objectives.losses import Hinge, SquaredHinge
from ..objectives.subproblem import Subproblem
from .class_shard import ClassShard, Coef, Coefficients, pruned
from .costs import SoftmaxShape
from .grid_plan import plan_grid
from .hinge import solve_hinge
from .minimiser import Minimiser
from .plan import Plan
from .saved_state import SavedState
from .settings import Settings
from .sharded_softmax import Observer, ShardedSoftmax
from .starting_points import cold_start, warm_start


@dataclass(frozen=True)
class ShardSolver(Measured):
    """What all the groups of one fit share. Each worker gets it once."""

    settings: Settings
    basis: Basis
    n_features: int
    dtype: np.dtype  # Of the rows.
    coef_dtype: np.dtype
    threads_per_task: int
    features: np.ndarray | None = None  # The user's features that the basis covers, unless all.

    @staticmethod
    def of(dataset: Dataset, settings: Settings, plan: Plan) -> ShardSolver:
        basis = dataset.basis
        return ShardSolver(settings, basis, basis.n_features, dataset.dtype, plan.coef_dtype, plan.threads_per_task)

    def solve(self, rows: TrainingRows, subproblem: Subproblem, initial: Coefficients | None) -> ClassShard:
        """The shard's classes are numbered as in `subproblem`, and its problems from zero."""
        if sharded := self._in_class_shards(rows, subproblem):
            return sharded.run(initial and SavedState(initial), Observer())
        penalty = self.settings.penalty(self.basis, self.dtype)
        minimiser = Minimiser(rows, penalty, self.settings.stop)
        if initial is None:
            start = cold_start(subproblem, penalty)
        else:
            covered = self._covered_features(initial.coef)
            start = warm_start(subproblem, self.basis.express(covered.T, initial.intercept, self.dtype))
        if isinstance(subproblem.loss, Hinge | SquaredHinge):
            solution = solve_hinge(minimiser, subproblem, start)
        else:
            solution = minimiser.solve(subproblem, start)
        coef, intercept = self.basis.restore(solution.coef, self.coef_dtype)
        return ClassShard(
            classes=subproblem.classes,
            coef=self._as_stored(coef.T),
            intercept=intercept,
            problems=np.arange(len(subproblem.widths)),
            objectives=solution.objectives,
            gaps=solution.gaps,
            iterations=solution.iterations,
            statuses=solution.statuses,
            passes=minimiser.classes_passed / len(subproblem.classes),
        )

    def _in_class_shards(self, rows: TrainingRows, subproblem: Subproblem) -> ShardedSoftmax | None:
        """For one softmax over all the classes of its statistics, if the driver would otherwise solve it alone."""
        is_one_softmax = subproblem.coupled and len(subproblem.widths) == 1
        if not is_one_softmax or rows.executor is None or rows.blocks.streamed:
            return None
        shape = SoftmaxShape.of(rows, self.basis.size, len(subproblem.classes), self.dtype)
        if plan_grid(shape, rows.executor) is None:
            return None
        return ShardedSoftmax(rows, subproblem, shape, self.settings, self.basis, self.coef_dtype)

    def solve_in_task(self, blocks: list[RowBlock], subproblem: Subproblem, initial: Coefficients | None) -> ClassShard:
        with Threads(self.threads_per_task) as threads:
            return self.solve(TrainingRows.in_task(blocks, threads, len(subproblem.classes)), subproblem, initial)

    def solve_on_own_rows(
        self, blocks: list[RowBlock], subproblem: Subproblem, initial: Coefficients | None
    ) -> ClassShard:
        """For rows that were copied for this group. It is solved only for the features that they use."""
        block = join_blocks(blocks)
        X, coordinates = block.X.without_empty_columns()
        basis, features = self.basis.narrowed(coordinates)
        narrower = replace(self, basis=basis, features=features)
        with Threads(self.threads_per_task) as threads:
            return narrower.solve(TrainingRows.in_task([replace(block, X=X)], threads), subproblem, initial)

    def _covered_features(self, coef: Coef) -> np.ndarray:
        """(classes, features that the basis covers)"""
        if isinstance(coef, np.ndarray):
            return coef if self.features is None else coef[:, self.features]
        if self.features is None:
            return to_dense(coef)
        entries = coef.tocoo()  # SciPy's own choice of columns would cost as much as there are features.
        columns = pd.Index(self.features).get_indexer(entries.col)
        is_covered = columns >= 0
        covered = np.zeros((coef.shape[0], len(self.features)), coef.dtype)
        covered[entries.row[is_covered], columns[is_covered]] = entries.data[is_covered]
        return covered

    def _as_stored(self, coef: np.ndarray) -> Coef:
        """From (classes, covered features) to all features, without the coefficients that are pruned."""
        prune = self.settings.prune
        if not prune and self.features is None:
            # A small array is copied, or each shard would hold on to a whole huge page.
            return coef.copy("F") if coef.nbytes < HUGE_PAGE else coef
        kept = pruned(coef, prune)
        return kept if self.features is None else spread_columns(kept, self.features, self.n_features)
