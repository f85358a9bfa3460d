"""Choosing where a call runs: the ambient Client if there is one, else this process's cores."""

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import joblib
import numba

from ..kernels.threads import Threads
from .blas import blas_threads
from .executor import Executor
from .local import LocalExecutor


@contextmanager
def execution(n_jobs: int | None, lazy_input: bool, local: bool = False) -> Iterator[Executor]:
    """An executor for one fit. Whatever it put on a cluster is removed on the way out."""
    with ExitStack() as stack:
        client = None if local else ambient_client()
        if _inside_worker():
            from distributed import worker_client

            # A task that waits for other tasks must give up its thread, or a grid search deadlocks.
            client = stack.enter_context(worker_client()) if lazy_input and client else None
        threads = stack.enter_context(local_threads(n_jobs))
        stack.enter_context(blas_threads(1))  # our own threads use the cores
        if client is None:
            yield LocalExecutor(threads)
        else:
            from .cluster_executor import ClusterExecutor

            yield stack.enter_context(ClusterExecutor(client, threads))


def ambient_client() -> Any:
    """The Client that Dask itself would compute on, or None."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def local_threads(n_jobs: int | None) -> Threads:
    """`n_jobs` as in scikit-learn, where negative values count back from this process's share of the cores."""
    if n_jobs is not None and n_jobs < 0:
        nested = _inside_worker() or _inside_joblib_thread()
        # joblib tells each of its processes its share through Numba's setting.
        share = 1 if nested else min(_cores(), vars(numba.config)["NUMBA_NUM_THREADS"])
        n_jobs = max(1, share + 1 + n_jobs)
    return Threads(n_jobs or 1)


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
    in_pool = threading.current_thread() is not threading.main_thread() and multiprocessing.parent_process() is None
    return in_pool and bool(joblib.parallel.get_active_backend()[0].nesting_level)


_cores = cache(joblib.cpu_count)
