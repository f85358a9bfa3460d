"""`accepts`, `predict_set`, `min_confidence` and tuned thresholds, against `predict_proba`."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mclogit_dask import (
    HierarchicalClassifier,
    LabelTreeClassifier,
    OvRClassifier,
    SoftmaxClassifier,
    TableEncoder,
    calibrate,
    evaluate,
    load,
    make_classes,
    tune_threshold,
)
from mclogit_dask.model_selection.promises import PromiseWarning
from tests.forms import FORMS, computed, dask_array

X, y = make_classes(6000, 6, 12)
X = X.astype(float)
TRAIN, HELD, TEST = [(X[first::3], y[first::3]) for first in range(3)]
MARKS = np.column_stack([y < 2, y % 3 == 0, y == 5, y == 7, y > 9]).astype(int)
MODELS = [
    SoftmaxClassifier(),
    OvRClassifier(),
    OvRClassifier(loss="hinge"),
    HierarchicalClassifier(branching=3),
    LabelTreeClassifier(branching=2, leaf_size=3, beam_width=3, n_trees=1),
]
pytestmark = pytest.mark.filterwarnings("error::mclogit_dask.model_selection.promises.PromiseWarning")


def covered(sets, labels):
    return np.mean([label in candidates for label, candidates in zip(labels, sets, strict=True)])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_both_promises_follow_from_the_probabilities_and_are_saved(model, tmp_path):
    model = clone(model).fit(*TRAIN)
    # At the default confidence, one draw of held-out rows in ten may miss the precision.
    calibrate(model, *HELD, precision=0.9, coverage=0.93, confidence=0.99).save(tmp_path / "a.model")
    calibrated = load(tmp_path / "a.model")
    rows, labels = TEST
    proba = calibrated.predict_proba(rows)
    predicted = calibrated.predict(rows)
    assert_array_equal(predicted, model.predict(rows))
    assert_array_equal(proba, calibrate(model, *HELD).predict_proba(rows))

    accepted = calibrated.accepts(rows)
    assert_array_equal(accepted, proba.max(axis=1) >= calibrated.threshold_, strict=True)
    assert (predicted == labels)[accepted].mean() > 0.9
    assert calibrated.accepted_share_ == calibrated.accepts(HELD[0]).mean() > 0.1

    sets = calibrated.predict_set(rows)
    sizes = np.maximum((proba > calibrated.set_threshold_).sum(axis=1), 1)
    ranked, _ = calibrated.predict_top_k(rows, 12)
    assert sets.tolist() == [best[:size].tolist() for best, size in zip(ranked, sizes, strict=True)]
    assert covered(sets, labels) == pytest.approx(0.93, abs=0.025)
    assert calibrated.mean_set_size_ == np.mean([len(each) for each in calibrated.predict_set(HELD[0])])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_input_does_not_matter(form):
    names = np.array(list("abcdefghijkl"))
    model = SoftmaxClassifier().fit(TRAIN[0], names[TRAIN[1]])
    expected = calibrate(model, HELD[0], names[HELD[1]], 0.9, 0.95)
    model = SoftmaxClassifier().fit(form(TRAIN[0]), names[TRAIN[1]])
    found = calibrate(model, form(HELD[0]), names[HELD[1]], 0.9, 0.95)
    assert_array_equal(computed(found.accepts(form(TEST[0]))), expected.accepts(TEST[0]))
    assert computed(found.predict_set(form(TEST[0]))).tolist() == expected.predict_set(TEST[0]).tolist()


@pytest.mark.parametrize("model", MODELS[-2:], ids=repr)
def test_on_a_cluster(model, request):
    model = clone(model).fit(*TRAIN)
    expected = calibrate(model, *HELD, 0.9, 0.93)
    request.getfixturevalue("client")
    found = calibrate(model, dask_array(HELD[0]), HELD[1], 0.9, 0.93)
    lazy = dask_array(TEST[0])
    assert_array_equal(found.accepts(lazy).compute(), expected.accepts(TEST[0]))
    assert found.predict_set(lazy).compute().tolist() == expected.predict_set(TEST[0]).tolist()
    assert_array_equal(found.predict(lazy, min_confidence=0.8).compute(), expected.predict(TEST[0], 0.8))


def test_labels_that_the_model_lacks_are_errors():
    model = SoftmaxClassifier().fit(*TRAIN)
    labels = np.where(np.arange(2000) % 5 == 0, 99, model.predict(HELD[0]))
    assert calibrate(model, HELD[0], labels, precision=0.7, coverage=0.75).accepted_share_ == 1
    with pytest.warns(PromiseWarning) as caught:
        calibrated = calibrate(model, HELD[0], labels, precision=0.9, coverage=0.9)
    assert [str(warning.message) for warning in caught] == calibrated.describe_promises()
    assert "400 of the 2,000 have a label that the model lacks" in calibrated.shortfalls_["coverage"]
    assert calibrated.threshold_ == np.inf
    assert not calibrated.accepts(X).any()
    assert sorted(calibrated.predict_set(X[:1])[0]) == list(range(12))


def test_labels_that_a_beam_misses_are_in_no_set():
    model = clone(MODELS[-1]).set_params(beam_width=1).fit(*TRAIN)
    with pytest.warns(PromiseWarning, match="does not reach"):
        calibrated = calibrate(model, *HELD, coverage=0.999)
    reached = [set(np.flatnonzero(scores)) for scores in model.decision_function(X[:50])]
    assert [set(each) for each in calibrated.predict_set(X[:50])] == reached


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_row_with_no_known_feature_is_not_accepted(model, form):
    labels = np.arange(600) % 3
    rows = np.eye(5)[labels]
    calibrated = calibrate(clone(model).fit(form(rows), labels), form(rows), labels, precision=0.9)
    assert calibrated.threshold_ == 0
    assert calibrated.accepts(form(np.eye(6, 5))).tolist() == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    "steps",
    [[SoftmaxClassifier()], [FunctionTransformer(lambda X: 2 * X), GridSearchCV(OvRClassifier(), {"C": [1]}, cv=2)]],
    ids=len,
)
def test_nor_is_a_row_of_unknown_words_and_missing_cells(steps):
    table = pd.DataFrame(
        {
            "title": ["head nurse", "bus driver", "pastry chef"] * 100,
            "city": ["Oslo", None, "Lima"] * 100,
            "pay": [50, 40, None] * 100,
            "hired": ["2020-01-31", "2021-06-01", "2019-03-15"] * 100,
        }
    )
    labels = ["care", "road", "food"] * 100
    pipeline = make_pipeline(TableEncoder(text="title"), *steps).fit(table, labels)
    calibrated = calibrate(pipeline, table, labels, precision=0.9, coverage=0.9)
    new = pd.DataFrame(
        {
            "title": ["xyzzy", None, "nurse", "xyzzy", "xyzzy"],
            "city": ["Rome", None, None, "Oslo", None],
            "pay": [None, None, None, None, 41],
            "hired": None,
        }
    )
    assert isinstance(calibrated, Pipeline)
    assert calibrated.threshold_ == 0
    assert calibrated.accepts(new).tolist() == [False, False, True, True, True]
    lazy = dd.from_pandas(new, npartitions=2)
    assert calibrated.accepts(lazy).compute().tolist() == [False, False, True, True, True]
    assert calibrated.predict_set(lazy).compute().tolist() == calibrated.predict_top_k(new, k=1)[0].tolist()


def test_a_promise_that_was_not_asked_for_has_no_method():
    pipeline = calibrate(make_pipeline(SoftmaxClassifier()).fit(*TRAIN), *HELD, coverage=0.9)
    assert hasattr(pipeline, "predict_set")
    assert not any(hasattr(model, name) for model in (pipeline, pipeline[-1]) for name in ("accepts", "threshold_"))
    assert not hasattr(calibrate(pipeline, *HELD), "predict_set")


@pytest.mark.parametrize("promise", ["precision", "coverage"])
def test_several_labels_are_refused_the_promises(promise):
    with pytest.raises(ValueError, match="multi-label"):
        calibrate(OvRClassifier().fit(X, MARKS), X, MARKS, **{promise: 0.9})


def test_nothing_holds_rows_by_classes():
    n_rows, n_classes = 8000, 4000
    random = np.random.default_rng(0)
    coef = random.normal(size=(n_classes, 24))
    labels = random.integers(n_classes, size=n_rows)
    rows = coef[labels] + random.normal(scale=0.8, size=(n_rows, 24))
    model = SoftmaxClassifier.from_coefficients(coef, -(coef**2).sum(axis=1) / 2, range(n_classes)).set_params(n_jobs=1)
    calibrate(model, rows[:1000], labels[:1000], 0.9, 0.95)  # Compiling takes memory too.
    tracemalloc.start()
    calibrated = calibrate(model, rows, labels, 0.9, 0.95)
    calibrated.accepts(rows)
    calibrated.predict_set(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < n_rows * n_classes


PATHS = np.array(["a", "a/x", "a/y/1", "a/y/2", "a/y/3", "b/x", "b/y", "c", "d/only/1", "d/only/2", "e/1", "e/2"])


@pytest.mark.parametrize("top", ["", "all/"])
def test_a_hierarchy_stops_where_its_calibrated_probabilities_say(top):
    paths = np.char.add(top, PATHS)
    model = HierarchicalClassifier(C=0.002, separator="/").fit(TRAIN[0], paths[TRAIN[1]])
    calibrated = calibrate(model, HELD[0], paths[HELD[1]])
    assert calibrated.temperature_ < 0.8
    is_beneath = [[f"{label}/".startswith(f"{node}/") for node in calibrated.nodes_] for label in calibrated.classes_]
    node_proba = calibrated.predict_proba(X) @ np.array(is_beneath)
    assert_allclose(calibrated.predict_node_proba(X), node_proba, atol=1e-9)
    # Above one half, the probable nodes form one path, and parents come first.
    deepest = [[None, *calibrated.nodes_[row >= 0.7]][-1] for row in node_proba]
    assert calibrated.predict(X, min_confidence=0.7).tolist() == deepest

    calibrated.temperature_ = 1.0
    for least in (0, 0.2, 0.9):
        assert_array_equal(calibrated.predict(X, min_confidence=least), model.predict(X, min_confidence=least))


def test_a_learned_hierarchy_gives_a_label_or_none():
    calibrated = calibrate(HierarchicalClassifier(branching=3).fit(*TRAIN), *HELD)
    expected = np.where(calibrated.predict_proba(X).max(axis=1) >= 0.8, calibrated.predict(X), None)
    assert_array_equal(calibrated.predict(X, min_confidence=0.8), expected)


@pytest.mark.parametrize(
    "model", [OvRClassifier(C=0.001), LabelTreeClassifier(), clone(MODELS[-1]).set_params(beam_width=1)], ids=repr
)
def test_a_tuned_threshold_has_the_best_micro_f1(model, tmp_path):
    model = clone(model).fit(X[:3000], MARKS[:3000])
    rows, marks = X[3000:], MARKS[3000:]
    tune_threshold(model, dask_array(rows), marks).save(tmp_path / "a.model")
    tuned = load(tmp_path / "a.model")
    proba = tuned.predict_proba(rows)
    assert proba.mean() == pytest.approx(marks.mean(), rel=0.3)
    assert_array_equal(tuned.predict(rows), proba > tuned.label_threshold_)
    best = max(f1_score(marks.ravel(), proba.ravel() > threshold) for threshold in np.arange(1, 20) / 20)
    assert best - 1e-9 <= evaluate(tuned, rows, marks)["micro_f1"] < best + 0.01
    assert_array_equal(calibrate(tuned, rows, marks).predict(rows), model.predict(rows))


def test_one_label_per_row_has_no_threshold_to_tune():
    with pytest.raises(ValueError, match="pass precision="):
        tune_threshold(SoftmaxClassifier().fit(*TRAIN), *HELD)
