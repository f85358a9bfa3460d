"""Running on this process's cores."""

import math
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from dask.task_spec import Task
from dask.typing import Key

from ..kernels.threads import Threads, slices
from .executor import Collection, Graph, Inputs, Ledger, Maker, Recipe, Summer
from .local_scheduler import compute_locally
from .peers import Post
from .streamed import StreamedCollection
from .team import Host, Seat, Teamwork

# The bytes of working memory that all the threads may use together.
LOCAL_SCRATCH = 2e9


class LocalExecutor:
    """An `Executor` on this process's threads."""

    remote = False

    def __init__(self, threads: Threads) -> None:
        self.threads = threads
        self.ledger = Ledger()

    @property
    def slots(self) -> int:
        return self.threads.count

    @property
    def room(self) -> float:
        return math.inf  # Tasks share this process's data, and need no copy of it.

    @property
    def scratch(self) -> float:
        return LOCAL_SCRATCH / self.slots

    @property
    def hosts(self) -> list[Host]:
        return [Host(self.threads.count, math.inf)]

    def run_team(self, work: Teamwork, collection: Collection[Any]) -> None:
        grid = work.choose_grid(self.hosts)
        assert grid is not None
        work.begin(grid, self.hosts)
        jobs = work.assign(0).prepare(collection.gather())
        post = Post()
        lock = threading.Lock()

        def report(message: object) -> None:
            with lock:
                work.receive(message)

        def serve(rank: int) -> None:
            try:
                jobs[rank](Seat.of(grid, rank, post, report, is_recalled=lambda: False))
            except BaseException as failure:  # Ctrl-C too: the others would wait for this member for ever.
                post.close(failure)
                raise

        self.threads.map(serve, range(grid.size))
        self.ledger.tasks += grid.size
        self.ledger.rounds += post.n_exchanges

    def hold[Item](self, items: list[Item]) -> Collection[Item]:
        return LocalCollection(items, self.threads, self.ledger)

    def read(self, graph: Graph, keep: bool) -> Collection[Any]:
        return StreamedCollection(graph, self, keep)

    def run[Item, Shared, Own, Result](
        self,
        function: Maker[Item, Shared, Own, Result],
        collection: Collection[Item],
        shared: Shared,
        own_arguments: Sequence[Own],
        deliver: Callable[[Result], None],
        inputs: Inputs = None,
    ) -> None:
        items = collection.gather()
        self.ledger.tasks += len(own_arguments)
        self.ledger.rounds += 1
        waiting = enumerate(own_arguments)
        lock = threading.Lock()

        def run_next() -> None:
            # Taking the argument only now keeps the given order, whichever task Dask starts first.
            with lock:
                number, own = next(waiting)
            own_items = items if inputs is None else [items[position] for position in inputs[number]]
            result = function(own_items, shared, own)
            with lock:
                deliver(result)

        if len(own_arguments) == 1:
            run_next()
            return
        keys: list[Key] = [(f"mclogit-task-{uuid4().hex}", 0) for _ in own_arguments]
        graph = Graph({key: Task(key, run_next) for key in keys}, keys)
        compute_locally(graph, self.slots)


class LocalCollection[Item](Collection[Item]):
    """Items in this process's memory."""

    streamed = False

    def __init__(self, items: list[Item], threads: Threads, ledger: Ledger | None = None) -> None:
        self.items = items
        self.threads = threads
        self.ledger = ledger or Ledger()

    def __len__(self) -> int:
        return len(self.items)

    def reduce[Shared, Total](
        self, function: Summer[Item, Shared, Total], shared: Shared, at_most: int | None = None
    ) -> Total:
        n_groups = min(self.threads.count, at_most or len(self))
        groups = slices(len(self), n_groups)
        self.ledger.tasks += len(groups)
        self.ledger.rounds += 1
        sums = self.threads.map(lambda group: function(self.items[group], shared), groups)
        total = sums.pop(0)
        while sums:
            total = operator.iadd(total, sums.pop(0))  # Popping frees each sum as soon as it has been added.
        return total

    def derive[Shared, Result](
        self, function: Maker[Item, Shared, Any, Result], shared: Shared, recipes: Sequence[Recipe]
    ) -> Collection[Result]:
        def make_item(recipe: Recipe) -> Result:
            inputs = [self.items[position] for position in recipe.inputs]
            return function(inputs, shared, recipe.own)

        def make_group(group: slice) -> list[Result]:
            return [make_item(recipe) for recipe in recipes[group]]

        groups = self.threads.map(make_group, slices(len(recipes), self.threads.count))
        new_items = [item for group in groups for item in group]
        return LocalCollection(new_items, self.threads, self.ledger)

    def gather(self) -> list[Item]:
        return self.items

    def release(self) -> None:
        self.items = []
