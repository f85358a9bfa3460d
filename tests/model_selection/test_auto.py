from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from mclogit_dask import AutoClassifier, SoftmaxClassifier, evaluate, load, make_classes
from mclogit_dask.dataset.validated_input import ValidatedInput
from mclogit_dask.execution.context import execution
from mclogit_dask.model_selection import auto_costs
from mclogit_dask.model_selection.auto_costs import Size
from mclogit_dask.model_selection.auto_race import CLEARLY_BEHIND, Candidate, Encoding, lead

JOBS = ("anaesthetist", "bricklayer", "cartographer", "veterinarian")


def misspelt_titles(n_rows=160, seed=0):
    """Each title has its job with two letters changed, so hardly a word recurs."""
    random = np.random.default_rng(seed)
    codes = random.choice(JOBS, n_rows)
    titles = []
    for job in codes:
        letters = np.array(list(job))
        letters[random.choice(len(job), 2)] = random.choice(list("jqwxz"), 2)
        titles.append("senior " + "".join(letters))
    return pd.DataFrame({"title": titles}), codes


@pytest.fixture(scope="module")
def chosen():
    return AutoClassifier(coverage=0.9).fit(*misspelt_titles())


def test_runs_of_characters_are_chosen_for_misspelt_words(chosen):
    assert (chosen.best_params_["char_ngrams"], chosen.best_params_["word_ngrams"]) == (5, 1)
    assert evaluate(chosen, *misspelt_titles(seed=1))["accuracy"] > 0.95
    assert chosen.predict_set(["cartografer"])[0][0] == "cartographer" and not hasattr(chosen, "accepts")


def test_pairs_of_words_are_chosen_where_only_their_order_tells():
    texts = [f"{order} at {hour}" for hour in range(30) for order in ("dog bites man", "man bites dog")]
    model = AutoClassifier("softmax", {"C": 10}).fit(texts, ["usual", "news"] * 30)
    assert model.best_params_["word_ngrams"] == 2
    assert model.predict(["man bites dog"]).tolist() == ["news"]


def test_the_best_parameters_repeat_the_choice_without_a_search(chosen):
    titles, codes = misspelt_titles()
    again = AutoClassifier(chosen.best_strategy_, chosen.best_params_).fit(titles, codes)
    assert not len(again.cv_results_["C"])
    np.testing.assert_allclose(again.predict_proba(titles), chosen.predict_proba(titles), atol=1e-6)


def test_it_survives_a_model_file(chosen, tmp_path):
    titles, _ = misspelt_titles()
    chosen.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(titles), chosen.predict_proba(titles))
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(chosen.cv_results_))


@pytest.mark.parametrize(("cv", "n_rows"), [(None, 40), (4, 200)])
def test_a_poor_candidate_is_dropped_after_one_fold_unless_folds_are_given(cv, n_rows):
    X, y = make_classes(200, 10, 4)
    with execution(1, lazy_input=False) as executor:
        encoding = Encoding(None, X, ValidatedInput(executor, X, y))
        encoding.split(cv, seed=0, class_weight=None)
        good, poor = (Candidate("softmax", SoftmaxClassifier(C, l1_ratio=1), encoding, seed=0) for C in (1, 1e-6))
        assert lead(poor, good) < -CLEARLY_BEHIND
    assert poor.n_held_out == n_rows


def test_features_that_would_not_fit_are_not_made(monkeypatch):
    monkeypatch.setattr(auto_costs, "_has_room", lambda n_bytes: n_bytes < 900_000)
    model = AutoClassifier("softmax", {"C": 10}).fit(*misspelt_titles())
    assert set(model.cv_results_["char_ngrams"]) == {None, 3}


def test_costs_rule_out_flat_models_among_very_many_classes():
    few = Size(n_values=1e4, n_features=1000, n_classes=10, labels_per_row=1, sparse=True)
    many = replace(few, n_values=2e7, n_features=100_000, n_classes=200_000)
    assert few.has_room_for("softmax") and not many.has_room_for("softmax") and many.has_room_for("label-tree")
    assert many.seconds("ovr") > 100 * many.seconds("label-tree") and many.prune > few.prune


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_a_matrix_only_moves_C(scale):
    X, y = make_classes(600, 5, 4)
    plain, scaled = (AutoClassifier("softmax").fit(X * factor, y) for factor in (1, scale))
    assert scaled.best_params_["C"] * scale**2 == pytest.approx(plain.best_params_["C"])


@pytest.mark.thorough
def test_lazy_rows_on_workers_give_the_same_choice(client):
    titles, codes = misspelt_titles()
    model = AutoClassifier("label-tree", {"C": 1})
    lazy = dd.from_pandas(titles.assign(code=codes), npartitions=3)
    on_workers = clone(model).fit(lazy[["title"]], lazy["code"])
    assert on_workers.best_params_ == model.fit(titles, codes).best_params_
    assert (on_workers.predict(lazy).compute() == model.predict(titles)).all()


@pytest.mark.parametrize("lazy", [False, True])
def test_several_labels_get_a_threshold_and_stay_sparse(lazy):
    X, y = make_classes(400, 10, 4)
    marks = sp.csr_array(np.column_stack([y < 2, y == 0, y == 3]).astype(int))
    rows = (da.from_array(X, (150, -1)), da.from_array(marks, (150, -1))) if lazy else (X, marks)
    model = AutoClassifier().fit(*rows)
    assert model.scoring_ == "ndcg_at_3" and model.best_estimator_.label_threshold_ is not None
    assert sp.issparse(model.predict(X)) and evaluate(model, X, marks)["micro_f1"] > 0.7


def test_rows_that_leave_nothing_to_hold_out_still_give_a_model():
    model = AutoClassifier().fit(["red wine", "green tea"], ["a", "b"])
    assert model.predict(["black tea"]).tolist() == ["b"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "forest"}, "strategy must be one of"),
        ({"fixed_params": {"loss": "hinge", "solver": "newton"}}, "None of the strategies"),
        ({"fixed_params": {"char_ngrams": 3}}, "X is a matrix"),
        ({"fixed_params": {"n_jobs": 1}}, "AutoClassifier itself"),
        ({"fixed_params": {"C": -1}}, "must be a positive number"),
        ({"cv": 1}, "at least 2 folds"),
        ({"precision": 2}, "precision must be"),
    ],
)
def test_mistakes_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(**settings).fit(*make_classes(100, 3, 3))
