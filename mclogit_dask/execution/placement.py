"""Choosing which worker keeps and sums which items of a collection."""

from dataclasses import dataclass

from .team import Host

# The bytes that a worker is taken to have if it states no limit.
UNSTATED_LIMIT = 16e9


@dataclass(frozen=True)
class Worker:
    threads: int
    memory_limit: int | None  # In bytes.
    running: bool  # A worker that is paused or retiring keeps its data, but takes no more data or tasks.


Workers = dict[str, Worker]  # By address.


@dataclass(frozen=True)
class Placement:
    """Where the items of a collection belong. Items are given by their positions, and workers by their addresses."""

    workers: Workers  # As they were when the choice was made.
    item_bytes: list[int]
    items_by_worker: dict[str, list[int]]
    destinations: dict[int, str]  # For each item that had to move, its new worker.

    def suits(self, workers: Workers) -> bool:
        """Whether no worker has come, gone or resumed since the choice was made."""
        if workers.keys() != self.workers.keys():
            return False
        was_paused = [address for address, worker in self.workers.items() if not worker.running]
        return not any(workers[address].running for address in was_paused)


def running_threads(workers: Workers) -> dict[str, int]:
    """The threads of each running worker. While none is running, those of all, since a pause usually ends."""
    running = {address: worker.threads for address, worker in workers.items() if worker.running}
    return running or {address: worker.threads for address, worker in workers.items()}


def hosts_of(workers: Workers) -> dict[str, Host]:
    """The workers that a team may use, the largest first."""
    hosts = {
        address: Host(threads, workers[address].memory_limit or UNSTATED_LIMIT)
        for address, threads in running_threads(workers).items()
    }
    return dict(sorted(hosts.items(), key=lambda item: item[1], reverse=True))


def place(item_bytes: list[int], item_holders: list[list[str]], workers: Workers, even_out: bool) -> Placement:
    """Leave each item with a worker that holds it, except to give every thread about as many bytes.

    Without `even_out`, an item moves only if none of the workers holds it.

    A paused worker gets no items, but keeps its own. Most pauses end once it has spilled, and moving them would
    only fill the other workers. Until then, Dask runs its tasks elsewhere.
    """
    threads = running_threads(workers)
    bytes_per_thread = sum(item_bytes) / sum(threads.values())
    spare_bytes = {address: bytes_per_thread * count for address, count in threads.items()}
    items_by_worker: dict[str, list[int]] = {}

    def emptiest(addresses: list[str]) -> str:
        return max(addresses, key=lambda address: spare_bytes[address])

    to_move = []
    for item, (size, holders) in enumerate(zip(item_bytes, item_holders, strict=True)):
        running_holders = sorted(address for address in holders if address in threads)
        paused_holders = [address for address in holders if address in workers and address not in threads]
        if running_holders:
            holder = emptiest(running_holders)
            is_full = holder in items_by_worker and spare_bytes[holder] < size / 2
            if is_full and even_out:
                to_move.append(item)
            else:
                items_by_worker.setdefault(holder, []).append(item)
                spare_bytes[holder] -= size
        elif paused_holders:
            items_by_worker.setdefault(min(paused_holders), []).append(item)
        else:
            to_move.append(item)

    destinations = {}
    for item in to_move:
        destination = emptiest(list(threads))
        destinations[item] = destination
        items_by_worker.setdefault(destination, []).append(item)
        spare_bytes[destination] -= item_bytes[item]
    return Placement(workers, item_bytes, items_by_worker, destinations)
