import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from mclogit_dask import HierarchicalClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.training import tree_plan
from tests.forms import FORMS, computed
from tests.oracles import dense, documents


def random_case(seed):
    """A forest with uneven depth, inner labels, single children and nodes without rows."""
    random = np.random.default_rng(seed)
    parents = {node: int(random.integers(node)) if node and random.random() < 0.85 else None for node in range(16)}
    X, y = make_classes(300, 3, 9, random_state=seed)
    return X.astype(float), random.permutation(16)[y], parents


def path_to(node, parents):
    return [] if node is None else [*path_to(parents[node], parents), node]


def oracle(X, y, parents):
    """{node or (label,): probability}, from one scikit-learn model per node."""
    paths, chances = ([[None, *path_to(label, parents), (label,)] for label in y.tolist()], {None: np.ones(len(X))})
    for node in [None, *parents]:
        below = np.array([node in path for path in paths])
        children = [path[path.index(node) + 1] for path in paths if node in path]
        names = list(dict.fromkeys(children))
        shares = np.ones((len(X), 1))
        if len(names) > 1:
            model = LogisticRegression(solver="newton-cholesky", tol=1e-11)
            shares = model.fit(X[below], [names.index(child) for child in children]).predict_proba(X)
        chances.update({name: chances[node] * shares[:, i] for i, name in enumerate(names)})
    return chances


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@given(st.integers(0, 1000), st.floats(0, 1))
def test_any_tree_against_one_model_per_node(form, seed, confidence):
    X, y, parents = random_case(seed)
    model, chances = HierarchicalClassifier(hierarchy=parents).fit(form(X), y), oracle(X, y, parents)
    expected = np.column_stack([chances[(label,)] for label in model.classes_])
    assert_allclose(model.predict_proba(form(X)), expected, atol=1e-7)
    assert_allclose(model.predict_node_proba(X), np.column_stack([chances[node] for node in model.nodes_]), atol=1e-7)
    assert_array_equal(model.predict(form(X)), model.classes_[expected.argmax(axis=1)])
    labels, values = model.predict_top_k(X, 4)
    assert_array_equal(labels, model.classes_[np.argsort(-expected)[:, :4]])
    assert_allclose(values, -np.sort(-expected)[:, :4], atol=1e-7)

    def walk(row, node=None):
        options = [child for child in chances if child == (node,) or (child in parents and parents[child] == node)]
        best = max(options, key=lambda child: chances[child][row])
        return node if best == (node,) or chances[best][row] < confidence else walk(row, best)

    assert model.predict(form(X[:30]), min_confidence=confidence).tolist() == [walk(row) for row in range(30)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["numpy", "dask-csr"])
def test_nodes_by_map_reduce_give_the_same_model(seed, form, monkeypatch):
    X, y, parents = random_case(seed)
    model = HierarchicalClassifier(hierarchy=parents, n_jobs=8)
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(tree_plan, "WORTH_MAP_REDUCE", 0)
    assert_allclose(model.fit(FORMS[form](X), y).predict_proba(X), expected, atol=1e-7)
    assert "map-reduce" in model.fit_report_.route


def test_abstaining_on_a_dask_frame_keeps_none():
    X, y = make_classes(200, 2, 6)
    model = HierarchicalClassifier().fit(FORMS["pandas"](X), y)
    assert set(computed(model.predict(FORMS["dask-frame"](X), min_confidence=1))) == {None}


def test_a_learned_tree_answers_with_a_label_or_not_at_all():
    X, y = make_classes(2000, 8, 30)
    model = HierarchicalClassifier(branching=4).fit(X, y)
    is_sure = model.predict_proba(X).max(axis=1) >= 0.4
    assert 0 < is_sure.mean() < 1
    assert model.predict(X, min_confidence=0.4).tolist() == np.where(is_sure, model.predict(X), None).tolist()


@pytest.mark.parametrize("estimator", [HierarchicalClassifier, SoftmaxClassifier])
@pytest.mark.parametrize("data", [make_classes(2000, 8, 40), documents(1000, 300, 40)], ids=["dense", "sparse"])
def test_pruning_drops_only_small_coefficients(estimator, data):
    X, y = data
    model = estimator().fit(X, y)
    pruned = estimator(prune=0.3, warm_start=True).fit(X, y)
    model.coef_ = dense(model.coef_) * (abs(dense(model.coef_)) >= 0.3)
    assert_array_equal(pruned.coef_.toarray(), model.coef_)
    assert_allclose(pruned.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert_allclose(pruned.predict_top_k(X)[1], model.predict_top_k(X)[1], atol=1e-5)
    assert pruned.fit(X, y).objective_ == pytest.approx(model.objective_, rel=1e-4)


def test_a_learned_tree_is_balanced_and_beats_an_arbitrary_one():
    X, y = make_classes(8000, 12, 60)
    model = HierarchicalClassifier(branching=8).fit(X, y)
    assert model.tree_.widths[0] == model.tree_.widths.max() == model.tree_.n_decisions - 1 == 8
    assert model.score(X, y) > 1.2 * HierarchicalClassifier(hierarchy={k: -1 - k % 8 for k in range(60)}).fit(
        X, y
    ).score(X, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_sparse_node_stores_only_the_features_of_its_rows(l1_ratio):
    X, y = documents(600, 2000, 6)
    model = HierarchicalClassifier(10, l1_ratio=l1_ratio, hierarchy={k: f"half {k // 3}" for k in range(6)}).fit(X, y)
    flat = SoftmaxClassifier(10, l1_ratio=l1_ratio, tol=1e-10).fit(X[y >= 3], y[y >= 3])
    assert set(model.coef_[-3:].nonzero()[1]) <= set(X[y >= 3].indices)
    within = model.predict_proba(X[y >= 3])[:, 3:]
    assert_allclose(within / within.sum(axis=1, keepdims=True), flat.predict_proba(X[y >= 3]), atol=0.02)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"hierarchy": {0: "a", 1: "a", 2: "b", "a": "b", "b": "a"}}, "cycle: 'a' -> 'b' -> 'a'"),
        ({"hierarchy": {0: "a", 1: "a"}}, "label 2 is missing"),
        ({"separator": "/"}, "must be text"),
        ({"separator": "/", "hierarchy": {}}, "only one"),
    ],
)
def test_a_bad_tree_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalClassifier(**options).fit(*make_classes(30, 2, 3))


def test_blank_parents_and_empty_rows():
    parents = {0: 4.0, 1: 4.0, 2: 5.0, 3: 5.0, 4: np.nan, 5: np.nan}
    model = HierarchicalClassifier(hierarchy=parents, fit_intercept=False).fit(sp.csr_array((8, 3)), np.arange(8) % 4)
    assert model.nodes_.tolist() == [4, 0, 1, 5, 2, 3]
    assert_allclose(model.predict_proba(np.ones((1, 3))), 0.25)
