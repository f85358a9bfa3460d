"""Interrupted fits resume from `checkpoint=`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import dask
import fsspec
import joblib
import numpy as np
import pytest
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV

from mclogit_dask import SoftmaxClassifier, make_classes
from mclogit_dask.execution.checkpoints import Checkpoint
from mclogit_dask.training.monitor import Monitor
from tests.cluster.support import (
    STRATEGIES,
    Tripwire,
    assert_undisturbed,
    python,
    rows,
    scheduler_process,
    tripping,
    undisturbed,
    wait_until,
    worker_process,
)

MEMORY = fsspec.filesystem("memory")
PIECE = {"weights": list(range(1011)), "classes": [3, 4]}


def saved_files(folder):
    return sorted(folder.glob("*/*.npz"))


def interrupt(model, X, y, steps):
    """Fit, with Ctrl-C at that many reports of progress."""
    record = Monitor.record
    remaining = iter(range(steps - 1))

    def impatient(*arguments):
        if next(remaining, None) is None:
            raise KeyboardInterrupt
        record(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "record", impatient)
        model.fit(X, y)


def assert_resumes(strategy, folder, chunks=None):
    saved = len(saved_files(folder))
    model = STRATEGIES[strategy](checkpoint=folder).fit(*rows(chunks))
    assert_undisturbed(model, strategy)
    fresh = undisturbed(strategy).fit_report_.history
    resumed = model.fit_report_.history
    assert saved
    if strategy == "softmax":
        assert resumed[0].objective < 0.9 * fresh[0].objective
    else:
        assert len(resumed) == len(fresh) - saved
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("strategy", "steps"), [("softmax", 4), ("ovr", 10), ("hierarchy", 1)])
def test_a_fit_resumes_after_ctrl_c_however_the_rows_are_chunked(tmp_path, strategy, steps):
    interrupt(STRATEGIES[strategy](checkpoint=tmp_path, n_jobs=1), *rows(), steps)
    assert_resumes(strategy, tmp_path, chunks=5000)


def test_a_torn_file_costs_only_its_own_classes(tmp_path):
    interrupt(STRATEGIES["ovr"](checkpoint=tmp_path, n_jobs=1), *rows(), 10)
    torn, *whole = saved_files(tmp_path)
    torn.write_bytes(torn.read_bytes()[:-100])
    model = STRATEGIES["ovr"](checkpoint=tmp_path).fit(*rows())
    assert_undisturbed(model, "ovr")
    assert model.fit_report_.tasks == undisturbed("ovr").fit_report_.tasks - len(whole)


@pytest.mark.parametrize("change", ["C", "class_weight", "value", "label", "sample_weight"])
def test_another_fits_checkpoint_is_neither_used_nor_touched(tmp_path, change):
    X, y = make_classes(500, 4, 12)
    interrupt(STRATEGIES["ovr"](checkpoint=tmp_path, n_jobs=1), X, y, 3)
    saved = {path: path.read_bytes() for path in saved_files(tmp_path)}
    options = {"C": {"C": 2}, "class_weight": {"class_weight": {0: 2}}}.get(change, {})
    if change == "value":
        X[7, 1] += 1
    if change == "label":
        y[7] = (y[7] + 1) % 12
    sample_weight = np.r_[2, np.ones(499)] if change == "sample_weight" else None

    model = STRATEGIES["ovr"](checkpoint=tmp_path, **options).fit(X, y, sample_weight)
    np.testing.assert_array_equal(model.coef_, STRATEGIES["ovr"](**options).fit(X, y, sample_weight).coef_)
    assert saved
    assert saved == {path: path.read_bytes() for path in saved_files(tmp_path)}


def test_clones_share_a_folder(tmp_path):
    def scores(**options):
        grid = GridSearchCV(SoftmaxClassifier(**options), {"C": [0.01, 1, 1, 1]}, cv=2, error_score="raise", n_jobs=4)
        with joblib.parallel_config("threading"):
            return grid.fit(*make_classes(500, 4, 5)).cv_results_["mean_test_score"]

    np.testing.assert_allclose(scores(checkpoint=tmp_path), scores())


def saved_piece():
    """A checkpoint in memory, the path of its one file, and that file's bytes."""
    url = f"memory://{uuid4().hex}"
    with pytest.raises(KeyboardInterrupt), Checkpoint(url, "fit") as checkpoint:
        checkpoint.add("piece", lambda: PIECE)
        raise KeyboardInterrupt
    (path,) = MEMORY.find(url)
    return Checkpoint(url, "fit"), path, MEMORY.cat_file(path)


def loaded_from(checkpoint, path, content):
    MEMORY.pipe_file(path, content)
    return [{name: array.tolist() for name, array in arrays.items()} for arrays in checkpoint.load("piece")]


@given(st.integers(0, 9000), st.binary(max_size=20), st.booleans())
def test_damaged_values_are_never_loaded(start, junk, truncated):
    checkpoint, path, whole = saved_piece()
    assert loaded_from(checkpoint, path, whole) == [PIECE]
    damaged = whole[:start] + junk + (b"" if truncated else whole[start + len(junk) :])
    # Damage to a field that means nothing, such as a member's date, leaves the values right.
    assert loaded_from(checkpoint, path, damaged) in ([], [PIECE])


def test_no_byte_of_the_archives_own_structure_can_change_the_values():
    checkpoint, path, whole = saved_piece()
    assert loaded_from(checkpoint, path, whole) == [PIECE]
    for place in [*range(220), *range(len(whole) - 650, len(whole))]:
        damaged = bytearray(whole)
        damaged[place] ^= 1
        assert loaded_from(checkpoint, path, damaged) in ([], [PIECE])


def test_identical_fits_may_remove_the_folder_under_each_other(tmp_path):
    def save_pieces(_):
        with Checkpoint(tmp_path, "fit") as checkpoint:
            for _ in range(5):
                checkpoint.add("piece", lambda: PIECE)
            return [arrays["weights"].tolist() for arrays in checkpoint.load("piece")]

    with ThreadPoolExecutor(4) as pool:
        loaded = [weights for pieces in pool.map(save_pieces, range(60)) for weights in pieces]
    assert loaded
    assert all(weights == PIECE["weights"] for weights in loaded)


@pytest.mark.parametrize("error", [OSError("No space left on device"), FileNotFoundError("No space of that name")])
def test_a_checkpoint_that_cannot_be_written_stops_the_fit(client, tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space"):
        STRATEGIES["ovr"](checkpoint=tmp_path).fit(*rows())


def drive(address, strategy, folder):
    with Client(address):
        STRATEGIES[strategy](checkpoint=folder).fit(*rows(2000))


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "stage", "at"), [("softmax", "map", 13), ("ovr", "task", 20)])
def test_a_fit_resumes_after_the_driver_is_killed(client, tmp_path, strategy, stage, at):
    folder = tmp_path / "checkpoints"

    def kill_driver(_):
        wait_until(lambda: saved_files(folder))
        driver.kill()
        driver.wait()

    with (
        tripping(client, tmp_path, f"mclogit-{stage}", [at], kill_driver),
        python("-m", "tests.cluster.test_checkpoints", client.scheduler.address, strategy, folder) as driver,
    ):
        assert driver.wait(timeout=240) < 0
    wait_until(lambda: not client.cluster.scheduler.tasks)
    assert_resumes(strategy, folder, chunks=2000)


@pytest.mark.slow
def test_a_fit_stops_when_the_scheduler_is_killed_and_then_resumes(tmp_path):
    folder = tmp_path / "checkpoints"
    tripwire = Tripwire(tmp_path, "mclogit-map", [8])
    with (
        scheduler_process(tmp_path) as (scheduler, address),
        worker_process(address),
        dask.config.set({"distributed.comm.timeouts.connect": "10s"}),
        Client(address) as client,
    ):
        client.register_plugin(tripwire)
        with tripwire.calling(lambda _: scheduler.kill()), pytest.raises(ConnectionError, match="scheduler"):
            STRATEGIES["softmax"](checkpoint=folder).fit(*rows(2000))
    assert_resumes("softmax", folder)


if __name__ == "__main__":
    drive(*sys.argv[1:])
