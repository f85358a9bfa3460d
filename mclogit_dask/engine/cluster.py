"""Running on a Dask cluster.

Tasks keep no state, so whatever a lost worker held is recomputed by the scheduler or sent again from here.
"""

import copy
import time
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

import dask.config
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, LocalCluster, wait

from ..kernels.threads import Threads, slices
from .cluster_probe import require_package
from .executor import Graph, Ledger, Maker, Recipe, Shards, Summer
from .memory import Measured, measure

T = TypeVar("T")

LOSSES = (CancelledError, KilledWorker)
MOST_ATTEMPTS = 10
LARGEST_LITERAL = 4e6  # larger arguments are scattered rather than put in the graph
FAN_IN = 4
TASKS_IN_FLIGHT = 3  # per thread: enough to hide the round trip, few enough for new workers to get a share


class ClusterExecutor:
    remote = True

    def __init__(self, client: Client, threads: Threads) -> None:
        self.client, self.threads, self.ledger = client, threads, Ledger()
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        # Going past the scheduler halves the copying, but only local workers are sure to be reachable.
        self._direct = isinstance(client.cluster, LocalCluster) or None

    def __enter__(self) -> "ClusterExecutor":
        self.workers()
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [(worker["memory_limit"] or 16e9, worker["nthreads"]) for worker in workers] or [(16e9, 1)]
        self.room = 0.3 * min(limit for limit, _ in limits)
        self.scratch = 0.3 * min(limit / threads for limit, threads in limits)
        return self

    def __exit__(self, *_: object) -> None:
        # Only keys that we made: cancelling one of the user's would destroy their persisted data.
        if self.client.status == "running":
            self.client.cancel(list(self._futures))

    @property
    def slots(self) -> int:
        return sum(self.workers().values())

    def workers(self) -> dict[str, int]:
        """Each worker's threads, once there is a worker."""
        patience = parse_timedelta(dask.config.get("mclogit.worker-wait", "5 minutes"))
        deadline = time.monotonic() + patience
        while not (workers := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"The cluster has had no workers for {patience:.0f} s. Start some, or wait longer with "
                    "dask.config.set({'mclogit.worker-wait': '1 hour'})."
                )
            time.sleep(0.1)
        require_package(self.client, workers)
        return workers

    def hold(self, items: list[Any]) -> Shards:
        def send(number: int) -> Future:
            workers = [address for address, threads in self.workers().items() for _ in range(threads)]
            return self.scatter(items[number], workers[number * len(workers) // len(items)])

        return ClusterShards(self, [self.persevere(partial(send, i)) for i in range(len(items))], send)

    def read(self, graph: Graph, keep: bool) -> Shards:
        futures = self.client.get(graph.tasks, graph.keys, sync=False)
        self._futures.update(futures)
        return ClusterShards(self, futures, None, balanced=False)

    def run(
        self, function: Maker, shards: Any, shared: Any, jobs: Sequence[Any], deliver: Callable[[Any], None]
    ) -> None:
        waiting, common = deque(jobs), self.hold([shared])
        running: dict[Future, tuple[Any, str]] = {}
        used = set()

        def advance() -> None:
            workers = self.workers()
            load = Counter(address for _, address in running.values())
            chosen = []
            while len(chosen) < len(waiting):
                address = min(workers, key=lambda address: load[address] / workers[address])
                # Near the end, a queue on one worker would leave the others idle.
                depth = TASKS_IN_FLIGHT if len(waiting) - len(chosen) > 2 * sum(workers.values()) else 1
                if load[address] >= depth * workers[address]:
                    break
                load[address] += 1
                chosen.append((waiting[len(chosen)], address))
            inputs = List(*shards.futures), common.futures[0]  # type: ignore[attr-defined]
            futures = self.submit("task", [((function, *inputs, self.send(job)), at) for job, at in chosen])
            for future, job_and_address in zip(futures, chosen, strict=True):
                running[future] = job_and_address
                used.add(job_and_address[1])
                waiting.popleft()
            done = list(self.wait(list(running), "FIRST_COMPLETED"))
            for future, result in zip(done, self.client.gather(done, direct=self._direct), strict=True):
                del running[future]
                self.ledger.tasks += 1
                self.ledger.bytes_moved += measure(result)
                deliver(result)

        def recover() -> None:
            for future in [future for future in running if future.status in ("cancelled", "error")]:
                waiting.appendleft(running.pop(future)[0])
            shards.repair()
            common.repair()  # type: ignore[attr-defined]

        self.ledger.rounds += 1
        while waiting or running:
            self.persevere(advance, recover)
        self.ledger.bytes_moved += (len(used) - 1) * (sum(shards.sizes()) + measure(shared))

    def persevere(self, attempt: Callable[[], T], recover: Callable[[], None] = lambda: None) -> T:
        """Repeat `attempt` while it fails because a worker was lost."""
        for failures in range(MOST_ATTEMPTS):
            try:
                if failures:
                    time.sleep(0.05 * failures)  # for the scheduler's news to arrive
                    recover()
                return attempt()
            except (*LOSSES, OSError) as error:
                if self.client.status != "running" or isinstance(error, FileNotFoundError | PermissionError):
                    raise
                last = error
        raise RuntimeError(
            f"Workers were lost {MOST_ATTEMPTS} times on the same step. Their logs say why; "
            "if they ran out of memory, give them more, or use smaller chunks."
        ) from last

    def scatter(self, value: Any, worker: str | None = None) -> Future:
        key = f"mclogit-data-{uuid4().hex}"
        future = self.client.scatter({key: value}, workers=worker and [worker], direct=self._direct)[key]
        self._futures.add(future)
        self.ledger.bytes_moved += measure(value)
        return future

    def send(self, value: Any) -> Any:
        """A task argument that stands for `value`."""
        if measure(value) > LARGEST_LITERAL:
            return self.scatter(value)
        self.ledger.bytes_moved += measure(value)
        return DataNode(None, value)

    def submit(self, name: str, calls: list[tuple[tuple[Any, ...], str | None]]) -> list[Future]:
        plan = _Plan()
        return self.start(plan, [plan.add(name, *call, near=worker) for call, worker in calls])

    def start(self, plan: "_Plan", wanted: list[TaskRef]) -> list[Future]:
        if not wanted:
            return []
        # Placement is a wish: a task pinned to a worker would wait for ever once that worker is gone.
        layer = MaterializedLayer(plan.tasks, annotations={"workers": plan.places.get, "allow_other_workers": True})
        graph = HighLevelGraph({plan.token: layer}, {plan.token: set()})
        futures = self.client.get(graph, [task.key for task in wanted], sync=False)
        self._futures.update(futures)
        return futures

    def wait(self, futures: list[Future], return_when: str = "ALL_COMPLETED") -> set[Future]:
        while True:
            with suppress(TimeoutError):
                return wait(futures, timeout=2, return_when=return_when).done
            self.workers()

    def results(self, futures: list[Future]) -> list[Any]:
        self.wait(futures)
        return self.client.gather(futures, direct=self._direct)


class _Plan:
    """A small graph whose keys no other fit or round shares."""

    def __init__(self) -> None:
        self.token = uuid4().hex
        self.tasks: dict[Any, Any] = {}
        self.places: dict[Any, list[str]] = {}

    def add(self, name: str, function: Callable[..., Any], *arguments: Any, near: str | None = None) -> TaskRef:
        key = (f"mclogit-{name}-{self.token}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        if near:
            self.places[key] = [near]
        return TaskRef(key)


class ClusterShards:
    """Items on the workers. `remake` replaces one that the scheduler cannot recompute."""

    streamed = False

    def __init__(
        self,
        executor: ClusterExecutor,
        futures: list[Future],
        remake: Callable[[int], Future] | None,
        balanced: bool = True,
    ) -> None:
        self.executor, self.futures, self._remake, self._balanced = executor, futures, remake, balanced
        self._placed_for: dict[str, int] = {}
        self._homes: dict[str, list[int]] = {}
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self.futures)

    def reduce(self, function: Summer, shared: Any, at_most: int | None = None) -> Any:
        executor = self.executor

        def one_round() -> _Sum:
            workers, plan = executor.workers(), _Plan()
            homes = self._place(workers)
            argument = plan.add("send", _same, executor.send(shared), near=next(iter(homes)))
            sums = []
            for worker, numbers in homes.items():
                # A task's inputs must all be in memory at once, so what may have been spilled goes in turns.
                turns = int(4 * sum(self._sizes[i] for i in numbers) / executor.scratch) + 1
                groups = slices(len(numbers), max(min(workers[worker], at_most or len(numbers)), turns))
                inputs = (List(*(self.futures[i] for i in numbers[group])) for group in groups)
                parts = [plan.add("map", _begin, function, items, argument, near=worker) for items in inputs]
                sums.append(_add_up(plan, [(part, worker) for part in parts], moves=False))
            (total,) = executor.results(executor.start(plan, [_add_up(plan, sums, moves=True)[0]]))
            executor.ledger.tasks += len(plan.tasks)
            executor.ledger.rounds += 1
            executor.ledger.bytes_moved += (len(homes) - 1) * measure(shared) + total.moved + measure(total.value)
            return total

        return executor.persevere(one_round, self.repair).value

    def derive(self, function: Maker, shared: Any, recipes: Sequence[Recipe]) -> Shards:
        executor = self.executor

        def make(chosen: Sequence[Recipe]) -> list[Future]:
            plan = _Plan()
            argument = plan.add("send", _same, DataNode(None, shared))
            inputs = (List(*(self.futures[i] for i in recipe.inputs)) for recipe in chosen)
            made = [
                plan.add("block", function, items, argument, DataNode(None, recipe.own))
                for items, recipe in zip(inputs, chosen, strict=True)
            ]
            return executor.start(plan, made)

        def remake(number: int) -> Future:
            self.repair()
            return make([recipes[number]])[0]

        futures = executor.persevere(partial(make, recipes), self.repair)
        return ClusterShards(executor, futures, self._remake and remake)

    def gather(self) -> list[Any]:
        items = self.executor.persevere(lambda: self.executor.results(self.futures), self.repair)
        self.executor.ledger.bytes_moved += measure(items)
        return items

    def release(self) -> None:
        self.futures = []

    def sizes(self) -> list[int]:
        keys = [future.key for future in self.futures]
        sizes = self.executor.client.nbytes(keys, summary=False)
        return [sizes.get(key, 0) for key in keys]

    def repair(self) -> None:
        self._placed_for = {}
        for number, future in enumerate(self.futures):
            if future.status == "error" and isinstance(future.exception(), KilledWorker):
                future.retry()
            elif future.status == "cancelled":
                if self._remake is None:
                    raise RuntimeError(
                        "Part of the input was lost with a worker, and Dask cannot recompute it because it was "
                        "scattered. Scatter it again, or pass data that is read from files."
                    )
                self.futures[number] = self._remake(number)

    def _place(self, workers: dict[str, int]) -> dict[str, list[int]]:
        """Which worker sums which items: where they are, except to even out the load."""
        if workers == self._placed_for:
            return self._homes
        executor = self.executor
        executor.wait(self.futures)
        for future in self.futures:
            if future.status == "error":
                future.result()
        holders, self._sizes = executor.client.who_has(self.futures), self.sizes()
        share = sum(self._sizes) / sum(workers.values())
        spare = {worker: share * threads for worker, threads in workers.items()}
        homes, homeless = defaultdict(list), []
        for number, (future, size) in enumerate(zip(self.futures, self._sizes, strict=True)):
            holder = max((worker for worker in holders[future.key] if worker in spare), key=spare.__getitem__, default=None)
            if holder and (spare[holder] >= size / 2 or not self._balanced):
                homes[holder].append(number)
                spare[holder] -= size
            else:
                homeless.append(number)
        moves = []
        for number in homeless:
            worker = max(spare, key=spare.__getitem__)
            homes[worker].append(number)
            spare[worker] -= self._sizes[number]
            moves.append(((_same, self.futures[number]), worker))
            executor.ledger.bytes_moved += self._sizes[number]
        # Under a new key, or Dask would drop the second copy and fetch it again in every round.
        for number, future in zip(homeless, executor.submit("block", moves), strict=True):  # type: ignore[arg-type]
            self.futures[number] = future
        self._placed_for, self._homes = workers, dict(homes)
        return self._homes


@dataclass
class _Sum(Measured):
    value: Any
    moved: int = 0


def _add_up(plan: _Plan, parts: list[tuple[TaskRef, str]], moves: bool) -> tuple[TaskRef, str]:
    """A tree of additions, so that no machine takes in many sums at once."""
    while len(parts) > 1:
        groups = [parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN)]
        parts = [
            (plan.add("add", _add, List(*(part for part, _ in group)), moves, near=group[0][1]), group[0][1])
            for group in groups
        ]
    return parts[0]


def _same(value: T) -> T:
    return value


def _begin(function: Summer, items: list[Any], shared: Any) -> _Sum:
    return _Sum(function(items, shared))


def _add(parts: list[_Sum], moves: bool) -> _Sum:
    total = copy.deepcopy(parts[0])  # a task may run again, so its inputs must stay as they are
    for part in parts[1:]:
        total.value += part.value
        total.moved += part.moved + moves * measure(part.value)
    return total
