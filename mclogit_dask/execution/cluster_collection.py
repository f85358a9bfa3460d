"""Items that live on workers, and sums over them."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, List
from distributed import Future

from ..kernels.threads import slices
from .cluster_link import Link
from .executor import Collection, Maker, Recipe, Summer
from .graph_builder import GraphBuilder, identity
from .memory import measure
from .placement import Placement, Workers, place
from .retries import restart_killed_tasks
from .shipping import lasting_node
from .tree_sum import PartialSum, SumTask, add_in_tree, fan_in_for, sum_items


class ClusterCollection[Item](Collection[Item]):
    """Items on a cluster's workers, with one future for each.

    Parameters
    ----------
    bytes_per_task
        A task of a sum reads about this many bytes at most, since all its inputs must be in memory at once.
    remake
        Given the position of a lost item, makes it again. None if the scheduler can recompute the items itself.
    movable
        Whether items may move between workers to even out the load.
    """

    streamed = False

    def __init__(
        self,
        link: Link,
        futures: list[Future],
        bytes_per_task: float,
        remake: Callable[[int], Future] | None = None,
        movable: bool = True,
    ) -> None:
        self.link = link
        self.futures = futures
        self._bytes_per_task = bytes_per_task
        self._remake = remake
        self._movable = movable
        self._placement: Placement | None = None

    def __len__(self) -> int:
        return len(self.futures)

    def reduce[Shared, Total](
        self, function: Summer[Item, Shared, Total], shared: Shared, at_most: int | None = None
    ) -> Total:
        return self.link.with_retries(lambda: self._reduce_once(function, shared, at_most), self.repair)

    def derive[Shared, Result](
        self, function: Maker[Item, Shared, Any, Result], shared: Shared, recipes: Sequence[Recipe]
    ) -> Collection[Result]:
        def start(chosen: Sequence[Recipe]) -> list[Future]:
            builder = GraphBuilder()
            shared_argument = builder.add("send", identity, lasting_node(self.link.client, None, shared))
            tasks = []
            for recipe in chosen:
                inputs = self._inputs(recipe.inputs)
                tasks.append(builder.add("block", function, inputs, shared_argument, DataNode(None, recipe.own)))
            return self.link.start(builder, tasks)

        def remake(position: int) -> Future:
            self.repair()
            (future,) = start([recipes[position]])
            return future

        # The scheduler can recompute the new items only if it can recompute these.
        return ClusterCollection(self.link, start(recipes), self._bytes_per_task, remake if self._remake else None)

    def gather(self) -> list[Item]:
        return self.link.with_retries(lambda: self.link.gather(self.futures), self.repair)

    def count_bytes(self) -> int:
        """The size of all the items, once they exist."""

        def add_up() -> int:
            self.link.wait(self.futures)
            return sum(self.link.sizes(self.futures))

        return self.link.with_retries(add_up, self.repair)

    def release(self) -> None:
        self.futures = []

    def repair(self) -> None:
        """Bring back, after a loss, the items that the scheduler has given up."""
        self._placement = None
        for position, holders in enumerate(self.link.holders(self.futures)):
            # A lost item's status may still say "finished", so ask whether any worker holds it.
            if self._remake and not holders:
                self.futures[position] = self._remake(position)
            elif self.futures[position].cancelled():
                raise RuntimeError(
                    "Part of the input was lost, and Dask cannot recompute it because it was scattered or "
                    "cancelled. Scatter it again, or pass data that is read from files."
                )
        restart_killed_tasks(self.link.client, self.futures)

    def _inputs(self, positions: Sequence[int]) -> List:
        """A task argument that stands for the list of these items."""
        return List(*(self.futures[position] for position in positions))

    def _reduce_once[Shared, Total](
        self, function: Summer[Item, Shared, Total], shared: Shared, at_most: int | None
    ) -> Total:
        """One round: each worker sums its own items, and then the workers' sums are added."""
        groups_by_worker = self._group_items(at_most)
        builder = GraphBuilder()
        shared_argument = self._send_shared(builder, shared, groups_by_worker)
        fan_in = fan_in_for(measure(shared), self._bytes_per_task)  # A gradient is as large as its coefficients.

        worker_sums = []
        for worker, groups in groups_by_worker.items():
            group_sums = []
            for group in groups:
                task = builder.add("map", sum_items, function, self._inputs(group), shared_argument, near=worker)
                group_sums.append(SumTask(task, worker))
            worker_sums.append(add_in_tree(builder, group_sums, fan_in, across_workers=False))
        root = add_in_tree(builder, worker_sums, fan_in, across_workers=True)
        futures = self.link.start(builder, [root.task])
        total: PartialSum[Total] = self.link.gather(futures)[0]

        ledger = self.link.ledger
        ledger.tasks += len(builder.tasks)
        ledger.rounds += 1
        further_copies = len(groups_by_worker) - 1  # The link has counted the first copy of `shared`.
        ledger.bytes_moved += further_copies * measure(shared) + total.bytes_moved
        return total.value

    def _group_items(self, at_most: int | None) -> dict[str, list[list[int]]]:
        """For each worker, the positions of its items, in one group for each task.

        There is a group for each thread, up to `at_most`, and there are more if a group would not fit in memory.
        """
        workers = self.link.workers()
        if self._placement is None or not self._placement.suits(workers):
            self._placement = self._place_items(workers)
        groups_by_worker = {}
        for worker, positions in self._placement.items_by_worker.items():
            n_bytes = sum(self._placement.item_bytes[position] for position in positions)
            groups_for_memory = int(n_bytes / self._bytes_per_task) + 1
            groups_for_threads = min(workers[worker].threads, at_most or len(positions))
            n_groups = max(groups_for_memory, groups_for_threads)
            groups_by_worker[worker] = [positions[group] for group in slices(len(positions), n_groups)]
        return groups_by_worker

    def _send_shared(
        self, builder: GraphBuilder, shared: object, groups_by_worker: dict[str, list[list[int]]]
    ) -> object:
        """A task argument that stands for `shared`, and takes it to each worker only once."""
        (argument,) = self.link.as_arguments([shared])
        one_task_each = all(len(groups) <= 1 for groups in groups_by_worker.values())
        if one_task_each or not isinstance(argument, DataNode):
            return argument
        # A literal would travel with every task. As a task's result, it costs one more trip through the scheduler.
        first_worker = next(iter(groups_by_worker))
        return builder.add("send", identity, argument, near=first_worker)

    def _place_items(self, workers: Workers) -> Placement:
        """Choose a worker for each item, and move the items that are elsewhere."""
        self.link.wait(self.futures)
        item_bytes = self.link.sizes(self.futures)
        placement = place(item_bytes, self.link.holders(self.futures), workers, even_out=self._movable)

        builder = GraphBuilder()
        moves = []
        for position, worker in placement.destinations.items():
            # Under a new key, or Dask would drop the second copy and fetch it again in every round.
            moves.append(builder.add("move", identity, self.futures[position], near=worker))
            self.link.ledger.bytes_moved += item_bytes[position]
        moved = self.link.start(builder, moves)
        self.link.wait(moved)
        for position, future in zip(placement.destinations, moved, strict=True):
            self.futures[position] = future
        return placement
