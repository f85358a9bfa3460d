"""Data that is large or badly chunked, many classes, and what crosses the network."""

import json

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import critical_path
from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.dataset.dask_input import FEWEST_CHUNKS, chunk_graphs
from mclogit_dask.execution.cluster_executor import ClusterExecutor
from mclogit_dask.kernels.threads import Threads
from tests.cluster.support import STRATEGIES, assert_undisturbed, own_cluster, python, rows, tripping

slow = pytest.mark.slow


def bytes_sent(client):
    """By the workers' own count, to each other and to the driver."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


@pytest.mark.parametrize("n_items", [2, 40])
def test_a_round_moves_one_sum_per_worker(client, n_items):
    coef = np.ones(100_000)
    with ClusterExecutor(client, Threads(1)) as executor:
        collection = executor.hold([np.full(10, float(i)) for i in range(n_items)])
        before = bytes_sent(client)
        total = collection.reduce(lambda items, coef: coef * np.sum(items), coef)
    np.testing.assert_array_equal(total, 10 * sum(range(n_items)))
    assert bytes_sent(client) - before < 2.1 * coef.nbytes  # One to the other worker, and one to the driver.


@pytest.mark.parametrize("n_classes", [10, pytest.param(100, marks=slow)])
def test_the_rows_reach_each_worker_once(client, tmp_path, n_classes):
    X, y = make_classes(12_500, 50, n_classes)
    X = X.astype(float)
    before = bytes_sent(client)
    # Dask may send the rows again to take over a stalled worker's last task, and the tripwire stalls one.
    stealing = client.cluster.scheduler.extensions["stealing"]
    client.sync(stealing.stop)
    try:
        with tripping(client, tmp_path, "mclogit-task", [3, 5], lambda _: client.amm.run_once()):  # Drop spare copies.
            OvRClassifier(classes_per_task=1).fit(X, y)
    finally:
        client.sync(stealing.start)
    assert X.nbytes < bytes_sent(client) - before < 1.5 * X.nbytes  # The driver sent the first worker's.


@given(st.lists(st.integers(0, 9), min_size=1, max_size=8), st.sampled_from([1, 40]), st.booleans())
def test_merging_chunks_keeps_rows_and_labels_together(lengths, repeats, sparse):
    chunks = (2, *lengths * repeats)
    numbers = da.arange(sum(chunks), chunks=(chunks,))
    X = (numbers + numbers.max())[:, None].astype(float)  # Every chunk depends on a shared task.
    graph = next(chunk_graphs(X.map_blocks(sp.csr_array) if sparse else X, numbers, None))
    validated = dask.get(graph.tasks, graph.keys)
    values = np.concatenate([chunk.X @ [1] for chunk in validated])
    np.testing.assert_array_equal(
        np.concatenate([chunk.classes[chunk.labels] for chunk in validated]), range(sum(chunks))
    )
    np.testing.assert_array_equal(values, np.arange(sum(chunks)) + sum(chunks) - 1)


def test_tiny_chunks_become_few_tasks():
    graph = next(chunk_graphs(*make_classes(10_000, 3, 3, chunks=10), None))
    assert FEWEST_CHUNKS <= len(graph.keys) <= len(graph.tasks) < 2 * FEWEST_CHUNKS


@slow
@pytest.mark.parametrize(("strategy", "chunks"), [("softmax", -1), ("ovr", -1), ("softmax", 2), ("hierarchy", 20)])
def test_one_chunk_or_thousands(client, strategy, chunks):
    assert_undisturbed(STRATEGIES[strategy]().fit(*rows(chunks)), strategy)


@slow
@pytest.mark.parametrize("chunks", [None, 2000])
@pytest.mark.parametrize(("strategy", "stage"), [("softmax", "map"), ("ovr", "task")])
def test_a_worker_that_joins_gets_work(tmp_path, strategy, stage, chunks):
    with own_cluster(1) as client:

        def add_worker(_):
            client.cluster.scale(2)
            client.wait_for_workers(2, timeout=120)

        with tripping(client, tmp_path, f"mclogit-{stage}", [5], add_worker):
            assert_undisturbed(STRATEGIES[strategy]().fit(*rows(chunks)), strategy)
    assert len({task.readlink() for task in tmp_path.glob("task-*")}) == 2


@slow
@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier])
def test_ten_thousand_classes(client, estimator):
    X, y = make_classes(15_000, 8, 10_000, chunks=5000)
    model = estimator().fit(X, y)
    assert model.converged_
    log_proba = model.predict_log_proba(X[:1000].compute())
    assert log_proba.shape == (1000, 10_000)
    truth = y[:1000].compute()
    assert log_proba[range(1000), truth].mean() > np.log(model.class_prior_[truth]).mean() + 1


def measure(folder, case, strategy, gigabytes):
    options = f"--strategy={strategy}", f"--gigabytes={gigabytes}", f"--results={folder}/results.json"
    with python("-m", "benchmarks.large_data", case, *options) as process:
        assert process.wait(timeout=550) == 0
    return json.loads((folder / "results.json").read_text())["runs"][f"{case} {strategy}"]


@slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("case", "gigabytes"), [("spill", 1.2), ("stream", 0.25)])
@pytest.mark.parametrize("strategy", ["softmax", "ovr", "hierarchical"])
def test_more_rows_than_can_be_kept(tmp_path, strategy, case, gigabytes):
    """With 1 GB each, two workers keep about 0.8 GB of rows, and a process without a cluster about 0.2."""
    expected = measure(tmp_path, "in_memory", strategy, gigabytes)["objective"]
    run = measure(tmp_path, case, strategy, gigabytes)
    assert run["route"].startswith("map-reduce")
    assert run["objective"] == pytest.approx(expected, rel=1e-4)
    assert run["driver_peak_mb"] < 1000
    assert not run.get("restarted_workers")


@slow
@pytest.mark.timeout(1800)
def test_rows_and_weights_that_are_both_too_large_for_a_worker():
    """Each worker has room for half of the rows, and for a quarter of what solving for the weights takes."""
    job = critical_path.JOBS["many rows"]
    with own_cluster(8, memory_limit="1.5GB") as client:
        workers = set(client.nthreads())
        X, y = critical_path.lazy_rows(job)
        softmax = SoftmaxClassifier(C=job.C).fit(X, y)
        ovr = OvRClassifier(C=job.C).fit(X, y)
        assert set(client.nthreads()) == workers
    assert softmax.converged_ and ovr.converged_
    assert 1 < softmax.fit_report_.plan["row_groups"] < softmax.fit_report_.plan["class_shards"]
    assert ovr.fit_report_.route == "map-reduce"
