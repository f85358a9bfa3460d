import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from tests.forms import FORMS, computed, frame

X, y = make_classes(3000, 4, 150)
every_estimator = pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier])


@every_estimator
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_methods_agree(estimator, form):
    model = estimator().fit(rows := form(X), np.char.add("c", y.astype(str)))
    labels, proba = computed(model.predict(rows)), computed(model.predict_proba(rows))
    assert_array_equal(labels, model.classes_[computed(model.decision_function(rows)).argmax(axis=1)])
    assert_allclose(proba.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(np.exp(computed(model.predict_log_proba(rows))), proba, rtol=1e-5)
    for k in (3, 999):
        best, values = map(computed, model.predict_top_k(rows, k))
        assert_array_equal(best[:, 0], labels)
        assert_allclose(values, -np.sort(-proba)[:, :k], rtol=1e-4, atol=1e-30)


def test_a_dask_frame_keeps_its_index_and_the_model_of_the_moment(client):
    table = frame(X).set_index(np.arange(3000) * 2 + 5)
    lazy, model = dd.from_pandas(table, npartitions=4), SoftmaxClassifier().fit(table, y)
    lazy, kept = lazy[lazy.x0 > 0], table[table.x0 > 0]
    labels, proba, expected = model.predict(lazy), model.predict_proba(lazy), model.predict(kept)
    model.fit(table, y % 3)
    pd.testing.assert_series_equal(labels.compute(), pd.Series(expected, kept.index, name="prediction"))
    assert list(proba.compute()) == list(range(150))


@every_estimator
@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array(["007", "7", "NA"], object),
        pd.Series(["b", "a", "c"], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
        np.array([2.0, -1.0, 5.0]),
        np.array(["2020-01-01", "2021-05-05"], "datetime64[D]"),
    ],
)
def test_any_labels_come_back(estimator, labels):
    rows = np.eye(len(labels))
    assert_array_equal(estimator(C=100).fit(rows, labels).predict(rows), np.asarray(labels))


@every_estimator
@pytest.mark.parametrize("n_classes", [3, 5])
def test_a_class_without_weight_is_kept_but_never_predicted(estimator, n_classes):
    labels = y % n_classes
    model, without = (estimator().fit(X, labels, labels != 1), estimator().fit(X[labels != 1], labels[labels != 1]))
    log_proba = model.predict_log_proba(X)
    assert model.classes_.tolist() == list(range(n_classes))
    assert 1 not in model.predict(1000 * X)
    assert np.isfinite(log_proba).all()
    assert_allclose(np.delete(log_proba, 1, axis=1), without.predict_log_proba(X), atol=1e-5)
    assert model.predict_top_k(X[:1], 9)[0][0, -1] == 1


@pytest.mark.parametrize("model", [SoftmaxClassifier(), OvRClassifier(), OvRClassifier(loss="squared_hinge")])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_a_stock_estimator_predicts_the_same(model, n_classes):
    stock = model.fit(frame(X), (y % n_classes).astype(str)).to_sklearn()
    assert type(stock).__module__.startswith("sklearn")
    assert_array_equal(stock.predict(frame(X)), model.predict(frame(X)))
    if hasattr(model, "predict_proba"):
        assert_allclose(stock.predict_proba(frame(X)), model.predict_proba(frame(X)), atol=1e-6)


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier])
def test_given_coefficients_may_list_classes_in_any_order(estimator):
    assert estimator.from_coefficients([[1], [-1], [0]], [0, 0, 1], list("zam")).predict(
        [[5], [-5], [0]]
    ).tolist() == list("zam")
    assert estimator.from_coefficients([[1]], [0], list("za")).predict([[5], [-5]]).tolist() == list("az")
    with pytest.raises(ValueError, match="one row of coef"):
        estimator.from_coefficients([[1], [2]], [0, 0], list("abc"))


@every_estimator
def test_progress_goes_to_standard_error(estimator, capsys):
    model = estimator(verbose=True).fit(X, y)
    out, err = capsys.readouterr()
    assert not out
    assert {SoftmaxClassifier: "objective", OvRClassifier: "150 of 150", HierarchicalClassifier: "nodes"}[
        estimator
    ] in err
    assert model.fit_report_.history[-1].objective == pytest.approx(model.objective_)
