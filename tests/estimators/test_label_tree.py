"""Label trees against a slow, obvious search, and each node against LIBLINEAR or a general optimiser."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from mclogit_dask import (
    LabelTreeClassifier,
    OvRClassifier,
    RegularizationPathCV,
    SoftmaxClassifier,
    calibrate,
    compare,
    evaluate,
    load,
    make_classes,
)
from mclogit_dask.persistence import ModelFileError
from mclogit_dask.training import tree_plan
from tests.oracles import dense, documents

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

K = 120
ALL_X, ALL_y = documents(4000, 1500, K)
X, y = ALL_X[:3000], ALL_y[:3000]
X_TEST, y_TEST = ALL_X[3000:], ALL_y[3000:]
SMALL = {"branching": 4, "leaf_size": 20, "beam_width": 3}


def several_labels(y):
    """Each row's class and often a neighbour of it. Some rows have no label, and the last label has no row."""
    marks = np.zeros((len(y), K + 1), int)
    marks[np.arange(len(y)), y] = 1
    marks[np.arange(0, len(y), 2), y[::2] // 3 * 3] = 1
    marks[K::17] = 0
    return sp.csr_array(marks)


def in_chunks(matrix, rows=700):
    return da.from_array(matrix, chunks=(rows, -1), asarray=False)


def nodes_of(model, labels):
    """For each decision: its edges, its rows, and their signs (rows, edges)."""
    forest = model.forest_
    marks = dense(labels) if labels.ndim == 2 else labels[:, None] == model.classes_
    beneath = np.array([forest.sums_beneath(one_class) for one_class in np.eye(len(model.classes_))])
    is_positive = marks @ beneath > 0
    for decision in range(forest.n_decisions):
        edges = slice(*forest.bounds[decision : decision + 2])
        rows = is_positive[:, edges].any(axis=1) | (decision in forest.roots)
        yield edges, rows, np.where(is_positive[rows, edges], 1, -1)


def objective(W, X, signs, sample_weight, C, intercept=True):
    """With its gradient. The last row of W (features + 1, edges) is the intercepts."""
    excess = np.maximum(1 - signs * (X @ W[:-1] + W[-1]), 0)
    residuals = -2 * sample_weight[:, None] * excess * signs
    gradient = np.vstack([X.T @ residuals + W[:-1] / C, intercept * residuals.sum(axis=0)])
    return sample_weight @ (excess**2).sum(axis=1) + (W[:-1] ** 2).sum() / (2 * C), gradient


def assert_gaps_hold(model, X, labels, sample_weight, most_nodes=4):
    total = 0
    for decision, (edges, rows, signs) in enumerate(nodes_of(model, labels)):
        W = np.vstack([dense(model.coef_[edges]).T, model.intercept_[edges]])
        problem = X[rows].astype(float), signs, sample_weight[rows], model.C, model.fit_intercept
        found = objective(W, *problem)[0]
        total += found
        if decision < most_nodes:

            def flat(theta, shape=W.shape, problem=problem):
                value, gradient = objective(theta.reshape(shape), *problem)
                return value, gradient.ravel()

            options = {"ftol": 1e-12, "maxiter": 200}
            lowest = scipy.optimize.minimize(flat, W.ravel(), jac=True, method="L-BFGS-B", options=options).fun
            assert found <= lowest * (1 + model.fit_report_.gaps[decision] + 1e-6) + 1e-9
    assert model.objective_ == pytest.approx(total, rel=1e-4)
    assert model.converged_ and model.gap_ <= model.tol


def beam_search(model, X):
    forest = model.forest_
    costs = np.maximum(1 - (dense(X) @ dense(model.coef_).T + model.intercept_), 0) ** 3
    scores = np.zeros((len(costs), len(model.classes_)))
    for row, root in np.ndindex(len(costs), len(forest.roots)):
        beam = [(0.0, forest.roots[root])]
        while beam:
            below = []
            for above, decision in beam:
                for edge in range(*forest.bounds[decision : decision + 2]):
                    target = forest.targets[edge]
                    if target < 0:
                        scores[row, ~target] += np.exp(-forest.inner_weight * above - costs[row, edge])
                    else:
                        below.append((above + costs[row, edge], target))
            beam = sorted(below, key=lambda path: path[0])[: model.beam_width]
    return scores / len(forest.roots)


@settings(max_examples=8)
@given(
    st.integers(0, 1000), st.booleans(), st.booleans(), st.sampled_from([0.01, 1, 20]), st.sampled_from([0.05, 1e-4])
)
@pytest.mark.thorough
def test_no_node_is_further_from_its_minimum_than_its_gap(seed, multilabel, intercept, C, tol):
    sample_weight = np.random.default_rng(seed).integers(4, size=len(y)) / 2
    labels = several_labels(y) if multilabel else y
    model = LabelTreeClassifier(C, n_trees=1, prune=0, fit_intercept=intercept, tol=tol, random_state=seed, **SMALL)
    assert_gaps_hold(model.fit(X, labels, sample_weight), X, labels, sample_weight)


@pytest.mark.parametrize("awkwardness", ["counts", "measurements", "empty rows", "repeated rows", "spread weights"])
def test_the_gaps_of_awkward_rows_hold(awkwardness):
    random = np.random.default_rng(0)
    rows = X
    sample_weight = np.ones(len(y))
    if awkwardness == "counts":
        rows = (X * 9).ceil()
    elif awkwardness == "measurements":
        rows = sp.hstack([X, np.c_[random.normal(5e4 + 100 * y, 1e3), 1990 + y % 30]], format="csr")
    elif awkwardness == "empty rows":
        rows = sp.csr_array(X * (y % 3 > 0)[:, None])
    elif awkwardness == "repeated rows":
        rows = X[np.arange(len(y)) % 40]
    else:
        sample_weight = 10 ** random.uniform(-4, 3, len(y))
    model = LabelTreeClassifier(n_trees=1, prune=0, **SMALL).fit(rows, y, sample_weight)
    assert_gaps_hold(model, rows, y, sample_weight, most_nodes=2)


def test_one_node_is_liblinears_one_vs_rest():
    model = LabelTreeClassifier(leaf_size=K, prune=0, fit_intercept=False, tol=1e-9).fit(X, y)
    oracle = LinearSVC(fit_intercept=False, tol=1e-8).fit(X, y)
    assert model.forest_.n_decisions == 1
    assert_allclose(dense(model.coef_), oracle.coef_, atol=1e-3)


def test_a_given_tree_with_inner_labels_on_dense_rows():
    rows, classes = make_classes(6000, 150, 12)
    paths = np.array([f"{k % 3}/{k}" if k > 2 else f"{k}" for k in classes])
    model = LabelTreeClassifier(0.01, separator="/", prune=0).fit(rows, paths)
    assert model.forest_.widths.tolist() == [3, 4, 4, 4]
    assert_gaps_hold(model, rows, paths, np.ones(len(rows)))


@pytest.mark.parametrize("shape", [(40, 3), (3000, 1500)], ids=["by Newton steps", "in the dual"])
def test_labels_that_are_on_every_row_or_on_none(shape):
    rows = X[: shape[0], : shape[1]]
    for marks in (np.c_[np.ones(shape[0]), np.zeros(shape[0])], np.ones((shape[0], 5)), np.zeros((shape[0], 3))):
        model = LabelTreeClassifier(leaf_size=2, branching=2).fit(rows, marks.astype(int))
        assert_array_equal(model.predict(rows), marks)


@pytest.mark.parametrize("n_trees", [1, 3])
@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_every_prediction_follows_from_the_beam_search(kind, n_trees):
    rows, labels = (X, y) if kind == "sparse" else make_classes(3000, 24, K)
    model = LabelTreeClassifier(n_trees=n_trees, **SMALL).fit(rows, labels)
    expected = beam_search(model, rows[:150])
    assert (expected == 0).mean() > 0.2
    for form in (dense(rows[:150]), sp.csr_array(rows[:150]), in_chunks(rows[:150], 40)):
        scores, predicted, (top, top_scores) = dask.compute(
            model.decision_function(form), model.predict(form), model.predict_top_k(form, K)
        )
        assert_allclose(scores, expected, atol=1e-5)
        assert_array_equal(predicted, top[:, 0])
        assert_array_equal(np.sort(top), np.tile(np.arange(K), (150, 1)))
        assert_allclose(top_scores, -np.sort(-scores), atol=1e-7)
        assert_allclose(np.take_along_axis(scores, top, axis=1), top_scores, atol=1e-7)


def test_rows_far_from_every_class_still_have_a_best_one():
    model = LabelTreeClassifier(leaf_size=K).fit(X, y)
    model.intercept_ = model.intercept_ - 6
    assert_array_equal(model.predict(X_TEST), (X_TEST @ model.coef_.T + model.intercept_).argmax(axis=1))


def test_pruning_drops_only_small_coefficients_however_long_the_rows():
    for scale, threshold in [(1, 0.1), (5, 0.025)]:
        whole, pruned = (LabelTreeClassifier(scale**-2, prune=p, **SMALL).fit(X * scale, y) for p in (0, 0.1))
        assert_array_equal(dense(pruned.coef_), dense(whole.coef_) * (abs(dense(whole.coef_)) > np.float32(threshold)))
        assert pruned.coef_.nnz < whole.coef_.nnz / 2
        assert pruned.score(X_TEST * scale, y_TEST) > whole.score(X_TEST * scale, y_TEST) - 0.02


def test_coefficients_that_are_pruned_after_a_prediction_are_searched_afresh():
    model = LabelTreeClassifier(**SMALL).fit(X, y)
    model.predict(X)
    model.coef_.data[abs(model.coef_.data) < 0.4] = 0
    model.coef_.eliminate_zeros()
    assert_allclose(model.decision_function(X[:50]), beam_search(model, X[:50]), atol=1e-5)


@pytest.mark.parametrize("labels", [y, several_labels(y)], ids=["one label", "several"])
def test_threads_chunks_and_workers_give_the_same_model(labels, request):
    expected = LabelTreeClassifier(n_jobs=1, **SMALL).fit(X, labels)
    fits = [LabelTreeClassifier(n_jobs=3, **SMALL).fit(in_chunks(X), labels)]
    request.getfixturevalue("client")
    fits += [LabelTreeClassifier(**SMALL).fit(rows, labels) for rows in (X, in_chunks(X))]
    for model in fits:
        assert model.forest_.has_shape_of(expected.forest_)
        assert_array_equal(dense(model.coef_), dense(expected.coef_))
    assert fits[-1].fit_report_.bytes_moved > 0


@pytest.mark.parametrize("labels", [y, several_labels(y)], ids=["one label", "several"])
@pytest.mark.thorough
def test_nodes_whose_rows_do_not_fit_in_a_task_are_solved_by_map_reduce(labels, client, monkeypatch):
    monkeypatch.setattr(tree_plan, "task_room", lambda dataset: 0.9 * dataset.nbytes)
    model = LabelTreeClassifier(n_trees=2, prune=0, **SMALL).fit(in_chunks(X), labels)
    assert model.fit_report_.route == "map-reduce and tasks"
    assert_gaps_hold(model, X, labels, np.ones(len(y)), most_nodes=2)


def test_a_weight_of_zero_leaves_a_class_out():
    model = LabelTreeClassifier(class_weight={0: 0, 7: 0}, **SMALL).fit(X, y)
    assert not model.decision_function(X)[:, [0, 7]].any()


def test_max_iter_gives_a_warning_and_a_true_gap():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LabelTreeClassifier(max_iter=1, **SMALL).fit(X, y)
    minimum = LabelTreeClassifier(tol=1e-4, **SMALL).fit(X, y).objective_
    assert not model.converged_
    assert model.tol < model.objective_ / minimum - 1 <= model.gap_


def test_sparse_labels_stay_sparse_and_the_metrics_match_scikit_learn():
    model = LabelTreeClassifier(**SMALL).fit(X, several_labels(y))
    truth = several_labels(y_TEST)
    predicted = model.predict(X_TEST)
    assert_array_equal(predicted.toarray(), model.decision_function(X_TEST) > np.exp(-1))
    found = evaluate(model, X_TEST, truth)
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="micro"))
    places = model.predict_top_k(X_TEST, K + 1)[0].argsort(axis=1)  # scikit-learn would average over tied scores.
    assert found["ndcg_at_5"] == pytest.approx(metrics.ndcg_score(dense(truth), -places, k=5))
    assert found["precision_at_1"] > 0.4


@pytest.mark.parametrize("multilabel", [False, True])
def test_calibration_gives_probabilities_to_the_classes_that_are_not_reached_too(multilabel):
    labels, truth = (several_labels(y), several_labels(y_TEST)) if multilabel else (y, y_TEST)
    model = LabelTreeClassifier(**SMALL).fit(X, labels)
    calibrated = calibrate(model, X_TEST[:500], truth[:500])
    proba = calibrated.predict_proba(X_TEST[500:]).astype(float)
    found = evaluate(calibrated, X_TEST[500:], truth[500:])
    assert proba.min() == pytest.approx(calibrated.floor_) and calibrated.floor_ > 0
    assert_array_equal(calibrated.predict_top_k(X_TEST)[0], model.predict_top_k(X_TEST)[0])
    assert_allclose(calibrated.predict_top_k(X_TEST[500:])[1], -np.sort(-proba)[:, :5], rtol=1e-5)
    if multilabel:
        assert found["log_loss"] == pytest.approx(metrics.log_loss(dense(truth[500:]).ravel(), proba.ravel()), rel=1e-4)
        assert proba.sum() == pytest.approx(truth[500:].sum(), rel=0.1)
    else:
        assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
        assert found["log_loss"] == pytest.approx(-np.log(proba[np.arange(500), truth[500:]]).mean(), rel=1e-4)
        assert found["brier"] == pytest.approx(((proba - np.eye(K)[truth[500:]]) ** 2).sum(axis=1).mean(), rel=1e-4)
        assert found["ece"] < 0.1


def test_a_search_for_C_and_a_comparison():
    search = RegularizationPathCV(LabelTreeClassifier(**SMALL), Cs=[1e-3, 1]).fit(X, y)
    assert search.C_ == 1
    assert_array_equal(search.predict(X_TEST), LabelTreeClassifier(**SMALL).fit(X, y).predict(X_TEST))
    table = compare(X, y, X_TEST, y_TEST, [LabelTreeClassifier(leaf_size=20), OvRClassifier(loss="squared_hinge")])
    tree_accuracy, flat_accuracy = table["accuracy"]
    assert tree_accuracy > flat_accuracy - 0.03


def test_dense_rows_in_any_units_come_close_to_a_softmax():
    rows, labels = make_classes(14_000, 48, 400)
    flat = SoftmaxClassifier().fit(rows[:10_000], labels[:10_000]).score(rows[10_000:], labels[10_000:])
    rows = rows * np.logspace(-2, 3, 48) + 50
    model = LabelTreeClassifier().fit(rows[:10_000], labels[:10_000])
    assert model.score(rows[10_000:], labels[10_000:]) > flat - 0.04


def test_a_model_file_keeps_the_predictions_and_is_checked(tmp_path):
    model = LabelTreeClassifier(**SMALL).fit(X, y)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").decision_function(X_TEST), model.decision_function(X_TEST))
    for name, place, value in [("targets", 0, 0), ("targets", -1, -K - 1), ("roots", 1, 10**6), ("bounds", 1, 0)]:
        array = getattr(model.forest_, name)
        before = array[place]
        array[place] = value
        model.save(tmp_path / "model")
        array[place] = before
        with pytest.raises(ModelFileError, match="does not agree"):
            load(tmp_path / "model")


@pytest.mark.parametrize("option", [{"n_trees": 0}, {"leaf_size": 0}, {"beam_width": 1.5}, {"branching": 1}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        LabelTreeClassifier(**option).fit(X, y)


def test_disease_names_in_28000_classes(data_folder):
    """PECOS gets 61.3% of these right."""
    table = pd.read_parquet(data_folder / "mondo/data.parquet")
    train, test = table.query("split == 'train'"), table.query("split == 'test'")
    words = TfidfVectorizer(token_pattern=r"\w+").fit(train["text"])
    model = LabelTreeClassifier().fit(words.transform(train["text"]), train["label"])
    assert model.score(words.transform(test["text"]), test["label"]) > 0.62
