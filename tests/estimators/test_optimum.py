"""Fits that are too large to be solved to full precision still end within `tol` of an oracle's minimum."""

import warnings
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.objectives import sample_size
from mclogit_dask.training import plan
from tests.oracles import dense, documents, ovr_objectives, softmax_objective

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@cache
def rows(name):
    if name == "text":
        return documents(2500, 1500, 25)
    X, y = make_classes(6000, 110, 30)
    if name == "raw":  # a table as it comes: units, offsets, a constant and a duplicate
        X = np.column_stack([X * np.logspace(-2, 3, 110) + np.arange(110) * 20, np.full(len(X), 7), X[:, 0]])
    return X.astype(np.float32), y


def oracle(X, y, C):
    X = X.astype(float)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if sp.issparse(X):
            return LogisticRegression(C=C, solver="newton-cg", tol=1e-11).fit(X, y)
        model = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-9).fit(X - X.mean(axis=0), y)
    model.intercept_ -= model.coef_ @ X.mean(axis=0)
    return model


@pytest.mark.parametrize("name, C", [("dense", 1), ("raw", 1), ("text", 1), ("text", 300)])
def test_softmax(name, C):
    X, y = rows(name)
    X, y = X[y < 8], y[y < 8]
    model = SoftmaxClassifier(C=C).fit(X, y)
    found = softmax_objective(model, X, y, C)
    assert 1e-12 < found / softmax_objective(oracle(X, y, C), X, y, C) - 1 < 1e-4
    assert model.objective_ == pytest.approx(found, rel=1e-5)
    assert abs(model.coef_.sum(axis=0)).max() < 1e-5 * abs(model.coef_).max()


@pytest.mark.parametrize("name, C", [("dense", 0.01), ("dense", 1000), ("raw", 1), ("text", 1), ("text", 300)])
@pytest.mark.parametrize("classes_per_task", [1, "auto"])
def test_one_vs_rest(name, C, classes_per_task):
    X, y = rows(name)
    model = OvRClassifier(C=C, classes_per_task=classes_per_task).fit(X, y)
    found = ovr_objectives(model, X, y, C)
    for k in (0, 24):
        assert found[k] < ovr_objectives(oracle(X, y == k, C), X, y == k, C)[0] * (1 + 1e-4)
    assert model.objective_ == pytest.approx(found.sum(), rel=1e-5)
    assert (model.fit_report_.tasks == len(found)) == (classes_per_task == 1)


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier])
@pytest.mark.parametrize("name", ["dense", "text"])
class TestWhatMustNotMatter:
    def test_order_chunking_and_workers(self, estimator, name, request):
        (X, y), model = rows(name), estimator()
        expected, order = model.fit(X, y).objective_, np.argsort(y)
        lazy = da.from_array(X[order], chunks=(700, -1), asarray=False)
        assert model.fit(lazy, y[order]).objective_ == pytest.approx(expected, rel=1e-4)
        request.getfixturevalue("client")
        for data in (lazy, X[order]):
            assert model.fit(data, y[order]).objective_ == pytest.approx(expected, rel=1e-4)
            assert model.fit_report_.bytes_moved > 0

    def test_rows_too_many_to_keep_in_one_piece(self, estimator, name, monkeypatch):
        X, y = rows(name)
        expected = estimator(C=100).fit(X, y).objective_
        monkeypatch.setattr(plan, "WHOLE_BYTES", 0)
        lazy = da.from_array(X, chunks=(700, -1), asarray=False)
        assert estimator(C=100).fit(lazy, y).objective_ == pytest.approx(expected, rel=1e-4)

    def test_a_second_run_or_a_warm_start(self, estimator, name):
        X, y = rows(name)
        before, model = X.copy(), estimator(warm_start=True).fit(X, y)
        assert np.array_equal(dense(model.coef_), dense(estimator().fit(X, y).coef_))
        assert model.objective_ == pytest.approx(model.fit(X, y).objective_, rel=1e-4)
        assert model.n_iter_ <= 1
        assert model.coef_.dtype == np.float32
        assert np.array_equal(dense(X), dense(before))


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-10])
@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier])
def test_each_tol_is_met(estimator, tol):
    X, y = rows("text")
    model = estimator(tol=tol).fit(X, y)
    if estimator is SoftmaxClassifier:
        assert softmax_objective(model, X, y) < softmax_objective(oracle(X, y, 1), X, y) * (1 + tol)
        return
    found = ovr_objectives(model, X, y)
    for k in (0, 12, 24):
        assert found[k] < ovr_objectives(oracle(X, y == k, 1), X, y == k)[0] * (1 + tol)


@pytest.mark.parametrize("name", ["dense", "text"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("loss", ["softmax", "logistic", "squared_hinge"])
@pytest.mark.thorough
def test_l1_meets_its_optimality_conditions(name, l1_ratio, loss):
    (X, y), C = rows(name), 0.05 if name == "dense" else 2
    model = SoftmaxClassifier(C) if loss == "softmax" else OvRClassifier(C, loss=loss)
    rough = model.set_params(l1_ratio=l1_ratio).fit(X, y).objective_
    W = model.set_params(tol=1e-11).fit(X, y).coef_
    scores, truth = X @ W.T + model.intercept_, np.eye(len(W))[y]
    residuals = softmax(scores, 1) - truth if loss == "softmax" else expit(scores) - truth
    if loss == "squared_hinge":
        residuals = -2 * (2 * truth - 1) * np.maximum(1 - (2 * truth - 1) * scores, 0)
    pull = -C * (X.T @ residuals).T - (1 - l1_ratio) * W
    assert 0.1 < (W == 0).mean() < 1
    assert_allclose(pull[W != 0], l1_ratio * np.sign(W[W != 0]), atol=2e-3)
    assert abs(pull[W == 0]).max() < l1_ratio + 2e-3
    assert rough < model.objective_ * (1 + 1e-4)


@given(
    st.integers(0, 1000),
    st.integers(2, 6),
    st.floats(0.01, 100),
    st.booleans(),
    st.sampled_from(["newton", "newton-cg"]),
)
def test_small_fits_agree_digit_by_digit(seed, n_classes, C, intercept, solver):
    X, y = make_classes(120, 4, n_classes, random_state=seed)
    X, weights = X.astype(float), np.random.default_rng(seed).random(120)
    ours = SoftmaxClassifier(C, fit_intercept=intercept, solver=solver, tol=0.1).fit(X, y, weights)
    with warnings.catch_warnings(action="ignore"):
        theirs = LogisticRegression(C=C, fit_intercept=intercept, solver="newton-cholesky", tol=1e-13).fit(
            X, y, weights
        )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize(
    "estimator, options, named",
    [
        (SoftmaxClassifier, {}, "'0/0', '0/12', "),
        (OvRClassifier, {}, "'0/0', '0/12', "),
        (HierarchicalClassifier, {"separator": "/"}, "the top, '0', '1', '2' did not"),
    ],
)
def test_max_iter_gives_one_warning_that_names_classes_or_nodes(estimator, options, named):
    X, y = rows("text")
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        model = estimator(max_iter=1, **options).fit(X, [f"{k % 3}/{k}" for k in y])
    assert len(caught) == 1
    assert named in str(caught[0].message)
    assert (model.converged_, model.n_iter_, set(model.fit_report_.statuses.values())) == (False, 1, {"max_iter"})


@pytest.mark.parametrize("estimator, minimum", [(SoftmaxClassifier, 187_668), (OvRClassifier, 230_350)])
def test_job_titles(data_folder, estimator, minimum):
    table = pd.read_parquet(data_folder / "onet" / "data.parquet").query("split == 'train'")
    X = TfidfVectorizer(dtype=np.float32).fit_transform(table["text"])
    assert estimator().fit(X, table["label"]).objective_ == pytest.approx(minimum, rel=1e-4)


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier])
def test_the_small_difference_of_two_timestamps_is_not_lost(estimator):
    random = np.random.default_rng(0)
    y, start = random.integers(3, size=2000), 1.7e12 + random.uniform(0, 3e10, 2000).round()
    duration = random.normal(1000 + 1000 * y, 400).round()
    both, direct = np.c_[start, start + duration, 2 * start], np.c_[start, duration]
    model = estimator(warm_start=True).fit(both, y)
    assert_allclose(model.predict_proba(both), estimator().fit(direct, y).predict_proba(direct), atol=1e-4)
    assert model.fit(both, y).n_iter_ <= 2


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier])
@pytest.mark.parametrize("intercept", [True, False])
def test_net_and_gross_prices_beside_one_hot_columns(estimator, intercept):
    random = np.random.default_rng(0)
    y, net = random.integers(25, size=2500), np.exp(random.normal(10, 1, 2500)) * (random.random(2500) < 0.6)
    gross = net + random.normal(y, 3) * (net > 0)
    X = np.c_[net, np.eye(200)[(y * 7 + random.geometric(0.1, 2500)) % 200], gross, 2000 + y % 3]
    expected, model = (
        estimator(fit_intercept=intercept, warm_start=True).fit(rows, y) for rows in (X, sp.csr_array(X))
    )
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-4)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.05)
    assert model.fit(sp.csr_array(X), y).n_iter_ <= 1


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier])
def test_a_warm_start_from_far_away_recovers(estimator):
    X, y = make_classes(200, 4, 4)
    model, other = estimator(warm_start=True).fit(X, y), X.astype(float) * 1e4 + 1e5
    assert model.fit(other, y).objective_ == pytest.approx(estimator().fit(other, y).objective_)


def test_wide_separable_rows_under_a_weak_penalty():
    X, y = np.random.default_rng(0).normal(size=(120, 500)) * 100, np.arange(120) % 8
    found = ovr_objectives(OvRClassifier(1e3).fit(X, y), X, y, 1e3)
    assert found[0] < ovr_objectives(oracle(X, y == 0, 1e3), X, y == 0, 1e3)[0] * (1 + 1e-4)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_sample_of_copied_rows_is_not_starved_by_many_coefficients(monkeypatch, lazy, request):
    """The usual room for a sample is scaled down, to about two pairs for each coefficient."""
    X, y = make_classes(12_000, 96, 200)
    usual = SoftmaxClassifier().fit(X, y)
    monkeypatch.setattr(plan, "WHOLE_BYTES", 0)
    monkeypatch.setattr(sample_size, "SAMPLE_BYTES", 2.4e6)
    if lazy:
        request.getfixturevalue("client")
        monkeypatch.setattr(plan, "plan_grid", lambda shape, executor: None)
        X = da.from_array(X, (3000, -1))
    model = SoftmaxClassifier().fit(X, y)
    assert model.objective_ == pytest.approx(usual.objective_, rel=1e-4)
    assert model.fit_report_.passes < 2 * usual.fit_report_.passes
