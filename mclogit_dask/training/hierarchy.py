"""A hierarchy: one softmax per decision, on the rows beneath it.

Small decisions are packed side by side, with their rows stacked, so that they share one solver's overhead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..dataset.dataset import ClassStatistics, Dataset
from ..dataset.row_block import RowBlock
from ..execution.memory import Measured
from ..objectives.losses import Logistic, Softmax
from ..objectives.subproblem import Subproblem
from ..solvers.problems import Problems
from ..trees.structure import Tree
from .assembly import Assembly, Piece
from .class_shard import Brief, solve_group, solve_stacked, take_columns
from .job import Job, Previous
from .monitor import Outcome

PACK_COLUMNS = 48
PACK_VALUES = 1_000_000  # of X
WORTH_MAP_REDUCE = 2e7  # values of X


@dataclass(frozen=True)
class _Pack(Measured):
    decisions: np.ndarray
    subproblem: Subproblem
    classes: np.ndarray  # beneath the decisions; a class may recur
    labels: np.ndarray  # the edge that each of those takes; ~edge for the first side of a binary decision
    previous: Previous


def decision_sizes(tree: Tree, class_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each decision's rows, and its columns of weights: two children make one binary problem."""
    (edges, classes), widths = tree.memberships(), np.diff(tree.bounds)
    return Problems(widths).sum(np.bincount(edges, class_counts[classes])), np.where(widths == 2, 1, widths)


def fit_tree(job: Job, tree: Tree, sparse: bool) -> Outcome:
    """Returns one row of coefficients, `sparse` or not, per edge; the first of a binary decision's two is zero."""
    dataset, previous = job.dataset, job.previous
    executor, class_statistics = dataset.executor, dataset.class_statistics
    if previous and sp.issparse(previous[0]):
        previous = previous[0].tocsr(), previous[1]  # a fitted model keeps them by feature
    rows, widths = decision_sizes(tree, class_statistics.class_counts)
    shape = int(tree.bounds[-1]), len(dataset.basis.mean)
    assembly = Assembly(shape, len(rows), job.dtype, sparse, job.monitor, "nodes")
    brief, packer = Brief.of(job), _Packer(tree, class_statistics, previous)

    share, cost = rows / class_statistics.count, rows * np.maximum(widths, 16)
    # A task holds its rows a second time, stacked. And one that outlasts all the others leaves cores idle.
    too_large = share * dataset.nbytes > dataset.room / (1 if dataset.fits_in_a_task else 2) / 2
    too_slow = (cost > 0.6 * cost.sum() / executor.slots) & (share * dataset.stored > WORTH_MAP_REDUCE)
    large = (too_large | too_slow) & ~assembly.done
    small = np.flatnonzero(~large & ~assembly.done)

    for decision in np.flatnonzero(large):
        assembly.add(_fit_by_map_reduce(dataset, brief, packer.pack(np.array([decision])), share[decision]))
    for wave, selection in _waves(dataset, packer, small):
        packs = [packer.pack(group) for group in _groups(wave, widths, share * dataset.stored)]
        packs.sort(key=lambda pack: -rows[pack.decisions].sum())
        executor.run(
            _fit_in_task, selection.for_tasks(), (brief, len(class_statistics.class_counts)), packs, assembly.add
        )
    routes = ["map-reduce"] * bool(large.any()) + ["tasks"] * bool(len(small))
    return assembly.finish(" and ".join(routes) or "tasks", executor.threads)


class _Packer:
    def __init__(self, tree: Tree, class_statistics: ClassStatistics, previous: Previous) -> None:
        self.bounds, self.previous, self.class_counts = tree.bounds, previous, class_statistics.class_counts
        self.edges, self.classes = tree.memberships()
        self.starts = self.edges.searchsorted(tree.bounds).tolist()
        by_edge = (
            np.bincount(self.edges, values[self.classes])
            for values in (class_statistics.class_counts, class_statistics.class_weights)
        )
        self.class_statistics = ClassStatistics(class_statistics.count, class_statistics.weight, *by_edge)

    def members(self, decisions: np.ndarray) -> np.ndarray:
        return np.concatenate([np.arange(self.starts[d], self.starts[d + 1]) for d in decisions])

    def pack(self, decisions: np.ndarray) -> _Pack:
        """The decisions are all binary, or none is."""
        members, first = self.members(decisions), self.bounds[decisions]
        labels, widths = self.edges[members], self.bounds[decisions + 1] - first
        if widths[0] == 2:
            subproblem = Subproblem(
                first + 1,
                widths - 1,
                self.class_statistics,
                Logistic(),
                against=self.class_statistics.class_weights[first],
            )
            labels = np.where(np.isin(labels, first), ~(labels + 1), labels)
        else:
            subproblem = Subproblem(np.unique(labels), widths, self.class_statistics, Softmax())
        return _Pack(
            decisions, subproblem, self.classes[members], labels, take_columns(self.previous, subproblem.classes)
        )


def _groups(decisions: np.ndarray, widths: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Neighbours in the tree share features, so they are packed together."""
    groups: list[list[int]] = []
    for alike in (decisions[widths[decisions] == 1], decisions[widths[decisions] > 1]):
        columns = size = np.inf
        for decision in alike:
            columns, size = columns + widths[decision], size + values[decision]
            if columns > PACK_COLUMNS or size > PACK_VALUES:
                groups.append([])
                columns, size = widths[decision], values[decision]
            groups[-1].append(decision)
    return [np.array(group) for group in groups]


def _waves(dataset: Dataset, packer: _Packer, decisions: np.ndarray) -> Iterator[tuple[np.ndarray, Dataset]]:
    """Runs of decisions whose rows together fit in a task, each with a data set that has those rows."""
    if dataset.fits_in_a_task:
        yield from [(decisions, dataset)] * bool(len(decisions))
        return
    class_bytes = packer.class_counts / packer.class_statistics.count * dataset.nbytes
    while len(decisions):
        chosen, n = np.zeros(len(class_bytes), bool), 0
        while n < len(decisions):
            more = chosen.copy()
            more[packer.classes[packer.members(decisions[n : n + 1])]] = True
            if n and class_bytes[more].sum() > dataset.room / 2:
                break
            chosen, n = more, n + 1
        classes = np.flatnonzero(chosen)
        share = class_bytes[chosen].sum() / dataset.nbytes
        yield decisions[:n], dataset.selection(_stack, (classes, classes, len(chosen)), share)
        decisions = decisions[n:]


def _stack(blocks: list[RowBlock], chosen: tuple[np.ndarray, np.ndarray, int], _: None = None) -> RowBlock:
    """The rows of `classes`, under new labels."""
    (block,), (classes, labels, n_classes) = blocks, chosen
    rows, counts = block.rows_of(classes, n_classes)
    return block.stacked(rows, labels.repeat(counts))


def _fit_in_task(blocks: list[RowBlock], shared: tuple[Brief, int], pack: _Pack) -> Piece:
    brief, n_classes = shared
    stacked = [_stack([block], (pack.classes, pack.labels, n_classes)) for block in blocks]
    return solve_stacked(stacked, brief, pack.subproblem, pack.decisions, pack.previous)


def _fit_by_map_reduce(dataset: Dataset, brief: Brief, pack: _Pack, share: float) -> Piece:
    subproblem, n_classes = pack.subproblem, len(dataset.class_statistics.class_counts)
    if share == 1:  # the first decision reads the blocks as they are
        class_of = np.zeros(n_classes, int)
        class_of[pack.classes] = np.maximum(pack.labels, 0)
        subproblem = replace(subproblem, class_of=class_of)
    else:
        dataset = dataset.selection(_stack, (pack.classes, pack.labels, n_classes), share)
    return solve_group(dataset.for_map_reduce(0), brief, subproblem, pack.decisions, pack.previous)
