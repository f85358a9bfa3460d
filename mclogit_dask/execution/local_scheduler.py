"""Computing a Dask graph on this process's threads, in a way that Ctrl-C can stop."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.threaded

from ..kernels.threads import CANCELLED
from .executor import Graph


def compute_locally(graph: Graph, n_threads: int) -> list[Any]:
    """The items that `graph` makes."""
    cancelled = threading.Event()
    # Depending on its version, Dask runs a task in a copy of this context or in that of the pool's thread.
    # So the event is set in both.
    token = CANCELLED.set(cancelled)
    with ThreadPoolExecutor(n_threads, "mclogit", initializer=CANCELLED.set, initargs=(cancelled,)) as pool:
        try:
            return list(dask.threaded.get(graph.tasks, graph.keys, pool=pool, chunksize=1))
        finally:
            # After an interrupt or an error, the pool would otherwise wait for the running tasks to finish.
            cancelled.set()
            CANCELLED.reset(token)
