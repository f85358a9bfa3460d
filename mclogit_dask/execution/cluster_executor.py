"""Running on a Dask cluster.

Tasks keep no state, so whatever a lost worker held is recomputed by the scheduler or sent again from here.
`retries.py` says when and how often. The members of a team do keep state, and `cluster_team.py` replaces them all.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

from dask.task_spec import TaskRef
from distributed import Client, Future

from ..kernels.threads import Threads
from .cluster_collection import ClusterCollection
from .cluster_link import Link
from .cluster_team import run_teams
from .executor import Collection, Graph, Inputs, Maker
from .graph_builder import GraphBuilder
from .placement import UNSTATED_LIMIT, hosts_of, running_threads
from .task_queue import TaskQueue
from .team import Host, Teamwork

# A task's inputs may take this share of a worker's memory limit, and working arrays as much again.
# Dask starts to spill at 0.6.
MEMORY_SHARE = 0.3
# The items that one task of a sum reads may take this share of its working memory.
SUM_INPUT_SHARE = 0.25


class ClusterExecutor:
    """An `Executor` on a client's workers. Entering it waits for a worker, and leaving it releases the fit's data."""

    remote = True

    def __init__(self, client: Client, threads: Threads) -> None:
        self.link = Link(client)
        self.threads = threads
        self.ledger = self.link.ledger

    def __enter__(self) -> Self:
        try:
            workers = self.link.with_retries(self.link.workers)
        except BaseException:
            self.link.close()  # An adaptive cluster would go on starting a worker for this fit.
            raise
        limits = {address: worker.memory_limit or UNSTATED_LIMIT for address, worker in workers.items()}
        limits_per_thread = [limits[address] / worker.threads for address, worker in workers.items()]
        self.room = MEMORY_SHARE * min(limits.values())
        self.scratch = MEMORY_SHARE * min(limits_per_thread)
        self._bytes_per_task = SUM_INPUT_SHARE * self.scratch
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    @property
    def slots(self) -> int:
        workers = self.link.with_retries(self.link.workers)
        return sum(running_threads(workers).values())

    @property
    def hosts(self) -> list[Host]:
        return list(hosts_of(self.link.with_retries(self.link.workers)).values())

    def run_team(self, work: Teamwork, collection: Collection[Any]) -> None:
        assert isinstance(collection, ClusterCollection)
        run_teams(work, collection)

    def hold[Item](self, items: list[Item]) -> ClusterCollection[Item]:
        """Give each thread an equal run of consecutive items. They stay here too, to be sent again after a loss."""
        futures: list[Future] = []

        def send(position: int, addresses: list[str]) -> Future:
            thread = position * len(addresses) // len(items)
            return self.link.scatter(items[position], addresses[thread])

        def send_the_rest() -> None:
            addresses = self._thread_addresses()
            for position in range(len(futures), len(items)):
                futures.append(send(position, addresses))

        def send_again(position: int) -> Future:
            return send(position, self._thread_addresses())

        self.link.with_retries(send_the_rest)
        return ClusterCollection(self.link, futures, self._bytes_per_task, remake=send_again)

    def _thread_addresses(self) -> list[str]:
        """The address of each worker that takes data, once for each of its threads."""
        threads = running_threads(self.link.workers(need_running=True))
        return [address for address, count in threads.items() for _ in range(count)]

    def read(self, graph: Graph, keep: bool) -> Collection[Any]:
        """The items are kept whatever `keep` says, since workers spill what does not fit in their memory."""
        builder = GraphBuilder(graph.tasks, graph.annotations)
        futures = self.link.start(builder, [TaskRef(key) for key in graph.keys])
        return ClusterCollection(self.link, futures, self._bytes_per_task, movable=False)

    def run[Item, Shared, Own, Result](
        self,
        function: Maker[Item, Shared, Own, Result],
        collection: Collection[Item],
        shared: Shared,
        own_arguments: Sequence[Own],
        deliver: Callable[[Result], None],
        inputs: Inputs = None,
    ) -> None:
        assert isinstance(collection, ClusterCollection)
        held = self.hold([shared])
        queue = TaskQueue(function, collection, held, own_arguments, inputs)
        item_bytes = collection.count_bytes()
        shared_bytes = held.count_bytes()
        queue.run(deliver, self.slots)

        # One copy of everything was on the cluster already. Every other worker fetched what its tasks read.
        n_workers = min(len(own_arguments), len(self.link.with_retries(self.link.workers)))
        item_copies = n_workers - 1 if inputs is None else (n_workers - 1) / n_workers
        self.ledger.bytes_moved += int((n_workers - 1) * shared_bytes + item_copies * item_bytes)
        self.ledger.tasks += len(own_arguments)
        self.ledger.rounds += 1
