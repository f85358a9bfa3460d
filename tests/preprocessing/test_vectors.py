"""Columns of Spark's vectors."""

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mclogit_dask import TableEncoder

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def dense(*values):
    return {"type": 1, "values": values}


def listed(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


def frame(*vectors):
    return pa.table({"v": pa.array(vectors, VECTOR)}).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("lazy", [False, True])
def test_dense_sparse_and_missing_vectors_are_the_features(lazy):
    rows = frame(dense(1, 0, 2), listed(3, [1], [5]), None, listed(3, [], []))
    X = TableEncoder().fit_transform(dd.from_pandas(rows, 4)).compute() if lazy else TableEncoder().fit_transform(rows)
    assert_array_equal(sparse.csr_array(X).toarray(), [[1, 0, 2], [0, 5, 0], [0, 0, 0], [0, 0, 0]])


def test_wide_vectors_stay_sparse():
    X = TableEncoder().fit_transform(frame(listed(2**18, [7], [1]), listed(2**18, [2**18 - 1], [2])))
    assert (X.format, X.shape, X.indices.tolist()) == ("csr", (2, 2**18), [7, 2**18 - 1])


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (listed(2, [2], [1]), "index outside its size of 2"),
        (listed(2, [-1], [1]), "index outside its size of 2"),
        (listed(2, [0, 1], [1]), "one index for each value"),
        (dense(1, 2, 3), "lists of 2 and of 3"),
        (dense(1, float("nan")), "missing or infinite"),
    ],
)
def test_a_broken_vector_is_refused(vector, message):
    with pytest.raises(ValueError, match=f"'v'.*{message}"):
        TableEncoder().fit(frame(dense(1, 2), vector))
