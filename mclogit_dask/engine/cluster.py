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
from .cluster_link import Link, Plan
from .cluster_shards import ClusterShards
from .executor import Graph, Maker, Shards

# Of a worker's memory limit, for a task's inputs and again for working arrays. Dask starts to spill at 0.6.
MEMORY_SHARE = 0.3
UNSTATED_LIMIT = 16e9


class ClusterExecutor:
    remote = True

    def __init__(self, client: Client, threads: Threads) -> None:
        self.link, self.threads = Link(client), threads
        self.ledger = self.link.ledger

    def __enter__(self) -> "ClusterExecutor":
        self.link.persevere(self.link.workers)
        workers = self.link.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [(worker["memory_limit"] or UNSTATED_LIMIT, worker["nthreads"]) for worker in workers]
        self.room = MEMORY_SHARE * min((limit for limit, _ in limits), default=UNSTATED_LIMIT)
        self.scratch = MEMORY_SHARE * min((limit / threads for limit, threads in limits), default=UNSTATED_LIMIT)
        self._shards = partial(ClusterShards, self.link, bite=self.scratch / 4)
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    @property
    def slots(self) -> int:
        return sum(self.link.persevere(self.link.workers).values())

    def hold(self, items: list[Any]) -> ClusterShards:
        def send(number: int) -> Future:
            threads = [worker for worker, count in self.link.workers().items() for _ in range(count)]
            return self.link.scatter(items[number], threads[number * len(threads) // len(items)])

        return self._shards([self.link.persevere(partial(send, i)) for i in range(len(items))], remake=send)

    def read(self, graph: Graph, keep: bool) -> Shards:
        futures = self.link.start(Plan(graph.tasks), [TaskRef(key) for key in graph.keys])
        return self._shards(futures, movable=False)

    def run(
        self, function: Maker, shards: Shards, shared: Any, jobs: Sequence[Any], deliver: Callable[[Any], None]
    ) -> None:
        """All jobs are queued at once: while any waits, Dask keeps each worker's copy of the inputs."""
        assert isinstance(shards, ClusterShards)
        link, common, window = self.link, self.hold([shared]), 16 * self.slots
        waiting = list(jobs)
        running: dict[Future, Any] = {}

        def advance() -> None:
            if waiting:
                plan, inputs = Plan(), (List(*shards.futures), common.futures[0])
                tasks = [plan.queue("task", function, *inputs, job) for job in link.send(waiting)]
                running.update(zip(link.start(plan, tasks), waiting, strict=True))
                waiting.clear()
            while not (done := link.finished(list(islice(running, window)))):
                pass
            for future, result in zip(done, link.gather(done), strict=True):
                del running[future]
                deliver(result)

        def recover() -> None:
            for future in [future for future in running if future.status in ("cancelled", "error")]:
                waiting.append(running.pop(future))
            shards.repair()
            common.repair()

        while waiting or running:
            link.persevere(advance, recover)
        copies = min(len(jobs), len(link.persevere(link.workers))) - 1
        sizes = link.persevere(lambda: link.sizes(shards.futures + common.futures), recover)
        self.ledger.bytes_moved += copies * sum(sizes)
        self.ledger.tasks += len(jobs)
        self.ledger.rounds += 1
