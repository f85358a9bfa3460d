"""Clusters that adapt, have paused workers, or have far more threads than the data needs."""

from contextlib import contextmanager
from threading import Timer
from unittest.mock import Mock

import dask
import numpy as np
import pytest
from distributed import Status, get_worker
from sklearn.base import clone

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.execution.cluster_executor import ClusterExecutor
from mclogit_dask.kernels.threads import Threads
from tests.cluster.support import STRATEGIES, assert_undisturbed, own_cluster, rows, wait_until


@pytest.mark.parametrize("chunks", [None, pytest.param(2000, marks=pytest.mark.slow)])
def test_an_adaptive_cluster_starts_from_no_workers_and_returns_to_none(chunks):
    with own_cluster(0) as client, dask.config.set({"mclogit.worker-wait": "60 s"}):
        client.cluster.adapt(minimum=0, maximum=1, interval="50 ms")
        assert_undisturbed(STRATEGIES["softmax"]().fit(*rows(chunks)), "softmax")
        wait_until(lambda: not client.nthreads())


def test_a_fit_that_gets_no_worker_withdraws_its_request():
    with own_cluster(0) as client, dask.config.set({"mclogit.worker-wait": "0.2 s"}):
        with pytest.raises(RuntimeError, match="no workers") as error:
            STRATEGIES["softmax"]().fit(*rows())
        wait_until(lambda: not client.cluster.scheduler.tasks, 20)
    assert "mclogit.worker-wait" in str(error.value)


def set_pause_level(client, addresses, share_of_memory, status):
    def set_level(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share_of_memory

    client.run(set_level, workers=addresses)
    wait_until(lambda: all(client.cluster.scheduler.workers[address].status == status for address in addresses))


def resume(client, addresses):
    set_pause_level(client, addresses, 0.8, Status.running)


@contextmanager
def paused(client, addresses):
    """These workers find that they have too little memory."""
    set_pause_level(client, addresses, 1e-9, Status.paused)
    try:
        yield
    finally:
        resume(client, addresses)


@pytest.mark.parametrize(("strategy", "chunks"), [("softmax", None), ("ovr", None), ("softmax", 6000)])
def test_the_others_are_used_while_a_worker_is_paused(client, strategy, chunks):
    with paused(client, list(client.nthreads())[:1]):
        assert_undisturbed(STRATEGIES[strategy]().fit(*rows(chunks)), strategy)


def sum_by_worker(items, _):
    return [(get_worker().address, int(np.sum(items)))]


def test_work_leaves_a_worker_that_pauses_and_reaches_one_that_resumes(client):
    first, second = client.nthreads()
    with ClusterExecutor(client, Threads(1)) as executor:
        with paused(client, [first]):
            collection = executor.hold([np.ones(10) for _ in range(4)])
            assert collection.reduce(sum_by_worker, None) == [(second, 40)]
        assert dict(collection.reduce(sum_by_worker, None)) == {first: 20, second: 20}
        with paused(client, [second]):
            assert collection.reduce(sum_by_worker, None) == [(first, 20)] * 2


def test_a_fit_waits_while_every_worker_is_paused(client):
    addresses = list(client.nthreads())
    data = make_classes(100, 3, 3)
    with paused(client, addresses):
        with dask.config.set({"mclogit.worker-wait": "0.1 s"}), pytest.raises(RuntimeError, match="paused"):
            SoftmaxClassifier().fit(*data)
        timer = Timer(0.3, resume, [client, addresses])
        timer.start()
        assert SoftmaxClassifier().fit(*data).converged_
        timer.join()


def test_independent_tasks_wait_for_whichever_worker_is_free(client):
    """All their inputs are on one worker, to which Dask would otherwise give every task."""

    def address(*_):
        return get_worker().address

    stealing = client.cluster.scheduler.extensions["stealing"]
    client.sync(stealing.stop)
    used = set()
    try:
        with ClusterExecutor(client, Threads(1)) as executor:
            executor.run(address, executor.hold([np.ones(10)]), None, range(4), used.add)
    finally:
        client.sync(stealing.start)
    assert used == set(client.nthreads())


@pytest.mark.parametrize("chunks", [None, 1000])
@pytest.mark.thorough
def test_few_rows_on_hundreds_of_threads_make_few_tasks(client, monkeypatch, chunks):
    data = make_classes(4000, 30, 60, chunks=chunks)
    estimators = [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier]
    on_two_threads = [estimator().fit(*data) for estimator in estimators]
    with own_cluster(1, threads_per_worker=384) as crowded:
        blocking_calls = Mock(wraps=crowded.sync)
        monkeypatch.setattr(crowded, "sync", blocking_calls)
        for expected in on_two_threads:
            blocking_calls.reset_mock()
            model = clone(expected).fit(*data)
            assert model.objective_ == pytest.approx(expected.objective_, rel=1e-4)
            assert model.fit_report_.tasks <= 2 * expected.fit_report_.tasks
            assert 0 < blocking_calls.call_count < 100
