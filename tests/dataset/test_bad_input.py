"""Each kind of bad input gets one clear error from the caller's own call, on workers too."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from tests.forms import FORMS, computed

X, y = make_classes(30, 3, 3)


def spoilt(array, value):
    array = array.astype(object if value is None or isinstance(value, str) else float)
    array[(20, 1)[: array.ndim]] = value
    return array


BAD_FITS = [
    (spoilt(X, np.nan), y, None, "Column (1|'x1') of X contains NaN"),
    (spoilt(X, -np.inf), y, None, "Column (1|'x1') of X contains NaN, infinity"),
    (spoilt(X, np.nan), y, np.arange(30) != 20, "contains NaN"),
    (X, spoilt(y, None), None, "missing label"),
    (X, spoilt(y, np.nan), None, "missing label"),
    (X, spoilt(y, "one"), None, "mixes int and str"),
    (X, y[:-1], None, "X has 30 rows but y has 29"),
    (X, y, np.ones(31), "sample_weight has 31"),
    (X, 0 * y, None, "only one class"),
    (X, y, y == 1, "only one class, 1"),
    (X, y + 0.5, None, "continuous"),
    (X, y, spoilt(y, -1), "Negative values"),
    (X, np.eye(3)[y] * 2, None, "not a 0/1 matrix"),
]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("rows, labels, weights, message", BAD_FITS)
def test_fit(form, rows, labels, weights, message):
    with pytest.raises(ValueError, match=message):
        OvRClassifier().fit(form(rows), labels, weights)


def test_fit_on_workers(client):
    for rows, labels, weights, message in BAD_FITS:
        with pytest.raises(ValueError, match=message):
            SoftmaxClassifier().fit(FORMS["dask"](rows), labels, weights)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_predict(form):
    model = SoftmaxClassifier().fit(form(X), y)
    with pytest.raises(ValueError, match=r"Column (1|'x1') of X contains NaN"):
        computed(model.predict(form(spoilt(X, np.nan))))
    with pytest.raises(ValueError, match=r"X has 2 features|x2"):
        model.predict(form(X[:, :2]))


def test_a_text_column_is_named():
    with pytest.raises(ValueError, match=r"'colour'.*TableEncoder"):
        SoftmaxClassifier().fit(pd.DataFrame({"size": [1, 2], "colour": ["red", "blue"]}), [0, 1])


@pytest.mark.parametrize(
    "model",
    [
        SoftmaxClassifier(solver="lbfgs"),
        SoftmaxClassifier(C=0),
        SoftmaxClassifier(reference_class="0"),
        SoftmaxClassifier(class_weight={"0": 2}),
        OvRClassifier(loss="log"),
        OvRClassifier(classes_per_task=0),
        OvRClassifier(tie_break="last"),
        HierarchicalClassifier(branching=1),
        HierarchicalClassifier(l1_ratio=2),
    ],
    ids=repr,
)
def test_a_bad_option_is_named(model):
    with pytest.raises(ValueError, match=repr(model).split("(")[1].split("=")[0]):
        model.fit(X, y)


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier])
def test_a_model_too_large_for_memory_is_refused(estimator):
    with pytest.raises(MemoryError, match="3,200 GB of weights"):
        estimator().fit(sp.eye_array(200_000, 2_000_000, format="csr"), np.arange(200_000))
