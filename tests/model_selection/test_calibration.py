import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mclogit_dask import (
    HierarchicalClassifier,
    LabelTreeClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    calibrate,
    make_classes,
)
from mclogit_dask.model_selection import temperature
from tests.forms import FORMS, computed, dask_array

X, y = make_classes(900, 4, 6)
X = X.astype(float)
TRAIN, HELD = (X[:500], y[:500]), (X[500:], y[500:])


def best_temperature(logits, y):
    def loss(log_temperature):
        return -log_softmax(logits / np.exp(log_temperature), axis=1)[np.arange(len(y)), y].sum()

    return np.exp(minimize_scalar(loss, bounds=(-12, 12), options={"xatol": 1e-9}).x)


@pytest.mark.parametrize(
    "model",
    [SoftmaxClassifier(C=0.01), OvRClassifier(), OvRClassifier(loss="hinge"), HierarchicalClassifier(branching=2)],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 6])
def test_probabilities_are_the_best_tempered_softmax(model, n_classes):
    rows, labels = HELD[0], HELD[1] % n_classes
    model.fit(TRAIN[0], TRAIN[1] % n_classes)
    logits = (getattr(model, "predict_log_proba", None) or model.decision_function)(rows)
    logits = np.column_stack([-logits, logits]) if logits.ndim == 1 else logits
    calibrated = pickle.loads(pickle.dumps(calibrate(model, rows, labels)))
    expected = softmax(logits / best_temperature(logits, labels), axis=1)
    np.testing.assert_allclose(calibrated.predict_proba(rows), expected, atol=1e-5)
    np.testing.assert_array_equal(calibrated.predict(rows), model.predict(rows))
    top, proba = calibrated.predict_top_k(rows, 2)
    np.testing.assert_array_equal(top, model.predict_top_k(rows, 2)[0])
    np.testing.assert_allclose(proba, np.take_along_axis(expected, top, 1), atol=1e-5)


@given(st.floats(-4, 4))
def test_any_scale_of_scores_is_undone(exponent):
    model = SoftmaxClassifier().fit(*TRAIN)
    scale = 10**exponent
    scaled = SoftmaxClassifier.from_coefficients(scale * model.coef_, scale * model.intercept_, model.classes_)
    assert calibrate(scaled, *HELD).temperature_ == pytest.approx(
        scale * calibrate(model, *HELD).temperature_, rel=2e-3
    )


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_input_does_not_matter(form):
    expected = calibrate(OvRClassifier().fit(*TRAIN), *HELD).predict_proba(X)
    calibrated = calibrate(OvRClassifier().fit(form(TRAIN[0]), TRAIN[1]), form(HELD[0]), HELD[1])
    np.testing.assert_allclose(computed(calibrated.predict_proba(form(X))), expected, atol=1e-6)


def test_shortlists_too_many_to_keep_give_the_same_temperature(monkeypatch):
    model = LabelTreeClassifier(branching=2, leaf_size=2).fit(X[:600], y[:600])
    from_kept_scores = calibrate(model, X[600:], y[600:])
    monkeypatch.setattr(temperature, "MOST_KEPT_SCORES", 0)
    assert calibrate(model, X[600:], y[600:]).temperature_ == pytest.approx(from_kept_scores.temperature_)


def test_on_a_cluster(client):
    model = OvRClassifier().fit(*TRAIN)
    expected = best_temperature(model.predict_log_proba(HELD[0]), HELD[1])
    assert calibrate(model, dask_array(HELD[0]), HELD[1]).temperature_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("tie_break", ["prior", "first", "random"])
def test_ties_fall_as_before(tie_break):
    model = OvRClassifier.from_coefficients(np.zeros((6, 4)), np.zeros(6), range(6)).set_params(tie_break=tie_break)
    model.class_prior_ = np.array([1, 1, 5, 1, 1, 1]) / 10
    calibrated = calibrate(model, *HELD)
    np.testing.assert_array_equal(calibrated.predict(X), model.predict(X))
    np.testing.assert_array_equal(calibrated.predict_top_k(X)[0], model.predict_top_k(X)[0])
    np.testing.assert_allclose(calibrated.predict_proba(X), 1 / 6)


def test_rows_without_an_error_do_not_bring_certainty():
    model = SoftmaxClassifier(C=0.01).fit(*TRAIN)
    easy = X[np.argsort(-model.predict_proba(X).max(axis=1))[:50]]
    confidence = calibrate(model, easy, model.predict(easy)).predict_proba(easy).max(axis=1)
    assert confidence.prod() == pytest.approx(0.5, abs=0.01)


def test_classes_that_the_model_lacks():
    model = SoftmaxClassifier().fit(X[y < 5], y[y < 5], sample_weight=y[y < 5] != 4)
    assert calibrate(model, X, y).temperature_ == pytest.approx(calibrate(model, X[y < 4], y[y < 4]).temperature_)
    useless = calibrate(model, X, (y + 1) % 4)
    assert useless.temperature_ > 1e4
    np.testing.assert_allclose(useless.predict_proba(X[:1]), [[0.25] * 4 + [0]], atol=1e-3)
    assert np.isfinite(useless.predict_log_proba(X)).all()


def test_wrapped_models_and_later_fits():
    search = RegularizationPathCV(SoftmaxClassifier(), Cs=[0.01])
    pipeline = make_pipeline(StandardScaler(), search).fit(*TRAIN)
    calibrated = calibrate(pipeline, *HELD)
    assert isinstance(calibrated, Pipeline) and pipeline[-1] is search
    expected = best_temperature(pipeline.predict_log_proba(HELD[0]), HELD[1])
    assert calibrated[-1].temperature_ == pytest.approx(expected, rel=1e-4)
    before = calibrate(calibrated, *HELD).predict_proba(X)
    pipeline.fit(HELD[0] * 5, HELD[1])
    np.testing.assert_allclose(calibrated.predict_proba(X), before)


@pytest.mark.parametrize("loss, C", [("logistic", 0.001), ("squared_hinge", 1), ("hinge", 1000)])
def test_several_labels_get_the_slope_and_offset_of_a_logistic_regression_on_their_scores(loss, C):
    marks = np.column_stack([y < 2, y % 2 == 0, y == 5, y > 9]).astype(int)
    model = OvRClassifier(C, loss=loss).fit(X[:500], marks[:500])
    calibrated = calibrate(model, dask_array(X[500:]), marks[500:])
    scores = model.decision_function(X[500:])[:, :3].reshape(-1, 1)
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(scores, marks[500:, :3].ravel())
    proba = calibrated.predict_proba(X[500:])
    np.testing.assert_allclose(proba[:, :3].ravel(), oracle.predict_proba(scores)[:, 1], atol=1e-3)
    assert proba[:, 3].max() == 0
    np.testing.assert_array_equal(calibrated.predict(X), model.predict(X))


def test_refusals():
    with pytest.raises(NotFittedError):
        calibrate(SoftmaxClassifier(), X, y)
    with pytest.raises(TypeError, match="CalibratedClassifierCV"):
        calibrate(LogisticRegression().fit(X, y), X, y)
    with pytest.raises(ValueError, match="fitted on a 0/1 matrix"):
        calibrate(OvRClassifier().fit(X, X > 0), X, y)
    with pytest.raises(ValueError, match="No row has a label"):
        calibrate(SoftmaxClassifier().fit(X, y), X, y + 10)
