"""Worker processes on this machine that its other users cannot use."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import dask.config
from distributed import LocalCluster, Security

from .memory import memory_limit

# Dask always opens HTTP ports, which ask for no certificate. Without routes they serve no logs, tasks or proxy.
NO_HTTP_ROUTES: dict[str, list[str]] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}


@contextmanager
def private_cluster(
    n_workers: int,
    threads_per_worker: int | None = None,
    worker_memory: float | None = None,
    port: int = 0,
    log_level: int = logging.CRITICAL,
) -> Iterator[LocalCluster]:
    """A cluster on loopback that admits only holders of `cluster.security`, a certificate made for it alone.

    By default the workers share this process's cores and memory equally, and the scheduler takes any free port.
    """
    # Workers import from their scratch folder and unpickle what they spill there. Dask's default folder has a fixed
    # name, so another user could make it first.
    scratch_parent = dask.config.get("temporary-directory")
    with (
        tempfile.TemporaryDirectory(prefix="mclogit-", dir=scratch_parent, ignore_cleanup_errors=True) as scratch,
        dask.config.set(NO_HTTP_ROUTES | {"temporary-directory": scratch}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            memory_limit=int(worker_memory or memory_limit() / n_workers),
            security=Security.temporary(),
            host="127.0.0.1",
            scheduler_port=port,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=log_level,
        ) as cluster,
    ):
        yield cluster
