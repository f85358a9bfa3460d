"""Identifiers that are given as labels get a warning before the fit starts."""

import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

import mclogit_dask as mcl
from mclogit_dask.dataset.validated_input import ValidatedInput

X, y = mcl.make_classes(60, 3, 3)
IDENTIFIERS = np.array([f"order-{number}" for number in range(60)])
MESSAGE = "60 classes in 60 rows, and 60 of those classes have only one row.*identifiers"
pytestmark = pytest.mark.filterwarnings("error:The labels name")

ENTRIES = {
    "softmax": mcl.SoftmaxClassifier().fit,
    "ovr": mcl.OvRClassifier().fit,
    "hierarchy": mcl.HierarchicalClassifier().fit,
    "path": mcl.RegularizationPathCV(mcl.SoftmaxClassifier()).fit,
    "compare": lambda rows, labels: mcl.compare(rows, labels, rows, labels),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_warning_comes_before_any_work(entry, monkeypatch):
    monkeypatch.setattr(ValidatedInput, "dataset", lambda *_: pytest.fail("the fit had begun"))
    with pytest.raises(UserWarning, match=MESSAGE):
        ENTRIES[entry](X, IDENTIFIERS)


def test_labels_on_workers_warn_once_at_the_users_line_and_are_fitted(client):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = mcl.SoftmaxClassifier().fit(da.from_array(X, (20, -1)), da.arange(60, chunks=20))
    assert [warning.filename for warning in caught if "identifiers" in str(warning.message)] == [__file__]
    assert len(model.classes_) == 60


def test_identifiers_that_sometimes_repeat_are_noticed():
    with pytest.raises(UserWarning, match="40 classes in 60 rows, and 20 of"):
        mcl.SoftmaxClassifier().fit(X, np.arange(60) % 40)


@pytest.mark.parametrize(
    ("rows", "labels", "n_classes"),
    [(X, np.arange(60) // 2, 30), (X[:20], IDENTIFIERS[:20], 20), (X, sp.eye_array(60), 60)],
    ids=["two rows each", "a toy", "several labels"],
)
def test_other_rare_classes_pass(rows, labels, n_classes):
    assert len(mcl.OvRClassifier().fit(rows, labels).classes_) == n_classes
