"""A softmax whose class shards stay on worker processes, and what it survives."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Status

from mclogit_dask import RegularizationPathCV, SoftmaxClassifier, evaluate
from mclogit_dask.execution.team_worker import EXTENSION
from mclogit_dask.objectives.passes import _ShardWaves
from mclogit_dask.objectives.sharded.pairs import ShardPairs
from mclogit_dask.training import grid_plan
from tests.cluster.support import (
    STRATEGIES,
    Tripwire,
    assert_undisturbed,
    in_shards,
    own_cluster,
    rows,
    tripping,
    wait_until,
)
from tests.cluster.test_checkpoints import assert_resumes, interrupt
from tests.cluster.test_lost_workers import kill, kill_all
from tests.cluster.test_size import bytes_sent
from tests.cluster.test_workers import paused, set_pause_level

slow = pytest.mark.slow


@pytest.fixture
def saving_always(monkeypatch):
    monkeypatch.setattr(grid_plan, "SAVE_SHARE", np.inf)


def fit(chunks=None, row_groups=1, n_shards=2):
    with in_shards(row_groups):
        model = STRATEGIES["softmax"]().fit(*rows(chunks))
    assert_undisturbed(model, "softmax")
    assert model.fit_report_.plan["class_shards"] == n_shards
    assert model.fit_report_.plan["row_groups"] == row_groups
    return model


def parts_of(worker):
    return worker.extensions[EXTENSION].by_team.values() if EXTENSION in worker.extensions else []


def leftovers(dask_worker):
    members = [thread for thread in threading.enumerate() if thread.name == "mclogit"]
    return len(dask_worker.data) + len(members) + len(parts_of(dask_worker))


def assert_nothing_is_left(client):
    wait_until(lambda: not client.cluster.scheduler.tasks, 30)
    wait_until(lambda: not any(client.run(leftovers).values()), 30)


@pytest.mark.parametrize(("chunks", "row_groups"), [(None, 1), (2000, 1), (2000, 2)])
def test_workers_reach_the_same_model(client, chunks, row_groups):
    fit(chunks, row_groups)
    assert_nothing_is_left(client)


@pytest.mark.parametrize("row_groups", [1, 2])
def test_workers_with_several_threads_in_this_process(row_groups):
    with own_cluster(2, threads_per_worker=2, processes=False, protocol="inproc://", host=None):
        fit(2000, row_groups, n_shards=4)


def test_the_plan_keeps_small_fits_on_the_driver_and_a_wide_model_on_the_workers(client):
    assert STRATEGIES["softmax"]().fit(*rows()).fit_report_.route == "map-reduce, newton-cg"
    random = np.random.default_rng(0)
    y = np.arange(4000) % 200
    columns = np.column_stack([y, random.integers(200, 20_000, size=(len(y), 5))])
    X = sp.csr_array((np.ones(columns.size, np.float32), columns.ravel(), np.arange(len(y) + 1) * 6))
    before = bytes_sent(client)
    model = SoftmaxClassifier(prune=0.05).fit(X, y)
    assert model.fit_report_.route == "class shards, newton-cg"
    assert model.converged_
    assert (model.predict(X) == y).all()
    model_bytes = 4 * 200 * 20_000
    assert bytes_sent(client) - before < model_bytes / 2
    assert model.fit_report_.bytes_moved < model_bytes


def test_fits_that_share_a_client_do_not_wait_for_each_other(client):
    with in_shards(), ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: STRATEGIES["softmax"]().fit(*rows(4000)), range(3)))
    for model in models:
        assert_undisturbed(model, "softmax")
    assert_nothing_is_left(client)


def test_ctrl_c_stops_the_members_and_a_checkpoint_resumes(client, tmp_path, saving_always):
    with in_shards():
        interrupt(STRATEGIES["softmax"](checkpoint=tmp_path), *rows(), 7)
        assert_nothing_is_left(client)
        assert_resumes("softmax", tmp_path, chunks=5000)


def test_a_paused_worker_is_left_out(client):
    with paused(client, list(client.nthreads())[:1]):
        fit(n_shards=1)


class MemberTripwire(Tripwire):
    """Holds a member as it starts its n-th pass or Hessian product, counted over all workers."""

    def setup(self, worker):
        self.owner, self.method = {"pass": (_ShardWaves, "add"), "solve": (ShardPairs, "add_dense_product")}[self.stage]
        self.original = original = getattr(self.owner, self.method)

        def held(*arguments):
            self.trip()
            return original(*arguments)

        setattr(self.owner, self.method, held)

    def transition(self, *_, **__):
        pass

    def teardown(self, worker):
        setattr(self.owner, self.method, self.original)


tripping_members = partial(tripping, kind=MemberTripwire)


def test_an_error_in_a_member_reaches_the_caller(client, tmp_path):
    missing_folder = tmp_path / "missing"
    client.register_plugin(MemberTripwire(missing_folder, "solve", []))
    try:
        with pytest.raises(FileNotFoundError, match="missing"):
            fit()
    finally:
        client.unregister_worker_plugin(Tripwire.name)
    assert_nothing_is_left(client)


@pytest.mark.parametrize(
    ("chunks", "row_groups", "stage", "at"),
    [
        (2000, 1, "solve", [20]),
        pytest.param(None, 1, "pass", [7], marks=slow),
        pytest.param(2000, 2, "pass", [20], marks=slow),
        pytest.param(None, 1, "solve", range(15, 120, 15), marks=slow),
    ],
    ids=str,
)
def test_a_fit_outlives_killed_members(tmp_path, saving_always, chunks, row_groups, stage, at):
    with own_cluster() as client, tripping_members(client, tmp_path, stage, at, kill):
        model = fit(chunks, row_groups)
    objectives = [moment.objective for moment in model.fit_report_.history]
    assert max(objectives[3:]) < objectives[0]  # No team went back to the start.


@slow
@pytest.mark.parametrize("stage", ["mclogit-open", "mclogit-news"])
def test_a_fit_outlives_a_worker_killed_as_its_team_forms(tmp_path, stage):
    with own_cluster() as client, tripping(client, tmp_path, stage, [2], kill):
        fit(2000)


@slow
@pytest.mark.parametrize("chunks", [None, 2000])
def test_a_fit_outlives_all_members_at_once(tmp_path, chunks):
    with own_cluster() as client, tripping_members(client, tmp_path, "solve", [20], kill_all(client)):
        fit(chunks)


@slow
def test_a_fit_outlives_a_retired_worker(tmp_path):
    with own_cluster() as client:
        retire = partial(client.retire_workers, list(client.nthreads())[:1], close_workers=True)
        with tripping_members(client, tmp_path, "solve", [20], lambda _: retire()):
            fit(2000)
        assert len(client.nthreads()) == 1


@slow
def test_a_worker_that_pauses_in_a_team_still_reports(tmp_path):
    with own_cluster() as client:
        pause = partial(set_pause_level, client, list(client.nthreads())[:1], 1e-9, Status.paused)
        with tripping_members(client, tmp_path, "solve", [20], lambda _: pause()):
            fit(2000)


def is_recalled(dask_worker):
    return any(part.recalled.is_set() for part in parts_of(dask_worker))


@slow
def test_a_worker_that_joins_gets_a_shard(tmp_path):
    with own_cluster(1) as client:

        def add_worker(_):
            client.cluster.scale(2)
            client.wait_for_workers(2, timeout=120)
            wait_until(lambda: any(client.run(is_recalled).values()))

        with tripping_members(client, tmp_path, "pass", [3], add_worker):
            fit(2000, n_shards=1)
    assert len({task.readlink() for task in tmp_path.glob("task-*")}) == 2


@slow
def test_thirty_fits_leave_nothing_behind(client):
    X, y = rows()
    scheduler = client.cluster.scheduler
    with in_shards():
        for _ in range(30):
            assert SoftmaxClassifier(tol=0.1).fit(X, y).fit_report_.plan["class_shards"] == 2
    assert_nothing_is_left(client)
    assert not scheduler.task_groups
    assert len([name for name in scheduler.task_prefixes if name.startswith("mclogit")]) < 20


@slow
def test_the_search_for_c_and_evaluate_outlive_killed_workers(tmp_path):
    def search():
        return RegularizationPathCV(SoftmaxClassifier(), Cs=[0.01, 0.1], cv=2).fit(*rows(2000))

    with dask.config.set(scheduler="threads"):
        expected = search()
        expected_scores = evaluate(expected, *rows(2000))
    folders = [tmp_path / name for name in ("search", "evaluate")]
    for folder in folders:
        folder.mkdir()
    with own_cluster() as client:
        with in_shards(), tripping_members(client, folders[0], "solve", [10, 30], kill):
            found = search()
        with tripping(client, folders[1], "mclogit-map", [1], kill):
            scores = evaluate(expected, *rows(2000))
    assert found.C_ == expected.C_
    np.testing.assert_allclose(found.cv_results_["mean_score"], expected.cv_results_["mean_score"], rtol=0.01)
    assert scores["log_loss"] == pytest.approx(expected_scores["log_loss"])
