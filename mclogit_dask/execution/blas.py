"""Limiting BLAS's threads, so that they are as they were once the last of several overlapping fits has ended.

threadpoolctl alone restores what it found, which for the second fit is the first one's limit. Some builds of BLAS
have one limit for the process and others one for each thread; the steps here are right for both.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: dict[int, list[int]] = {}  # Those in force, for each thread that has any, with the innermost last.
_original_counts: list[int] = []  # For each library, from before the first of those limits.


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """A context in which BLAS uses this many threads."""
    _push_limit(count)
    try:
        yield
    finally:
        _pop_limit()


def _push_limit(count: int) -> None:
    with _lock:
        if not _limits:
            _original_counts[:] = [library.num_threads for library in _blas().lib_controllers]
        _limits.setdefault(threading.get_ident(), []).append(count)
        _limit_all(count)


def _pop_limit() -> None:
    """End this thread's innermost limit, and go back to its outer one, the other threads' or none."""
    with _lock:
        own_limits = _limits[threading.get_ident()]
        own_limits.pop()
        if own_limits:
            _limit_all(own_limits[-1])
            return
        del _limits[threading.get_ident()]
        _set_counts(_original_counts)
        if _limits:
            # The other fits still need their limit. Set from a new thread, it cannot stick to this one.
            lowest = min(limits[-1] for limits in _limits.values())
            setter = threading.Thread(target=_limit_all, args=[lowest])
            setter.start()
            setter.join()


def _limit_all(count: int) -> None:
    _set_counts([count] * len(_original_counts))


def _set_counts(counts: list[int]) -> None:
    # Once a thread has set OpenBLAS's limit, threadpoolctl ignores other threads until that one leaves a `limit`
    # block. This block limits no library, so it does nothing else.
    with _blas().select(user_api=[]).limit():
        for library, count in zip(_blas().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
