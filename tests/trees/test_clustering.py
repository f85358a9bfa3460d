import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mclogit_dask.dataset.dataset import Layout
from mclogit_dask.dataset.validated_input import ValidatedInput
from mclogit_dask.execution.context import execution
from mclogit_dask.kernels.renumbering import renumber
from mclogit_dask.trees.class_means import class_directions
from mclogit_dask.trees.class_order import ClassOrder
from mclogit_dask.trees.clustering import TreeShape, learn_trees
from mclogit_dask.trees.decisions import Forest
from mclogit_dask.trees.node_rows import RowsByClass
from tests.oracles import dense, documents


def with_dataset(function, X, y, n_blocks=1):
    with execution(1, False) as executor:
        layout = Layout(np.dtype(np.float32), True, True, True, n_blocks, contiguous=n_blocks == 1)
        return function(ValidatedInput(executor, X, y).dataset(layout))


def forest_for(dataset, branching, leaf_size):
    return Forest.of(learn_trees(dataset, dataset.class_statistics.present, TreeShape(branching, leaf_size), [0, 1]))


@given(st.lists(st.integers(0, 2**31 - 1) | st.integers(0, 5).map(lambda key: key << 20)))
def test_renumbering_keeps_the_order_of_appearance(keys):
    numbers, distinct = renumber(np.array(keys, np.int32), len(set(keys)))
    assert distinct.tolist() == list(dict.fromkeys(keys))
    assert distinct[numbers].tolist() == keys


@given(st.integers(1, 5))
def test_directions_are_the_normalised_sums_in_any_number_of_blocks(n_blocks):
    X, y = documents(400, 150, 30)
    sums = np.eye(30)[y].T @ dense(X)
    found = with_dataset(class_directions, X, y, n_blocks)
    assert_allclose(dense(found.to_scipy()), sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-6)


def test_directions_list_their_features_alike_in_any_order_of_the_rows():
    X, y = documents(400, 150, 30)
    forwards = with_dataset(class_directions, X, y)
    backwards = with_dataset(class_directions, X[::-1], y[::-1])
    assert_array_equal(forwards.indices, backwards.indices)


@given(st.integers(2, 300), st.integers(2, 40), st.integers(1, 30), st.booleans())
def test_a_learned_tree_has_each_class_once_within_its_limits(n_classes, branching, leaf_size, identical_rows):
    X, y = documents(600, 200, n_classes)
    X = X[np.zeros(600, int)] if identical_rows else X
    forest = with_dataset(lambda dataset: forest_for(dataset, branching, leaf_size), X, y)
    assert_array_equal(np.bincount(~forest.targets[forest.targets < 0]), [2] * n_classes)
    only_classes = np.maximum.reduceat(forest.targets, forest.bounds[:-1]) < 0
    assert (forest.widths >= 2).all()
    assert (forest.widths <= np.where(only_classes, max(leaf_size, branching), branching)).all()
    depths = np.zeros(forest.n_edges, int)
    for edge, parent in enumerate(forest.edge_parents()):
        depths[edge] = 0 if parent < 0 else depths[parent] + 1
    assert depths.max() == 0 or leaf_size * branching ** (depths.max() - 1) < n_classes


def test_classes_that_share_words_end_up_together():
    y = np.arange(960) % 96
    X = sp.csr_array(np.hstack([np.eye(96)[y], 0.5 * np.eye(8)[y % 8], np.zeros((960, 50))]))
    forest = with_dataset(lambda dataset: forest_for(dataset, 8, 15), X, y)
    leaves = [~targets for targets in np.split(forest.targets, forest.bounds[1:-1]) if targets[0] < 0]
    assert sum(np.bincount(classes % 8).max() for classes in leaves) > 0.85 * 2 * 96


@given(st.integers(0, 1000))
def test_each_node_gets_the_rows_beneath_it(seed):
    X, _ = documents(200, 100, 40)
    marks = np.random.default_rng(seed).random((200, 40)) < 0.05

    def check(dataset):
        forest = forest_for(dataset, 3, 6)
        order = ClassOrder.of(forest, 40)
        (block,) = dataset.blocks.gather()
        is_beneath = marks @ np.array([forest.sums_beneath(one_class) for one_class in np.eye(40)]) > 0
        for decision in range(forest.n_decisions):
            node = order.nodes.take(np.array([decision]))
            pieces = [RowsByClass.of(part, order.positions).within(node.span, copy=True) for part in block.split(3)]
            found = RowsByClass.join(pieces).labelled_by_edge(node)
            rows = block.draws.argsort()[np.sort(block.draws).searchsorted(found.draws)]
            expected = is_beneath[:, node.edges]
            assert sorted(rows) == np.flatnonzero(expected.any(axis=1) | (decision in forest.roots)).tolist()
            assert_array_equal(found.labels, expected[rows].nonzero()[1])

    with_dataset(check, X, marks.astype(int))
