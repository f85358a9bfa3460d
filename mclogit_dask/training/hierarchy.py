"""A hierarchy: one softmax for each decision, on the rows beneath it.

Two edges make one binary problem, which is the second's. The first keeps zero coefficients.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..dataset.class_statistics import ClassStatistics
from ..dataset.dataset import Dataset
from ..execution.memory import Measured
from ..objectives.losses import Logistic, Softmax
from ..objectives.subproblem import Subproblem
from ..trees.class_order import ClassOrder, Nodes
from ..trees.decisions import Decisions
from ..trees.node_rows import RowsByClass
from .class_shard import ClassShard, Coefficients
from .monitor import Monitor
from .settings import Settings
from .shard_solver import ShardSolver
from .subtrees import TreeFit
from .tree_plan import pack_nodes, plan_tree


def fit_hierarchy(
    dataset: Dataset, settings: Settings, tree: Decisions, initial: Coefficients | None, monitor: Monitor
) -> ClassShard:
    order = ClassOrder.of(tree, dataset.class_statistics.n_classes)
    plan = plan_tree(dataset, settings, order)
    monitor.adopt(plan)
    solver = _SoftmaxNodes(ShardSolver.of(dataset, settings, plan))
    return TreeFit(dataset, order, solver, monitor).run(initial)


@dataclass(frozen=True)
class _SoftmaxNodes(Measured):
    shard_solver: ShardSolver

    @property
    def prunes_dense_rows(self) -> bool:
        return self.shard_solver.settings.prune > 0

    def subproblem(self, widths: np.ndarray, statistics: ClassStatistics) -> Subproblem:
        """The nodes are all binary, or none is."""
        edges = np.arange(widths.sum())
        if widths[0] > 2:
            return Subproblem(edges, widths, statistics, Softmax())
        return Subproblem(edges[1::2], widths - 1, statistics, Logistic(), against=statistics.class_weights[::2])

    def solve_nodes(self, rows: RowsByClass, nodes: Nodes, initial: Coefficients | None) -> ClassShard:
        X = rows.block.X
        n_rows = rows.places(nodes.stops) - rows.places(nodes.starts)
        shards = []
        for pack in pack_nodes(nodes.widths, n_rows * X.stored / X.shape[0]):
            edges = nodes.edges_of(pack)
            shard = self._solve_pack(rows, nodes.take(pack), initial and initial.take(edges))
            shards.append(replace(shard, classes=edges[shard.classes], problems=pack))
        return ClassShard.join(shards)

    def _solve_pack(self, rows: RowsByClass, nodes: Nodes, initial: Coefficients | None) -> ClassShard:
        """Nodes side by side, with their rows stacked."""
        row_numbers, edges = rows.by_edge(nodes)
        statistics = ClassStatistics.of(edges, None, rows.block.sample_weight[row_numbers], len(nodes.edges))
        subproblem = self.subproblem(nodes.widths, statistics)
        if not subproblem.coupled:  # The rows of a first edge are the negatives of the second.
            edges = np.where(edges % 2 == 0, ~(edges + 1), edges)
        block = rows.block.stacked(row_numbers, edges)
        return self.shard_solver.solve_on_own_rows([block], subproblem, initial and initial.take(subproblem.classes))
