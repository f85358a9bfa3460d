"""Small inputs of the kinds that break other tools, each in every form of input."""

import tracemalloc
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from tests.forms import FORMS, computed

X = np.arange(10.0)[:, None]
y = np.array([0, 0, 0, 1, 0, 1, 0, 2, 1, 2])
COEF, INTERCEPT = [-0.54021, -0.06279, 0.60300], [3.24304, 0.81981, -4.06285]
P4, OVR_P4 = [0.60119, 0.35972, 0.03909], [0.63546, 0.30922, 0.05532]
STRATEGIES = [(SoftmaxClassifier, P4), (OvRClassifier, OVR_P4), (HierarchicalClassifier, P4)]
ESTIMATORS = [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def p4(model, form, X=X, y=y, **fit):
    return computed(model.fit(form(X), y, **fit).predict_proba(form(X)))[4]


def close(actual, expected):
    assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("solver", ["auto", "newton", "newton-cg"])
def test_the_reference_fit(form, solver):
    model = SoftmaxClassifier(solver=solver)
    close(p4(model, form), P4)
    close(model.coef_[:, 0], COEF)
    close(model.intercept_, INTERCEPT)
    close(computed(model.decision_function(form(X))), X @ model.coef_.T + model.intercept_)
    assert_array_equal(computed(model.predict(form(X))), [0, 0, 0, 0, 0, 0, 1, 1, 2, 2])
    assert model.score(form(X), y) == 0.5


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_two_classes(estimator, form):
    close(p4(estimator(), form, y=y > 0), [0.57354, 0.42646])


@pytest.mark.parametrize("estimator, expected", STRATEGIES)
class TestEveryStrategy:
    def test_labels_that_are_not_positions(self, estimator, expected, form):
        model = estimator()
        close(p4(model, form, y=np.array([10, 50, 20])[y])[[0, 2, 1]], expected)
        assert model.classes_.tolist() == [10, 20, 50]

    @pytest.mark.parametrize("chunks", [(5, 3, 2), (0, 4, 0, 6, 0)])
    @pytest.mark.parametrize("chunk_type", [np.asarray, sp.csr_array])
    def test_chunks_without_a_class_or_a_row(self, estimator, expected, chunks, chunk_type):
        order = np.argsort(y, kind="stable")
        lazy = da.from_array(X[order], chunks=(chunks, 1)).map_blocks(chunk_type)
        model = estimator().fit(lazy, da.from_array(y[order], chunks=(chunks,)))
        close(model.predict_proba(lazy).compute()[list(order).index(4)], expected)

    def test_unknown_chunk_sizes(self, estimator, expected):
        table = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y}), npartitions=3)
        for labels in (
            table["y"].astype(str),
            table["y"].values,
            table["y"].repartition(npartitions=2),
            da.from_array(y, 3),
            y,
        ):
            close(estimator().fit(table[["x"]].values, labels).predict_proba(X)[4], expected)

    def test_equally_many_chunks_of_other_lengths(self, estimator, expected):
        labels = dd.from_pandas(pd.Series(y), npartitions=1).repartition(divisions=[0, 1, 2, 9])
        close(estimator().fit(FORMS["dask-frame"](X).values, labels).predict_proba(X)[4], expected)

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_uncentred_columns(self, estimator, expected, form, dtype):
        close(p4(estimator(), form, (X + 10_000).astype(dtype)), expected)

    def test_64_bit_sparse_indices(self, estimator, expected):
        matrix = sp.csr_array(X)
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
        close(p4(estimator(), lambda _: matrix), expected)

    @pytest.mark.thorough
    def test_on_workers(self, estimator, expected, client):
        for name in ("numpy", "dask-csr", "dask-frame"):
            close(p4(estimator(), FORMS[name]), expected)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("lazy", [False, True])
def test_reordered_columns_are_named(estimator, lazy):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 0] % 2})
    table = dd.from_pandas(table, npartitions=2) if lazy else table
    with pytest.raises(ValueError, match="'b' is where 'a' was"):
        estimator().fit(table, y).predict(table[["b", "a"]])


def test_every_sigmoid_underflows():
    model = OvRClassifier.from_coefficients(np.zeros((3, 1)), [-1000, -1001, -1002], [0, 1, 2])
    close(model.predict_proba(X)[0], [0.66524, 0.24473, 0.09003])


def test_huge_scores():
    model = SoftmaxClassifier().fit(X, y)
    assert_array_equal(model.predict_proba([[10_000]]), [[0, 0, 1]])
    assert_allclose(model.predict_log_proba([[10_000]]), [[-11425, -6653, 0]], atol=1)


def test_ties(form):
    model = OvRClassifier().fit(form(np.zeros((3, 1))), [0, 1, 2])
    assert np.ptp(computed(model.decision_function(form(X)))) == 0
    assert not computed(model.predict(form(X))).any()


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_column_units(form, unit):
    close(p4(SoftmaxClassifier(C=np.inf), form, X * unit), [0.61166, 0.37617, 0.01217])


def test_separable_classes(form):
    labels = [0, 0, 1, 1, 2, 2]
    close(SoftmaxClassifier().fit(form(X[:6]), labels).coef_[:, 0], [-0.95339, 0, 0.95339])
    for estimator in ESTIMATORS:
        with pytest.warns(ConvergenceWarning, match="separation"):
            assert np.isfinite(p4(estimator(C=np.inf), form, X[:6], labels)).all()


@pytest.mark.parametrize(
    "class_weight, expected", [(None, [0.68157, 0.27340, 0.04504]), ("balanced", [0.48095, 0.45052, 0.06853])]
)
def test_weights_against_repeated_rows(form, class_weight, expected):
    weights, model = [2, 1, 0, 1, 3, 1, 1, 2, 1, 1], SoftmaxClassifier(class_weight=class_weight)
    close(p4(model, form, sample_weight=weights), expected)
    close(p4(model, form, X.repeat(weights, axis=0), y.repeat(weights)), expected)


def test_class_weight_in_one_vs_rest(form):
    close(p4(OvRClassifier(class_weight={2: 3}), form), [0.64016, 0.26456, 0.09529])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("labels", [y, y > 0])
def test_warm_start(estimator, labels, form):
    model = estimator(warm_start=True)
    close(p4(model, form, y=labels), p4(model, form, y=labels))
    assert model.n_iter_ <= 1


def test_leaves_at_mixed_depths(form):
    close(
        p4(HierarchicalClassifier(hierarchy={0: "root", "g": "root", 1: "g", 2: "g"}), form),
        [0.57354, 0.37846, 0.04801],
    )


def test_one_name_under_two_parents():
    paths = np.array(["a/other/0", "a/other/1", "b/other/2"])[y]
    unique = HierarchicalClassifier(hierarchy={0: "a", 1: "a", 2: "b"})
    close(p4(HierarchicalClassifier(separator="/"), np.asarray, y=paths), p4(unique, np.asarray))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.thorough
def test_no_rows_by_classes_temporary(estimator):
    rows, labels = make_classes(200_000, 5, 1000)
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator(max_iter=2).fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_the_textbook_iris_example():
    rows, labels = load_iris(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(rows[:, 2:], labels, test_size=0.2, random_state=42)
    scaler = StandardScaler().fit(train)
    model = OvRClassifier().fit(scaler.transform(train), train_labels)
    assert model.coef_.shape == (3, 2)
    assert model.score(scaler.transform(test), test_labels) == pytest.approx(29 / 30)


def test_the_textbook_trace():
    coef, names = [[-2.8, -4.1], [0.9, -1.2], [1.9, 3.3]], ["setosa", "versicolor", "virginica"]
    model, flower = OvRClassifier.from_coefficients(coef, [-6.2, 0.4, -5.1], names), [[4.7, 1.4]]
    assert_allclose(model.predict_proba(flower, normalize=False), [[0, 0.950, 1]], atol=5e-4)
    assert_allclose(model.predict_proba(flower), [[0, 0.487, 0.513]], atol=5e-4)
    assert model.predict(flower).tolist() == ["virginica"]
