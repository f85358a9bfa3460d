"""Items that live on workers, and sums over them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.task_spec import DataNode, List, TaskRef
from distributed import Future

from ..kernels.threads import slices
from .cluster_link import GraphBuilder, Link, Worker, running_threads, same
from .executor import Collection, Maker, Recipe, Summer
from .memory import Measured, measure

FAN_IN = 4


class ClusterCollection:
    """`remake` replaces an item that the scheduler cannot recompute. A sum reads `bytes_per_task` bytes a task."""

    streamed = False

    def __init__(
        self,
        link: Link,
        futures: list[Future],
        bytes_per_task: float,
        remake: Callable[[int], Future] | None = None,
        movable: bool = True,
    ) -> None:
        self.link, self.futures, self._bytes_per_task, self._remake, self._movable = (
            link,
            futures,
            bytes_per_task,
            remake,
            movable,
        )
        self._placed_for: dict[str, Worker] = {}
        self._homes: dict[str, list[int]] = {}
        self._sizes: list[int] = []

    def __len__(self) -> int:
        return len(self.futures)

    def reduce(self, function: Summer, shared: Any, at_most: int | None = None) -> Any:
        return self.link.with_retries(partial(self._round, function, shared, at_most), self.repair)

    def derive(self, function: Maker, shared: Any, recipes: Sequence[Recipe]) -> Collection:
        def make(chosen: Sequence[Recipe]) -> list[Future]:
            builder = GraphBuilder()
            argument = builder.add("send", same, DataNode(None, shared))
            made = [
                builder.add("block", function, self._inputs(recipe.inputs), argument, DataNode(None, recipe.own))
                for recipe in chosen
            ]
            return self.link.start(builder, made)

        def remake(number: int) -> Future:
            self.repair()
            return make([recipes[number]])[0]

        return ClusterCollection(self.link, make(recipes), self._bytes_per_task, self._remake and remake)

    def gather(self) -> list[Any]:
        return self.link.with_retries(lambda: self.link.gather(self.futures), self.repair)

    def release(self) -> None:
        self.futures = []

    def repair(self) -> None:
        """Bring back, after a loss, the items that the scheduler has given up."""
        self._placed_for = {}
        for number, (future, holders) in enumerate(zip(self.futures, self.link.holders(self.futures), strict=True)):
            if self._remake and not holders:  # its status may still say "finished"
                self.futures[number] = self._remake(number)
            elif future.cancelled():
                raise RuntimeError(
                    "Part of the input was lost, and Dask cannot recompute it because it was scattered or "
                    "cancelled. Scatter it again, or pass data that is read from files."
                )
        self.link.retry(self.futures)

    def _inputs(self, numbers: Sequence[int]) -> List:
        return List(*(self.futures[number] for number in numbers))

    def _round(self, function: Summer, shared: Any, at_most: int | None) -> Any:
        link, builder, workers = self.link, GraphBuilder(), self.link.workers()
        if self._needs_placing(workers):
            self._place(workers)
        turns = {}
        for worker, numbers in self._homes.items():
            # A task's inputs must all be in memory at once, so what may have been spilled goes in turns.
            bites = int(sum(self._sizes[number] for number in numbers) / self._bytes_per_task) + 1
            count = max(bites, min(workers[worker].threads, at_most or len(numbers)))
            turns[worker] = [numbers[turn] for turn in slices(len(numbers), count)]

        (sent,) = link.send([shared])
        # As a task's result it reaches each worker once, but a literal saves a trip through the scheduler.
        once = isinstance(sent, DataNode) and any(len(own) > 1 for own in turns.values())
        argument = builder.add("send", same, sent, near=next(iter(turns))) if once else sent
        sums = []
        for worker, own in turns.items():
            parts = [builder.add("map", _begin, function, self._inputs(turn), argument, near=worker) for turn in own]
            sums.append(_add_up(builder, [(part, worker) for part in parts], moves=False))
        (total,) = link.gather(link.start(builder, [_add_up(builder, sums, moves=True)[0]]))
        link.ledger.tasks += len(builder.tasks)
        link.ledger.rounds += 1
        link.ledger.bytes_moved += (len(turns) - 1) * measure(shared) + total.moved
        return total.value

    def _needs_placing(self, workers: dict[str, Worker]) -> bool:
        """Whether a worker has come, gone or resumed since the items were placed."""
        if workers.keys() != self._placed_for.keys():
            return True
        return any(worker.running and not self._placed_for[address].running for address, worker in workers.items())

    def _place(self, workers: dict[str, Worker]) -> None:
        """Choose which worker sums which items: where they are, except to even out the load.

        A paused worker gets no items, but keeps its own. Most pauses end once it has spilled, and moving them would
        only fill the other workers. Until then, Dask runs its tasks elsewhere.
        """
        self.link.wait(self.futures)
        self._sizes = self.link.sizes(self.futures)
        threads = running_threads(workers)
        share = sum(self._sizes) / sum(threads.values())
        spare = {worker: share * count for worker, count in threads.items()}
        homes: dict[str, list[int]] = defaultdict(list)
        homeless = []
        for number, (holders, size) in enumerate(zip(self.link.holders(self.futures), self._sizes, strict=True)):
            holder = max(sorted(spare.keys() & holders), key=spare.__getitem__, default=None)
            if holder and (holder not in homes or spare[holder] >= size / 2 or not self._movable):
                homes[holder].append(number)
                spare[holder] -= size
            elif not holder and (paused_holders := workers.keys() & holders):
                homes[min(paused_holders)].append(number)
            else:
                homeless.append(number)
        builder, moves = GraphBuilder(), []
        for number in homeless:
            worker = max(spare, key=spare.__getitem__)
            homes[worker].append(number)
            spare[worker] -= self._sizes[number]
            # Under a new key, or Dask would drop the second copy and fetch it again in every round.
            moves.append(builder.add("move", same, self.futures[number], near=worker))
            self.link.ledger.bytes_moved += self._sizes[number]
        moved = self.link.start(builder, moves)
        self.link.wait(moved)
        for number, future in zip(homeless, moved, strict=True):
            self.futures[number] = future
        self._placed_for, self._homes = workers, dict(homes)


@dataclass
class _Sum(Measured):
    value: Any
    moved: int = 0  # bytes, between workers


def _add_up(builder: GraphBuilder, parts: list[tuple[TaskRef, str]], moves: bool) -> tuple[TaskRef, str]:
    """A tree of additions over (sum, worker) pairs, so that no machine takes in many sums at once."""
    while len(parts) > 1:
        groups = [zip(*parts[first : first + FAN_IN], strict=True) for first in range(0, len(parts), FAN_IN)]
        parts = [(builder.add("add", _add, List(*sums), moves, near=at[0]), at[0]) for sums, at in groups]
    return parts[0]


def _begin(function: Summer, items: list[Any], shared: Any) -> _Sum:
    return _Sum(function(items, shared))


def _add(parts: list[_Sum], moves: bool) -> _Sum:
    total = copy.deepcopy(parts[0])  # a task may run again, so its inputs must stay as they are
    for part in parts[1:]:
        total.value += part.value
        total.moved += part.moved + moves * measure(part.value)
    return total
