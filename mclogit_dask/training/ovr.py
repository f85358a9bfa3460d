"""One-vs-rest: independent binary problems, a group of classes at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..dataset.class_statistics import ClassStatistics
from ..dataset.dataset import Dataset
from ..dataset.matrices import to_dense
from ..dataset.row_block import RowBlock
from ..execution.memory import Measured
from ..objectives.subproblem import Method, Subproblem
from .assembly import Assembly, Storage
from .class_shard import ABSENT, ClassShard, Coefficients
from .monitor import Monitor
from .negative_sampling import BalanceRequest, NegativeSampling, sum_errors
from .plan import plan_ovr
from .settings import Settings
from .shard_solver import ShardSolver


class _Group(NamedTuple):
    classes: np.ndarray
    initial: Coefficients | None


def fit_ovr(dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor) -> ClassShard:
    """One problem for each class. Two exclusive classes make one problem, which is the second's."""
    statistics = dataset.class_statistics
    first_class = 1 if statistics.n_classes == 2 and not dataset.input_statistics.multilabel else 0
    classes = np.arange(first_class, statistics.n_classes)
    fixed_intercepts = _fixed_intercepts(dataset, settings)[classes]
    plan = plan_ovr(dataset, settings, classes[fixed_intercepts == 0])
    monitor.adopt(plan)

    storage = Storage.SPARSE_BY_CLASS if settings.prune else Storage.DENSE_BY_FEATURE
    assembly = Assembly((len(classes), dataset.basis.n_features), len(classes), storage, monitor, "classes")
    sampling = None if plan.negative_rates is None else NegativeSampling.of(plan.negative_rates, settings)
    solver = _GroupSolver(ShardSolver.of(dataset, settings, plan), statistics, plan.method, sampling)

    def unfinished(planned: list[np.ndarray]) -> list[_Group]:
        remaining = (group[~assembly.is_done[group - first_class]] for group in planned)
        return [_Group(group, initial and initial.take(group - first_class)) for group in remaining if len(group)]

    def deliver(shard: ClassShard) -> None:
        coef_rows = shard.classes - first_class
        assembly.add(replace(shard, classes=coef_rows, problems=coef_rows))

    for group in unfinished(plan.map_reduces):
        deliver(solver.solve_by_map_reduce(dataset, group))
    groups = unfinished(plan.tasks)
    if groups:
        dataset.executor.run(_solve_in_task, dataset.for_tasks(plan.gathers_rows), solver, groups, deliver)
    model = assembly.finish(dataset.executor.threads)
    model.intercept += fixed_intercepts.astype(model.intercept.dtype)
    return model


def _fixed_intercepts(dataset: Dataset, settings: Settings) -> np.ndarray:
    """Those of the classes with no rows on one side, which would run to infinity. The others get zero."""
    statistics = dataset.class_statistics
    intercepts = np.zeros(statistics.n_classes)
    if settings.fit_intercept or not dataset.input_statistics.multilabel:
        intercepts[statistics.class_weights == 0] = ABSENT
        intercepts[statistics.class_counts == statistics.count] = -ABSENT
    return intercepts


@dataclass(frozen=True)
class _GroupSolver(Measured):
    shard_solver: ShardSolver
    statistics: ClassStatistics
    method: Method
    sampling: NegativeSampling | None

    def solve_in_task(self, blocks: list[RowBlock], group: _Group) -> ClassShard:
        subproblem = self._subproblem(group.classes)
        if self.sampling is None:
            return self.shard_solver.solve_in_task(blocks, subproblem, group.initial)
        samples = [self.sampling.sample(block, group.classes) for block in blocks]
        shard = self.shard_solver.solve_on_own_rows(samples, subproblem, self._uncorrected(group))
        return self._corrected(shard, partial(sum_errors, blocks))

    def solve_by_map_reduce(self, dataset: Dataset, group: _Group) -> ClassShard:
        subproblem = self._subproblem(group.classes)
        if self.sampling is None:
            return self.shard_solver.solve(dataset.for_map_reduce(), subproblem, group.initial)
        shares = self.statistics.class_counts / dataset.n_rows + self.sampling.rates
        samples = dataset.map_blocks(_sample_negatives, (self.sampling, group.classes))
        rows = dataset.with_blocks(samples, shares[group.classes].sum()).for_map_reduce()
        shard = self.shard_solver.solve(rows, subproblem, self._uncorrected(group))
        return self._corrected(shard, partial(dataset.blocks.reduce, sum_errors))

    def _subproblem(self, classes: np.ndarray) -> Subproblem:
        loss = self.shard_solver.settings.loss
        subproblem = Subproblem(classes, np.ones(len(classes), int), self.statistics, loss, self.method)
        if self.sampling is None:
            return subproblem
        _, negative_weights = subproblem.sides
        return replace(subproblem, against=negative_weights * self.sampling.negative_weight_shares(classes))

    def _uncorrected(self, group: _Group) -> Coefficients | None:
        """The group's start, with the intercepts that suit its sample."""
        if group.initial is None or self.sampling is None:
            return group.initial
        return Coefficients(group.initial.coef, group.initial.intercept - self.sampling.intercept_shifts(group.classes))

    def _corrected(self, shard: ClassShard, errors_of: Callable[[BalanceRequest], np.ndarray]) -> ClassShard:
        """With the intercepts that suit all the rows."""
        sampling = self.sampling
        assert sampling is not None
        if not sampling.shifts_intercept:
            return shard
        intercept = shard.intercept + sampling.intercept_shifts(shard.classes)
        coef = self.shard_solver.basis.express(to_dense(shard.coef.T), intercept, self.shard_solver.dtype)
        errors = errors_of(sampling.balance_request(coef, shard.classes))
        return replace(shard, intercept=intercept + sampling.balancing_shifts(errors, shard.classes))


def _solve_in_task(blocks: list[RowBlock], solver: _GroupSolver, group: _Group) -> ClassShard:
    return solver.solve_in_task(blocks, group)


def _sample_negatives(blocks: list[RowBlock], shared: tuple[NegativeSampling, np.ndarray], _: None) -> RowBlock:
    (block,) = blocks
    sampling, classes = shared
    return sampling.sample(block, classes)
