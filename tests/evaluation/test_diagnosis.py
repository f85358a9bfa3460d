import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import precision_recall_fscore_support
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from mclogit_dask import SoftmaxClassifier, TableEncoder, diagnose, evaluate, explain
from tests.evaluation.models import FOREIGN, MARKS, OWN, X, fitted, y
from tests.forms import FORMS

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")


def values_of(model):
    if hasattr(model, "predict_proba"):
        return "probability", model.predict_proba(X)
    return "score", model.decision_function(X)


def assert_classes_match(classes, truth, predicted, labels):
    expected = precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    assert list(classes) == ["label", "rows", "precision", "recall", "f1"]
    assert classes["label"].tolist() == list(labels)
    assert_allclose(classes[["precision", "recall", "f1", "rows"]].T, expected)


def as_counter(confusions):
    assert confusions["rows"].is_monotonic_decreasing
    return Counter({(label, predicted): rows for label, predicted, rows in confusions.itertuples(index=False)})


@pytest.mark.parametrize("name", [*OWN, *FOREIGN, "calibrated label tree", "calibrated hierarchy"])
def test_the_frames_follow_from_the_predictions(name):
    model = fitted(name)
    predicted = model.predict(X)
    wrong = np.flatnonzero(predicted != y)
    found = diagnose(model, X, y)
    assert_classes_match(found.classes, y, predicted, model.classes_)
    assert as_counter(found.confusions) == Counter(zip(y[wrong], predicted[wrong], strict=True))
    assert found.metrics == pytest.approx(evaluate(model, X, y), nan_ok=True)

    kind, values = values_of(model)
    suspects = found.suspects
    rows = suspects["row"].to_numpy()
    assert list(suspects) == ["row", "label", "predicted", f"label_{kind}", f"predicted_{kind}"]
    assert sorted(rows) == wrong.tolist()
    for column, labels in {"label": y, "predicted": predicted}.items():
        assert suspects[column].tolist() == labels[rows].tolist()
        assert_allclose(suspects[f"{column}_{kind}"], values[rows, model.classes_.searchsorted(labels[rows])], 1e-5)
    assert (suspects[f"label_{kind}"] - suspects[f"predicted_{kind}"]).is_monotonic_increasing


@pytest.mark.parametrize("name", ["ovr", "hinge", "label tree", "calibrated label tree"])
def test_several_labels_per_row(name):
    model = fitted(name, multilabel=True)
    predicted = model.predict(X)
    found = diagnose(model, X, MARKS)
    assert_classes_match(found.classes, MARKS, predicted, range(MARKS.shape[1]))
    pairs = (predicted < MARKS).T.astype(int) @ (predicted > MARKS)
    assert as_counter(found.confusions) == Counter(dict(np.ndenumerate(pairs)))

    _, values = values_of(model)
    weakest = np.where(MARKS, values, np.inf).min(axis=1)
    best_lacking = np.where(MARKS, -np.inf, values).max(axis=1)
    is_among_five = best_lacking >= np.sort(values)[:, -5]
    rows = found.suspects["row"]
    assert sorted(rows) == np.flatnonzero((weakest < best_lacking) & is_among_five).tolist()
    assert_allclose(values[rows, found.suspects["label"]], weakest[rows])
    assert_allclose(values[rows, found.suspects["predicted"]], best_lacking[rows])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name, labels", [("hierarchy", y), ("hinge", MARKS)], ids=["one", "several"])
def test_the_form_of_the_input_does_not_matter(client, form, name, labels):
    model = fitted(name, multilabel=labels is MARKS)
    expected = diagnose(model, X, labels, max_suspects=None)
    found = diagnose(model, FORMS[form](X), labels, max_suspects=7)
    assert_frame_equal(found.classes, expected.classes)
    assert_frame_equal(found.confusions, expected.confusions)
    assert_frame_equal(found.suspects, expected.suspects.head(7))
    assert found.metrics == pytest.approx(expected.metrics, nan_ok=True)


def test_labels_that_the_model_lacks_are_listed_but_suspected_last():
    labels = np.where(np.arange(len(y)) < 3, "new", y)
    found = diagnose(fitted("softmax"), X, labels)
    assert found.classes.iloc[-1].tolist() == ["new", 3, 0, 0, 0]
    assert found.confusions.query("label == 'new'")["rows"].sum() == 3
    assert found.suspects["row"].tail(3).tolist() == [0, 1, 2]
    assert found.suspects["label_probability"].isna().sum() == 3


def test_a_model_that_gives_only_labels_has_suspects_in_row_order():
    model = OutputCodeClassifier(LinearSVC(), random_state=0).fit(X, y)
    assert diagnose(model, X, y).suspects["row"].tolist() == np.flatnonzero(model.predict(X) != y).tolist()


def test_no_mistakes_give_empty_frames():
    model = fitted("softmax")
    found = diagnose(model, X, model.predict(X))
    assert (found.confusions.shape, found.suspects.shape) == ((0, 3), (0, 5))


def test_spoilt_labels_of_real_text_come_first(data_folder):
    table = pd.read_parquet(data_folder / "banking77/data.parquet")
    train, test = table[table["split"] == "train"], table[table["split"] == "test"]
    model = make_pipeline(TableEncoder(), SoftmaxClassifier(C=10)).fit(train[["text"]], train["label"])
    random = np.random.default_rng(0)
    labels = test["label"].to_numpy(copy=True)
    spoilt = random.choice(len(labels), 150, replace=False)
    labels[spoilt] = random.choice(model.classes_, 150)
    assert diagnose(model, test, labels).suspects["row"].head(100).isin(spoilt).mean() > 0.85


@pytest.mark.parametrize(
    "function", [evaluate, diagnose, lambda model, X, _: explain(model, X)], ids=["evaluate", "diagnose", "explain"]
)
def test_no_matrix_of_rows_by_classes(function):
    random = np.random.default_rng(0)
    model = SoftmaxClassifier.from_coefficients(random.normal(size=(4000, 6)), np.zeros(4000), np.arange(4000))
    rows = random.normal(size=(10_000, 6)), random.integers(4000, size=10_000)
    function(model, X, np.arange(len(X)))  # Loading the kernels takes memory too.
    tracemalloc.start()
    function(model, *rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 4000 * 8 / 20


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="max_suspects"):
        diagnose(fitted("softmax"), X, y, max_suspects=-1)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        diagnose(fitted("softmax"), X, y[1:])
    with pytest.raises(ValueError, match="0/1 matrix"):
        diagnose(fitted("softmax"), X, MARKS)
