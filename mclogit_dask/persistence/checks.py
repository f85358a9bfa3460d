"""Compiled kernels trust shapes and indices, so those that come from a file are checked first."""

from typing import Any

import numpy as np


def checked_sparse(matrix: Any) -> Any:
    matrix.check_format(full_check=True)
    # SciPy skips this for a matrix without entries.
    _require((np.diff(matrix.indptr) >= 0).all(), "a sparse matrix has rows of negative length")
    return matrix


def check_weights(model: Any) -> None:
    n_classes, n_rows = len(model.classes_), len(model.intercept_)
    declared = (n_rows, model.n_features_in_)
    _require(model.coef_.shape == declared, f"it declares {declared} weights but has {model.coef_.shape}")
    _require(model.class_prior_.shape == (n_classes,), "its classes and their frequencies differ in number")
    if hasattr(model, "tree_"):
        _check_tree(model.tree_, n_classes, n_rows)
    else:
        _require(n_rows == n_classes or (n_rows, n_classes) == (1, 2), "its classes do not match its weights")


def _check_tree(tree: Any, n_classes: int, n_edges: int) -> None:
    """Each edge leads to a class or a later decision, and no two lead to the same."""
    widths, targets = np.diff(tree.bounds), tree.targets
    fault = "its tree does not match its weights and classes"
    _require(tree.bounds[0] == 0 and (widths > 0).all() and widths.sum() == len(targets) == n_edges, fault)
    _require(tree.class_edges.shape == (n_classes,), fault)
    expected = np.r_[~np.flatnonzero(tree.class_edges >= 0)[::-1], 1 : len(widths)]
    _require(np.array_equal(np.sort(targets), expected), fault)
    _require(((targets < 0) | (targets > np.arange(len(widths)).repeat(widths))).all(), fault)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
