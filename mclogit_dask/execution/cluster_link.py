"""Talking to a Dask cluster: sending data and graphs, waiting with an end, and outlasting lost workers."""

import asyncio
import concurrent.futures
import operator
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import uuid4

import dask.config
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, LocalCluster

from .cluster_probe import require_package
from .executor import Annotations, Ledger
from .memory import measure

T = TypeVar("T")

MOST_ATTEMPTS = 6
LARGEST_LITERAL = 4e6  # bytes; more than this is scattered rather than put in a graph
LOOK_UP_EVERY = 1.0  # seconds of waiting


class WorkerLost(ConnectionError):
    """A step failed through no fault of its own, and may be tried again."""


@dataclass(frozen=True)
class Worker:
    threads: int
    memory_limit: int | None  # bytes
    running: bool  # A worker that is paused or retiring keeps its data, but takes no more data or tasks.


def running_threads(workers: dict[str, Worker]) -> dict[str, int]:
    """The threads of each running worker. While none is running, those of all, since a pause usually ends."""
    running = {address: worker.threads for address, worker in workers.items() if worker.running}
    return running or {address: worker.threads for address, worker in workers.items()}


class GraphBuilder:
    """A graph. No other fit or round shares the keys that are added to it."""

    def __init__(self, tasks: dict[Key, Any] | None = None, annotations: Annotations | None = None) -> None:
        self.token = uuid4().hex
        self.tasks = tasks or {}
        self.annotations = annotations or {}

    def add(self, name: str, function: Callable[..., Any], *arguments: Any, near: str | None = None) -> TaskRef:
        key = self._key(name)
        self.tasks[key] = Task(key, function, *arguments)
        if near:
            # A place is only a wish: a task pinned to a worker would wait for ever once that worker is gone.
            self._annotate(key, workers=[near], allow_other_workers=True)
        return TaskRef(key)

    def queue(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """A task that waits for any free worker, wherever its inputs are.

        Dask schedules a task in that way if it has data of its own, so the function is fused into it as data.
        """
        key = self._key(name)
        self._annotate(key, priority=-len(self.tasks))
        own_data = DataNode(self._key("function"), function)
        call = Task(key, operator.call, own_data.ref(), *arguments)
        self.tasks[key] = Task.fuse(own_data, call)
        return TaskRef(key)

    def graph(self) -> HighLevelGraph:
        layer = MaterializedLayer(self.tasks, {name: values.get for name, values in self.annotations.items()})
        return HighLevelGraph({self.token: layer}, {self.token: set()})

    def _annotate(self, key: Key, **annotations: object) -> None:
        for name, value in annotations.items():
            self.annotations.setdefault(name, {})[key] = value

    def _key(self, name: str) -> tuple[str, int]:
        return f"mclogit-{name}-{self.token}", len(self.tasks)


class Link:
    """One fit's use of a client. It raises `WorkerLost` for a lost worker, and a task's own error as it is."""

    def __init__(self, client: Client) -> None:
        self.client, self.ledger = client, Ledger()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._demand: Future | None = None
        # Going past the scheduler halves the copying, but only local workers are sure to be reachable.
        self._direct = isinstance(client.cluster, LocalCluster) or None

    def close(self) -> None:
        """Release all our keys. Cancelling them instead would spread to whatever depends on them."""
        if not all(future.done() for future in self._futures):
            # The scheduler ignores a release that overtakes its graph. It takes graphs in order, and
            # answers at once one that has a missing input, so that answer means that it knows all our keys.
            with suppress(ConnectionError, TimeoutError):
                builder = GraphBuilder()
                last = builder.add("end", same, TaskRef(f"mclogit-nothing-{builder.token}"))
                self.start(builder, [last])[0].exception(timeout=30)
        for future in list(self._futures) if self.client.status == "running" else ():
            future.release()

    def with_retries(self, attempt: Callable[[], T], recover: Callable[[], None] = lambda: None) -> T:
        """Repeat `attempt` while it fails because a worker was lost."""
        for failures in range(MOST_ATTEMPTS):
            try:
                if failures:
                    time.sleep(0.1 * failures)  # for the scheduler's news to arrive
                    self.workers(need_running=True)
                    recover()
                return attempt()
            except WorkerLost as error:
                last = error
        raise RuntimeError(
            f"Workers were lost {MOST_ATTEMPTS} times on the same step. Their logs say why; "
            "if they ran out of memory, give them more, or use smaller chunks."
        ) from last

    def workers(self, need_running: bool = False) -> dict[str, Worker]:
        """The workers by address, once there is one. With `need_running`, once there is one that takes data."""
        patience = parse_timedelta(dask.config.get("mclogit.worker-wait", "5 minutes"))
        deadline = time.monotonic() + patience
        while True:
            with self._talking():
                workers = self._list_workers()
                if any(worker.running or not need_running for worker in workers.values()):
                    require_package(self.client, workers)
                    return workers
                self._ask_for_a_worker()
            if time.monotonic() > deadline:
                raise _no_workers(patience, paused=bool(workers))
            time.sleep(0.1)

    def _list_workers(self) -> dict[str, Worker]:
        # Not `scheduler_info`, which hides a broken connection by returning an earlier and shorter answer.
        scheduler: Any = self.client.scheduler
        workers = self.client.sync(scheduler.identity, n_workers=-1)["workers"]
        return {
            address: Worker(worker["nthreads"], worker["memory_limit"], worker["status"] == "running")
            for address, worker in workers.items()
        }

    def _ask_for_a_worker(self) -> None:
        """An adaptive cluster starts a worker only for a task, and keeps its last one while that holds a result."""
        if self._demand is None:
            # A built-in function, since nobody has checked that the new worker has this package.
            self._demand = self.client.submit(int, key=f"mclogit-demand-{uuid4().hex}")
            self._futures.add(self._demand)

    def holders(self, futures: list[Future]) -> list[list[str]]:
        with self._talking():
            holders = self.client.who_has([future for future in futures if not future.cancelled()])
            return [holders.get(future.key, []) for future in futures]

    def sizes(self, futures: list[Future]) -> list[int]:
        with self._talking():
            sizes = self.client.nbytes([future.key for future in futures], summary=False)
            return [sizes[future.key] for future in futures]

    def scatter(self, value: Any, worker: str | None = None) -> Future:
        key = f"mclogit-data-{uuid4().hex}"
        with self._talking():
            future = self.client.scatter({key: value}, workers=worker and [worker], direct=self._direct)[key]
        self._futures.add(future)
        self.ledger.bytes_moved += measure(value)
        return future

    def send(self, values: list[Any]) -> list[Any]:
        """Task arguments that stand for `values`."""
        if (size := measure(values)) > LARGEST_LITERAL:
            return [self.scatter(value) for value in values]
        self.ledger.bytes_moved += size
        return [DataNode(None, value) for value in values]

    def start(self, builder: GraphBuilder, wanted: list[TaskRef]) -> list[Future]:
        if not wanted:
            return []
        with self._talking():
            futures = self.client.get(builder.graph(), [task.key for task in wanted], sync=False)
        self._futures.update(futures)
        return futures

    def retry(self, futures: list[Future]) -> None:
        """Start again those that the scheduler gave up because workers died under them."""
        failed = [future for future in futures if future.status == "error"]
        if killed := [future for future in failed if isinstance(future.exception(), KilledWorker)]:
            # Having retried them, the client trips over any failed input that it has no future for.
            with self._talking(), suppress(KeyError):
                self.client.retry(killed)

    def finished(self, futures: list[Future]) -> list[Future]:
        """Those that are done, after a short wait for the first."""
        try:
            futures[0].exception(timeout=LOOK_UP_EVERY)
        except TimeoutError:
            self.workers()
        return [future for future in futures if future.done()]

    def wait(self, futures: list[Future]) -> None:
        for future in futures:
            while not future.done():
                self.finished([future])
            _raise_failure(future)

    def gather(self, futures: list[Future]) -> list[Any]:
        self.wait(futures)
        with self._talking():
            gathering = self.client.gather(futures, direct=self._direct, asynchronous=True)
            # Not the blocking call, which would wait for ever if the last worker were lost just now.
            tornado_loop: Any = self.client.loop
            pending = asyncio.run_coroutine_threadsafe(gathering, tornado_loop.asyncio_loop)
            while not concurrent.futures.wait([pending], LOOK_UP_EVERY).done:
                self.workers()
            results = pending.result()
        self.ledger.bytes_moved += measure(results)
        return results

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if self.client.status != "running":
            raise ConnectionError(
                "The connection to the scheduler is closed. Connect a new Client and fit again; "
                "a fit with checkpoint= resumes where it stopped."
            )
        try:
            yield
        except (OSError, KeyError, CancelledError, KilledWorker) as error:  # KeyError: a key or worker is gone
            raise WorkerLost(f"Part of the cluster did not answer: {error!r}") from error


def _no_workers(seconds: float, paused: bool) -> RuntimeError:
    if paused:
        fault = f"Every worker has been paused for {seconds:.0f} s, usually for lack of memory. Give them more"
    else:
        fault = f"The cluster has had no workers for {seconds:.0f} s. Start some"
    return RuntimeError(f"{fault}, or wait longer with dask.config.set({{'mclogit.worker-wait': '1 hour'}}).")


def _raise_failure(future: Future) -> None:
    if future.cancelled():
        raise WorkerLost(f"An input of {future.key} is gone.")
    if future.status == "error":
        try:
            future.result()
        except KilledWorker as error:
            raise WorkerLost(str(error)) from error


def same(value: T) -> T:
    return value
