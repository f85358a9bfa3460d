"""Columns that hide most of what they say from a solver. Each oracle fits an easier problem with the same minimum."""

import warnings

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from tests.forms import FORMS, dask_array
from tests.oracles import ovr_objectives, softmax_objective

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ESTIMATORS = [SoftmaxClassifier, OvRClassifier, HierarchicalClassifier]


def prices(n, n_classes):
    random = np.random.default_rng(0)
    y, net = random.integers(n_classes, size=n), np.exp(random.normal(10, 1, n))
    one_hot = np.eye(n // 12)[(y * 7 + random.geometric(0.1, n)) % (n // 12)]
    return np.c_[net, one_hot, net + random.normal(y, 3)], y


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("form", ["numpy", "csr"])
@pytest.mark.parametrize("shape", [(2500, 25), (120, 3)])
@pytest.mark.thorough
def test_a_trace_of_l1_on_net_and_gross_prices_changes_nothing(estimator, form, shape):
    X, y = prices(*shape)
    found = estimator(l1_ratio=1e-9).fit(FORMS[form](X), y)
    assert found.objective_ == pytest.approx(estimator().fit(X, y).objective_, rel=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_l1_on_net_and_gross_prices_is_l1_on_their_difference_at_twice_the_penalty(dtype):
    X, y = prices(2500, 25)
    X = X.astype(dtype)
    direct = X.astype(float)
    direct[:, -1] = (direct[:, -1] - direct[:, 0]) / 2
    found, expected = (OvRClassifier(l1_ratio=1).fit(rows, y) for rows in (X, direct))
    assert ovr_objectives(found, X, y, 1, 1).sum() == pytest.approx(expected.objective_, rel=1e-4)
    assert (found.coef_ == 0).mean() > 0.5


@pytest.mark.parametrize("code", [1e5, 1e10])
@pytest.mark.parametrize("form", ["numpy", "csr", "dask"])
def test_a_row_of_missing_value_codes_is_a_constraint_on_the_weights(code, form):
    X, y = make_classes(500, 4, 3)
    X = X.astype(float)

    def without_the_row(theta):
        model = SoftmaxClassifier.from_coefficients(theta[:12].reshape(3, 4), theta[12:], range(3))
        return softmax_objective(model, X[1:], y[1:])

    def margins(theta):
        sums = theta[:12].reshape(3, 4).sum(axis=1)
        return sums[y[0]] - np.delete(sums, y[0])

    limit = scipy.optimize.minimize(without_the_row, np.zeros(15), constraints={"type": "ineq", "fun": margins})
    X[0] = code
    assert softmax_objective(SoftmaxClassifier().fit(FORMS[form](X), y), X, y) == pytest.approx(limit.fun, rel=1e-4)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_classes_without_a_missing_value_code_still_use_its_column(on_cluster, request):
    X, y = make_classes(8000, 100, 30)
    coded = X.copy()
    coded[:5, 0] = 99999
    if on_cluster:
        request.getfixturevalue("client")
    model, others = OvRClassifier().fit(dask_array(coded), y), OvRClassifier().fit(X[5:], y[5:])
    # With a negative weight, the coded rows are simply very sure negatives.
    free = (others.coef_[:, 0] < -0.01) & ~np.isin(np.arange(30), y[:5])
    assert free.sum() > 5
    assert_allclose(ovr_objectives(model, coded, y)[free], ovr_objectives(others, X[5:], y[5:])[free], rtol=1e-4)


@pytest.mark.parametrize("form", ["csr", "dask"])
def test_a_learned_tree_is_the_same_in_every_form_despite_a_code(form):
    X, y = make_classes(1500, 4, 12)
    X[:2, 0] = -9999
    expected, found = (HierarchicalClassifier(branching=4).fit(rows, y) for rows in (X, FORMS[form](X)))
    assert found.tree_.n_decisions > 1
    assert found.tree_.has_shape_of(expected.tree_)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-6)


def test_a_code_hardly_changes_how_well_a_learned_tree_does():
    X, y = make_classes(1500, 4, 12)
    X[:2, 0] = -9999
    model = HierarchicalClassifier(branching=4).fit(X, y)
    assert model.score(X, y) > 0.9 * HierarchicalClassifier(branching=4).fit(X[2:], y[2:]).score(X[2:], y[2:])


@pytest.mark.parametrize("estimator", [SoftmaxClassifier, OvRClassifier])
@pytest.mark.parametrize("form", ["numpy", "csr"])
@pytest.mark.parametrize("code", [1e12, -1e12, 1e15, -1e15, 1e20, -1e20, 1e30, -1e30])
def test_the_size_of_a_huge_code_does_not_matter(estimator, form, code):
    X, y = make_classes(500, 4, 3)
    X[7, 2] = np.sign(code) * 1e8
    minimum = estimator().fit(X, y).objective_
    X[7, 2] = code
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = estimator().fit(FORMS[form](X), y)
    objective = softmax_objective if estimator is SoftmaxClassifier else ovr_objectives
    assert np.sum(objective(model, X, y)) / minimum - 1 <= model.gap_ + 1e-7
    assert model.converged_ or abs(code) > 1e15  # beyond that, float64 may not be able to show it


def test_a_huge_code_in_two_columns_of_a_row_is_refused():
    X, y = make_classes(500, 4, 3)
    X[7, 2:] = 1e30
    with pytest.raises(ValueError, match=r"Column 'x[23]' of X and another.*fill them in"):
        SoftmaxClassifier().fit(FORMS["pandas"](X), y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_large_offset_in_a_sparse_column_changes_nothing(l1_ratio):
    X, y = make_classes(4000, 30, 5)
    X = X.astype(float)
    X[:, 2:] *= X[:, 2:] > 1
    expected = SoftmaxClassifier(l1_ratio=l1_ratio).fit(X, y)
    X[:, :2] += 1e8
    found = SoftmaxClassifier(l1_ratio=l1_ratio).fit(sp.csr_array(X), y)
    assert softmax_objective(found, X, y, 1, l1_ratio) == pytest.approx(expected.objective_, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_l1_leaves_no_weight_common_to_all_classes_on_a_coded_column(l1_ratio):
    X, y = make_classes(600, 4, 3)
    X[::30, 0] = 99999
    model = SoftmaxClassifier(l1_ratio=l1_ratio).fit(X, y)
    assert (model.coef_.min(axis=0) <= 0).all() and (model.coef_.max(axis=0) >= 0).all()
    assert model.n_iter_ < 30


def shared_code(code):
    """Two mostly empty columns whose difference decides, and rows of both classes with a code in both."""
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 2)) * (random.random((2000, 2)) < 0.1)
    y = (4 * (X[:, 0] - X[:, 1]) + random.logistic(size=2000) > 0).astype(int)
    X[:4], y[:4] = code, [0, 1, 0, 1]
    return X, y


@pytest.mark.parametrize("form", ["numpy", "csr"])
def test_a_code_in_two_mostly_empty_columns_is_fitted_or_refused(form):
    X, y = shared_code(1e12)
    minimum = SoftmaxClassifier().fit(*shared_code(1e6)).objective_
    assert SoftmaxClassifier().fit(FORMS[form](X), y).objective_ == pytest.approx(minimum, rel=1e-4)
    with pytest.raises(ValueError, match="same huge values"):
        SoftmaxClassifier().fit(FORMS[form](shared_code(1e20)[0]), y)


@pytest.mark.parametrize("form", ["numpy", "csr"])
@pytest.mark.parametrize("code", [1e9, 1e13, 1e15, 1e20])
def test_a_code_in_two_columns_cannot_fool_the_gap_under_l1(form, code):
    minimum = SoftmaxClassifier(l1_ratio=0.5).fit(*shared_code(1e5)).objective_
    X, y = shared_code(code)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SoftmaxClassifier(l1_ratio=0.5, max_iter=60).fit(FORMS[form](X), y)
    assert model.objective_ / minimum - 1 <= model.gap_ + 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["numpy", "csr"])
def test_the_values_of_rows_without_weight_do_not_matter(form):
    X, y = make_classes(8000, 40, 15)
    expected = SoftmaxClassifier().fit(X[5:], y[5:])
    X[:5] = 3e38
    found = SoftmaxClassifier().fit(FORMS[form](X), y, np.arange(8000) >= 5)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-4)


@pytest.mark.parametrize("weight", [1e-50, 1e40])
def test_weights_beyond_float32_only_rescale_the_objective(weight):
    X, y = make_classes(8000, 40, 15)
    found = SoftmaxClassifier(C=1 / weight).fit(X, y, np.full(8000, weight))
    assert found.objective_ / weight == pytest.approx(SoftmaxClassifier().fit(X, y).objective_, rel=1e-4)
