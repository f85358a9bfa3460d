"""Running on a Dask cluster.

Tasks keep no state, so whatever a lost worker held is recomputed by the scheduler or sent again from here.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from dask.task_spec import List, TaskRef
from distributed import Client, Future

from ..kernels.threads import Threads
from .cluster_collection import ClusterCollection
from .cluster_link import GraphBuilder, Link, running_threads
from .executor import Collection, Graph, Maker

# Of a worker's memory limit, for a task's inputs and again for working arrays. Dask starts to spill at 0.6.
MEMORY_SHARE = 0.3
UNSTATED_LIMIT = 16e9


class ClusterExecutor:
    remote = True

    def __init__(self, client: Client, threads: Threads) -> None:
        self.link, self.threads = Link(client), threads
        self.ledger = self.link.ledger

    def __enter__(self) -> "ClusterExecutor":
        try:
            workers = self.link.with_retries(self.link.workers).values()
        except BaseException:
            self.link.close()  # An adaptive cluster would go on starting a worker for this fit.
            raise
        limits = [(worker.memory_limit or UNSTATED_LIMIT, worker.threads) for worker in workers]
        self.room = MEMORY_SHARE * min((limit for limit, _ in limits))
        self.scratch = MEMORY_SHARE * min((limit / threads for limit, threads in limits))
        self._collection = partial(ClusterCollection, self.link, bytes_per_task=self.scratch / 4)
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    @property
    def slots(self) -> int:
        return sum(running_threads(self.link.with_retries(self.link.workers)).values())

    def hold(self, items: list[Any]) -> ClusterCollection:
        futures: list[Future] = []

        def send(number: int, addresses: list[str]) -> Future:
            return self.link.scatter(items[number], addresses[number * len(addresses) // len(items)])

        def send_the_rest() -> None:
            addresses = self._thread_addresses()
            for number in range(len(futures), len(items)):
                futures.append(send(number, addresses))

        self.link.with_retries(send_the_rest)
        return self._collection(futures, remake=lambda number: send(number, self._thread_addresses()))

    def _thread_addresses(self) -> list[str]:
        """The address of each worker that takes data, once for each of its threads."""
        threads = running_threads(self.link.workers(need_running=True))
        return [address for address, count in threads.items() for _ in range(count)]

    def read(self, graph: Graph, keep: bool) -> Collection:
        futures = self.link.start(GraphBuilder(graph.tasks, graph.annotations), [TaskRef(key) for key in graph.keys])
        return self._collection(futures, movable=False)

    def run(
        self, function: Maker, collection: Collection, shared: Any, jobs: Sequence[Any], deliver: Callable[[Any], None]
    ) -> None:
        """All jobs are queued at once: while any waits, Dask keeps each worker's copy of the inputs."""
        assert isinstance(collection, ClusterCollection)
        link, common, window = self.link, self.hold([shared]), 16 * self.slots
        waiting = list(jobs)
        running: dict[Future, Any] = {}

        def advance() -> None:
            if waiting:
                builder, inputs = GraphBuilder(), (List(*collection.futures), common.futures[0])
                tasks = [builder.queue("task", function, *inputs, job) for job in link.send(waiting)]
                running.update(zip(link.start(builder, tasks), waiting, strict=True))
                waiting.clear()
            while not (done := link.finished(list(islice(running, window)))):
                pass
            for future, result in zip(done, link.gather(done), strict=True):
                del running[future]
                deliver(result)

        def recover() -> None:
            for future in [future for future in running if future.status in ("cancelled", "error")]:
                waiting.append(running.pop(future))
            collection.repair()
            common.repair()

        while waiting or running:
            link.with_retries(advance, recover)
        copies = min(len(jobs), len(link.with_retries(link.workers))) - 1
        sizes = link.with_retries(lambda: link.sizes(collection.futures + common.futures), recover)
        self.ledger.bytes_moved += copies * sum(sizes)
        self.ledger.tasks += len(jobs)
        self.ledger.rounds += 1
