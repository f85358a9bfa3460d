"""`to_sklearn` gives a model that skl2onnx converts, and whose options state the same objective."""

from types import MappingProxyType

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import clone

from mclogit_dask import OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.estimators import to_sklearn

X, y = make_classes(300, 6, 4)
LABELS = {"numbers": y, "two": y % 2, "text": np.array(list("abcd"))[y], "several": np.eye(4, dtype=int)[y]}


def run_as_onnx(model):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = {"zipmap": False} if hasattr(model, "predict_proba") or hasattr(model, "estimators_") else None
    graph = to_onnx(model, X[:1], options=options).SerializeToString()
    return onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, {"X": X})


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_pruned_model_runs_as_onnx(loss, labels):
    model = OvRClassifier(loss=loss, prune=0.2).fit(X, LABELS[labels])
    assert sp.issparse(model.coef_)
    predicted, scores = run_as_onnx(model.to_sklearn())
    if labels == "several" and loss != "logistic":
        predicted = scores > 0  # skl2onnx cuts the scores of any multi-label model at one half, even a hinge's.
    assert_array_equal(predicted, model.predict(X))
    if loss == "logistic":
        assert_allclose(scores, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_softmax_of_sparse_coefficients_runs_as_onnx(n_classes):
    coef = sp.random_array((n_classes, 6), density=0.5, rng=0)
    model = SoftmaxClassifier.from_coefficients(coef, np.zeros(n_classes), range(n_classes))
    assert_allclose(run_as_onnx(model.to_sklearn())[1], model.predict_proba(X), atol=1e-5)


def test_a_large_pruned_model_stays_sparse(monkeypatch):
    model = OvRClassifier(prune=0.2).fit(X, y)
    monkeypatch.setattr(to_sklearn, "MOST_DENSE_COEFFICIENTS", 4 * 6 - 1)
    exported = model.to_sklearn()
    assert all(sp.issparse(binary.coef_) for binary in exported.estimators_)
    assert_allclose(exported.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("error::FutureWarning", "error::UserWarning")
@pytest.mark.parametrize("class_weight", [None, "balanced", MappingProxyType({0: 5.0})], ids=str)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("estimator", "labels"), [(SoftmaxClassifier, "numbers"), (OvRClassifier, "two")])
def test_fitting_the_stock_estimator_again_gives_the_same_model(estimator, labels, l1_ratio, class_weight):
    rows = X.astype(float)
    model = estimator(C=0.1, l1_ratio=l1_ratio, class_weight=class_weight).fit(rows, LABELS[labels])
    again = clone(model.to_sklearn()).set_params(tol=1e-8, max_iter=20_000, random_state=0).fit(rows, LABELS[labels])
    assert_allclose(again.predict_proba(rows), model.predict_proba(rows), atol=1e-4)


def test_a_squared_hinge_keeps_l1_and_the_class_weights():
    rows = X.astype(float)
    options = {"C": 0.05, "l1_ratio": 1, "class_weight": {0: 3.0}, "fit_intercept": False}
    model = OvRClassifier(loss="squared_hinge", **options).fit(rows, y % 2)
    again = clone(model.to_sklearn()).set_params(tol=1e-8, max_iter=20_000, random_state=0).fit(rows, y % 2)
    assert_allclose(again.coef_, model.coef_, atol=1e-4)


@pytest.mark.parametrize(("class_weight", "kept"), [("balanced", "balanced"), ({0: 5.0, 1: 2.0}, None)], ids=str)
def test_binary_problems_do_not_take_the_weights_of_the_classes_0_and_1(class_weight, kept):
    binary = OvRClassifier(l1_ratio=0.5, class_weight=class_weight).fit(X, y).to_sklearn().estimator
    assert (binary.l1_ratio, binary.class_weight) == (0.5, kept)


@pytest.mark.parametrize(("C", "alpha"), [(4, 0.25), (np.inf, 0)])
def test_the_penalty_is_given_as_alpha(C, alpha):
    exported = SoftmaxClassifier(C=C).fit(X, np.arange(len(X)) % 3).to_sklearn()
    assert (exported.alpha, exported.C) == (alpha, "deprecated")
