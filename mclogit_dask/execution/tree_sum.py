"""Adding up the sums of many tasks in a tree, so that no machine takes in many of them at once."""

import copy
import operator
from dataclasses import dataclass
from typing import NamedTuple

from dask.task_spec import List, TaskRef

from .executor import Summer
from .graph_builder import GraphBuilder
from .memory import Measured, measure

MOST_FAN_IN = 4  # How many sums one task adds.


@dataclass
class PartialSum[Total](Measured):
    """The result of a task in the tree."""

    value: Total
    bytes_moved: int = 0  # Between workers, to make this sum.


class SumTask(NamedTuple):
    """A task that gives a `PartialSum`, and the address of the worker that should run it."""

    task: TaskRef
    worker: str


def sum_items[Item, Shared, Total](
    function: Summer[Item, Shared, Total], items: list[Item], shared: Shared
) -> PartialSum[Total]:
    """The function of a leaf of the tree."""
    return PartialSum(function(items, shared))


def fan_in_for(sum_bytes: float, bytes_per_task: float) -> int:
    """A task's inputs must all be in memory at once."""
    return int(min(max(bytes_per_task / (sum_bytes + 1), 2), MOST_FAN_IN))


def add_in_tree(builder: GraphBuilder, sums: list[SumTask], fan_in: int, across_workers: bool) -> SumTask:
    """Extend the graph with tasks that add up `sums`, and return the last. Each runs where its first input is."""
    while len(sums) > 1:
        next_level = []
        for start in range(0, len(sums), fan_in):
            group = sums[start : start + fan_in]
            inputs = List(*(member.task for member in group))
            worker = group[0].worker
            task = builder.add("add", _add, inputs, across_workers, near=worker)
            next_level.append(SumTask(task, worker))
        sums = next_level
    return sums[0]


def _add[Total](sums: list[PartialSum[Total]], across_workers: bool) -> PartialSum[Total]:
    total = copy.deepcopy(sums[0])  # A task may run again, so its inputs must stay as they are.
    for other in sums[1:]:
        total.value = operator.iadd(total.value, other.value)
        total.bytes_moved += other.bytes_moved
        if across_workers:
            total.bytes_moved += measure(other.value)
    return total
