"""Collective operations among the members of a team, who are threads of one process or of several.

All are built from one exchange: a member makes an offer to a *host*, which is another member. The host waits for
everyone's offer, and gives each a reply. Hosts take turns, so that they share the work and the traffic.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..kernels.threads import slices

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A long array is summed in pieces by several hosts. Smaller pieces would cost more in messages than in bytes.
PIECE_BYTES = 500_000
# Nanoseconds, for plans: an exchange however small, and each byte that a member sends or receives.
THREAD_EXCHANGE_COST = 1e5
WORKER_EXCHANGE_COST = 1.5e6
WORKER_BYTE_COST = 4


class Member(NamedTuple):
    process: int
    thread: int


class Ticket(NamedTuple):
    """Names one offer and its reply."""

    group: str
    exchange: int  # How many the group has had before.
    host: int  # This and the sender are ranks in the group.
    sender: int


class Mailbox:
    """Values by key, each put once and taken once, in either order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: dict[Hashable, Future[Any]] = {}
        self._failure: BaseException | None = None

    def slot(self, key: Hashable) -> Future[Any]:
        with self._lock:
            if self._failure:
                raise self._failure
            if key not in self._slots:
                self._slots[key] = Future()
            return self._slots[key]

    def put(self, key: Hashable, value: object) -> None:
        with suppress(InvalidStateError):  # It was closed just now.
            self.slot(key).set_result(value)

    def take(self, key: Hashable) -> Any:
        value = self.slot(key).result()
        self.discard(key)
        return value

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._slots.pop(key, None)

    def close(self, failure: BaseException) -> None:
        """Raise `failure` in whoever waits, now or later."""
        with self._lock:
            self._failure = self._failure or failure
            slots = list(self._slots.values())
            self._slots.clear()
        for slot in slots:
            with suppress(InvalidStateError):
                slot.set_exception(self._failure)


class Post:
    """One process's offers and replies. A subclass carries those that are for other processes."""

    def __init__(self) -> None:
        self.offers = Mailbox()
        self.replies = Mailbox()
        self.n_exchanges = 0  # In which the first thread of this process has taken part.

    def send(self, ticket: Ticket, offer: object, process: int) -> None:
        """Get the offer to its host, and the reply into `replies` here."""
        self.offers.put(ticket, offer)

    def close(self, failure: BaseException) -> None:
        self.offers.close(failure)
        self.replies.close(failure)


class Peers:
    """One member's view of a group. All members make the same calls in the same order, and each call waits for all.

    Between threads nothing is copied, so nobody may change a value that it has offered or been given.
    """

    def __init__(self, name: str, members: Sequence[Member], me: Member, post: Post) -> None:
        self.rank = members.index(me)
        self.size = len(members)
        self._name = name
        self._members = members
        self._post = post
        self._n_exchanges = 0
        neighbours = [member for member in members if member.process == me.process]
        self.is_remote = len(neighbours) < len(members)
        self.share_in_process = len(neighbours) / len(members)
        self._is_counted = me.thread == 0 and len(members) > 1

        # Threads combine their arrays before any leaves the process, so that traffic does not grow with their number.
        self._within: Peers | None = None
        self._across: Peers | None = None
        if self.is_remote and len(neighbours) > 1:
            self._within = Peers(f"{name} within {me.process}", neighbours, me, post)
            self._within._is_counted = False
            if me.thread == 0:
                self._across = Peers(f"{name} across", [member for member in members if member.thread == 0], me, post)

    def cost(self, n_exchanges: int, n_bytes: float) -> float:
        """About how many nanoseconds it takes to `reduce` so many arrays, of so many bytes in all."""
        if self.is_remote:
            return n_exchanges * WORKER_EXCHANGE_COST + 4 * n_bytes * WORKER_BYTE_COST
        return n_exchanges * THREAD_EXCHANGE_COST * (self.size > 1)

    def reduce(self, values: np.ndarray, combine: Combine = np.add) -> np.ndarray:
        """Everyone's values combined, in a fixed order, as a new array that is the same for all.

        `combine` may mix values along any axis but the last.
        """
        if self._within:
            return self._reduce_in_two_stages(values, combine)
        pieces = slices(values.shape[-1], min(self.size, values.nbytes // PIECE_BYTES))
        first_host = self._n_exchanges
        offers = {(first_host + i) % self.size: values[..., piece] for i, piece in enumerate(pieces)}
        replies = self._exchange(offers, lambda parts: [reduce(combine, parts)] * self.size)
        return np.concatenate(replies, axis=-1)

    def _reduce_in_two_stages(self, values: np.ndarray, combine: Combine) -> np.ndarray:
        def with_other_processes(parts: list[np.ndarray]) -> list[np.ndarray]:
            assert self._across
            return [self._across.reduce(reduce(combine, parts), combine)] * len(parts)

        assert self._within
        return self._within.meet(values, with_other_processes, host=0).copy()

    def gather[T](self, value: T) -> list[T]:
        """Everyone's value, by rank."""
        return self.meet(value, lambda values: [values] * self.size)

    def swap[T](self, values: Sequence[T]) -> list[T]:
        """Give each member its value of these. Returns what each gave this one."""
        received: list[T] = []

        def keep(offers: list[T]) -> list[None]:
            received.extend(offers)
            return [None] * self.size

        self._exchange(dict(enumerate(values)), keep)
        return received

    def meet[T, Reply](self, offer: T, decide: Callable[[list[T]], Sequence[Reply]], host: int | None = None) -> Reply:
        """One member calls its `decide` with everyone's offer. That gives each its reply."""
        host = self._n_exchanges % self.size if host is None else host
        (reply,) = self._exchange({host: offer}, decide)
        return reply

    def _exchange[T, Reply](self, offers: dict[int, T], decide: Callable[[list[T]], Sequence[Reply]]) -> list[Reply]:
        """Make an offer to each of some hosts, which are the same for all members. Returns their replies."""
        post = self._post
        number = self._n_exchanges
        self._n_exchanges += 1
        if self._is_counted:
            post.n_exchanges += 1
        tickets = [Ticket(self._name, number, host, self.rank) for host in offers]
        for ticket in tickets:
            post.send(ticket, offers[ticket.host], self._members[ticket.host].process)
        if self.rank in offers:
            guests = [Ticket(self._name, number, self.rank, sender) for sender in range(self.size)]
            replies = decide([post.offers.take(guest) for guest in guests])
            for guest, reply in zip(guests, replies, strict=True):
                post.replies.put(guest, reply)
        return [post.replies.take(ticket) for ticket in tickets]
