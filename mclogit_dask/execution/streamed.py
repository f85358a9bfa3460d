"""Lazy input without a cluster, which may be larger than this process's memory."""

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, GraphNode, List, Task, TaskRef
from dask.typing import Key

from .executor import Collection, Executor, Graph, Maker, Recipe, Summer
from .local_scheduler import compute_locally
from .memory import available_memory, measure

# Lazy input is kept after its first reading while it takes less than this share of the free memory, which
# leaves room for its standardised copy and the solver.
KEPT_SHARE = 0.25


class StreamedCollection[Item](Collection[Item]):
    """Items that are made again for every use.

    With `keep`, if the first sum finds that they all fit in memory, they stay there.
    """

    def __init__(self, graph: Graph, executor: Executor, keep: bool = False) -> None:
        self._graph = graph
        self._executor = executor
        self._spare_bytes = KEPT_SHARE * available_memory() if keep else 0
        self._held: Collection[Item] | None = None

    @property
    def streamed(self) -> bool:
        return self._held is None

    def __len__(self) -> int:
        return len(self._graph.keys)

    def reduce[Shared, Total](
        self, function: Summer[Item, Shared, Total], shared: Shared, at_most: int | None = None
    ) -> Total:
        if self._held is not None:
            return self._held.reduce(function, shared, at_most)
        lock = threading.Lock()
        kept: dict[int, Item] = {}
        total: Total | None = None

        def add_item(item: Item, position: int) -> None:
            nonlocal total
            item_sum = function([item], shared)
            # Adding sums as they come bounds memory, at the price of an order that may differ between runs.
            with lock:
                total = item_sum if total is None else operator.iadd(total, item_sum)
                self._spare_bytes -= measure(item)
                if self._spare_bytes >= 0:
                    kept[position] = item
                else:
                    kept.clear()

        arguments = [(TaskRef(key), position) for position, key in enumerate(self._graph.keys)]
        compute_locally(self._graph_of_calls(add_item, arguments), self._executor.slots)
        self._executor.ledger.tasks += len(self)
        self._executor.ledger.rounds += 1
        if len(kept) == len(self):
            self._held = self._executor.hold([kept[position] for position in range(len(self))])
        assert total is not None  # A Dask collection has at least one chunk.
        return total

    def derive[Shared, Result](
        self, function: Maker[Item, Shared, Any, Result], shared: Shared, recipes: Sequence[Recipe]
    ) -> Collection[Result]:
        if self._held is not None:
            return self._held.derive(function, shared, recipes)
        arguments = []
        for recipe in recipes:
            inputs = List(*(TaskRef(self._graph.keys[position]) for position in recipe.inputs))
            arguments.append((inputs, DataNode(None, shared), DataNode(None, recipe.own)))
        return StreamedCollection(self._graph_of_calls(function, arguments), self._executor)

    def gather(self) -> list[Item]:
        if self._held is not None:
            return self._held.gather()
        return compute_locally(self._graph, self._executor.slots)

    def release(self) -> None:
        self._held = None

    def _graph_of_calls(self, function: Callable[..., object], calls: Sequence[Sequence[object]]) -> Graph:
        """A graph whose items are `function(*arguments)` for each of `calls`. Arguments may refer to our items."""
        name = f"mclogit-{uuid4().hex}"
        tasks: dict[Key, GraphNode] = {}
        for position, arguments in enumerate(calls):
            key = (name, position)
            tasks[key] = Task(key, function, *arguments)
        return Graph(self._graph.tasks | tasks, list(tasks))
