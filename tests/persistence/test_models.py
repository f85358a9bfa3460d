"""Every kind of model comes back from its file with the same state and the same predictions."""

import dataclasses
import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from mclogit_dask import (
    HierarchicalClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    TableEncoder,
    calibrate,
    load,
    make_classes,
    save,
)
from mclogit_dask.persistence import ModelFileError, classes

X, y = make_classes(80, 4, 4)
CSR = sparse.csr_array(X * (abs(X) > 0.5))
FRAME = pd.DataFrame(X, columns=["a", "b", "größe", "d"])
PATHS = np.array(["a/x", "a/y", "b/x", "c"])[y]
METHODS = ["predict", "predict_proba", "decision_function", "predict_top_k", "predict_node_proba"]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, BaseEstimator) or dataclasses.is_dataclass(expected):
        assert_same(dict(sorted(vars(found).items())), dict(sorted(vars(expected).items())))
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif sparse.issparse(expected):
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
        assert found.flags.f_contiguous >= expected.flags.f_contiguous
    else:
        assert repr(found) == repr(expected)


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model):
        save(model, tmp_path / "a.model")
        return load(tmp_path / "a.model")

    return reloaded


@pytest.fixture
def assert_survives(reloaded):
    def assert_survives(model, rows):
        loaded = reloaded(model)
        assert_same(loaded, model)
        for method in filter(lambda name: hasattr(model, name), METHODS):
            assert_same(getattr(loaded, method)(rows), getattr(model, method)(rows))
        return loaded

    return assert_survives


@pytest.mark.parametrize(
    ("model", "rows", "labels"),
    [
        (SoftmaxClassifier(), FRAME, y),
        (SoftmaxClassifier(C=np.float64(2)), CSR, y > 1),
        (SoftmaxClassifier(C=np.inf, fit_intercept=False), X[:, :1].astype(float), y),
        (OvRClassifier(tie_break="random"), X, PATHS),
        (OvRClassifier(prune=0.3), CSR, y),
        (OvRClassifier(loss="squared_hinge"), X, y),
        (OvRClassifier(), X, (X > 0).astype(int)),
        (HierarchicalClassifier(separator="/"), X, PATHS),
        (HierarchicalClassifier(hierarchy={0: "g", 1: "g", 2: ("h", 1), 3: 2}), CSR, y),
        (HierarchicalClassifier(branching=2), X, y),
        (HierarchicalClassifier(), X, y > 1),
        (RegularizationPathCV(SoftmaxClassifier(), Cs=3), FRAME, PATHS),
        (RegularizationPathCV(OvRClassifier(), Cs=np.array([0.1, 1]), cv=2), CSR, y),
    ],
)
def test_classifiers(assert_survives, model, rows, labels):
    assert_survives(clone(model).fit(rows, labels), rows)


@pytest.mark.parametrize(
    "names",
    [
        pd.Series(["007", "7", "NA", "é\n"]),
        pd.Series([5, 2**63 + 1, 0, 1], dtype=np.uint64),
        pd.Series([1.0, 2.0, -3.0, 4.0], dtype=np.float32),
        pd.Series(list("dcba"), dtype="category"),
        pd.Series(pd.date_range("2024-01-01", periods=4)),
        pd.Series([datetime.date(2024, 1, day) for day in range(1, 5)]),
        pd.Series([Decimal(number) for number in range(4)]),
        pd.Series([b"a", b"b", b"\xff", b"d"]),
    ],
    ids=lambda names: type(names[0]).__name__,
)
def test_label_types_in_classes_weights_and_reference(assert_survives, names):
    model = SoftmaxClassifier(class_weight={names[0]: 2, names[3]: 0.5}, reference_class=names[1])
    assert_survives(model.fit(X, names[y]), X)


@pytest.mark.parametrize("model", [OvRClassifier(loss="squared_hinge"), HierarchicalClassifier(separator="/")])
def test_calibrated_models(assert_survives, model):
    assert_survives(calibrate(clone(model).fit(FRAME[:50], PATHS[:50]), FRAME[50:], PATHS[50:]), FRAME)


def test_a_path_is_stored_without_its_splitter(reloaded):
    path = RegularizationPathCV(SoftmaxClassifier(), Cs=[0.1, 1], cv=KFold(2)).fit(X, y)
    assert_same(reloaded(path), path.set_params(cv=3))


def test_the_summary_survives(reloaded):
    model = SoftmaxClassifier(C=np.inf, reference_class=2).fit(FRAME[["a"]], y)
    pd.testing.assert_frame_equal(reloaded(model).summary(), model.summary())


def test_a_model_from_coefficients(assert_survives):
    assert_survives(OvRClassifier.from_coefficients(np.eye(4), np.zeros(4), list("abcd")), X)


def test_a_class_without_weight_in_a_tree(assert_survives):
    assert_survives(HierarchicalClassifier(separator="/").fit(X, PATHS, sample_weight=y != 1), X)


def test_a_pipeline_with_every_kind_of_column(assert_survives):
    table = FRAME.assign(
        title=[f"grade {k} nurse{i % 7}" for i, k in enumerate(y)],
        city=np.where(y > 1, "Oslo", None),
        day=pd.date_range("2024-01-01", periods=len(y)),
        vector=list(X),
        constant=1,
    ).rename(columns={"a": 0})
    pipeline = make_pipeline(TableEncoder(text="title", word_ngrams=(1, 2), char_ngrams=3), OvRClassifier())
    pipeline.note_ = {"label": "code"}
    loaded = assert_survives(pipeline.fit(table, y), table)
    assert_array_equal(loaded[0].get_feature_names_out(), pipeline[0].get_feature_names_out())


def test_a_pipeline_that_passes_frames_along(assert_survives):
    pipeline = make_pipeline(TableEncoder().set_output(transform="pandas"), SoftmaxClassifier())
    assert_survives(pipeline.fit(FRAME, y), FRAME)


def test_a_loaded_model_can_be_fitted_further(reloaded):
    model = SoftmaxClassifier(warm_start=True).fit(X, y)
    assert_same(reloaded(model).fit(X[:60], y[:60]).coef_, model.fit(X[:60], y[:60]).coef_)


def test_the_checkpoint_folder_is_not_stored(tmp_path):
    SoftmaxClassifier().fit(X, y).set_params(checkpoint="sftp://me:secret@host/fits").save(tmp_path / "a.model")
    assert b"secret" not in (tmp_path / "a.model").read_bytes()


@pytest.mark.parametrize(
    ("model", "spoil"),
    [
        (SoftmaxClassifier(), lambda model: setattr(model, "n_features_in_", 10**12)),
        (SoftmaxClassifier(), lambda model: setattr(model, "intercept_", np.zeros(9))),
        (SoftmaxClassifier(), lambda model: setattr(model, "classes_", np.arange(9))),
        (OvRClassifier(prune=0.3), lambda model: model.coef_.resize((4, 10**12))),
        (HierarchicalClassifier(branching=2), lambda model: model.tree_.targets.put(0, 99)),
        (HierarchicalClassifier(branching=2), lambda model: model.tree_.bounds.put(-1, 99)),
    ],
)
def test_sizes_that_disagree_are_refused(reloaded, model, spoil):
    spoil(model := clone(model).fit(X, y))
    with pytest.raises(ModelFileError, match="damaged"):
        reloaded(model)


@pytest.mark.parametrize("name", classes.ADDRESSES)
def test_every_listed_class_is_at_its_address(name):
    assert classes.name_of(classes.class_named(name)) == name


def test_a_new_process_predicts_without_a_cluster_library(tmp_path):
    model = make_pipeline(TableEncoder(), SoftmaxClassifier()).fit(FRAME[["a"]], PATHS)
    save(model, tmp_path / "a.model")
    script = "import sys, mclogit_dask as m\n"
    script += "print(*m.load('a.model').predict({'a': [2]}), 'distributed' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == [model.predict({"a": [2]})[0], "False"]
