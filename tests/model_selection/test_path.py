import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from mclogit_dask import (
    HierarchicalClassifier,
    LabelTreeClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    evaluate,
    load,
    make_classes,
)
from mclogit_dask.dataset.validated_input import ValidatedInput
from mclogit_dask.execution.context import execution
from mclogit_dask.model_selection.folds import make_folds
from tests.forms import FORMS, computed, dask_array
from tests.oracles import documents

X, y = make_classes(300, 6, 5)
X = X.astype(float)
MARKS = X[:, :4] + np.random.default_rng(0).normal(size=(300, 4)) > 0.7
TREE = {0: "a", 1: "a", 2: "b", 3: "b", 4: "b"}


def fold_scores(search):
    return pd.DataFrame(search.cv_results_).filter(like="split").to_numpy()


def by_separate_fits(model, X, y, Cs, cv, metric, weights=None):
    weights = np.ones(X.shape[0]) if weights is None else weights
    return [
        [
            evaluate(clone(model).set_params(C=C).fit(X[a], y[a], weights[a]), X[b], y[b], weights[b])[metric]
            for a, b in cv.split(X, y)
        ]
        for C in Cs
    ]


def test_each_C_is_really_fitted():
    x, labels = np.arange(10.0)[:, None], [0, 0, 0, 1, 0, 1, 0, 2, 1, 2]
    with pytest.warns(UserWarning, match="least populated"):
        search = RegularizationPathCV(SoftmaxClassifier(), [100, 0.01], StratifiedKFold(3)).fit(x, labels)
    np.testing.assert_allclose(fold_scores(search), [[0.998, 0.920, 1.135], [2.983, 0.526, 3.916]], atol=1e-3)
    assert search.C_ == search.best_estimator_.C == 0.01


@pytest.mark.parametrize(
    ("model", "labels", "metric"),
    [
        (SoftmaxClassifier(reference_class=2), y, "log_loss"),
        (SoftmaxClassifier(), y > 1, "log_loss"),
        (SoftmaxClassifier(l1_ratio=1), y, "log_loss"),
        (OvRClassifier(l1_ratio=0.5, prune=0.05), y, "log_loss"),
        (OvRClassifier(loss="hinge"), y, "accuracy"),
        (OvRClassifier(loss="squared_hinge"), y, "accuracy"),
        (OvRClassifier(), MARKS, "log_loss"),
        (OvRClassifier(loss="squared_hinge"), MARKS, "micro_f1"),
        (HierarchicalClassifier(hierarchy=TREE), y, "log_loss"),
        (HierarchicalClassifier(branching=2), y, "log_loss"),
    ],
)
def test_folds_as_weights_score_as_separate_fits_do(model, labels, metric):
    Cs, cv, weights = [0.1, 0.5, 3], KFold(2), np.random.default_rng(0).integers(3, size=300)
    search = RegularizationPathCV(model, Cs, cv).fit(X, labels, weights)
    assert search.scoring_ == metric
    # The hinge's folds are fitted loosely, which may move a row or two of the 150 across a boundary.
    slack = 0.02 if getattr(model, "loss", None) == "hinge" else 1e-4
    np.testing.assert_allclose(
        fold_scores(search), by_separate_fits(model, X, labels, Cs, cv, metric, weights), atol=slack
    )
    refitted = clone(model).set_params(C=search.C_).fit(X, labels, weights)
    np.testing.assert_allclose(search.decision_function(X), refitted.decision_function(X), atol=1e-6)


def test_splits_need_not_partition_the_rows():
    Cs, cv = [0.1, 1, np.inf], TimeSeriesSplit(2, max_train_size=150)
    labels = np.where(np.arange(300) % 3, y % 2, 1 - y % 2)
    search = RegularizationPathCV(SoftmaxClassifier(), Cs, list(cv.split(X)), scoring="brier").fit(X, labels)
    np.testing.assert_allclose(fold_scores(search), by_separate_fits(SoftmaxClassifier(), X, labels, Cs, cv, "brier"))


def test_class_weights_count_in_the_score():
    factors = np.array([1, 5, 0, 2, 1])
    by_class = RegularizationPathCV(SoftmaxClassifier(class_weight=dict(enumerate(factors))), [0.1, 1], KFold(2))
    by_row = RegularizationPathCV(SoftmaxClassifier(), [0.1, 1], KFold(2))
    np.testing.assert_allclose(fold_scores(by_class.fit(X, y)), fold_scores(by_row.fit(X, y, factors[y])))


@pytest.mark.parametrize("model", [SoftmaxClassifier(), OvRClassifier(), HierarchicalClassifier(branching=4)], ids=repr)
def test_loose_warm_fits_of_text_find_a_large_C_cheaply(model):
    (text, labels), cv = documents(2000, 1500, 20, words=4), KFold(3, shuffle=True, random_state=0)
    search = RegularizationPathCV(model, cv=cv).fit(text, labels)
    results = search.cv_results_
    assert search.C_ > 3 and len(results["C"]) < 10
    exact = by_separate_fits(model, text, labels, [search.C_ / 2, search.C_, search.C_ * 2], cv, "log_loss")
    below, chosen, above = np.mean(exact, axis=1)
    assert search.best_score_ == pytest.approx(chosen, rel=3e-3)
    assert chosen < 1.005 * min(below, above)
    assert results["passes"].sum() < 12 * search.best_estimator_.fit_report_.passes


@pytest.mark.parametrize(("l1_ratio", "power"), [(0, 2), (1, 1)])
def test_the_grid_follows_the_scale_of_columns_and_weights(l1_ratio, power):
    search = RegularizationPathCV(SoftmaxClassifier(l1_ratio=l1_ratio))
    C = search.fit(X, y).C_
    assert pytest.approx(C / 1000**power, rel=0.02) == search.fit(X * 1000 + 1e5, y).C_
    assert pytest.approx(C / 100, rel=0.02) == search.fit(X, y, np.full(300, 100)).C_


def test_noise_leads_down_to_the_strongest_penalty():
    search = RegularizationPathCV(SoftmaxClassifier()).fit(X, np.random.default_rng(0).permutation(y))
    assert search.C_ == search.cv_results_["C"][0] == pytest.approx(0.1 / X.var(axis=0).sum(), rel=0.01)
    assert (np.diff(search.cv_results_["C"]) > 0).all()


def test_the_model_file_keeps_the_search(tmp_path):
    search = RegularizationPathCV(OvRClassifier(), 3).fit(X, y)
    search.save(tmp_path / "model")
    np.testing.assert_array_equal(fold_scores(load(tmp_path / "model")), fold_scores(search))


def test_columns_of_very_different_units():
    assert RegularizationPathCV(SoftmaxClassifier()).fit(*load_wine(return_X_y=True)).best_score_ < 0.2
    wide_noise = 1000 * np.random.default_rng(0).normal(size=(300, 3))
    assert (
        RegularizationPathCV(SoftmaxClassifier())
        .fit(np.hstack([X, wide_noise]), y)
        .score(np.hstack([X, wide_noise]), y)
        > SoftmaxClassifier().fit(X, y).score(X, y) - 0.03
    )


@given(st.lists(st.integers(2, 12), min_size=2, max_size=6), st.integers(2, 5), st.integers(0, 99))
def test_folds_are_stratified_when_rows_are_sorted(counts, n_folds, seed):
    labels = np.arange(len(counts)).repeat(counts)
    with execution(1, False) as executor:
        folds = make_folds(
            ValidatedInput(executor, np.zeros((len(labels), 1)), labels), n_folds, seed, np.ones(len(counts))
        )
    held_out = np.array([fold.held_out.among(0, len(labels)) for fold in folds])
    assert (held_out.sum(axis=0) == 1).all()
    assert (held_out != [fold.training.among(0, len(labels)) for fold in folds]).all()
    assert np.ptp([np.bincount(labels, rows) for rows in held_out], axis=0).max() <= 1


@pytest.mark.parametrize("model", [SoftmaxClassifier(), OvRClassifier(), HierarchicalClassifier(branching=3)], ids=repr)
def test_a_held_out_row_of_an_untrained_class_is_not_scored(model):
    labels, rows = np.append(y[:-2], [7, 8]), np.arange(300)
    search = RegularizationPathCV(model, [0.1, 1, 10], [(rows[:200], rows[200:])])
    without = clone(search).set_params(cv=[(rows[:200], rows[200:-2])])
    np.testing.assert_allclose(fold_scores(search.fit(X, labels)), fold_scores(without.fit(X[:-2], y[:-2])), atol=1e-5)
    assert list(RegularizationPathCV(model, 3).fit(X, labels).classes_[-2:]) == [7, 8]


def test_two_classes_of_which_one_has_one_row():
    assert fold_scores(RegularizationPathCV(SoftmaxClassifier(), [1, 2]).fit(X, np.arange(300) == 5)).shape == (2, 2)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_input_does_not_matter(form):
    plain, search = (RegularizationPathCV(SoftmaxClassifier(), 4).fit(rows, y) for rows in (X, form(X)))
    np.testing.assert_allclose(fold_scores(search), fold_scores(plain), atol=1e-6)
    np.testing.assert_allclose(computed(search.predict_proba(form(X))), plain.predict_proba(X), atol=1e-6)


def test_the_seed_draws_the_folds():
    a, b = (RegularizationPathCV(SoftmaxClassifier(random_state=seed), [1]).fit(X, y) for seed in (0, 1))
    assert a.best_score_ != pytest.approx(b.best_score_)


@pytest.mark.parametrize(
    ("model", "labels", "form"),
    [
        (SoftmaxClassifier(), y, "dask-frame"),
        (OvRClassifier(), MARKS, "dask-csr"),
        (HierarchicalClassifier(hierarchy=TREE), y, "numpy"),
    ],
)
@pytest.mark.thorough
def test_on_a_cluster(client, model, labels, form):
    with dask.config.set(scheduler="threads"):
        expected = RegularizationPathCV(model, [0.1, 1], 2).fit(X, labels)
    search = RegularizationPathCV(model, [0.1, 1], 2).fit(FORMS[form](X), labels)
    assert search.best_estimator_.fit_report_.bytes_moved
    np.testing.assert_allclose(fold_scores(search), fold_scores(expected), atol=1e-6)


def test_lazy_input_is_read_once():
    reads = []

    def read(rows):
        reads.append(len(rows))
        return rows

    RegularizationPathCV(SoftmaxClassifier(), 3).fit(dask_array(X).map_blocks(read, meta=X[:0]), y)
    assert sum(reads) == 300


def test_methods_are_the_best_estimators():
    assert not hasattr(RegularizationPathCV(OvRClassifier(loss="hinge")), "predict_proba")
    search = RegularizationPathCV(HierarchicalClassifier(hierarchy=TREE), [1]).fit(X, y)
    assert {"a", "b"} <= set(search.predict(X, min_confidence=0.9))


def test_folds_that_do_not_converge_give_one_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        search = RegularizationPathCV(SoftmaxClassifier(max_iter=1), [10, 100]).fit(X, y)
    assert sum("folds" in str(warning.message) for warning in caught) == 1 == len(caught) - 1
    assert not search.cv_results_["converged"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"Cs": Cs}, "Cs must be") for Cs in (0, 2.5, True, [], [1, -1], [np.nan], "auto", [[1, 2]], [1, [2]])),
        *(({"cv": cv}, "cv must be") for cv in (1, 2.5, None, "3")),
        ({"scoring": "micro_f1"}, "Choose one of"),
        ({"estimator": OvRClassifier(loss="hinge"), "scoring": "log_loss"}, "Choose one of"),
        ({"estimator": SoftmaxClassifier(tol=-1)}, "'tol' parameter"),
        ({"estimator": LogisticRegression()}, "must be a SoftmaxClassifier"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        RegularizationPathCV(SoftmaxClassifier()).set_params(**options).fit(X, y)


def test_nothing_to_hold_out():
    with pytest.raises(ValueError, match="choose C yourself"):
        RegularizationPathCV(SoftmaxClassifier()).fit(X[:5], range(5))


@parametrize_with_checks([RegularizationPathCV(SoftmaxClassifier(), [0.5, 5], 2)])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_the_search_for_a_dense_label_trees_c_does_not_depend_on_the_units():
    rows, labels = make_classes(1200, 8, 30)
    tree = LabelTreeClassifier(n_trees=1, branching=3, leaf_size=5)
    plain = RegularizationPathCV(tree, Cs=4, cv=2).fit(rows, labels)
    scaled = RegularizationPathCV(tree, Cs=4, cv=2).fit(rows * 1024, labels)
    assert scaled.C_ == plain.C_
    assert scaled.score(rows * 1024, labels) == pytest.approx(plain.score(rows, labels), abs=0.01)
