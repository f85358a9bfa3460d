"""The coefficients that speak for one class, in any kind of model."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ..training.class_shard import Coef
from ..trees.structure import Tree


def class_coefficients(core: BaseEstimator) -> Callable[[int], np.ndarray]:
    """A function from a class's number to its coefficients (p,). In a tree they speak for it against its siblings."""
    coef = core.coef_.tocsr() if sp.issparse(core.coef_) else core.coef_
    if hasattr(core, "tree_"):
        return partial(_against_siblings, coef, core.tree_)
    if hasattr(core, "forest_"):
        return partial(_mean_of_last_edges, coef, core.forest_.targets)
    return partial(_own_row, coef)


def _own_row(coef: Coef, k: int) -> np.ndarray:
    if coef.shape[0] == 1:
        # A binary model has one row, which speaks for its second class.
        row = _dense(coef[:1])[0]
        return row if k == 1 else -row
    return _dense(coef[k : k + 1])[0]


def _against_siblings(coef: Coef, tree: Tree, k: int) -> np.ndarray:
    """The coefficients of the edge into class k, less the mean of its parent's edges. Empty if it has no edge."""
    edge = tree.class_edges[k]
    if edge < 0:
        return np.zeros(0)
    # The edges of decision d are the rows of `coef` from bounds[d] to bounds[d + 1].
    decision = np.searchsorted(tree.bounds, edge, side="right") - 1
    first_edge = tree.bounds[decision]
    siblings = _dense(coef[first_edge : tree.bounds[decision + 1]])
    return siblings[edge - first_edge] - siblings.mean(axis=0)


def _mean_of_last_edges(coef: Coef, targets: np.ndarray, k: int) -> np.ndarray:
    """Each of a forest's trees has one edge into class k. Empty if the class had no rows."""
    edges = np.flatnonzero(targets == ~k)
    return _dense(coef[edges]).mean(axis=0) if len(edges) else np.zeros(0)


def _dense(rows: Coef) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()
