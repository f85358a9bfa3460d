"""Clusters to break, and a way to break them at an exact point of a fit."""

import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from threading import Event
from unittest.mock import patch

import dask
import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin

import mclogit_dask
from mclogit_dask.training import costs, grid_plan

ROOT = Path(__file__).parents[2]
PRIVATE = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
SHAPE = 12_000, 30, 60  # Too large for the exact Newton of small fits, so a fit takes many rounds.
STRATEGIES = {
    "softmax": lambda **options: mclogit_dask.SoftmaxClassifier(**options),
    "ovr": lambda **options: mclogit_dask.OvRClassifier(classes_per_task=2, **options),
    "hierarchy": lambda **options: mclogit_dask.HierarchicalClassifier(
        hierarchy={label: f"group {label % 12}" for label in range(SHAPE[2])}, **options
    ),
}
rows = partial(mclogit_dask.make_classes, *SHAPE)


@cache
def undisturbed(strategy):
    with dask.config.set(scheduler="threads"):
        return STRATEGIES[strategy]().fit(*rows())


def assert_undisturbed(model, strategy):
    expected, X = undisturbed(strategy), rows()[0][:500]
    assert model.converged_
    np.testing.assert_allclose(model.objective_, expected.objective_, rtol=model.tol)
    # Two fits within `tol` of the minimum differ by up to about its square root.
    assert abs(model.predict_proba(X) - expected.predict_proba(X)).sum(axis=1).mean() < 2 * model.tol**0.5


@contextmanager
def in_shards(row_groups=1):
    """Every softmax is cut into as many class shards as there are threads, as if it were large."""

    def cost(shape, grid):
        return 1e9 * (abs(grid.row_groups - row_groups) / 10 - grid.size)

    with (
        patch.object(costs, "shards_cost", cost),
        patch.object(grid_plan, "FEWEST_COLUMN_CLASSES", 10),
        patch.object(grid_plan, "_suits_threads", lambda shape, grid: grid.size > 1),
    ):
        yield


@contextmanager
def own_cluster(n_workers=2, **options):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"} | options
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        yield client


@contextmanager
def python(*arguments, path=ROOT):
    """Another Python process, which looks for modules in `path` first."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], cwd=path) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler_process(folder, **options):
    file = folder / "scheduler.json"
    with python("-m", "dask", "scheduler", "--port=0", f"--scheduler-file={file}", *PRIVATE, **options) as process:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        yield process, json.loads(file.read_text())["address"]


def worker_process(address, **options):
    return python("-m", "dask", "worker", address, "--nthreads=1", "--no-nanny", *PRIVATE, **options)


def wait_until(condition, seconds=120):
    """Return the first true value of `condition()`. The bound only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


class Tripwire(WorkerPlugin):
    """Holds a worker as it starts the n-th task of a stage, counted over all workers, for each n in `at`."""

    name = "tripwire"

    def __init__(self, folder, stage, at):
        self.folder, self.stage, self.at = folder, stage, at

    def transition(self, key, start, finish, **_):
        if finish == "executing" and self.stage in str(key):
            self.trip()

    def trip(self):
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (self.folder / f"task-{number}").symlink_to(str(os.getpid()))
                break
        if number in self.at:
            wait_until((self.folder / f"handled-{number}").exists)

    @contextmanager
    def calling(self, action):
        """Call `action(pid of the held worker)` at each point, and fail unless every point is reached."""
        finished = Event()

        def watch():
            for number in self.at:
                task = self.folder / f"task-{number}"
                wait_until(lambda task=task: finished.is_set() or task.is_symlink(), 300)
                assert task.is_symlink(), f"there was no task {number} of the stage {self.stage!r}"
                try:
                    action(int(task.readlink().name))
                finally:
                    (self.folder / f"handled-{number}").touch()

        with ThreadPoolExecutor(1) as pool:
            watcher = pool.submit(watch)
            try:
                yield
            finally:
                finished.set()
                watcher.result()


@contextmanager
def tripping(client, folder, stage, at, action, kind=Tripwire):
    tripwire = kind(folder, stage, at)
    client.register_plugin(tripwire)
    try:
        with tripwire.calling(action):
            yield
    finally:
        client.unregister_worker_plugin(tripwire.name)
