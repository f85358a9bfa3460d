"""Dask frames give what pandas frames give, however they are partitioned."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from mclogit_dask import OvRClassifier, TableEncoder

N = 120


def make_table():
    random = np.random.default_rng(0)
    label = np.sort(random.integers(3, size=N))
    late = np.arange(N) >= N // 2
    return pd.DataFrame(
        {
            "id": np.arange(N),
            "size": np.where(late, random.normal(1e6, size=N), np.nan),
            "flag": [[True, False, None][i % 3] for i in range(N)],
            "city": np.where(late, random.choice(["Oslo", "Lima"], N), None),
            "tags": [["new", "on sale", "red"][: i % 4] for i in range(N)],
            "title": [f"{['nurse', 'pilot', 'baker'][k]} grade {random.integers(200)}" for k in label],
            "vector": [list(map(float, random.integers(9, size=3))) if keep else None for keep in late],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9000, size=N), "h"),
            "label": label,
        }
    )


def assert_encoded_alike(lazy, frame):
    ours = TableEncoder(ignore="label").fit(lazy)
    expected = TableEncoder(ignore="label").fit(frame)
    assert ours.kinds_ == expected.kinds_
    assert_array_equal(ours.get_feature_names_out(), expected.get_feature_names_out())
    X = ours.transform(lazy)
    assert (X.numblocks, X.dtype) == ((lazy.npartitions, 1), np.float32)
    assert_allclose(X.compute().toarray(), expected.transform(frame).toarray(), atol=1e-6)


@settings(max_examples=10)
@given(st.lists(st.integers(0, N), max_size=6))
def test_partitions_do_not_matter(cuts):
    frame = make_table()
    edges = [0, *sorted(cuts), N]
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_map(lambda i: frame[edges[i] : edges[i + 1]], range(len(edges) - 1), meta=frame[:0])
        assert_encoded_alike(lazy, frame)


def test_objects_that_dask_turned_into_strings_are_read_alike():
    frame = make_table()
    assert_encoded_alike(dd.from_pandas(frame, 4), frame)


@pytest.fixture
def parquet_frame(tmp_path):
    for start in range(0, N, 15):
        make_table().sample(frac=1, random_state=0)[start : start + 15].to_parquet(
            tmp_path / f"{start:03}.parquet", index=False
        )
    return dd.read_parquet(tmp_path)


def test_chunks_line_up_with_the_labels_of_a_filtered_frame(client, parquet_frame):
    lazy = parquet_frame[parquet_frame["id"] % 3 > 0]
    assert_encoded_alike(lazy, lazy.compute())
    X = TableEncoder(text="title").fit_transform(lazy[["title"]])
    chunks, labels = dask.compute(list(X.to_delayed()[:, 0]), lazy["label"].to_delayed(optimize_graph=False))
    assert [chunk.shape[0] for chunk in chunks] == [len(part) for part in labels]


def test_a_pipeline_on_workers_is_the_pipeline_in_memory(client, parquet_frame):
    lazy = parquet_frame[parquet_frame["id"] % 3 > 0]
    frame = lazy.compute()
    ours, expected = (make_pipeline(TableEncoder(ignore="label"), OvRClassifier(C=10)) for _ in range(2))
    ours.fit(lazy, lazy["label"])
    with dask.config.set(scheduler="threads"):
        expected.fit(frame, frame["label"])
    assert ours[-1].fit_report_.bytes_moved > 0
    assert_allclose(ours.predict_proba(lazy).compute(), expected.predict_proba(frame), atol=1e-4)
    assert_array_equal(ours.predict(lazy).compute(), frame["label"])
    assert ours.score(lazy, lazy["label"]) == 1


def test_transform_is_lazy_and_dense_without_text():
    frame = make_table()[["size", "day"]]
    reads = []

    def read(partition):
        reads.append(partition)
        return frame[partition::2]

    lazy = dd.from_map(read, range(2), meta=frame[:0])
    encoder = TableEncoder().fit(frame)
    X = encoder.transform(lazy)
    assert reads == []
    assert_array_equal(X.compute(), encoder.transform(pd.concat([frame[::2], frame[1::2]])))
    assert sorted(reads) == [0, 1]


def test_lists_that_differ_between_partitions_are_refused(client):
    lazy = dd.from_pandas(pd.DataFrame({"v": ["[1, 2]", "[3, 4]", "[1, 2, 3]", "[4, 5, 6]"]}), 2)
    with pytest.raises(ValueError, match=r"'v'.*lists of 2 and of 3"):
        TableEncoder().fit(lazy)
