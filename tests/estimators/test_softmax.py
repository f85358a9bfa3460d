import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from statsmodels.discrete.discrete_model import MNLogit

from mclogit_dask import SoftmaxClassifier, make_classes

X, y = make_classes(900, 5, 4)
X = X.astype(float) * [1, 10, 100, 1, 1] + [0, 5, 2000, 0, 0]


@pytest.mark.parametrize("C", [1, np.inf])
def test_a_reference_class_changes_the_coefficients_only(C):
    plain, relative = SoftmaxClassifier(C).fit(X, y), SoftmaxClassifier(C, reference_class=2).fit(X, y)
    assert_allclose(relative.coef_, plain.coef_ - plain.coef_[2])
    assert_allclose(relative.intercept_, plain.intercept_ - plain.intercept_[2])
    assert_allclose(relative.predict_proba(X), plain.predict_proba(X))
    assert relative.set_params(warm_start=True).fit(X, y).objective_ == pytest.approx(plain.objective_)
    assert relative.converged_


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: da.from_array(X, chunks=(250, -1))])
@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_summary_matches_statsmodels(form, solver, n_classes):
    labels, repeats = y % n_classes, 1 + np.arange(900) % 3
    table = SoftmaxClassifier(np.inf, solver=solver, reference_class=1).fit(form(X), labels, repeats).summary()
    first_is_one = np.array([1, 0, 2, 3])[labels]
    expected = MNLogit(first_is_one.repeat(repeats), np.c_[X, np.ones(900)].repeat(repeats, axis=0)).fit(disp=0)
    assert list(table) == ["class", "term", "coef", "std_err", "z", "p_value", "ci_low", "ci_high"]
    assert table["term"].tolist()[:6] == ["x0", "x1", "x2", "x3", "x4", "intercept"]
    assert table.attrs["reference_class"] == 1
    for column, values in {"coef": expected.params, "std_err": expected.bse, "p_value": expected.pvalues}.items():
        assert_allclose(table[column], values.T.ravel(), rtol=1e-6, atol=1e-12)
    assert_allclose(table[["ci_low", "ci_high"]], expected.conf_int().reshape(-1, 2), rtol=1e-6)


def test_summary_matches_stata(data_folder, client):
    table, published = (
        pd.read_parquet(data_folder / "anes96/data.parquet"),
        pd.read_csv(data_folder / "anes96/published.csv"),
    )
    summary = SoftmaxClassifier(np.inf).fit(table[list(published["term"][:5])], table["label"]).summary()
    assert_allclose(summary[["coef", "std_err"]], published[["coef", "se"]], atol=1e-6, rtol=0)


def test_a_fit_with_many_rows_keeps_its_standard_errors():
    rows, labels = make_classes(60_000, 20, 12)
    model = SoftmaxClassifier(np.inf).fit(rows, labels)
    gradient = rows.T @ (model.predict_proba(rows) - np.eye(12)[labels])
    assert abs(gradient).max() < 1e-6
    assert len(model.summary()) == 11 * 21


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "C, rows, reason",
    [
        (1, X, "penalty"),
        (np.inf, np.c_[X, X[:, 0] - X[:, 1]], "collinear"),
        (np.inf, np.c_[X, np.ones(900)], "collinear"),
        (np.inf, np.c_[X, (y == 3) & (X[:, 0] > 0)], "separation"),
        (np.inf, np.c_[X, np.zeros((900, 700))], "too large"),
    ],
)
def test_summary_refuses_where_it_would_mislead(form, C, rows, reason):
    with pytest.raises(ValueError, match=reason):
        SoftmaxClassifier(C).fit(form(rows), y).summary()


def test_exact_newton_refuses_with_its_figure():
    with pytest.raises(MemoryError, match=r"80 GB.*newton-cg"):
        SoftmaxClassifier(solver="newton").fit(*make_classes(2000, 100, 1000))


def test_options_can_name_nanosecond_labels():
    days, second = np.datetime64("2024-01-01", "ns") + y * np.timedelta64(1, "D"), pd.Timestamp("2024-01-02")
    model = SoftmaxClassifier(reference_class=second, class_weight={second: 2}).fit(X, days)
    assert_allclose(model.coef_, SoftmaxClassifier(reference_class=1, class_weight={1: 2}).fit(X, y).coef_)
