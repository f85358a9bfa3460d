"""Fitting the decisions of any tree: large ones by map-reduce, and subtrees as tasks that get only their own rows."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..dataset.class_statistics import ClassStatistics, count_classes
from ..dataset.dataset import Dataset
from ..dataset.row_block import RowBlock
from ..execution.executor import Collection, Recipe
from ..objectives.subproblem import Subproblem
from ..solvers.stopping import Status
from ..trees.class_order import ClassOrder, Nodes
from ..trees.node_rows import RowsByClass
from .assembly import Assembly, Storage
from .class_shard import ClassShard, Coefficients
from .monitor import Monitor
from .shard_solver import ShardSolver


class NodeSolver(Protocol):
    """What differs between kinds of trees. Edges are numbered as in the `Nodes` that are given."""

    @property
    def shard_solver(self) -> ShardSolver: ...

    @property
    def prunes_dense_rows(self) -> bool:
        """Whether the model is sparse even if the rows are not."""

    def subproblem(self, widths: np.ndarray, statistics: ClassStatistics) -> Subproblem:
        """That of nodes with so many edges, given the rows beneath each edge."""

    def solve_nodes(self, rows: RowsByClass, nodes: Nodes, initial: Coefficients | None) -> ClassShard:
        """Inside a task."""


class _Subtrees(NamedTuple):
    nodes: Nodes
    initial: Coefficients | None


class TreeFit:
    """Carries out the plan that the monitor has adopted."""

    def __init__(self, dataset: Dataset, order: ClassOrder, solver: NodeSolver, monitor: Monitor) -> None:
        self.dataset = dataset
        self.order = order
        self.solver = solver
        self.plan = monitor.plan
        is_sparse = dataset.input_statistics.sparse or solver.prunes_dense_rows
        storage = Storage.SPARSE_BY_FEATURE if is_sparse else Storage.DENSE_BY_CLASS
        shape = len(order.nodes.edges), dataset.basis.n_features
        self.assembly = Assembly(shape, len(order.nodes.decisions), storage, monitor, "nodes")

    def run(self, initial: Coefficients | None) -> ClassShard:
        """The model, with a row of coefficients for each edge."""
        for large in self._unfinished(self.plan.map_reduces, initial):
            self.assembly.add(_numbered(self._solve_by_map_reduce(large), large.nodes))
        for wave in self.plan.waves:
            tasks = self._unfinished(self.plan.tasks[wave], initial)
            if tasks:
                self._run_tasks(tasks)
        return self.assembly.finish(self.dataset.executor.threads)

    @cached_property
    def _sorted_blocks(self) -> Collection[RowsByClass]:
        return self.dataset.map_blocks(_sort_by_class, self.order.positions)

    def _unfinished(self, groups: list[np.ndarray], initial: Coefficients | None) -> list[_Subtrees]:
        remaining = (group[~self.assembly.is_done[group]] for group in groups)
        all_nodes = (self.order.nodes.take(decisions) for decisions in remaining if len(decisions))
        return [_Subtrees(nodes, initial and initial.take(nodes.edges)) for nodes in all_nodes]

    def _run_tasks(self, tasks: list[_Subtrees]) -> None:
        """Cut each task's rows from every block, where the block is, and give the task only those pieces."""
        executor = self.dataset.executor
        n_blocks = len(self.dataset.blocks)
        recipes = [Recipe([block], task.nodes.span) for task in tasks for block in range(n_blocks)]
        pieces = self._sorted_blocks.derive(_cut, self.plan.copies_rows, recipes)
        if self.dataset.is_local:
            pieces = executor.hold(pieces.gather())
        own_pieces = [range(number * n_blocks, (number + 1) * n_blocks) for number in range(len(tasks))]
        executor.run(_solve_in_task, pieces, self.solver, tasks, self.assembly.add, own_pieces)

    def _solve_by_map_reduce(self, large: _Subtrees) -> ClassShard:
        node = large.nodes
        dataset = self.dataset
        statistics = dataset.class_statistics
        n_edges = len(node.edges)
        n_rows = self.order.rows_beneath(statistics)[node.decisions[0]]
        if n_rows == statistics.count and not dataset.input_statistics.multilabel:
            # The first decision of a tree reads the blocks as they are. A class that is left out has no weight.
            tree = self.order.positions[:, -1].searchsorted(node.starts[0])
            edge_of_class = node.edge_stops.searchsorted(self.order.positions[tree, :-1], "right")
            subproblem = self.solver.subproblem(node.widths, statistics.renumbered(edge_of_class, n_edges))
            subproblem = replace(subproblem, class_of=edge_of_class)
        else:
            recipes = [Recipe([block]) for block in range(len(dataset.blocks))]
            blocks = self._sorted_blocks.derive(_label_by_edge, node, recipes)
            dataset = dataset.with_blocks(blocks, n_rows / statistics.count)
            subproblem = self.solver.subproblem(node.widths, blocks.reduce(count_classes, n_edges))
        initial = large.initial and large.initial.take(subproblem.classes)
        shard = self.solver.shard_solver.solve(dataset.for_map_reduce(), subproblem, initial)
        return as_one_problem(shard, self.solver.shard_solver.settings.tol)


def as_one_problem(shard: ClassShard, tol: float) -> ClassShard:
    """The edges of one node, which may have been solved as binary problems, with the gap of their summed objective."""
    if len(shard.problems) == 1:
        return shard
    objective = shard.objectives.sum()
    lower_bound = (shard.objectives / (1 + shard.gaps)).sum()
    gap = min(objective / lower_bound - 1, shard.gaps.max()) if lower_bound > 0 else shard.gaps.max()
    return replace(
        shard,
        problems=np.zeros(1, int),
        objectives=np.array([objective]),
        gaps=np.array([gap]),
        iterations=shard.iterations.max(keepdims=True),
        statuses=np.array([Status.CONVERGED if gap <= tol else shard.statuses.max()]),
    )


def _numbered(shard: ClassShard, nodes: Nodes) -> ClassShard:
    """With the numbers that the edges and decisions have in the whole model."""
    return replace(shard, classes=nodes.edges[shard.classes], problems=nodes.decisions[shard.problems])


def _sort_by_class(blocks: list[RowBlock], positions: np.ndarray, _: None) -> RowsByClass:
    (block,) = blocks
    return RowsByClass.of(block, positions)


def _cut(blocks: list[RowsByClass], copy: bool, span: range) -> RowsByClass:
    (block,) = blocks
    return block.within(span, copy)


def _label_by_edge(blocks: list[RowsByClass], node: Nodes, _: None) -> RowBlock:
    (block,) = blocks
    return block.labelled_by_edge(node)


def _solve_in_task(pieces: list[RowsByClass], solver: NodeSolver, task: _Subtrees) -> ClassShard:
    return _numbered(solver.solve_nodes(RowsByClass.join(pieces), task.nodes, task.initial), task.nodes)
