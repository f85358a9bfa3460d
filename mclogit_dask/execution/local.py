"""Running on this process's cores."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

import dask.threaded
from dask.task_spec import DataNode, List, Task, TaskRef

from ..kernels.threads import CANCELLED, Threads, slices
from .executor import Collection, Graph, Ledger, Maker, Recipe, Summer
from .memory import available_memory, measure

# Lazy input is kept after its first reading while it takes less than this share of the free memory, which
# leaves room for its standardised copy and the solver.
KEPT_SHARE = 0.25
LOCAL_SCRATCH = 2e9


class LocalExecutor:
    remote = False

    def __init__(self, threads: Threads) -> None:
        self.threads, self.ledger = threads, Ledger()

    @property
    def slots(self) -> int:
        return self.threads.count

    @property
    def room(self) -> float:
        return math.inf  # tasks share this process's data

    @property
    def scratch(self) -> float:
        return LOCAL_SCRATCH / self.slots

    def hold(self, items: list[Any]) -> Collection:
        return LocalCollection(items, self.threads, self.ledger)

    def read(self, graph: Graph, keep: bool) -> Collection:
        return StreamedCollection(graph, self, keep)

    def run(
        self, function: Maker, collection: Collection, shared: Any, jobs: Sequence[Any], deliver: Callable[[Any], None]
    ) -> None:
        items, lock, waiting = collection.gather(), threading.Lock(), iter(jobs)
        self.ledger.tasks += len(jobs)
        self.ledger.rounds += 1

        def work() -> None:
            with lock:
                job = next(waiting)  # in the given order, whichever task Dask starts first
            result = function(items, shared, job)
            with lock:
                deliver(result)

        if len(jobs) == 1:
            return work()
        keys = [(f"mclogit-task-{uuid4().hex}", 0) for _ in jobs]
        self.compute(Graph({key: Task(key, work) for key in keys}, keys))

    def compute(self, graph: Graph) -> list[Any]:
        cancelled = threading.Event()
        # Depending on its version, Dask runs a task in a copy of this context or in that of the pool's thread.
        token = CANCELLED.set(cancelled)
        with ThreadPoolExecutor(self.slots, "mclogit", CANCELLED.set, (cancelled,)) as pool:
            try:
                return list(dask.threaded.get(graph.tasks, graph.keys, pool=pool, chunksize=1))
            finally:
                cancelled.set()  # or after an interrupt or an error, the pool would wait for the running tasks
                CANCELLED.reset(token)


class LocalCollection:
    """Items in this process's memory."""

    def __init__(self, items: list[Any], threads: Threads, ledger: Ledger | None = None) -> None:
        self.items, self.threads, self.ledger = items, threads, ledger or Ledger()

    streamed = False

    def __len__(self) -> int:
        return len(self.items)

    def reduce(self, function: Summer, shared: Any, at_most: int | None = None) -> Any:
        groups = slices(len(self), min(self.threads.count, at_most or len(self)))
        self.ledger.tasks += len(groups)
        self.ledger.rounds += 1
        total, *others = self.threads.map(lambda group: function(self.items[group], shared), groups)
        while others:
            total += others.pop(0)
        return total

    def derive(self, function: Maker, shared: Any, recipes: Sequence[Recipe]) -> Collection:
        def make(group: slice) -> list[Any]:
            return [function([self.items[i] for i in recipe.inputs], shared, recipe.own) for recipe in recipes[group]]

        made = self.threads.map(make, slices(len(recipes), self.threads.count))
        return LocalCollection([item for group in made for item in group], self.threads, self.ledger)

    def gather(self) -> list[Any]:
        return self.items

    def release(self) -> None:
        self.items = []


class StreamedCollection:
    """Items that are made again for every use, unless the first use finds that they all fit in memory."""

    def __init__(self, graph: Graph, executor: LocalExecutor, keep: bool = False) -> None:
        self.graph, self.executor = graph, executor
        self.room = KEPT_SHARE * available_memory() if keep else 0
        self.held: Collection | None = None

    @property
    def streamed(self) -> bool:
        return self.held is None

    def __len__(self) -> int:
        return len(self.graph.keys)

    def reduce(self, function: Summer, shared: Any, at_most: int | None = None) -> Any:
        if self.held:
            return self.held.reduce(function, shared, at_most)
        lock, kept = threading.Lock(), {}
        total: list[Any] = []

        def add(item: Any, number: int) -> None:
            part = function([item], shared)
            # Adding as they come bounds memory, at the price of an order that may differ between runs.
            with lock:
                if total:
                    total[0] += part
                else:
                    total.append(part)
                self.room -= measure(item)
                kept[number] = item
                if self.room < 0:
                    kept.clear()

        self.executor.compute(self._extend([(add, TaskRef(key), i) for i, key in enumerate(self.graph.keys)]))
        self.executor.ledger.tasks += len(self)
        self.executor.ledger.rounds += 1
        if len(kept) == len(self):
            self.held = self.executor.hold([kept[number] for number in range(len(self))])
        return total[0]

    def derive(self, function: Maker, shared: Any, recipes: Sequence[Recipe]) -> Collection:
        if self.held:
            return self.held.derive(function, shared, recipes)
        calls = [
            (function, List(*(TaskRef(self.graph.keys[i]) for i in recipe.inputs)), *_literals(shared, recipe.own))
            for recipe in recipes
        ]
        return StreamedCollection(self._extend(calls), self.executor)

    def gather(self) -> list[Any]:
        return self.held.gather() if self.held else self.executor.compute(self.graph)

    def release(self) -> None:
        self.held = None

    def _extend(self, calls: list[tuple[Any, ...]]) -> Graph:
        name = f"mclogit-{uuid4().hex}"
        tasks = {(name, i): Task((name, i), *call) for i, call in enumerate(calls)}
        return Graph(self.graph.tasks | tasks, list(tasks))


def _literals(*values: Any) -> list[DataNode]:
    return [DataNode(None, value) for value in values]
