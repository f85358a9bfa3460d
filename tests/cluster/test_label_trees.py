"""What a label tree promises on a cluster."""

import os
import signal

import dask.array as da
import pytest
from numpy.testing import assert_array_equal

from mclogit_dask import LabelTreeClassifier
from mclogit_dask.training import subtrees
from mclogit_dask.training.monitor import Monitor
from tests.cluster.support import own_cluster, tripping
from tests.oracles import documents

X, y = documents(30_000, 4000, 1000)
LAZY = da.from_array(X, chunks=(5000, -1), asarray=False)


@pytest.fixture(scope="module")
def undisturbed():
    return LabelTreeClassifier().fit(X, y)


def assert_same(model, expected):
    assert (model.coef_ != expected.coef_).nnz == 0
    assert_array_equal(model.intercept_, expected.intercept_)


@pytest.mark.parametrize("rows", [LAZY, pytest.param(X, marks=pytest.mark.slow)], ids=["lazy", "in memory"])
@pytest.mark.thorough
def test_a_fit_outlives_a_killed_worker(undisturbed, rows, tmp_path):
    with (
        own_cluster() as client,
        tripping(client, tmp_path, "mclogit-task", [5], lambda pid: os.kill(pid, signal.SIGKILL)),
    ):
        model = LabelTreeClassifier().fit(rows, y)
    assert_same(model, undisturbed)


def test_a_task_gets_only_the_rows_beneath_its_nodes(client, monkeypatch):
    def counting(pieces, solver, task, solve=subtrees._solve_in_task):
        shard = solve(pieces, solver, task)
        shard.gaps[:] = sum(len(piece.block) for piece in pieces)  # This carries the count of rows home.
        return shard

    monkeypatch.setattr(subtrees, "_solve_in_task", counting)
    model = LabelTreeClassifier(n_trees=1).fit(LAZY, y)
    root_rows, *leaf_rows = model.fit_report_.gaps.values()
    assert root_rows == len(y)
    assert max(leaf_rows) < len(y) / 3


def test_an_interrupted_fit_solves_only_the_subtrees_that_are_left(undisturbed, tmp_path):
    record = Monitor.record

    def impatient(monitor, *arguments):
        if len(monitor.history) == 4:
            raise KeyboardInterrupt
        record(monitor, *arguments)

    model = LabelTreeClassifier(checkpoint=tmp_path, n_jobs=1)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "record", impatient)
        model.fit(X, y)
    model.fit(LAZY, y)
    assert len(model.fit_report_.history) <= model.fit_report_.plan["tasks"] - 4
    assert_same(model, undisturbed)
