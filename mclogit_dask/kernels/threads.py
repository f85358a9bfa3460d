"""Running kernels, which release the GIL, on several cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from itertools import pairwise
from threading import Event

# Waking a thread takes about 50 microseconds: less work than this many array elements does not repay it.
WORTH_A_THREAD = 200_000


# Set when nobody waits for the task that runs in this context any more, as after Ctrl-C.
CANCELLED: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def stop_if_cancelled() -> None:
    """Only the main thread gets an interrupt, so long work in any other calls this now and then."""
    if (event := CANCELLED.get()) and event.is_set():
        raise CancelledError


class Threads:
    """The calling thread and `count - 1` more, which start when first needed."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count - 1, "mclogit") if count > 1 else None

    def map[Item, T](self, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """Apply `function` to at most `count` items, all at once."""
        stop_if_cancelled()
        if self._pool is None or len(items) < 2:
            return [function(item) for item in items]
        others = [self._pool.submit(copy_context().run, function, item) for item in items[1:]]
        try:
            return [function(items[0]), *(future.result() for future in others)]
        finally:
            wait(others)

    def split[T](self, function: Callable[[slice], T], length: int, work: float) -> list[T]:
        """Apply `function` to equal slices of `range(length)`; `work` counts the array elements touched."""
        return self.map(function, slices(length, self.worth(work)))

    def worth(self, work: float) -> int:
        """How many threads this much work repays."""
        return max(1, min(self.count, int(work // WORTH_A_THREAD)))

    def __enter__(self) -> Threads:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def slices(length: int, count: int) -> list[slice]:
    """`range(length)` in at most `count` nearly equal slices, and at least one."""
    count = max(1, min(count, length))
    return [slice(*ends) for ends in pairwise(length * i // count for i in range(count + 1))]


def tiles(length: int, size: int) -> list[slice]:
    """`range(length)` in slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
