import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mclogit_dask import (
    HierarchicalClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    TableEncoder,
    compare,
    evaluate,
    make_classes,
)
from mclogit_dask.model_selection import comparison
from tests.forms import dask_array, frame

X, y = make_classes(400, 3, 4)
TRAIN, TEST = (X[:200], y[:200]), (X[200:], y[200:])


def metrics_of(table, name, like):
    return table.loc[name, list(like)].to_dict()


def test_each_default_strategy_gets_its_own_C():
    table = compare(*TRAIN, *TEST)
    assert list(table.index) == ["softmax", "ovr", "ovr_hinge", "hierarchical"]
    for name, model in {"softmax": SoftmaxClassifier(), "ovr": OvRClassifier()}.items():
        search = RegularizationPathCV(model).fit(*TRAIN)
        expected = evaluate(search, *TEST) | {"C": search.C_}
        assert metrics_of(table, name, expected) == pytest.approx(expected)
    assert list(table["log_loss"].isna()) == [False, False, True, False]
    assert list(table["sigmoid_sum_std"].dropna().index) == ["ovr"]
    assert list(table["tree_distance"].dropna().index) == ["hierarchical"]
    assert (table.filter(regex="seconds|bytes") > 0).all(axis=None)


def test_given_models_keep_their_C_and_are_not_fitted():
    pipeline = make_pipeline(StandardScaler(), OvRClassifier(C=3))
    models = [SoftmaxClassifier(C=0.1), SoftmaxClassifier(C=0.1), LogisticRegression(C=2), pipeline]
    weights = np.arange(200) % 3
    table = compare(*TRAIN, *TEST, models, sample_weight=weights)
    assert list(table["C"]) == [0.1, 0.1, 2, 3]
    assert not any(hasattr(model, "classes_") for model in models)
    for name, model in zip(table.index, models, strict=True):
        argument = {"ovrclassifier__sample_weight" if model is pipeline else "sample_weight": weights}
        expected = evaluate(clone(model).fit(*TRAIN, **argument), *TEST)
        assert metrics_of(table, name, expected) == pytest.approx(expected)


def test_several_labels_per_row():
    marks = X[:, :2] + np.random.default_rng(0).normal(size=(400, 2)) > 0
    table = compare(X[:100], marks[:100], X[200:], marks[200:])
    assert list(table.index) == ["ovr", "ovr_hinge"]
    assert (table["micro_f1"] > 0.65).all()


def test_lazy_training_rows_are_read_once():
    reads = []

    def read(rows):
        reads.append(len(rows))
        return rows

    lazy = dask_array(TRAIN[0]).map_blocks(read, meta=X[:0])
    compare(lazy, TRAIN[1], *TEST, [SoftmaxClassifier(), OvRClassifier(), HierarchicalClassifier()])
    assert sum(reads) == 200


def test_on_a_cluster(client):
    models = {"flat": SoftmaxClassifier(), "ovr": OvRClassifier()}
    lazy, held = (
        compare(*map(form, TRAIN + TEST), models) for form in (lambda values: da.from_array(values, 70), np.asarray)
    )
    columns = ["accuracy", "log_loss", "sigmoid_sum_std"]
    pd.testing.assert_frame_equal(lazy[columns], held[columns], atol=1e-5)


def test_unseen_labels_are_reported():
    table = compare(X[y < 3], y[y < 3], X, y, [SoftmaxClassifier()])
    assert (table["unseen_labels"].item(), table["unseen_rows"].item()) == (1, (y == 3).sum())


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ((frame(X).iloc[:, ::-1], y), "is where"),
        ((frame(X), y.astype(str)), "same type"),
        ((frame(X), y[1:]), "inconsistent"),
    ],
)
def test_faulty_test_rows_are_refused_before_any_fit(test, message):
    would_fail = SoftmaxClassifier(reference_class="missing")
    with pytest.raises(ValueError, match=f"(?s)The test rows.*{message}"):
        compare(frame(X), y, *test, [would_fail])


@pytest.mark.parametrize("models", [[], "softmax", SoftmaxClassifier()])
def test_models_must_be_a_collection(models):
    with pytest.raises(ValueError, match="dict or list"):
        compare(*TRAIN, *TEST, models)


TITLES = np.array(["head nurse", "night nurse", "bus driver", "truck driver"] * 10)
JOBS = np.array(["care", "care", "road", "road"] * 10)


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        lambda titles: pd.DataFrame({"title": titles, "pay": np.arange(len(titles))}),
        lambda titles: pa.table({"title": titles}),
        lambda titles: dd.from_pandas(pd.DataFrame({"title": titles}), npartitions=2),
        lambda titles: dd.from_pandas(pd.Series(titles, name="title"), npartitions=2),
    ],
)
def test_text_is_encoded(form):
    table = compare(form(TITLES), JOBS, form(TITLES[:8]), JOBS[:8], [SoftmaxClassifier(), OvRClassifier()])
    assert list(table["accuracy"]) == [1, 1]


def test_a_pipeline_gets_the_table_itself():
    rows = pd.DataFrame({"title": TITLES})
    own = make_pipeline(TableEncoder(text="title", char_ngrams=3), SoftmaxClassifier())
    table = compare(rows, JOBS, rows, JOBS, {"own": own, "bare": SoftmaxClassifier(), "other": LogisticRegression()})
    for name, model in {"own": own, "bare": make_pipeline(TableEncoder(), SoftmaxClassifier())}.items():
        assert table.loc[name, "log_loss"] == pytest.approx(evaluate(model.fit(rows, JOBS), rows, JOBS)["log_loss"])
    assert table.loc["other", "accuracy"] == 1


def test_very_many_classes_get_only_trees(monkeypatch):
    monkeypatch.setattr(comparison, "MANY_CLASSES", 4)
    table = compare(*TRAIN, *TEST)
    assert list(table.index) == ["hierarchical", "label_tree"]
    assert table["accuracy"].min() > 0.9 * evaluate(SoftmaxClassifier().fit(*TRAIN), *TEST)["accuracy"]
    assert list(comparison.default_models(multilabel=True, n_classes=4, l1_ratio=0.5)) == ["label_tree"]
