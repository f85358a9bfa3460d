"""Computing a Dask graph on this process's threads, in a way that Ctrl-C can stop."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from typing import Any

import dask.threaded

from ..kernels.threads import CANCELLED
from .executor import Graph

# A wait without an end can miss Ctrl-C: polars installs a signal handler after which the system resumes waiting.
WAKE_SECONDS = 0.1


def compute_locally(graph: Graph, n_threads: int) -> list[Any]:
    """The items that `graph` makes."""
    cancelled = threading.Event()
    context = copy_context()
    # Dask may run a task in a copy of its caller's context or in that of the pool's thread. So both have the event.
    context.run(CANCELLED.set, cancelled)
    with (
        ThreadPoolExecutor(n_threads, "mclogit", initializer=CANCELLED.set, initargs=(cancelled,)) as pool,
        ThreadPoolExecutor(1, "mclogit") as scheduler,
    ):
        try:
            compute = partial(dask.threaded.get, graph.tasks, graph.keys, pool=pool, chunksize=1)
            computing = scheduler.submit(context.run, compute)
            while not computing.done():
                wait([computing], WAKE_SECONDS)
            return list(computing.result())
        finally:
            # After an interrupt or an error, the running tasks end early and no others start.
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
