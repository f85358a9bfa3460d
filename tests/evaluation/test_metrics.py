import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, evaluate, make_classes
from mclogit_dask.evaluation.metrics import tally
from tests.forms import FORMS, dask_array, frame

X, y = make_classes(900, 4, 9)
X = X.astype(float)
TRAIN, TEST = (X[:500], y[:500]), (X[500:], y[500:])
MARKS = (X + np.random.default_rng(0).normal(size=X.shape)) @ np.random.default_rng(1).normal(size=(4, 7)) > 1.5


def expected_calibration_error(proba, right, weights):
    confidence, error = proba.max(axis=1), 0
    for low in range(15):
        inside = (confidence > low / 15) & (confidence <= (low + 1) / 15)
        error += abs(weights[inside] @ (confidence - right)[inside])
    return error / weights.sum()


def by_scikit_learn(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    predicted, known = model.predict(X), {"labels": model.classes_, "sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, sample_weight=weights),
        "macro_f1": metrics.f1_score(y, predicted, average="macro", sample_weight=weights),
        "never_predicted": len(set(model.classes_) - set(predicted)),
        **dict.fromkeys(["log_loss", "brier", "ece"], np.nan),
        **dict.fromkeys(["unseen_labels", "unseen_rows"], 0),
    }
    scores = getattr(model, "predict_proba", None) or model.decision_function
    few = len(model.classes_) <= 5
    expected["top5_accuracy"] = 1 if few else metrics.top_k_accuracy_score(y, scores(X), k=5, **known)
    if hasattr(model, "predict_proba"):
        proba = model.predict_proba(X)
        expected["log_loss"] = metrics.log_loss(y, proba, **known)
        expected["brier"] = metrics.brier_score_loss(y, proba, **known)
        expected["ece"] = expected_calibration_error(proba, predicted == y, weights)
    return pytest.approx(expected, nan_ok=True, abs=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        SoftmaxClassifier(C=0.003),
        OvRClassifier(),
        OvRClassifier(loss="squared_hinge"),
        HierarchicalClassifier(branching=3),
        LogisticRegression(),
        LinearSVC(),
        make_pipeline(StandardScaler(), SoftmaxClassifier()),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
@pytest.mark.parametrize("n_classes", [2, 9])
def test_every_metric_is_scikit_learns(model, n_classes):
    labels = np.array(list("ihgfedcba"))[y % n_classes]
    model.fit(X[:500], labels[:500])
    assert evaluate(model, X[500:], labels[500:]) == by_scikit_learn(model, X[500:], labels[500:])


@given(st.integers(2, 12), st.integers(1, 60), st.floats(0.1, 30), st.integers(0, 1000))
def test_weighted_metrics_of_any_model(n_classes, n_rows, scale, seed):
    random = np.random.default_rng(seed)
    model = SoftmaxClassifier.from_coefficients(
        scale * random.normal(size=(n_classes, 3)), random.normal(size=n_classes), np.arange(n_classes)
    )
    rows = (random.normal(size=(n_rows, 3)), random.integers(n_classes, size=n_rows), 0.1 + random.random(n_rows))
    assert evaluate(model, *rows) == by_scikit_learn(model, *rows)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_input_does_not_matter(form):
    model = SoftmaxClassifier().fit(form(TRAIN[0]), TRAIN[1])
    plain = SoftmaxClassifier.from_coefficients(model.coef_, model.intercept_, model.classes_)
    assert evaluate(model, form(TEST[0]), TEST[1]) == by_scikit_learn(plain, *TEST)


@pytest.mark.filterwarnings("error:X does not have valid feature names")
@pytest.mark.parametrize("model", [OvRClassifier(), LogisticRegression()], ids=repr)
def test_on_a_cluster(client, model):
    model.fit(frame(TRAIN[0]), TRAIN[1])
    lazy = FORMS["dask-frame"](TEST[0])
    assert evaluate(model, lazy, TEST[1]) == by_scikit_learn(model, frame(TEST[0]), TEST[1])


def test_empty_chunks():
    model = OvRClassifier().fit(*TRAIN)
    lazy = dask_array(TEST[0]).rechunk({0: (0, 150, 0, 250, 0)})
    assert evaluate(model, lazy, TEST[1]) == by_scikit_learn(model, *TEST)


def test_a_pipeline_on_text():
    texts, labels = ["red apple", "green apple", "blue car", "red car", "green tea"] * 3, list("aabbc") * 3
    for last in (SoftmaxClassifier(), LogisticRegression()):
        model = make_pipeline(TfidfVectorizer(), last).fit(texts, labels)
        assert evaluate(model, texts, labels) == by_scikit_learn(model, texts, np.array(labels))


def test_something_that_only_predicts():
    class FirstLetter:
        classes_ = np.array(["a", "b", "c"])

        def predict(self, table):
            return table["word"].str[0]

    found = evaluate(FirstLetter(), pd.DataFrame({"word": ["ant", "bee", "cow", "ape"]}), list("abbb"))
    assert found["accuracy"] == 0.5
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(list("abbb"), list("abca"), average="macro"))
    assert np.isnan([found["top5_accuracy"], found["log_loss"]]).all()
    with pytest.raises(ValueError, match="predicted 'd'"):
        evaluate(FirstLetter(), pd.DataFrame({"word": ["dog"]}), ["a"])


def test_a_probability_of_zero_is_clipped():
    model = DecisionTreeClassifier(random_state=0).fit(*TRAIN)
    assert evaluate(model, *TEST)["log_loss"] == pytest.approx(metrics.log_loss(TEST[1], model.predict_proba(TEST[0])))


def test_unseen_labels_are_errors_and_are_counted():
    model = SoftmaxClassifier().fit(X[y < 7], y[y < 7])
    found, seen, share = (evaluate(model, dask_array(X), y), evaluate(model, X[y < 7], y[y < 7]), (y < 7).mean())
    assert (found["unseen_labels"], found["unseen_rows"]) == (2, (y >= 7).sum())
    assert found["accuracy"] == pytest.approx(seen["accuracy"] * share)
    assert found["top5_accuracy"] == pytest.approx(seen["top5_accuracy"] * share)
    assert found["log_loss"] == pytest.approx(seen["log_loss"])
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(y, model.predict(X), average="macro"))
    padded = np.pad(model.predict_proba(X), [(0, 0), (0, 2)])
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, padded))


@pytest.mark.parametrize("model", [OvRClassifier(), OneVsRestClassifier(LogisticRegression())], ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, dask_array])
def test_several_labels_per_row(model, form):
    model.fit(X, MARKS)
    predicted, proba = model.predict(X), model.predict_proba(X)
    hits = np.take_along_axis(MARKS, np.argsort(-proba), 1)
    assert evaluate(model, dask_array(X) if form is dask_array else X, form(MARKS)) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(MARKS, predicted),
            "micro_f1": metrics.f1_score(MARKS, predicted, average="micro"),
            "macro_f1": metrics.f1_score(MARKS, predicted, average="macro"),
            **{f"precision_at_{k}": hits[:, :k].mean() for k in (1, 3, 5)},
            **{f"recall_at_{k}": (hits[:, :k].sum(axis=1) / MARKS.sum(axis=1).clip(1)).mean() for k in (1, 3, 5)},
            **{f"ndcg_at_{k}": metrics.ndcg_score(MARKS, proba, k=k) for k in (1, 3, 5)},
            "log_loss": metrics.log_loss(MARKS.ravel(), proba.ravel()),
            "never_predicted": (predicted.sum(axis=0) == 0).sum(),
        }
    )


def test_the_spread_of_the_sigmoids_sum():
    model = OvRClassifier().fit(*TRAIN)
    sums, found = model.predict_proba(TEST[0], normalize=False).sum(axis=1), tally(model, *TEST).particulars()
    assert (found["sigmoid_sum_mean"], found["sigmoid_sum_std"]) == pytest.approx((sums.mean(), sums.std()))


def test_the_tree_distance_of_errors():
    labels = np.array(["a/b/c", "a/b/d", "a/b", "a/e/f/g", "h", "i/j", "i/k", "a/l", "i/j/m"])[y]
    model = HierarchicalClassifier(separator="/").fit(X, labels)

    def lineage(label):
        return {label[: end + 1] for end in range(0, len(label), 2)}

    distances = [len(lineage(a) ^ lineage(b)) for a, b in zip(model.predict(X), labels, strict=True) if a != b]
    assert tally(model, X, labels).particulars()["tree_distance"] == pytest.approx(np.mean(distances))


def test_bad_input_is_named():
    model = SoftmaxClassifier().fit(frame(X), y)
    holed = frame(X).assign(x2=np.nan)
    for arguments, message in [
        ((frame(X), y[1:]), "inconsistent numbers"),
        ((frame(X), y.astype(str)), "same type"),
        ((frame(X), MARKS), "0/1 matrix"),
        ((frame(X).iloc[:, ::-1], y), "'x3' is where 'x0' was"),
        ((holed, y), "'x2' of X contains NaN"),
        ((frame(X), y, 0), "no rows with weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, *arguments)
    with pytest.raises(ValueError, match="one label per row"):
        evaluate(OvRClassifier().fit(X, MARKS), X, y)
    with pytest.raises(NotFittedError):
        evaluate(SoftmaxClassifier(), X, y)
    with pytest.raises(TypeError, match="fitted classifier"):
        evaluate("model.file", X, y)
