"""Label trees: a squared-hinge classifier for each edge, against its siblings on the rows beneath their node.

Tasks solve their nodes in the dual (`kernels.siblings`). Newton's method takes over where that is slow.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..dataset.class_statistics import ClassStatistics
from ..dataset.dataset import Dataset
from ..execution.memory import Measured
from ..kernels.csr import empty_lines
from ..kernels.rows import SparseRows
from ..kernels.siblings import NodeRanges, SiblingResults, SiblingSettings, TreeRows, solve_siblings
from ..objectives.subproblem import Method, Subproblem
from ..solvers.stopping import Status, relative_gaps
from ..trees.class_order import ClassOrder, Nodes
from ..trees.decisions import Forest
from ..trees.node_rows import RowsByClass
from .class_shard import ClassShard, Coefficients
from .monitor import Monitor
from .settings import Settings
from .shard_solver import ShardSolver
from .subtrees import TreeFit, as_one_problem
from .tree_plan import plan_tree

MOST_EPOCHS = 200  # Of the dual. Most nodes take about five.


def fit_label_tree(dataset: Dataset, settings: Settings, forest: Forest, monitor: Monitor) -> ClassShard:
    settings = replace(settings, prune=settings.prune / _row_scale(dataset))
    order = ClassOrder.of(forest, dataset.class_statistics.n_classes)
    plan = plan_tree(dataset, settings, order)
    monitor.adopt(plan)
    dual = _dual_settings(dataset, settings) if plan.method is Method.DUAL else None
    solver = _HingeNodes(ShardSolver.of(dataset, settings, plan), dual)
    return TreeFit(dataset, order, solver, monitor).run(None)


def _row_scale(dataset: Dataset) -> float:
    """The rows' typical length, rounded down to a power of two of at least 1.

    `prune` is meant for rows of unit length. Longer ones have smaller coefficients, and it would remove them all.
    """
    length = math.sqrt(dataset.input_statistics.columns.mean_squares.sum())
    return 2.0 ** math.floor(math.log2(max(1.001 * length, 1)))  # A length of exactly 2 must not depend on rounding.


def _dual_settings(dataset: Dataset, settings: Settings) -> SiblingSettings:
    basis = dataset.basis
    ridge = settings.penalty(basis, np.dtype(np.float64)).ridge[: basis.size_without_intercept]
    return SiblingSettings(
        scales=(1 / np.sqrt(ridge)).astype(dataset.dtype),
        least_kept=np.where(basis.as_given(), settings.prune, 0).astype(dataset.dtype),
        has_intercept=basis.intercept,
        tol=float(settings.stop.tol),
        most_epochs=int(min(settings.max_iter, MOST_EPOCHS)),
        seed=settings.seed,
    )


@dataclass(frozen=True)
class _HingeNodes(Measured):
    shard_solver: ShardSolver
    dual: SiblingSettings | None

    prunes_dense_rows = False  # Few of their coefficients are small, and a dense model is searched far faster.

    def subproblem(self, widths: np.ndarray, statistics: ClassStatistics) -> Subproblem:
        n_edges = widths.sum()
        return Subproblem(np.arange(n_edges), np.ones(n_edges, int), statistics, self.shard_solver.settings.loss)

    def solve_nodes(self, rows: RowsByClass, nodes: Nodes, initial: Coefficients | None) -> ClassShard:
        if self.dual is None:
            return ClassShard.join([self._by_newton(rows, nodes, node) for node in range(len(nodes.decisions))])
        shard = self._in_dual(rows, nodes, self.dual)
        is_left = shard.statuses != Status.CONVERGED
        if not is_left.any() or self.shard_solver.settings.max_iter <= MOST_EPOCHS:
            return shard
        solved = np.flatnonzero(~is_left)
        by_newton = [self._by_newton(rows, nodes, node) for node in np.flatnonzero(is_left).tolist()]
        return ClassShard.join([shard.take(nodes.edges_of(solved), solved), *by_newton])

    def _in_dual(self, rows: RowsByClass, nodes: Nodes, dual: SiblingSettings) -> ClassShard:
        n_nodes = len(nodes.decisions)
        ranges = NodeRanges(
            numbers=nodes.decisions,
            starts=rows.places(nodes.starts),
            stops=rows.places(nodes.stops),
            bounds=nodes.bounds,
            edge_starts=rows.places(nodes.edge_starts),
            edge_stops=rows.places(nodes.edge_stops),
        )
        results = SiblingResults(
            np.zeros(len(nodes.edges)), np.zeros(n_nodes), np.zeros(n_nodes), np.zeros(n_nodes, int)
        )
        tree_rows = TreeRows(rows.block.X.as_sparse().arrays, rows.block.sample_weight, rows.rows)
        workspace = empty_lines(len(dual.scales) + (ranges.stops - ranges.starts).max(), rows.block.X.dtype)
        kept = SparseRows.of(solve_siblings(tree_rows, ranges, dual, results, workspace), len(dual.scales))
        coef, intercept = self._in_users_units(kept.to_scipy(), results.intercepts)
        gaps = relative_gaps(results.objectives, results.objectives - results.lower_bounds)
        return ClassShard(
            classes=np.arange(len(nodes.edges)),
            coef=coef,
            intercept=intercept,
            problems=np.arange(n_nodes),
            objectives=results.objectives,
            gaps=gaps,
            iterations=results.epochs,
            statuses=np.where(gaps <= dual.tol, Status.CONVERGED, Status.MAX_ITER),
            passes=float(results.epochs.mean()),
        )

    def _in_users_units(self, coef: sp.csr_array, intercept: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
        """The kernel could prune only the coordinates that are the user's own columns."""
        solver = self.shard_solver
        restored, intercept = solver.basis.restore_sparse(coef, intercept)
        if restored is not coef:
            restored.data[abs(restored.data) < solver.settings.prune] = 0
            restored.eliminate_zeros()
        return restored.astype(solver.coef_dtype, copy=False), intercept

    def _by_newton(self, rows: RowsByClass, nodes: Nodes, number: int) -> ClassShard:
        chosen = np.array([number])
        node = nodes.take(chosen)
        block = rows.labelled_by_edge(node)
        statistics = ClassStatistics.of(block.labels, block.starts, block.sample_weight, len(node.edges))
        shard = self.shard_solver.solve_on_own_rows([block], self.subproblem(node.widths, statistics), None)
        shard = as_one_problem(shard, self.shard_solver.settings.tol)
        return replace(shard, classes=nodes.edges_of(chosen), coef=sp.csr_array(shard.coef), problems=chosen)
