"""Worker processes are killed outright; their nannies start new ones, which hold nothing."""

import os
import signal
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import pytest
from dask.task_spec import Task, TaskRef
from distributed import Status

from mclogit_dask.execution.cluster_link import Link
from mclogit_dask.execution.retries import restart_killed_tasks
from tests.cluster.support import STRATEGIES, assert_undisturbed, own_cluster, rows, tripping, undisturbed, wait_until

slow = pytest.mark.slow


@pytest.fixture
def client():
    with own_cluster() as client:  # one each, since a nanny does not always outlast many kills
        yield client


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def kill_all(client):
    pids = [nanny.pid for nanny in client.cluster.workers.values()]
    return lambda _: [kill(pid) for pid in pids]


@pytest.mark.parametrize(
    ("strategy", "chunks", "stage", "at"),
    [
        ("softmax", None, "map", [5]),
        ("ovr", 2000, "task", [9]),
        pytest.param("softmax", 2000, "read", [3], marks=slow),
        pytest.param("softmax", 2000, "block", [2], marks=slow),
        pytest.param("softmax", 2000, "add", [5], marks=slow),
        pytest.param("softmax", 2000, "map", [7, 11, 15, 19], marks=slow),
        pytest.param("ovr", None, "task", [3, 10, 17, 24], marks=slow),
        pytest.param("hierarchy", None, "task", [2], marks=slow),
        pytest.param("hierarchy", 2000, "task", [2], marks=slow),
    ],
    ids=str,
)
@pytest.mark.thorough
def test_a_fit_outlives_killed_workers(client, tmp_path, strategy, chunks, stage, at):
    with tripping(client, tmp_path, f"mclogit-{stage}", at, kill):
        model = STRATEGIES[strategy]().fit(*rows(chunks))
    assert_undisturbed(model, strategy)


@slow
@pytest.mark.parametrize("chunks", [None, 2000])
@pytest.mark.parametrize(
    ("strategy", "stage", "at"), [("softmax", "map", 9), ("ovr", "task", 9), ("hierarchy", "task", 2)]
)
def test_a_fit_outlives_all_workers_at_once(client, tmp_path, strategy, chunks, stage, at):
    with tripping(client, tmp_path, f"mclogit-{stage}", [at], kill_all(client)):
        model = STRATEGIES[strategy]().fit(*rows(chunks))
    assert_undisturbed(model, strategy)


@slow
def test_prediction_outlives_all_workers_at_once(client, tmp_path):
    model = undisturbed("softmax")
    with tripping(client, tmp_path, "apply", [4], kill_all(client)):
        predicted = model.predict(rows(1000)[0]).compute()
    np.testing.assert_array_equal(predicted, model.predict(rows()[0]))


@slow
@pytest.mark.parametrize(("strategy", "stage", "at"), [("softmax", "map", 9), ("ovr", "task", 9)])
def test_lost_scattered_input_stops_the_fit(client, tmp_path, strategy, stage, at):
    X, y = rows()
    halves = client.scatter(np.split(X, 2), hash=False)
    X = da.concatenate([da.from_delayed(half, (len(X) // 2, X.shape[1]), X.dtype) for half in halves])
    with (
        tripping(client, tmp_path, f"mclogit-{stage}", [at], kill_all(client)),
        pytest.raises(RuntimeError, match=r"input was lost.*scattered"),
    ):
        STRATEGIES[strategy]().fit(X, y)


@pytest.fixture
def impatient(client, monkeypatch):
    """The scheduler gives a task up at its first death, rather than its fourth."""
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    return client


@slow
@pytest.mark.parametrize(("strategy", "stage"), [("softmax", "_rows"), ("ovr", "mclogit-task")])
def test_tasks_that_the_scheduler_gave_up_are_tried_again(impatient, tmp_path, strategy, stage):
    with tripping(impatient, tmp_path, stage, [2], kill):
        model = STRATEGIES[strategy]().fit(*rows(2000))
    assert_undisturbed(model, strategy)


@contextmanager
def after_a_death(tmp_path, running, graph, wanted):
    """The client and the `wanted` futures, after the only worker died under the `running` tasks and was replaced."""
    may_end = tmp_path / "may-end"
    graph = graph | {name: Task(name, wait_until, may_end.exists) for name in running}
    with own_cluster(1, processes=False, protocol="tcp://") as client:
        scheduler = client.cluster.scheduler
        scheduler.allowed_failures = 0
        (doomed,) = scheduler.workers
        futures = client.get(graph, wanted, sync=False)
        wait_until(lambda: len(scheduler.workers[doomed].processing) == 2)
        client.sync(scheduler.remove_worker, doomed, stimulus_id="death")
        wait_until(lambda: all(future.status == "error" for future in futures))
        may_end.touch()
        client.cluster.scale(2)
        yield client, futures


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_task_is_restarted_when_one_death_fails_two_of_its_inputs(tmp_path, names):
    """In one order of the two, the scheduler releases the task in between rather than failing it."""
    near, far = names
    graph = {
        "between": Task("between", abs, TaskRef(far)),
        "result": Task("result", max, TaskRef(near), TaskRef("between")),
    }
    with after_a_death(tmp_path, names, graph, ["result"]) as (client, [result]):
        restart_killed_tasks(client, [result])
        assert result.result(timeout=60) == 1


@pytest.mark.timeout(60)
def test_a_task_that_is_woken_with_another_does_not_wait_for_ever(tmp_path):
    graph = {
        "first": Task("first", abs, TaskRef("shared")),
        "second": Task("second", max, TaskRef("shared"), TaskRef("own")),
    }
    with after_a_death(tmp_path, ["shared", "own"], graph, ["first", "second"]) as (client, [first, second]):
        restart_killed_tasks(client, [first])  # as if the news of the second's failure were still on its way
        assert first.result(timeout=60) == 1
        assert second.status == "pending"
        assert Link(client).gather([second]) == [1]


@slow
def test_input_that_kills_every_worker_stops_the_fit(impatient):
    X, y = rows(chunks=-1)
    X = X.map_blocks(lambda _: kill(os.getpid()), meta=X._meta)
    with pytest.raises(RuntimeError, match="Workers were lost"):
        STRATEGIES["softmax"]().fit(X, y)


@slow
def test_a_fit_gives_up_when_no_worker_returns(tmp_path):
    with own_cluster(1) as client, dask.config.set({"mclogit.worker-wait": "1 s"}):

        def kill_for_good(pid):
            client.cluster.workers[0].status = Status.closing_gracefully  # so that the nanny starts no other
            kill(pid)

        with (
            tripping(client, tmp_path, "mclogit-map", [5], kill_for_good),
            pytest.raises(RuntimeError, match="no workers for 1 s"),
        ):
            STRATEGIES["softmax"]().fit(*rows(2000))
