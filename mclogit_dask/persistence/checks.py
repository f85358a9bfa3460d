"""Compiled kernels trust shapes and indices, so those that come from a file are checked first."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..dataset import sparse_input

if TYPE_CHECKING:  # Loading imports only the classes that the file holds.
    from ..estimators.base import LinearClassifier
    from ..trees.decisions import Forest
    from ..trees.structure import Tree


def checked_sparse(matrix: sparse_input.Sparse) -> sparse_input.Sparse:
    return sparse_input.checked_sparse(matrix, "one of its arrays")


def check_weights(model: LinearClassifier) -> None:
    if hasattr(model, "tree_"):
        _check_tree_arrays(model.tree_, len(model.classes_))
        _check_decisions(model.tree_)
        _check_nodes(model.tree_)
    if hasattr(model, "forest_"):
        _check_forest(model.forest_, len(model.classes_))
    model.check_coefficients()


def _check_forest(forest: Forest, n_classes: int) -> None:
    """The decisions share out the edges, and each is a root or is led to by one edge of an earlier decision."""
    _require(isinstance(forest.inner_weight, float) and 0 <= forest.inner_weight <= 1, "inner_weight")
    for name in ("bounds", "targets", "roots"):
        array = getattr(forest, name)
        _require(isinstance(array, np.ndarray) and array.dtype.kind == "i" and array.ndim == 1 and len(array) > 0, name)
    _require(forest.bounds[0] == 0 and forest.bounds[-1] == forest.n_edges, "bounds")
    _require((forest.bounds[1:] > forest.bounds[:-1]).all(), "bounds")
    decisions = np.arange(forest.n_decisions)
    is_leaf = forest.targets < 0
    _require((forest.targets >= -n_classes).all(), "targets")
    _require((is_leaf | (forest.targets > decisions.repeat(forest.widths))).all(), "targets")
    _require(np.array_equal(np.sort(np.append(forest.roots, forest.targets[~is_leaf])), decisions), "roots")


def _check_tree_arrays(tree: Tree, n_classes: int) -> None:
    """Each array has its length, and holds only numbers of things that the tree has."""
    n_nodes = len(tree.nodes)
    n_edges = len(tree.targets)
    n_decisions = len(tree.bounds) - 1
    _require(tree.nodes.shape == (n_nodes,) and len(set(tree.nodes)) == n_nodes, "nodes")
    _require(isinstance(tree.start, int | np.integer), "start")
    lengths_and_ranges = {
        "parents": (n_nodes, range(-1, n_nodes)),
        "node_edges": (n_nodes, range(-1, n_edges)),
        "class_nodes": (n_classes, range(-1, n_nodes)),
        "class_edges": (n_classes, range(-1, n_edges)),
        "bounds": (n_decisions + 1, range(n_edges + 1)),
        "targets": (n_edges, range(-n_classes, n_decisions)),
        "ends": (n_edges, range(n_nodes)),
    }
    for name, (length, allowed) in lengths_and_ranges.items():
        array = getattr(tree, name)
        _require(array.dtype.kind == "i" and array.shape == (length,), name)
        _require(array.min() >= allowed.start and array.max() < allowed.stop, name)


def _check_decisions(tree: Tree) -> None:
    """The decisions share out the edges, and exactly one edge leads to each class and each later decision."""
    widths = np.diff(tree.bounds)
    _require(tree.bounds[0] == 0 and tree.bounds[-1] == len(tree.targets) and (widths > 1).all(), "bounds")

    classes = np.flatnonzero(tree.class_edges >= 0)
    decisions = np.arange(len(widths))
    destinations = np.concatenate([~classes[::-1], decisions[1:]])
    _require(np.array_equal(np.sort(tree.targets), destinations), "targets")
    _require(((tree.targets < 0) | (tree.targets > decisions.repeat(widths))).all(), "targets")
    _require((tree.targets[tree.class_edges[classes]] == ~classes).all(), "class_edges")


def _check_nodes(tree: Tree) -> None:
    """The nodes describe the same tree as the decisions do."""
    n_nodes = len(tree.nodes)
    _require((tree.parents < np.arange(n_nodes)).all(), "parents")
    has_rows = tree.class_edges >= 0
    class_edges = tree.class_edges[has_rows]
    class_nodes = tree.class_nodes[has_rows]
    _require((tree.class_nodes[~has_rows] == -1).all(), "class_nodes")
    _require((tree.ends[class_edges] == class_nodes).all(), "class_nodes")

    # A link goes from a node to one of its children, or to the class that the node itself is. The root above the
    # top nodes has the number -1, so it comes last in `n_links` and `node_edges`.
    link_sources = np.concatenate([tree.parents, class_nodes])
    link_edges = np.concatenate([tree.node_edges, class_edges])
    n_links = np.bincount(link_sources % (n_nodes + 1), minlength=n_nodes + 1)
    node_edges = np.append(tree.node_edges, -1)
    _require((n_links > 0).all(), "parents")

    # A node's only link has the node's own edge. Any other has an edge to itself, of a decision at that node.
    is_choice = n_links[link_sources] > 1
    _require((link_edges[~is_choice] == node_edges[link_sources[~is_choice]]).all(), "node_edges")
    _require(np.array_equal(np.sort(link_edges[is_choice]), np.arange(len(tree.targets))), "node_edges")
    edge_sources = tree.decision_nodes().repeat(np.diff(tree.bounds))
    _require((edge_sources[link_edges[is_choice]] == link_sources[is_choice]).all(), "ends")
    _require((node_edges[edge_sources] == tree.edge_parents()).all(), "ends")


def _require(holds: bool | np.bool_, field: str) -> None:
    if not holds:
        raise ValueError(f"its tree's {field!r} does not agree with the rest of the model")
