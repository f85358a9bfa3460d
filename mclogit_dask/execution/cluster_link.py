"""Talking to a Dask cluster: listing its workers, sending data and graphs, and waiting without hanging."""

import asyncio
import concurrent.futures
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from dask.task_spec import DataNode, TaskRef
from distributed import Client, Future, LocalCluster

from .cluster_probe import require_package
from .executor import Ledger
from .graph_builder import GraphBuilder, identity
from .memory import measure
from .placement import Worker, Workers
from .retries import (
    detecting_losses,
    no_workers_error,
    raise_if_failed,
    restart_if_stranded,
    retry_after_losses,
    worker_wait_seconds,
)

LARGEST_LITERAL_BYTES = 4e6  # More than this is scattered rather than put in a graph.
CHECK_WORKERS_SECONDS = 1.0  # While a fit waits for a result, it checks this often that there still are workers.
POLL_SECONDS = 0.1  # While a fit waits for a worker, it asks the scheduler this often.


class Link:
    """One fit's use of a client. It raises `WorkerLost` for a lost worker, and a task's own error as it is."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.ledger = Ledger()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()  # All that this fit has made.
        self._worker_request: Future | None = None
        # Going past the scheduler halves the copying, but only local workers are sure to be reachable.
        # None leaves the choice to the client.
        self._direct = True if isinstance(client.cluster, LocalCluster) else None

    def close(self) -> None:
        """Release all our keys. Cancelling them instead would spread to whatever depends on them."""
        if not all(future.done() for future in self._futures):
            # The scheduler ignores a release that overtakes its graph.
            self._wait_until_graphs_arrive()
        if self.client.status == "running":
            for future in list(self._futures):
                future.release()

    def _wait_until_graphs_arrive(self) -> None:
        """Return once the scheduler knows all our keys.

        It takes graphs in order, and answers at once one that has a missing input. So we send such a graph.
        """
        builder = GraphBuilder()
        missing_input = TaskRef(f"mclogit-nothing-{builder.token}")
        last_task = builder.add("end", identity, missing_input)
        with suppress(ConnectionError, TimeoutError):
            (answer,) = self.start(builder, [last_task])
            answer.exception(timeout=30)

    def with_retries[T](self, attempt: Callable[[], T], repair: Callable[[], None] | None = None) -> T:
        """The result of `attempt`. After a loss, wait for a running worker, `repair` the inputs and try again."""

        def recover() -> None:
            self.workers(need_running=True)
            if repair is not None:
                repair()

        return retry_after_losses(attempt, recover)

    def workers(self, need_running: bool = False) -> Workers:
        """The workers, once there is one. With `need_running`, once there is one that takes data."""
        wait_seconds = worker_wait_seconds()
        deadline = time.monotonic() + wait_seconds
        while True:
            with detecting_losses(self.client):
                workers = self._list_workers()
                any_running = any(worker.running for worker in workers.values())
                if any_running or (workers and not need_running):
                    require_package(self.client, workers)
                    return workers
                self._ask_for_a_worker()
            if time.monotonic() > deadline:
                raise no_workers_error(wait_seconds, all_paused=bool(workers))
            time.sleep(POLL_SECONDS)

    def _list_workers(self) -> Workers:
        # Not `scheduler_info`, which hides a broken connection by returning an earlier and shorter answer.
        scheduler: Any = self.client.scheduler  # A proxy, on which any attribute is a remote call.
        descriptions = self.client.sync(scheduler.identity, n_workers=-1)["workers"]
        return {
            address: Worker(worker["nthreads"], worker["memory_limit"], running=worker["status"] == "running")
            for address, worker in descriptions.items()
        }

    def _ask_for_a_worker(self) -> None:
        """An adaptive cluster starts a worker only for a task, and keeps its last one while that holds a result."""
        if self._worker_request is None:
            # A built-in function, since nobody has checked that the new worker has this package.
            self._worker_request = self.client.submit(int, key=f"mclogit-demand-{uuid4().hex}")
            self._futures.add(self._worker_request)

    def holders(self, futures: list[Future]) -> list[list[str]]:
        """For each future, the addresses of the workers that hold its result."""
        with detecting_losses(self.client):
            holders = self.client.who_has([future for future in futures if not future.cancelled()])
            return [holders.get(future.key, []) for future in futures]

    def sizes(self, futures: list[Future]) -> list[int]:
        """The bytes of each future's result."""
        with detecting_losses(self.client):
            sizes = self.client.nbytes([future.key for future in futures], summary=False)
            return [sizes[future.key] for future in futures]

    def scatter(self, value: object, worker: str | None = None) -> Future:
        """Put `value` on the given worker, or on any. The scheduler cannot restore it if that worker is lost."""
        key = f"mclogit-data-{uuid4().hex}"
        allowed_workers = [worker] if worker else None
        with detecting_losses(self.client):
            future = self.client.scatter({key: value}, workers=allowed_workers, direct=self._direct)[key]
        self._futures.add(future)
        self.ledger.bytes_moved += measure(value)
        return future

    def as_arguments(self, values: Sequence[object]) -> Sequence[Future | DataNode]:
        """Task arguments that stand for `values`: literals in the graph if they are small, else scattered data."""
        size = measure(values)
        if size > LARGEST_LITERAL_BYTES:
            return [self.scatter(value) for value in values]
        self.ledger.bytes_moved += size
        return [DataNode(None, value) for value in values]

    def start(self, builder: GraphBuilder, wanted: list[TaskRef]) -> list[Future]:
        """Submit the graph, and return at once a future for each wanted task."""
        if not wanted:
            return []
        with detecting_losses(self.client):
            futures = self.client.get(builder.graph(), [task.key for task in wanted], sync=False)
        self._futures.update(futures)
        return futures

    def finished(self, futures: list[Future]) -> list[Future]:
        """Those that are done, after a short wait for the first."""
        try:
            futures[0].exception(timeout=CHECK_WORKERS_SECONDS)
        except TimeoutError:
            self.workers()  # Raises if the cluster stays without workers.
            restart_if_stranded(self.client, futures[0])
        return [future for future in futures if future.done()]

    def wait(self, futures: list[Future]) -> None:
        """Return once all have succeeded, or raise the failure of the first that has not."""
        for future in futures:
            while not future.done():
                self.finished([future])
            raise_if_failed(future)

    def gather(self, futures: list[Future]) -> list[Any]:
        """Wait for the results, and bring them to this process."""
        self.wait(futures)
        return self.fetch(futures, self.workers)  # Which raises if the cluster stays without workers.

    def fetch(self, futures: list[Future], check: Callable[[], object]) -> list[Any]:
        """Bring finished results to this process. While that takes long, `check` may raise."""
        with detecting_losses(self.client):
            # Not the blocking call, which would wait for ever if the last worker were lost just now.
            gathering = self.client.gather(futures, direct=self._direct, asynchronous=True)
            tornado_loop: Any = self.client.loop  # Its declared type lacks `asyncio_loop`.
            pending = asyncio.run_coroutine_threadsafe(gathering, tornado_loop.asyncio_loop)
            while not concurrent.futures.wait([pending], CHECK_WORKERS_SECONDS).done:
                check()
            results = pending.result()
        self.ledger.bytes_moved += measure(results)
        return results
