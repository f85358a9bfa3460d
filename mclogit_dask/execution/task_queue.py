"""Independent tasks on a cluster, each of which reads some or all of a collection."""

from collections.abc import Callable, Sequence
from itertools import islice

from dask.task_spec import List
from distributed import Future

from .cluster_collection import ClusterCollection
from .executor import Inputs, Maker
from .graph_builder import GraphBuilder

# Tasks finish roughly in order, so only the oldest are watched: this many for each of the cluster's threads.
WATCHED_PER_SLOT = 16


class TaskQueue[Item, Shared, Own, Result]:
    """The calls `function(items, shared, own)` that have not been delivered yet. `shared` has a single item.

    All tasks are queued at once: while any waits, Dask keeps each worker's copy of the inputs.
    """

    def __init__(
        self,
        function: Maker[Item, Shared, Own, Result],
        items: ClusterCollection[Item],
        shared: ClusterCollection[Shared],
        own_arguments: Sequence[Own],
        inputs: Inputs,
    ) -> None:
        self._link = items.link
        self._function = function
        self._items = items
        self._shared = shared
        self._own_arguments = own_arguments
        self._inputs = inputs
        self._unsent = list(range(len(own_arguments)))  # Tasks go by their numbers.
        self._sent: dict[Future, int] = {}

    def run(self, deliver: Callable[[Result], None], slots: int) -> None:
        """Run every task on a cluster with this many threads, and deliver each result once."""

        def advance() -> None:
            if self._unsent:
                self._send()
            finished = self._wait_for_some(WATCHED_PER_SLOT * slots)
            for future, result in zip(finished, self._link.gather(finished), strict=True):
                del self._sent[future]
                deliver(result)

        # Each advance has its own count of attempts, so a long fit outlives any number of separate losses.
        while self._unsent or self._sent:
            self._link.with_retries(advance, self._repair)

    def _send(self) -> None:
        builder = GraphBuilder()
        (shared,) = self._shared.futures
        own_arguments = self._link.as_arguments([self._own_arguments[number] for number in self._unsent])
        tasks = [
            builder.queue("task", self._function, self._items_of(number), shared, own)
            for number, own in zip(self._unsent, own_arguments, strict=True)
        ]
        futures = self._link.start(builder, tasks)
        self._sent.update(zip(futures, self._unsent, strict=True))
        self._unsent.clear()

    def _items_of(self, task: int) -> List:
        futures = self._items.futures
        return List(*(futures if self._inputs is None else [futures[position] for position in self._inputs[task]]))

    def _wait_for_some(self, n_watched: int) -> list[Future]:
        """Those of the oldest tasks that are done, once there is one."""
        oldest = list(islice(self._sent, n_watched))
        while True:
            finished = self._link.finished(oldest)
            if finished:
                return finished

    def _repair(self) -> None:
        """After a loss, bring back the inputs, and mark the tasks that failed to be sent again."""
        failed = [future for future in self._sent if future.status in ("cancelled", "error")]
        for future in failed:
            self._unsent.append(self._sent.pop(future))
        self._items.repair()
        self._shared.repair()
