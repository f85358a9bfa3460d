"""Forming teams on a cluster, following them, and forming them again when workers go or come."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

import distributed
from dask.task_spec import DataNode, List, TaskRef
from distributed import Future

from ..kernels.threads import slices
from .cluster_collection import ClusterCollection
from .cluster_link import CHECK_WORKERS_SECONDS, POLL_SECONDS
from .graph_builder import GraphBuilder
from .placement import Workers, hosts_of
from .retries import WorkerLost, detecting_losses, raise_if_failed, worker_wait_seconds
from .team import Grid, Teamwork
from .team_worker import News, Roster, await_news, latest_news, open_part, recall_part, start_part

NEWS_SECONDS = 5.0  # A task waits so long for news at most, and then lets the tasks of others have its thread.
WORTH_REFORMING = 1.25  # Times the members. A new team costs about two iterations, and sends the rows again.


def run_teams(work: Teamwork, collection: ClusterCollection[Any]) -> None:
    """Return once the work is done."""
    team: _Team | None = None

    def advance() -> None:
        nonlocal team
        team = team or _Team(work, collection)
        goes_on = False
        try:
            goes_on = team.follow() and not work.is_done
        finally:
            if not goes_on:
                team.disband()
                team = None

    # Each advance has its own count of attempts, so a long fit outlives any number of separate losses.
    while not work.is_done:
        collection.link.with_retries(advance, collection.repair)


class _Team:
    """The driver's side of one team. Releasing the tasks that opened its parts disbands it."""

    def __init__(self, work: Teamwork, collection: ClusterCollection[Any]) -> None:
        self.work = work
        self.collection = collection
        self.link = collection.link
        self.link.wait(collection.futures)
        self.roster = self._choose_roster()
        self._openings: list[Future] = []
        self._awaited: dict[str, Future] = {}  # The task that waits for each worker's news.
        self._latest = {address: News() for address in self.roster.addresses}
        self._checked_at = time.monotonic()
        self._is_recalled = False

    def follow(self) -> bool:
        """Hand reports to the work, until it has saved some progress. Returns False if the team ends before that."""
        if not self._openings:
            self._start()
        has_progressed = False
        while not has_progressed:
            busy = [address for address, news in self._latest.items() if not news.has_ended]
            if not busy:
                return False
            self._ask_for_news([address for address in busy if address not in self._awaited])
            self._wait_for_any(list(self._awaited.values()))
            for address, future in list(self._awaited.items()):
                if future.done():
                    # One at a time, since a report may hold a good part of the model.
                    has_progressed |= self._hear(address, self._fetch(self._awaited.pop(address)))
            for address in self._check_workers():
                has_progressed |= self._hear(address, self._call(latest_news, [address])[address])
        return True

    def disband(self) -> None:
        for future in [*self._openings, *self._awaited.values()]:
            future.release()
        ledger = self.link.ledger
        ledger.bytes_moved += sum(news.bytes_moved for news in self._latest.values())
        ledger.rounds += max(news.n_exchanges for news in self._latest.values())

    def _choose_roster(self) -> Roster:
        """Wait for enough workers to hold the work, as after a loss."""
        wait_seconds = worker_wait_seconds()
        deadline = time.monotonic() + wait_seconds
        while True:
            hosts = hosts_of(self.link.workers(need_running=True))
            if grid := self.work.choose_grid(list(hosts.values())):
                self.work.begin(grid, list(hosts.values())[: grid.processes])
                return Roster(uuid4().hex, grid, list(hosts)[: grid.processes])
            if time.monotonic() > deadline:
                raise RuntimeError(
                    f"For {wait_seconds:.0f} s the cluster's {len(hosts)} running workers have had too little memory "
                    "for their shards of the model. Add workers, or give them more."
                )
            time.sleep(POLL_SECONDS)

    def _start(self) -> None:
        link = self.link
        grid = self.roster.grid
        futures = self.collection.futures
        holders = link.holders(futures)
        sizes = link.sizes(futures)
        groups = _row_groups(holders, self.roster.addresses, grid)
        builder = GraphBuilder()
        tasks = []
        for process, address in enumerate(self.roster.addresses):
            positions = groups[process // grid.processes_per_group]
            items = List(*(futures[position] for position in positions))
            assignment = link.scatter(self.work.assign(process), address)
            roster = DataNode(None, self.roster)
            tasks.append(builder.pin("open", address, open_part, roster, process, assignment, items))
            link.ledger.bytes_moved += sum(
                sizes[position] for position in positions if address not in holders[position]
            )
        self._openings = self._submit(builder, tasks)
        opening_on = dict(zip(self.roster.addresses, self._openings, strict=True))
        while waiting := [future for future in self._openings if not future.done()]:
            self._wait_for_any(waiting)
            for address in self._check_workers():
                if not opening_on[address].done():
                    raise WorkerLost(f"The worker {address} paused before its team had started.")
        for future in self._openings:
            raise_if_failed(future)
        self._call(start_part, self.roster.addresses)

    def _submit(self, builder: GraphBuilder, tasks: list[TaskRef]) -> list[Future]:
        self.link.ledger.tasks += len(tasks)
        return self.link.start(builder, tasks)

    def _call[T](self, function: Callable[..., T], addresses: list[str]) -> dict[str, T]:
        """At once, however busy the workers' threads are."""
        with detecting_losses(self.link.client):
            return self.link.client.run(function, self.roster.team, workers=addresses)

    def _ask_for_news(self, addresses: list[str]) -> None:
        builder = GraphBuilder()
        tasks = [builder.pin("news", address, await_news, self.roster.team, NEWS_SECONDS) for address in addresses]
        self._awaited.update(zip(addresses, self._submit(builder, tasks), strict=True))

    def _wait_for_any(self, futures: list[Future]) -> None:
        with detecting_losses(self.link.client), suppress(TimeoutError):
            distributed.wait(futures, CHECK_WORKERS_SECONDS, return_when="FIRST_COMPLETED")

    def _fetch(self, future: Future) -> News:
        raise_if_failed(future)
        (news,) = self.link.fetch([future], self._check_workers)
        return news

    def _hear(self, address: str, news: News) -> bool:
        """Returns whether the work has saved some progress."""
        has_progressed = False
        while news.reports:
            has_progressed |= self.work.receive(news.reports.pop(0))
        self._latest[address] = news
        if news.failure:
            raise news.failure
        return has_progressed

    def _check_workers(self) -> list[str]:
        """Now and then: raise if a worker has gone, and recall the team if others have come.

        Returns the workers that run no tasks, since they are paused or retiring. Their members go on all the same.
        """
        if time.monotonic() < self._checked_at + CHECK_WORKERS_SECONDS:
            return []
        self._checked_at = time.monotonic()
        workers = self.link.workers()
        for address in self.roster.addresses:
            if address not in workers:
                raise WorkerLost(f"The worker {address} is gone.")
        if self._awaited and not self._is_recalled and self._could_grow(workers):
            self._is_recalled = True
            self._call(recall_part, self.roster.addresses)
        return [address for address in self.roster.addresses if not workers[address].running]

    def _could_grow(self, workers: Workers) -> bool:
        hosts = hosts_of(workers)
        if hosts.keys() <= set(self.roster.addresses):
            return False
        grid = self.work.choose_grid(list(hosts.values()))
        return grid is not None and grid.size >= WORTH_REFORMING * self.roster.grid.size


def _row_groups(holders: list[list[str]], addresses: list[str], grid: Grid) -> list[list[int]]:
    """The positions of each row group's items: equally many, and as far as possible those that its workers hold."""
    process_of = {address: process for process, address in enumerate(addresses)}

    def first_holder(position: int) -> int:
        return min((process_of[address] for address in holders[position] if address in process_of), default=0)

    positions = sorted(range(len(holders)), key=first_holder)
    return [sorted(positions[group]) for group in slices(len(positions), grid.row_groups)]
