"""Sparse rows that hold a block of full columns, such as a text beside its embedding."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mclogit_dask import OvRClassifier, SoftmaxClassifier
from mclogit_dask.kernels.rows import as_sparse_rows
from tests.oracles import documents, ovr_objectives, softmax_objective

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def text_and_embedding():
    """The embedding lies between the words, and one row in ten has none."""
    words, y = documents(3000, 400, 40)
    random = np.random.default_rng(0)
    vectors = 0.5 + random.normal(size=(40, 37))[y] + 3 * random.normal(size=(len(y), 37))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[::10] = 0
    return sp.hstack([words[:, :100], vectors, words[:, 100:]], "csr", np.float32), y


X, y = text_and_embedding()


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"fit_intercept": False}, {"C": 100}], ids=str)
def test_a_softmax_is_that_of_the_dense_rows(options):
    model = SoftmaxClassifier(**options).fit(X, y)
    assert model.objective_ == pytest.approx(softmax_objective(model, X, y, model.C, model.l1_ratio), rel=1e-5)
    assert model.objective_ == pytest.approx(SoftmaxClassifier(**options).fit(X.toarray(), y).objective_, rel=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_one_vs_rest_is_that_of_the_dense_rows(loss):
    model = OvRClassifier(loss=loss).fit(X, y)
    expected = OvRClassifier(loss=loss).fit(X.toarray(), y)
    assert_allclose(ovr_objectives(model, X, y, loss=loss), ovr_objectives(expected, X, y, loss=loss), rtol=1e-4)


def test_workers_reach_the_same_minimum(client):
    model = SoftmaxClassifier().fit(da.from_array(X, (700, -1), asarray=False), y)
    assert softmax_objective(model, X, y) == pytest.approx(SoftmaxClassifier().fit(X.toarray(), y).objective_, rel=1e-4)


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 20))
def test_products_with_full_columns_are_numpys(seed, n_full, n_classes):
    random = np.random.default_rng(seed)
    values = np.hstack([random.random((30, 9)) < 0.2, 1 + random.random((30, n_full))])
    matrix = as_sparse_rows(sp.csr_array(values))
    matrix.n_full = n_full
    matrix = matrix[5:30]
    values = values[5:]
    W = random.normal(size=(values.shape[1], n_classes))
    scores = np.empty((25, n_classes))
    matrix.multiply(slice(0, 25), W, scores)
    assert_allclose(scores, values @ W, atol=1e-12)

    rows, classes = np.indices(scores.shape, np.int32).reshape(2, -1)
    assert_allclose(matrix.multiply_pairs(rows, classes, W), scores.ravel(), atol=1e-12)
    by_tile, by_pairs = np.zeros((2, *W.shape))
    matrix.accumulate(slice(0, 25), scores, by_tile)
    matrix.accumulate_pairs(rows, classes, scores.ravel(), by_pairs)
    assert_allclose([by_tile, by_pairs], [values.T @ scores] * 2, atol=1e-9)
