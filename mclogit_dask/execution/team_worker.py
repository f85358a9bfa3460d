"""A worker's part in a team: its members' threads, their messages to other workers, and their reports.

Messages go over the connections that Dask's workers already have, and so with the cluster's own security.
A part lasts as long as the worker knows the task that opened it. So whatever releases a fit's keys also stops its team.
"""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dask.typing import Key
from distributed import Worker, get_worker
from distributed.protocol.serialize import ToPickle

from ..kernels.threads import CANCELLED
from .memory import Measured, measure
from .peers import Post, Ticket
from .retries import WorkerLost
from .team import Assignment, Grid, Seat

logger = logging.getLogger(__name__)

EXTENSION = "mclogit-teams"
HANDLER = "mclogit_offer"
NEWS_BYTES = 1e8  # Further reports wait for the next news, so that the driver never holds many at once.
WATCH_SECONDS = 0.2  # Between two looks at whether the task that opened a part is still known.


@dataclass(frozen=True)
class Roster:
    """Who is in a team."""

    team: str  # A name that no other has.
    grid: Grid
    addresses: list[str]  # By process.


@dataclass
class News(Measured):
    """What has happened in one part since the driver last asked."""

    reports: list[Any] = field(default_factory=list)
    failure: BaseException | None = None
    has_ended: bool = False
    bytes_moved: int = 0  # This and the next count from the start.
    n_exchanges: int = 0


def open_part(roster: Roster, process: int, assignment: Assignment, items: list[Any]) -> None:
    """A task. The members wait for `start_part`, since the other workers may not be ready for their messages."""
    worker = get_worker()
    part = _Part(worker, roster, process)
    part.jobs.extend(assignment.prepare(items))
    opening = _open(worker, part, worker.get_current_task())
    asyncio.run_coroutine_threadsafe(opening, part.loop).result()


def start_part(team: str, dask_worker: Worker) -> None:
    _find(dask_worker, team).start()


def recall_part(team: str, dask_worker: Worker) -> None:
    _find(dask_worker, team).recalled.set()


def await_news(team: str, seconds: float) -> News:
    """A task. While it waits, the scheduler sees that the worker is busy."""
    return _find(get_worker(), team).news(seconds)


def latest_news(team: str, dask_worker: Worker) -> News:
    """For a worker that runs no tasks at present."""
    return _find(dask_worker, team).news(0)


def _find(worker: Worker, team: str) -> _Part:
    parts = worker.extensions.get(EXTENSION)
    if parts is None or team not in parts.by_team:
        raise WorkerLost(f"The worker {worker.address} has left its team.")
    return parts.by_team[team]


async def _open(worker: Worker, part: _Part, key: Key) -> None:
    if EXTENSION not in worker.extensions:
        worker.extensions[EXTENSION] = _Parts(worker)
    worker.extensions[EXTENSION].add(part, key)


class _Parts:
    """Those of one worker. All its methods run in the worker's event loop."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.by_team: dict[str, _Part] = {}
        worker.handlers[HANDLER] = self.answer

    def add(self, part: _Part, key: Key) -> None:
        self.by_team[part.roster.team] = part
        part.in_background(self._watch(part, key))

    async def _watch(self, part: _Part, key: Key) -> None:
        try:
            while key in self.worker.state.tasks and not part.cancelled.is_set():
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            del self.by_team[part.roster.team]
            part.disband()

    async def answer(self, team: str, ticket: list[Any], offer: object) -> dict[str, object]:
        """Hand another worker's offer to its host here, and wait for the reply."""
        key = Ticket(*ticket)
        try:
            part = _find(self.worker, team)
            part.offers.put(key, offer)
            reply = await asyncio.wrap_future(part.replies.slot(key))
        except WorkerLost:
            return {}  # An error would fill the log with what the driver already knows.
        part.replies.discard(key)
        return {"reply": ToPickle(reply)}

    def close(self) -> None:
        """Dask calls this when the worker closes."""
        for part in self.by_team.values():
            part.disband()


class _Part(Post):
    def __init__(self, worker: Worker, roster: Roster, process: int) -> None:
        super().__init__()
        self.worker = worker
        tornado_loop: Any = worker.loop  # Its declared type lacks `asyncio_loop`.
        self.loop: asyncio.AbstractEventLoop = tornado_loop.asyncio_loop
        self.roster = roster
        self.process = process
        self.jobs: list[Callable[[Seat], None]] = []
        self.recalled = threading.Event()
        self.cancelled = threading.Event()
        self._events: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._n_ended = 0
        self._bytes_moved = 0
        self._background: set[asyncio.Task[None]] = set()  # The loop itself keeps only weak references.

    def in_background(self, work: Coroutine[None, None, None]) -> None:
        task = self.loop.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def start(self) -> None:
        grid = self.roster.grid
        for rank in grid.ranks_in(self.process):
            seat = Seat.of(grid, rank, self, self._report, self.recalled.is_set)
            threading.Thread(target=self._serve, args=(self.jobs.pop(0), seat), name="mclogit", daemon=True).start()

    def disband(self) -> None:
        self.cancelled.set()
        self.jobs.clear()
        failure = WorkerLost("The team was disbanded.")
        self.close(failure)
        self._events.put(News(failure=failure))

    def _serve(self, job: Callable[[Seat], None], seat: Seat) -> None:
        CANCELLED.set(self.cancelled)
        try:
            job(seat)
        except CancelledError:
            return
        except BaseException as failure:
            # The others wait until the driver disbands the team, so that it hears of the cause and not of its effects.
            if not isinstance(failure, WorkerLost):
                logger.exception("A member of a team failed.")
            # Its traceback would keep the member's arrays until the next collection of garbage.
            self._events.put(News(failure=failure.with_traceback(None)))
        else:
            self._events.put(News(has_ended=True))

    def _report(self, report: object) -> None:
        self._events.put(News([report]))

    def news(self, seconds: float) -> News:
        """Wait this long at most for something to happen."""
        news = News()
        with suppress(queue.Empty):
            event = self._events.get(timeout=seconds)
            while True:
                news.reports += event.reports
                news.failure = news.failure or event.failure
                self._n_ended += event.has_ended
                if measure(news.reports) >= NEWS_BYTES:
                    break
                event = self._events.get_nowait()
        news.has_ended = self._n_ended == self.roster.grid.threads
        news.bytes_moved = self._bytes_moved
        news.n_exchanges = self.n_exchanges
        return news

    def send(self, ticket: Ticket, offer: object, process: int) -> None:
        if process == self.process:
            super().send(ticket, offer, process)
        else:
            self.loop.call_soon_threadsafe(lambda: self.in_background(self._carry(ticket, offer, process)))

    async def _carry(self, ticket: Ticket, offer: object, process: int) -> None:
        address = self.roster.addresses[process]
        try:
            call = getattr(self.worker.rpc(address), HANDLER)
            answer = await call(team=self.roster.team, ticket=list(ticket), offer=ToPickle(offer))
            if "reply" not in answer:
                raise WorkerLost("It has left the team.")
            self._bytes_moved += measure(offer) + measure(answer["reply"])
            self.replies.put(ticket, answer["reply"])
        except OSError as error:
            self._events.put(News(failure=WorkerLost(f"The worker {address} did not answer: {error!r}")))
        except Exception as error:
            self._events.put(News(failure=error))
