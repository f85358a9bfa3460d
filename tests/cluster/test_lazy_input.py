"""What the user's Dask collections say is kept: annotations, the columns they select, and the work they share."""

import gc
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from distributed import get_worker

from mclogit_dask import SoftmaxClassifier, evaluate, make_classes
from tests.cluster.support import own_cluster, wait_until
from tests.forms import frame

X, y = make_classes(800, 11, 3)


@pytest.mark.parametrize("n_chunks", [4, 80])
def test_annotations_are_kept(client, tmp_path, n_chunks):
    _, chosen = client.nthreads()

    def fussy(chunk, block_id=None):
        assert get_worker().address == chosen
        attempt = tmp_path / f"{chunk.ndim}-{block_id[0]}"
        if not attempt.exists():
            attempt.touch()
            raise OSError("Try again.")
        return chunk

    rows, labels = (da.from_array(data, len(data) // n_chunks) for data in (X, y))
    with dask.annotate(workers=[chosen], retries=lambda key: 1):
        rows, labels = (data.map_blocks(fussy, meta=data._meta) for data in (rows, labels))
    assert SoftmaxClassifier(tol=0.1).fit(rows, labels).score(X, y) > 0.8
    assert len(list(tmp_path.iterdir())) == 2 * n_chunks


def test_annotations_of_lazy_labels_are_kept_beside_rows_in_memory(client):
    _, chosen = client.nthreads()
    with dask.annotate(workers=[chosen]):
        labels = da.from_array(y, 100).map_blocks(lambda chunk: chunk * (get_worker().address == chosen), meta=y[:0])
    assert SoftmaxClassifier().fit(X, labels + 0).score(X, y) == SoftmaxClassifier().fit(X, y).score(X, y)


@pytest.mark.parametrize("annotations", [{}, {"retries": 1}], ids=str)
def test_chunks_that_were_sliced_away_are_not_computed(annotations):
    def only_early(chunk, block_id=None):
        assert block_id[0] < 4
        return chunk

    with dask.annotate(**annotations):
        rows = da.from_array(X, 100).map_blocks(only_early, meta=X[:0])
    expected = SoftmaxClassifier().fit(X[:400], y[:400]).objective_
    assert SoftmaxClassifier().fit(rows[:400], y[:400]).objective_ == pytest.approx(expected)


@pytest.fixture
def table(tmp_path):
    """Twelve columns in four Parquet files, and a function that gives the columns of each read so far."""
    log = tmp_path / "reads"

    class LoggingEngine(ArrowDatasetEngine):
        @classmethod
        def read_partition(cls, fs, pieces, columns, *arguments, **options):
            with log.open("a") as file:
                print(*sorted(name for name in columns if "index" not in name), file=file)
            return super().read_partition(fs, pieces, columns, *arguments, **options)

    dd.from_pandas(frame(X).assign(label=y), 4).to_parquet(tmp_path / "table")
    return dd.read_parquet(tmp_path / "table", engine=LoggingEngine), lambda: log.read_text().splitlines()


@pytest.mark.parametrize("filtered", [False, True])
def test_only_the_columns_in_use_are_read_and_only_once(client, table, filtered):
    table, reads = table
    kept = X[:, 0] > 0 if filtered else slice(None)
    table = table[table["x0"] > 0] if filtered else table
    model = SoftmaxClassifier().fit(table[["x0", "x1"]], table["label"])
    assert reads() == ["label x0 x1"] * 4
    assert model.objective_ == pytest.approx(SoftmaxClassifier().fit(X[kept, :2], y[kept]).objective_, rel=1e-4)


def test_columns_are_pruned_beside_labels_in_memory(table):
    table, reads = table
    SoftmaxClassifier().fit(table[["x0", "x1"]], y)
    assert set(reads()) == {"x0 x1"}


def test_columns_are_pruned_to_predict_and_to_evaluate(table):
    table, reads = table
    rows = table[["x0", "x1"]]
    model = SoftmaxClassifier().fit(frame(X)[["x0", "x1"]], y)
    model.predict(rows).compute()
    evaluate(model, rows, table["label"])
    assert reads() == ["x0 x1"] * 4 + ["label x0 x1"] * 4


def test_labels_do_not_get_their_own_copy_of_a_step(table):
    table, reads = table
    rows = table.map_partitions(lambda partition: partition[["x0", "x1"]])
    SoftmaxClassifier().fit(rows, table["label"])
    assert len(reads()) == 4


def test_shuffled_rows_keep_their_labels(client, table):
    shuffled = table[0].shuffle("x5")
    rows = shuffled.map_partitions(lambda partition: partition.drop(columns="label"))
    expected = SoftmaxClassifier().fit(X, y).objective_
    assert SoftmaxClassifier().fit(rows, shuffled["label"]).objective_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("n_partitions", [1, 3, 4])
def test_labels_from_another_frame_line_up_by_position(table, n_partitions):
    labels = dd.from_pandas(pd.Series(y, index=np.arange(len(y)) + 5000), n_partitions)
    expected = SoftmaxClassifier().fit(X[:, :2], y).objective_
    assert SoftmaxClassifier().fit(table[0][["x0", "x1"]], labels).objective_ == pytest.approx(expected, rel=1e-4)


@pytest.fixture(scope="module")
def large():
    """A model of 24 MB, and rows for it."""
    random = np.random.default_rng(0)
    model = SoftmaxClassifier.from_coefficients(random.normal(size=(30_000, 100)), np.zeros(30_000), range(30_000))
    return model, random.normal(size=(20, 100))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_makes_no_large_graph_and_leaves_nothing_behind(client, large):
    model, rows = large
    expected = model.predict(rows)
    wait_until(lambda: not client.cluster.scheduler.tasks)
    np.testing.assert_array_equal(model.predict(da.from_array(rows, (10, -1))).persist().compute(), expected)
    assert evaluate(model, da.from_array(rows, (10, -1)), expected)["accuracy"] == 1
    wait_until(lambda: not client.cluster.scheduler.tasks, 20)


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_lasts_as_long_as_what_is_made_from_its_prediction(client, large):
    model, rows = large
    chunk = model.predict(da.from_array(rows, -1)).to_delayed()[0]
    series = model.predict(dd.from_pandas(pd.DataFrame(rows), 2))
    gc.collect()
    for lazy in (chunk, series):
        np.testing.assert_array_equal(lazy.compute(), model.predict(rows))


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_fit_of_many_features_makes_no_large_graph_and_leaves_nothing_behind(client):
    labels = np.arange(300) % 3
    rows = sp.csr_array((np.ones(300), (np.arange(300), 250_000 * labels + np.arange(300) % 50)), (300, 600_000))
    lazy = da.from_array(sp.csr_matrix(rows), (100, -1), asarray=False)
    assert SoftmaxClassifier().fit(lazy, labels).score(rows, labels) == 1
    wait_until(lambda: not client.cluster.scheduler.tasks, 20)


def test_a_small_models_prediction_needs_no_cluster(client):
    model = SoftmaxClassifier().fit(X, y)
    lazy = model.predict(da.from_array(X, (400, -1)))
    np.testing.assert_array_equal(lazy.compute(scheduler="threads"), model.predict(X))


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_outlives_the_workers_that_held_it(large):
    model, rows = large
    with own_cluster() as client:
        lazy = model.predict(da.from_array(rows, (5, -1)))
        lazy.compute()
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)
        np.testing.assert_array_equal(lazy.compute(), model.predict(rows))
