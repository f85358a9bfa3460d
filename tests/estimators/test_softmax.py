import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.discrete.discrete_model import MNLogit

from mclogit_dask import OvRClassifier, SoftmaxClassifier, TableEncoder, calibrate, load, make_classes, save
from mclogit_dask.estimators.inference import pipeline_summary

X, y = make_classes(900, 5, 4)
X = X.astype(float) * [1, 10, 100, 1, 1] + [0, 5, 2000, 0, 0]


def assert_like_statsmodels(table, expected, rtol):
    """Estimates are compared on the scale of their standard errors, since some are all but zero."""
    errors = np.ravel(expected.bse.T)
    assert_allclose(table["std_err"], errors, rtol=rtol)
    assert_allclose(table["p_value"], np.ravel(expected.pvalues.T), rtol=rtol, atol=1e-12)
    estimates = np.c_[np.ravel(expected.params.T), np.reshape(expected.conf_int(), (-1, 2))]
    log_odds = np.log(table[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]])
    for found in table[["coef", "ci_low", "ci_high"]], log_odds:
        assert_allclose((found - estimates) / errors[:, None], 0, atol=rtol)
    figures = {
        "log_likelihood": expected.llf,
        "null_log_likelihood": expected.llnull,
        "aic": expected.aic,
        "bic": expected.bic,
        "lr_statistic": expected.llr,
        "lr_df": expected.df_model,
        "lr_p_value": expected.llr_pvalue,
    }
    assert {name: table.attrs[name] for name in figures} == pytest.approx(figures, rel=1e-6)


def commuters(n_rows=2000, n_towns=3):
    """A table with numbers and categories, its labels, and the design that statsmodels needs for it."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.normal(50_000, 9000, n_rows).round(),
            "town": random.choice([f"t{i:02}" for i in range(n_towns)], n_rows),
            "age": random.integers(18, 70, n_rows),
            "job": random.choice(["clerk", "nurse", None], n_rows),
        }
    )
    utility = np.c_[table["income"] / 40_000, table["age"] / 40, 1.0 + (table["job"] == "nurse")]
    labels = np.array(["bike", "bus", "car"])[(utility + random.gumbel(size=utility.shape)).argmax(axis=1)]
    design = {
        "income": table["income"],
        **pd.get_dummies(table["town"], "town", "=", drop_first=True),
        "age": table["age"],
        "job is missing": table["job"].isna(),
        "job=nurse": table["job"] == "nurse",
        "intercept": 1,
    }
    return table, labels, pd.DataFrame(design, dtype=float)


def logit(**settings):
    return make_pipeline(TableEncoder(**settings), SoftmaxClassifier(np.inf))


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
    assert list(table)[:8] == ["class", "term", "coef", "std_err", "z", "p_value", "ci_low", "ci_high"]
    assert list(table)[8:] == ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]
    assert table["term"].tolist()[:6] == ["x0", "x1", "x2", "x3", "x4", "intercept"]
    assert table.attrs["reference_class"] == 1
    assert_like_statsmodels(table, expected, rtol=1e-6)


def test_summary_matches_stata(data_folder, client):
    table, published = (
        pd.read_parquet(data_folder / "anes96/data.parquet"),
        pd.read_csv(data_folder / "anes96/published.csv"),
    )
    summary = SoftmaxClassifier(np.inf).fit(table[list(published["term"][:5])], table["label"]).summary()
    assert_allclose(summary[["coef", "std_err"]], published[["coef", "se"]], atol=1e-6, rtol=0)


def test_a_real_table_matches_statsmodels(data_folder):
    table = pd.read_parquet(data_folder / "anes96/data.parquet")
    rows = table.drop(columns=["label", "split"], errors="ignore")
    expected = MNLogit(table["label"].to_numpy(), rows.assign(intercept=1).to_numpy(float)).fit(disp=0)
    assert_like_statsmodels(pipeline_summary(logit().fit(rows, table["label"])), expected, rtol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"drop": "first"}, {"scale": False}, {"drop": "first", "scale": False}])
@pytest.mark.parametrize("n_towns", [3, 25], ids=["dense", "sparse"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_table_with_categories_matches_statsmodels(settings, n_towns, n_classes):
    table, labels, design = commuters(n_towns=n_towns)
    labels = np.where(labels == "bus", "bike", labels) if n_classes == 2 else labels
    found = pipeline_summary(logit(**settings).fit(table, labels))
    assert found["term"].tolist() == list(design) * (n_classes - 1)
    assert found.attrs["baselines"] == {"town": "t00", "job": "clerk"}
    assert_like_statsmodels(found, MNLogit(labels, design.to_numpy()).fit(disp=0), rtol=1e-5)


def test_the_summary_of_a_table_is_the_same_from_workers_calibrated_and_from_a_file(client, tmp_path):
    table, labels, _ = commuters()
    expected = pipeline_summary(logit().fit(table, labels))
    save(calibrate(logit().fit(dd.from_pandas(table, npartitions=3), labels), table, labels), tmp_path / "model")
    found = pipeline_summary(load(tmp_path / "model"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    assert found.attrs.pop("baselines") == expected.attrs.pop("baselines")
    assert found.attrs == pytest.approx(expected.attrs)


def test_the_last_step_alone_says_what_it_needs_and_takes_the_encoder():
    table, labels, _ = commuters()
    model = logit().fit(table, labels)
    expected = pipeline_summary(model)
    with pytest.raises(ValueError, match=r"collinear.*summary\(pipeline\[0\]\)"):
        model[-1].summary()
    pd.testing.assert_frame_equal(model[-1].summary(model[0]), expected)
    named = logit(drop="first", scale=False).set_output(transform="pandas").fit(table, labels)
    pd.testing.assert_frame_equal(named[-1].summary(), expected, rtol=1e-4)


def test_other_transformers_name_the_terms():
    table, labels, _ = commuters()
    model = make_pipeline(StandardScaler(), SoftmaxClassifier(np.inf)).fit(table[["age"]], labels)
    assert pipeline_summary(model)["term"].tolist() == ["age", "intercept"] * 2


def test_tags_have_no_baseline():
    table, labels, _ = commuters()
    tags = pd.DataFrame({"tags": [[["a"], ["b"], ["a", "b"]][age % 3] for age in table["age"]]})
    found = pipeline_summary(logit(drop="first").fit(tags, labels))
    assert found["term"].tolist() == ["tags=a", "tags=b", "intercept"] * 2


def test_without_an_intercept_there_is_no_likelihood_ratio_test():
    table, labels, _ = commuters()
    model = make_pipeline(TableEncoder(), SoftmaxClassifier(np.inf, fit_intercept=False)).fit(table[["town"]], labels)
    found = pipeline_summary(model)
    expected = MNLogit(labels, pd.get_dummies(table["town"]).to_numpy(float)).fit(disp=0)
    assert_allclose(found[["coef", "std_err"]].T, [expected.params.T.ravel(), expected.bse.T.ravel()], rtol=1e-6)
    assert found.attrs["aic"] == pytest.approx(2 * 6 - 2 * expected.llf)
    assert np.isnan(found.attrs["lr_p_value"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_towns", [3, 25], ids=["dense", "sparse"])
def test_the_summary_of_a_table_refuses_where_it_would_mislead(n_towns):
    table, labels, _ = commuters(n_towns=n_towns)
    for model, rows, reason in [
        (logit(), table.assign(county=table["town"] == "t01"), "collinear"),
        (logit(), table.assign(months=12 * table["age"] + 5), "collinear"),
        (logit(), table.assign(town=table["town"].mask((labels == "bus") & (table["age"] > 60), "u")), "separation"),
        (make_pipeline(TableEncoder(), SoftmaxClassifier()), table, "penalty"),
        (make_pipeline(TableEncoder(), OvRClassifier()), table, "OvRClassifier has no standard errors"),
    ]:
        with pytest.raises(ValueError, match=reason):
            pipeline_summary(model.fit(rows, labels))
    with pytest.raises(ValueError, match="features, not 1"):
        logit().fit(table, labels)[-1].summary(["age"])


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


def test_a_frame_of_polars_keeps_its_float32():
    polars = pytest.importorskip("polars")
    X, y = make_classes(300, 4, 3)
    frame = polars.DataFrame(X)
    model = SoftmaxClassifier().fit(frame, polars.Series(y))
    expected = SoftmaxClassifier().fit(X, y)
    assert model.coef_.dtype == np.float32
    assert model.feature_names_in_.tolist() == frame.columns
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(X), atol=1e-6)
