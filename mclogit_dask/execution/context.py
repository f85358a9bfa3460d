"""Choosing where a call runs: the ambient Client if there is one, else this process's cores."""

from __future__ import annotations

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import joblib
import numba

from ..kernels.threads import Threads
from .blas import blas_threads
from .executor import Executor
from .local import LocalExecutor

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def execution(n_jobs: int | None, lazy_input: bool, local: bool = False) -> Iterator[Executor]:
    """An executor for one fit. Whatever it put on a cluster is removed on the way out."""
    with ExitStack() as stack:
        client = None if local else ambient_client()
        if _inside_worker():
            from distributed import worker_client

            # This fit is itself a task, as in a grid search, so input that is in memory is fitted right here.
            # Lazy input needs other tasks, and waiting for them without `worker_client` would deadlock.
            needs_cluster = lazy_input and client is not None
            client = stack.enter_context(worker_client()) if needs_cluster else None
        threads = stack.enter_context(local_threads(n_jobs))
        stack.enter_context(blas_threads(1))  # Our own threads use the cores.
        if client is None:
            yield LocalExecutor(threads)
        else:
            from .cluster_executor import ClusterExecutor

            yield stack.enter_context(ClusterExecutor(client, threads))


def ambient_client() -> Client | None:
    """The Client that Dask itself would compute on, or None."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    # With a Client, the scheduler function is that Client's bound method `get`.
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def local_threads(n_jobs: int | None) -> Threads:
    """`n_jobs` as in scikit-learn, where negative values count back from this process's share of the cores."""
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, _own_cores() + 1 + n_jobs)
    return Threads(n_jobs or 1)


def _own_cores() -> int:
    """How many cores this call may use without crowding out calls that Dask or joblib runs beside it."""
    if _inside_worker() or _inside_joblib_thread():
        return 1
    # joblib tells each of its processes its share through Numba's setting.
    return min(_cores(), vars(numba.config)["NUMBA_NUM_THREADS"])


def _inside_worker() -> bool:
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _inside_joblib_thread() -> bool:
    in_main_thread = threading.current_thread() is threading.main_thread()
    in_child_process = multiprocessing.parent_process() is not None
    if in_main_thread or in_child_process:
        return False
    backend, _ = joblib.parallel.get_active_backend()
    return bool(backend.nesting_level)


_cores = cache(joblib.cpu_count)
