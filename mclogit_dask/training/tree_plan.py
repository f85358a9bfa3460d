"""The part of the plan that is about trees: which nodes need map-reduce, and how the others are grouped into tasks."""

from collections.abc import Callable

import numpy as np

from ..dataset.dataset import Dataset
from ..objectives.losses import SquaredHinge
from ..objectives.subproblem import Method
from ..trees.class_order import ClassOrder
from .plan import MOST_DUAL_REACH, VECTOR_CLASSES, Plan, choose_coef_dtype, dual_reach, task_room
from .settings import Settings

TASKS_PER_SLOT = 8  # So that the last tasks to end are short, and a lost worker costs little.
LEAST_TASK_WORK = 1e6  # Values of X times edges. Less does not repay a task.
SLOW_NODE_SHARE = 0.6  # Of one thread's work. A task with more would outlast the others, and leave cores idle.
NEWTON_OVER_DUAL = 5  # Map-reduce takes Newton steps, which cost a label tree about this many times its dual.
WORTH_MAP_REDUCE = 2e7  # Values of X.
# Small nodes are solved side by side, to share the few milliseconds that a solve holds the GIL. But every row then
# meets the edges of all those nodes, so a pack ends once its work would outweigh that.
PACK_WORK = 1e6


def plan_tree(dataset: Dataset, settings: Settings, order: ClassOrder) -> Plan:
    """Groups hold decisions. A task gets whole subtrees, and only the rows beneath them."""
    executor = dataset.executor
    row_shares = order.rows_beneath(dataset.class_statistics) / dataset.class_statistics.count
    values = row_shares * dataset.stored
    work = values * np.maximum(order.nodes.widths, VECTOR_CLASSES)
    # A task holds its rows a second time, by node. If they do not all fit, its pieces are copies as well.
    room = task_room(dataset)
    task_bytes = room / 2 if dataset.nbytes <= room else room / 4
    is_too_large = row_shares * dataset.nbytes > task_bytes
    in_dual = isinstance(settings.loss, SquaredHinge) and _suits_sibling_dual(dataset, settings)
    slow_share = SLOW_NODE_SHARE * NEWTON_OVER_DUAL if in_dual else SLOW_NODE_SHARE
    is_too_slow = (work > slow_share * work.sum() / executor.slots) & (values > WORTH_MAP_REDUCE)
    is_large = is_too_large | is_too_slow

    task_work = max(work[~is_large].sum() / (TASKS_PER_SLOT * executor.slots), LEAST_TASK_WORK)
    tasks = _group_subtrees(order, np.where(is_large, np.inf, work), task_work, _SpanSizes(dataset, order), task_bytes)
    tasks.sort(key=lambda decisions: -work[decisions].sum())  # The longest start first.
    copies_rows = executor.remote or not dataset.is_local or len(dataset.blocks) > 1 or (in_dual and not dataset.sparse)
    return Plan(
        layout=dataset.layout,
        coef_dtype=choose_coef_dtype(dataset, settings),
        method=Method.DUAL if in_dual else Method.SUBSAMPLED,
        map_reduces=[np.array([decision]) for decision in np.flatnonzero(is_large)],
        tasks=tasks,
        waves=_waves(dataset, order, tasks) if copies_rows else [slice(None)],
        copies_rows=copies_rows,
    )


def _suits_sibling_dual(dataset: Dataset, settings: Settings) -> bool:
    """The dual needs a ridge, is slow to give the last digits, and crawls under a weak penalty."""
    return not settings.precise and bool(dual_reach(dataset, settings) < MOST_DUAL_REACH)


class _SpanSizes:
    """The bytes of the rows beneath runs of decisions."""

    def __init__(self, dataset: Dataset, order: ClassOrder) -> None:
        self._nodes = order.nodes
        self._all_bytes = dataset.nbytes
        statistics = dataset.class_statistics
        self._bytes_before = order.labels_before(statistics) * (dataset.nbytes / statistics.count)

    def of(self, first: int, stop: int) -> float:
        last_position = self._nodes.stops[first:stop].max()
        return min(self._bytes_before[last_position] - self._bytes_before[self._nodes.starts[first]], self._all_bytes)


def _group_subtrees(
    order: ClassOrder, work: np.ndarray, task_work: float, sizes: _SpanSizes, task_bytes: float
) -> list[np.ndarray]:
    """Runs of consecutive decisions, without those of infinite work. A subtree is split only if it is too much work."""
    subtree_stops = order.subtree_stops()
    runs: list[range] = []
    decision = 0
    while decision < len(work):
        stop = subtree_stops[decision]
        if work[decision:stop].sum() > task_work:
            stop = decision + 1
        first = runs[-1].start if runs else decision
        if runs and work[first:stop].sum() <= task_work and sizes.of(first, stop) <= task_bytes:
            runs[-1] = range(first, stop)
        elif work[decision] < np.inf:
            runs.append(range(decision, stop))
        decision = stop
    return [np.array(run) for run in runs]


def _waves(dataset: Dataset, order: ClassOrder, tasks: list[np.ndarray]) -> list[slice]:
    executor = dataset.executor
    wave_bytes = task_room(dataset) / 2 if dataset.blocks.streamed else executor.scratch * executor.slots
    sizes = _SpanSizes(dataset, order)
    task_bytes = np.array([sizes.of(task[0], task[-1] + 1) for task in tasks])
    return _runs(len(tasks), lambda run: task_bytes[run].sum() <= wave_bytes)


def pack_nodes(widths: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """The nodes of one task that are solved in lockstep, given their edges and their values of X.

    Neighbours in the tree share features, so they go together. Binary nodes have another loss, and keep to themselves.
    """
    is_binary = widths == 2
    coef_rows = np.where(is_binary, 1, widths)

    def pack(alike: np.ndarray) -> list[np.ndarray]:
        runs = _runs(len(alike), lambda run: values[alike[run]].sum() * coef_rows[alike[run]].sum() <= PACK_WORK)
        return [alike[run] for run in runs]

    return pack(np.flatnonzero(is_binary)) + pack(np.flatnonzero(~is_binary))


def _runs(n_items: int, fits: Callable[[slice], bool]) -> list[slice]:
    """The items in runs that are as long as `fits` allows, and at least one long."""
    runs: list[slice] = []
    for item in range(n_items):
        if runs and fits(slice(runs[-1].start, item + 1)):
            runs[-1] = slice(runs[-1].start, item + 1)
        else:
            runs.append(slice(item, item + 1))
    return runs
