import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from mclogit_dask import (
    HierarchicalClassifier,
    LabelTreeClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    TableEncoder,
    calibrate,
    evaluate,
    make_classes,
)
from mclogit_dask.dataset.reading import LabelledRows
from mclogit_dask.model_selection.fold_vocabulary import FoldVocabulary
from mclogit_dask.model_selection.out_of_fold import calibrate_out_of_fold
from mclogit_dask.model_selection.promises import Promises, PromiseWarning
from tests.forms import dask_array

X, y = make_classes(6000, 6, 12)
# With so much noise a model overfits, and its training rows would calibrate it badly.
X = np.hstack([X, np.random.default_rng(0).normal(size=(6000, 40))])
TRAIN, TEST = LabelledRows(X[:1000], y[:1000]), (X[1000:], y[1000:])
BOTH = Promises(precision=0.7, coverage=0.9)


@pytest.mark.parametrize(
    "model",
    [
        RegularizationPathCV(SoftmaxClassifier(), Cs=[1]),
        OvRClassifier(loss="squared_hinge"),
        HierarchicalClassifier(branching=4),
        LabelTreeClassifier(branching=2, leaf_size=4),
    ],
    ids=repr,
)
def test_the_folds_stand_in_for_held_out_rows(model):
    model = clone(model).fit(*TRAIN)
    calibrated = calibrate_out_of_fold(model, TRAIN, BOTH)
    rows, labels = TEST
    assert_array_equal(calibrated.predict(rows), model.predict(rows))
    held_out = calibrate(model, *TEST).temperature_
    in_sample = calibrate(model, TRAIN.X, TRAIN.y).temperature_
    assert in_sample < 0.8 * held_out < 0.9 * calibrated.temperature_ < 1.35 * held_out
    assert (calibrated.predict(rows) == labels)[calibrated.accepts(rows)].mean() > 0.7
    assert np.mean([label in each for label, each in zip(labels, calibrated.predict_set(rows), strict=True)]) > 0.89
    assert not calibrated.exact_
    assert "approximate" in calibrated.describe_promises()[-1]


def test_on_a_cluster(request):
    model = SoftmaxClassifier().fit(*TRAIN)
    expected = calibrate_out_of_fold(model, TRAIN, BOTH)
    request.getfixturevalue("client")
    found = calibrate_out_of_fold(model, TRAIN._replace(X=dask_array(TRAIN.X)), BOTH)
    for name in ("temperature_", "threshold_", "set_threshold_", "accepted_share_"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=0.05)


@pytest.mark.parametrize(
    ("n_rows", "promises", "n_fits"), [(1000, Promises(), 5), (6000, Promises(), 2), (6000, BOTH, 5)]
)
def test_folds_stop_once_enough_rows_are_held_out(n_rows, promises, n_fits):
    rows = LabelledRows(X[:n_rows, :6], y[:n_rows])
    shown = []
    calibrate_out_of_fold(SoftmaxClassifier().fit(*rows), rows, promises, show=lambda share, _: shown.append(share))
    assert len(shown) == n_fits


def test_classes_of_one_row_count_as_errors_and_rows_without_weight_not_at_all():
    labels = np.where(np.arange(400) < 60, 100 + np.arange(400), y[:400])
    rows = LabelledRows(X[:400, :6], labels, np.arange(400) >= 10)
    with pytest.warns(PromiseWarning, match="50 of the 390 have a label that the model lacks"):
        calibrate_out_of_fold(SoftmaxClassifier().fit(*rows), rows, Promises(coverage=0.9))


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], [0, 0, 1, 1, 1]])
@pytest.mark.parametrize("model", [SoftmaxClassifier(), LabelTreeClassifier()], ids=repr)
def test_tiny_data_keeps_its_scale_and_promises_nothing(model, labels):
    rows = LabelledRows(X[: len(labels)], labels)
    with pytest.warns(PromiseWarning):
        calibrated = calibrate_out_of_fold(clone(model).fit(*rows), rows, BOTH)
    assert calibrated.temperature_ == 1
    assert set(calibrated.shortfalls_) == {"precision", "coverage"}
    assert_allclose(calibrated.predict_proba(X[:5]).sum(axis=1), 1, rtol=1e-6)


def test_several_labels_get_a_tuned_threshold():
    marks = np.eye(12, dtype=int)[y]
    rows = LabelledRows(TRAIN.X, marks[:1000])
    model = OvRClassifier(C=0.01).fit(*rows)
    tuned = calibrate_out_of_fold(model, rows)
    before, after = (evaluate(each, TEST[0], marks[1000:])["micro_f1"] for each in (model, tuned))
    assert after > before + 0.1


@pytest.mark.parametrize("min_df", [1, 2])
def test_held_out_text_is_encoded_as_if_its_own_words_were_unknown(min_df):
    table = pd.DataFrame(
        {
            "title": ["head nurse", "night nurse", "head chef", "bus driver", "night head nurse zebra", "zebra"],
            "pay": [1, 2, 3, 4, 5, 6],
        }
    )
    encoder = TableEncoder(text="title", min_df=min_df).fit(table)
    features = encoder.transform(table)
    vocabulary = FoldVocabulary.of(encoder, (features[:4] != 0).sum(axis=0))
    known_words = table[4:].assign(title=["night head nurse" if min_df == 1 else "head nurse", ""])
    assert_allclose(vocabulary.encode_again(features[4:]).toarray(), encoder.transform(known_words).toarray(), 1e-6)


@pytest.mark.parametrize("on_workers", [False, True])
def test_lazy_text_is_calibrated_as_text_in_memory_is(on_workers, request):
    random = np.random.default_rng(0)
    labels = random.integers(4, size=600)
    hints = np.where(random.random(600) < 0.8, labels, random.integers(4, size=600))
    table = pd.DataFrame({"title": [f"hint{hint} word{random.integers(500)}" for hint in hints]})
    encoder = TableEncoder(text="title").fit(table)
    rows = LabelledRows(encoder.transform(table), labels)
    model = SoftmaxClassifier().fit(*rows)
    expected = calibrate_out_of_fold(model, rows, BOTH, encoder)
    assert expected.temperature_ > 1.1 * calibrate_out_of_fold(model, rows).temperature_
    if on_workers:
        request.getfixturevalue("client")
    lazy = rows._replace(X=encoder.transform(dd.from_pandas(table, npartitions=3)))
    found = calibrate_out_of_fold(model, lazy, BOTH, encoder)
    for name in ("temperature_", "accepted_share_", "mean_set_size_"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=0.05)
