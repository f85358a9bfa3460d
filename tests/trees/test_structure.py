"""Hierarchies that are given the wrong way round, and trees that were edited in a model file."""

import copy
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mclogit_dask import HierarchicalClassifier, load, make_classes
from mclogit_dask.persistence import ModelFileError, checks
from mclogit_dask.trees.structure import Tree, build_tree

X, y = make_classes(120, 3, 6)
# It has a certain top, a chain of only children, an inner node that is a label, and a class without weight.
PARENTS = {"all": "top", "a": "all", "b": "all", "c": "b", 0: "a", 1: "a", 2: "c", 3: 2, 4: 2, 5: "a"}
INDEX_ARRAYS = [field.name for field in fields(Tree) if field.name not in ("nodes", "start")]


@pytest.fixture(scope="module")
def model():
    return HierarchicalClassifier(hierarchy=PARENTS).fit(X, y, y != 5)


@pytest.mark.parametrize("collection", [list, tuple, set, frozenset, np.array, dict.fromkeys])
def test_a_hierarchy_of_children_is_explained(collection):
    hierarchy = {"low": collection([0, 1, 2]), "high": collection([3, 4, 5])}
    with pytest.raises(ValueError, match=r"each child to its one parent, but it maps 'low'.*for child in children"):
        HierarchicalClassifier(hierarchy=hierarchy).fit(X, y)


def test_tuples_can_name_nodes():
    hierarchy = {label: ("group", label % 2) for label in range(6)}
    assert ("group", 1) in HierarchicalClassifier(hierarchy=hierarchy).fit(X, y).nodes_.tolist()


def test_a_top_node_may_be_its_own_parent(model):
    other = HierarchicalClassifier(hierarchy=PARENTS | {"top": "top"}).fit(X, y, y != 5)
    np.testing.assert_array_equal(other.predict_node_proba(X), model.predict_node_proba(X))


def with_tree(model, **changes):
    model = copy.copy(model)
    model.tree_ = Tree(**vars(model.tree_) | changes)
    return model


@pytest.mark.parametrize("name", [field.name for field in fields(Tree)])
def test_a_file_with_any_array_of_the_tree_edited_is_refused(model, tmp_path, name):
    value = np.asarray(getattr(model.tree_, name))
    edits = [value.ravel()[:-1], np.append(value, value), value[None], None, "text", np.full_like(value, 99)]
    if name != "nodes":
        edits += [value.astype(float), value - 99]
    for edit in edits:
        with_tree(model, **{name: edit}).save(tmp_path / "model")
        with pytest.raises(ModelFileError, match="damaged"):
            load(tmp_path / "model")


@pytest.mark.parametrize("name", INDEX_ARRAYS)
def test_every_change_of_one_number_is_noticed(model, name):
    array = getattr(model.tree_, name)
    for place in range(len(array)):
        for number in set(range(-8, 12)) - {array[place]}:
            edit = array.copy()
            edit[place] = number
            with pytest.raises(ValueError, match="its tree's"):
                checks.check_weights(with_tree(model, **{name: edit}))


def test_another_start_is_noticed(model):
    for start in set(range(-3, 15)) - {model.tree_.start}:
        with pytest.raises(ValueError, match="its tree's"):
            checks.check_weights(with_tree(model, start=start))


def test_a_tree_with_more_edges_than_the_model_has_weights_is_refused(model, tmp_path):
    model = copy.copy(model)
    model.coef_, model.intercept_ = model.coef_[:-1], model.intercept_[:-1]
    model.save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "model")


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans()), min_size=2, max_size=15))
def test_every_tree_that_can_be_built_passes(nodes):
    parents = {node: None if draw % (node + 1) == node else draw % (node + 1) for node, (draw, _) in enumerate(nodes)}
    has_rows = np.array([True, True, *(has_rows for _, has_rows in nodes[2:])])
    model = HierarchicalClassifier()
    model.tree_ = build_tree(parents, list(parents), has_rows)
    model.classes_, model.class_prior_, model.n_features_in_ = np.arange(len(nodes)), has_rows / has_rows.sum(), 1
    model.coef_, model.intercept_ = np.zeros((len(model.tree_.targets), 1)), np.zeros(len(model.tree_.targets))
    checks.check_weights(model)
    assert model.predict_proba([[0.0]]).sum() == pytest.approx(1)
