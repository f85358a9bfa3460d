"""The hinge losses on sparse rows, solved in the dual, against LIBSVM and against Newton steps on dense rows."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from mclogit_dask import OvRClassifier
from mclogit_dask.training import hinge, plan
from tests.oracles import BINARY_LOSSES, dense, documents, ovr_objectives, penalties

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
X, y = documents(1200, 1500, 10)
LOSSES = ["hinge", "squared_hinge"]


@pytest.fixture
def left_to_newton(monkeypatch):
    """How many classes the dual gave up on, for each group that it was tried on."""
    counts, solve = [], hinge.solve_dual

    def counting(*arguments):
        solution = solve(*arguments)
        counts.append(np.count_nonzero(solution.statuses))
        return solution

    monkeypatch.setattr(hinge, "solve_dual", counting)
    return counts


@pytest.mark.parametrize("C", [0.03, 1, 30])
def test_the_plain_hinge_reaches_libsvms_minimum(C, left_to_newton):
    model = OvRClassifier(C, loss="hinge").fit(X, y)
    found = ovr_objectives(model, X, y, C, loss="hinge")
    assert left_to_newton == [0]
    assert model.objective_ == pytest.approx(found.sum(), rel=1e-5)
    for k in (0, 9):
        oracle = SVC(kernel="linear", C=C, tol=1e-6).fit(X, y == k)
        assert found[k] < ovr_objectives(oracle, X, y == k, C, loss="hinge")[0] * (1 + 1e-4)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(LOSSES), st.floats(0.5, 10))
def test_weights_and_no_intercept_agree_with_liblinear(seed, loss, C):
    weights = np.random.default_rng(seed).integers(4, size=len(y)) / 2
    labels, kept = y == seed % 10, weights > 0

    def objective(model):
        margins = np.where(labels, 1, -1) * (X @ dense(model.coef_)[0])
        return weights @ BINARY_LOSSES[loss](margins) + penalties(dense(model.coef_), C)[0]

    ours = OvRClassifier(C, loss=loss, fit_intercept=False).fit(X, labels, weights)
    oracle = LinearSVC(C=C, loss=loss, fit_intercept=False, tol=1e-7, max_iter=10**5)
    assert objective(ours) == pytest.approx(objective(oracle.fit(X[kept], labels[kept], weights[kept])), rel=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_chunks_labels_warm_starts_and_workers_do_not_matter(loss, monkeypatch, request):
    def objectives(model):
        return ovr_objectives(model, X, y, loss=loss)

    model = OvRClassifier(loss=loss, warm_start=True).fit(X, y)
    expected, lazy = objectives(model), da.from_array(X, chunks=(500, -1), asarray=False)
    assert_allclose(objectives(model.set_params(C=3).fit(X, y).set_params(C=1).fit(X, y)), expected, rtol=1e-4)
    assert_allclose(objectives(OvRClassifier(loss=loss).fit(X, np.eye(10, dtype=int)[y])), expected, rtol=1e-4)
    monkeypatch.setattr(plan, "WHOLE_BYTES", 0)
    assert_allclose(objectives(OvRClassifier(loss=loss, classes_per_task=1).fit(lazy, y)), expected, rtol=1e-4)
    request.getfixturevalue("client")
    assert_allclose(objectives(OvRClassifier(loss=loss, classes_per_task=4).fit(lazy, y)), expected, rtol=1e-4)


@pytest.mark.parametrize("spread, dual_is_tried", [(200, True), (1000, False)])
def test_newton_steps_take_over_where_the_dual_crawls(left_to_newton, spread, dual_is_tried):
    prices = np.random.default_rng(0).normal(y * 0.3 * spread, spread)
    rows = sp.hstack([X, prices[:, None]], format="csr")
    found = OvRClassifier(loss="squared_hinge").fit(rows, y)
    assert sum(left_to_newton) > 0 if dual_is_tried else left_to_newton == []
    assert found.objective_ == pytest.approx(OvRClassifier(loss="squared_hinge").fit(dense(rows), y).objective_, 1e-4)


def test_max_iter_is_heeded():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert OvRClassifier(loss="squared_hinge", max_iter=1).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("C", [1e-6, 0.01, 0.03, 0.3])
@pytest.mark.parametrize("positives", [[0], [0, 1, 2], [3]], ids=["half", "most", "few"])
def test_strong_penalties_and_large_classes(loss, C, positives):
    rows, labels = documents(2000, 3000, 4)
    labels = np.isin(labels, positives)
    found = ovr_objectives(OvRClassifier(C, loss=loss).fit(rows, labels), rows, labels, C, loss=loss)
    if loss == "hinge":
        oracle = SVC(kernel="linear", C=C, tol=1e-6)
    else:
        oracle = LinearSVC(C=C, intercept_scaling=100 / C**0.5, dual=False, tol=1e-10, max_iter=10**4)
    assert found <= ovr_objectives(oracle.fit(rows, labels), rows, labels, C, loss=loss) * (1 + 1e-4)
