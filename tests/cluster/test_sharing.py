"""A cluster is shared: fits leave nothing on it, and do not get in each other's way."""

import gc
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import joblib
import numpy as np
import psutil
import pytest
from dask.task_spec import Task
from distributed import Client, wait
from sklearn.model_selection import GridSearchCV

from mclogit_dask import OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.execution.cluster_executor import ClusterExecutor
from mclogit_dask.execution.executor import Graph
from mclogit_dask.kernels.threads import Threads
from tests.cluster.support import (
    STRATEGIES,
    assert_undisturbed,
    rows,
    scheduler_process,
    tripping,
    wait_until,
    worker_process,
)


def keys_on(client):
    on_workers = client.run(lambda dask_worker: list(dask_worker.data))
    return set(client.cluster.scheduler.tasks).union(*on_workers.values())


@pytest.fixture
def persisted(client):
    """The user's data; afterwards it must be whole, and the only thing on the cluster."""
    wait_until(lambda: not keys_on(client))
    X, y = client.persist(rows(2000))
    wait([X, y])
    keys = set(client.cluster.scheduler.tasks)
    gc.disable()  # Cleaning up must not wait for the collector.
    try:
        yield X, y
        wait_until(lambda: keys_on(client) <= keys, 20)
    finally:
        gc.enable()
    np.testing.assert_array_equal(X.compute(), rows()[0])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.thorough
def test_nothing_remains_after_a_fit(persisted, strategy):
    assert_undisturbed(STRATEGIES[strategy]().fit(*persisted), strategy)
    assert_undisturbed(STRATEGIES[strategy]().fit(*rows()), strategy)


def test_nothing_remains_after_a_failure(persisted):
    def unreadable(_):
        raise OSError("the disk is on fire")

    X, y = persisted
    with pytest.raises(OSError, match="on fire"):
        SoftmaxClassifier().fit(X.map_blocks(unreadable, meta=X._meta), y)
    with pytest.raises(ValueError, match="continuous"):
        SoftmaxClassifier().fit(X, y + 0.5)
    with pytest.raises(ValueError, match="NaN"):
        SoftmaxClassifier().fit(X * np.nan, y)


@pytest.mark.parametrize(
    ("strategy", "stage", "at"), [("softmax", "map", 9), ("ovr", "task", 9), ("hierarchy", "task", 1)]
)
def test_nothing_remains_after_ctrl_c(client, persisted, tmp_path, strategy, stage, at):
    def interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".
    try:
        with tripping(client, tmp_path, f"mclogit-{stage}", [at], interrupt), pytest.raises(KeyboardInterrupt):
            STRATEGIES[strategy]().fit(*persisted)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_nothing_remains_of_a_graph_that_was_only_just_sent(client, persisted):
    slow_to_take_in = {("mclogit-test", i): Task(("mclogit-test", i), abs, i) for i in range(300)}
    with ClusterExecutor(client, Threads(1)) as executor:
        collection = executor.read(Graph(slow_to_take_in, list(slow_to_take_in)), keep=True)
    client.submit(abs, 1).result()  # Now the scheduler has certainly seen the graph.
    assert len(collection) == 300


def test_fits_at_once_on_one_client(persisted):
    strategies = [*STRATEGIES, "softmax"]
    with ThreadPoolExecutor(len(strategies)) as pool:
        models = pool.map(lambda strategy: STRATEGIES[strategy]().fit(*persisted), strategies)
        for model, strategy in zip(list(models), strategies, strict=True):
            assert_undisturbed(model, strategy)


@pytest.mark.parametrize("lazy", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_grid_search_under_joblibs_dask_backend(client, lazy):
    def search(X, y):
        grid = GridSearchCV(SoftmaxClassifier(), {"C": [0.001, 0.01, 1]}, cv=2, n_jobs=-1, error_score="raise")
        return grid.fit(X, y).cv_results_["mean_test_score"]

    X, y = make_classes(1000, 5, 4)
    with joblib.parallel_config("dask"):  # Six fits on two threads.
        scores = search(da.from_array(X, 500).persist() if lazy else X, y)
    with dask.config.set(scheduler="threads"), joblib.parallel_config("sequential"):
        np.testing.assert_allclose(scores, search(X, y), atol=0.005)


def test_a_client_that_is_not_the_default(cluster):
    with Client(cluster, set_as_default=False) as client, dask.config.set(scheduler=client):
        assert SoftmaxClassifier().fit(*make_classes(1000, 5, 4, 500)).fit_report_.bytes_moved > 0


def memory_in_use():
    gc.collect()
    return psutil.Process().memory_info().rss


@pytest.mark.slow
def test_fifty_fits_do_not_grow_memory(tmp_path, monkeypatch):
    # Dask's own logs of recent tasks grow until they are full, so they are kept short here.
    monkeypatch.setenv("DASK_DISTRIBUTED__ADMIN__LOW_LEVEL_LOG_LENGTH", "10")
    monkeypatch.setenv("DASK_DISTRIBUTED__ADMIN__LOG_LENGTH", "10")
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")  # As a nanny would.
    (X, y) = make_classes(10_000, 100, 3)
    lazy = make_classes(10_000, 100, 3, 5000)
    inputs = itertools.cycle(itertools.product([SoftmaxClassifier, OvRClassifier], [(X, y), lazy]))
    with scheduler_process(tmp_path) as (_, address), worker_process(address), Client(address) as client:

        def memory_after(fits):
            for estimator, data in itertools.islice(inputs, fits):
                estimator(tol=0.01).fit(*data)
            wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
            return np.array([client.run_on_scheduler(memory_in_use), *client.run(memory_in_use).values()])

        before = memory_after(8)
        growth = memory_after(50) - before
    assert (growth < 5 * X.nbytes).all()  # Keeping each fit's rows would make it 50 times.
