"""Which features raised a prediction.

Every model scores a class by some rows of its coefficients: the class's own, or those of the edges on its path.
A feature's contribution is its value times the sum of those coefficients, less the same for the runner-up. Edges that
are on both paths cancel.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..dataset.dask_input import is_lazy
from ..dataset.labels import concatenated_ranges
from ..estimators.linear_scorers import LinearScorer
from ..estimators.options import is_whole
from ..estimators.prediction import Predictor
from ..estimators.row_scorer import RowScorer
from ..estimators.tiled_prediction import predict_tiles
from ..estimators.tree_scorers import HierarchyScorer, TreeScorer
from ..estimators.wrappers import feature_names, unwrapped
from ..execution.memory import Measured
from ..kernels.rows import Rows
from ..training.class_shard import Coef
from ..trees.decisions import Decisions
from .predictions import innermost


def explain(model: Any, X: Any, k: int = 5) -> pd.DataFrame:
    """Name the features that most raised each row's prediction over its runner-up.

    Parameters
    ----------
    model : fitted classifier of this package, or a pipeline, search or calibrated model that holds one
        A pipeline's transformers name the features.
    X : of shape (n_rows, n_features)
        Anything that the model predicts for. A Dask collection is explained on its workers, at once.
    k : int, default=5
        The most features for each prediction. Only those that raised it are given, so there may be fewer.

    Returns
    -------
    DataFrame
        With the columns `row, label, feature, contribution`, by row and then from the largest contribution down.
        `row` is the position in X, and `label` the prediction. A contribution is the feature's value times the
        difference between the two classes' coefficients, before any calibration. In a tree, a class's coefficients
        are summed along its path, and averaged over the trees.

        With several labels per row, each predicted label is explained against its absence.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from mclogit_dask import SoftmaxClassifier, TableEncoder, explain
    >>> jobs = pd.DataFrame({"title": ["head nurse", "night nurse", "head chef", "night chef"]})
    >>> model = make_pipeline(TableEncoder(text="title"), SoftmaxClassifier()).fit(jobs, ["care"] * 2 + ["food"] * 2)
    >>> explain(model, ["pastry chef"])[["row", "label", "feature"]].to_dict("records")
    [{'row': 0, 'label': 'food', 'feature': 'title:chef'}]
    """
    if not is_whole(k) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, not {k!r}.")
    predictor, X = innermost(model, X)
    parts = unwrapped(model)
    if not isinstance(parts.classifier, Predictor):
        raise TypeError(f"explain takes this package's classifiers, not a {type(parts.classifier).__name__}.")
    linear = parts.classifier.row_scorer(X)
    assert isinstance(linear, LinearScorer)
    # A wrapper keeps the order of the classes, but has the last word on which of several labels are predicted.
    scorer = predictor.row_scorer() if linear.traits.multilabel else linear
    explainer = _Explainer(scorer, _searchable(linear.coef), _class_paths(linear), k)
    contributions = predict_tiles(scorer, explainer.contributions, X, predictor.n_jobs)
    found = sp.coo_array(contributions.compute() if is_lazy(contributions) else contributions)

    classes, features = np.divmod(found.col, linear.traits.n_features)
    order = np.lexsort((features, -found.data, classes, found.row))
    names = parts.transformed_names()
    if names is None:
        names = feature_names(parts.classifier)
    return pd.DataFrame(
        {
            "row": found.row[order].astype(int),
            "label": linear.traits.classes[classes[order]],
            "feature": names[features[order]],
            "contribution": found.data[order],
        }
    )


@dataclass
class _Explainer(Measured):
    scorer: RowScorer
    coef: Coef
    paths: sp.csr_array  # (classes, rows of `coef`)
    k: int

    def contributions(self, tile: Rows) -> sp.csr_array:
        """The largest, as (rows, classes × features), so that a row has room for any number of labels."""
        n_rows, n_features = tile.shape
        shape = n_rows, self.paths.shape[0] * n_features
        if not n_rows:
            return sp.csr_array(shape)
        if self.scorer.traits.multilabel:
            rows, classes = self.scorer.marks(self.scorer.scores(tile)).nonzero()
            paths = self.paths[classes]
        else:
            rows = np.arange(n_rows)
            classes, runners_up = self.scorer.top(tile, 2).classes.T
            paths = self.paths[classes] - self.paths[runners_up]
        largest = _largest_positive(_products(tile.as_matrix()[rows], paths, self.coef), self.k)
        columns = classes[largest.row].astype(np.int64) * n_features + largest.col
        return sp.csr_array((largest.data, (rows[largest.row], columns)), shape)


def _class_paths(scorer: LinearScorer) -> sp.csr_array:
    """The weight (classes, rows of coefficients) that each row has in each class's score."""
    n_classes = len(scorer.traits.classes)
    if not isinstance(scorer, TreeScorer):
        shares_one_row = len(scorer.intercept) == 1
        return sp.csr_array([[-0.5], [0.5]]) if shares_one_row else sp.eye_array(n_classes, format="csr")
    tree = scorer.shape
    parents = tree.edge_parents()
    n_trees = np.count_nonzero(tree.leading_edges() < 0)
    edges = np.flatnonzero(tree.targets < 0)
    classes = ~tree.targets[edges]
    paths = sp.csr_array((n_classes, tree.n_edges))
    while len(edges):
        paths += sp.csr_array((np.full(len(edges), 1 / n_trees), (classes, edges)), paths.shape)
        has_parent = parents[edges] >= 0
        classes = classes[has_parent]
        edges = parents[edges[has_parent]]
    return paths @ _centring_of_pairs(tree) if isinstance(scorer, HierarchyScorer) else paths


def _centring_of_pairs(tree: Decisions) -> sp.csr_array:
    """A matrix (edges, edges) that takes its mean from each decision between two edges.

    Such a softmax is stored as the second edge against a first of zeros, but a feature speaks as much against the one
    as for the other. The coefficients of wider decisions are centred by their penalty.
    """
    firsts = tree.bounds[:-1][tree.widths == 2]
    members = np.column_stack([firsts, firsts + 1]).ravel()
    pairs = sp.csr_array((np.ones(len(members)), (members, np.arange(len(members)) // 2)), (tree.n_edges, len(firsts)))
    return sp.eye_array(tree.n_edges, format="csr") - pairs @ pairs.T / 2


def _products(X: np.ndarray | sp.csr_array, paths: sp.csr_array, coef: Coef) -> sp.coo_array:
    """X * (paths @ coef), for which sparse rows read only the coefficients of their own features."""
    if isinstance(X, np.ndarray):
        used = np.unique(paths.indices)
        differences = paths[:, used] @ coef[used]
        return sp.coo_array(differences.multiply(X) if sp.issparse(differences) else differences * X)
    entries = X.tocoo()
    entries.sum_duplicates()
    n_steps = np.diff(paths.indptr)[entries.row]
    steps = concatenated_ranges(paths.indptr[entries.row], n_steps)
    entry_of_step = np.arange(entries.nnz).repeat(n_steps)
    terms = paths.data[steps] * _look_up(coef, paths.indices[steps], entries.col[entry_of_step])
    return sp.coo_array((entries.data * np.bincount(entry_of_step, terms, entries.nnz), entries.coords), X.shape)


def _searchable(coef: Coef) -> Coef:
    """Dense, or compressed with sorted indices."""
    if isinstance(coef, np.ndarray):
        return coef
    compressed = coef if coef.format == "csc" else coef.tocsr()
    return compressed if compressed.has_sorted_indices else compressed.sorted_indices()


def _look_up(coef: Coef, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """coef[rows, columns], by bisection. For so few values, SciPy would scan a whole row or column for each."""
    if isinstance(coef, np.ndarray):
        return coef[rows, columns]
    if not coef.nnz:
        return np.zeros(len(rows))
    lines, wanted = (columns, rows) if coef.format == "csc" else (rows, columns)
    places = coef.indptr[lines].astype(np.int64)
    stops = coef.indptr[lines + 1]
    for power in reversed(range(int((stops - places).max(initial=0)).bit_length())):
        further = places + 2**power
        places = np.where((further < stops) & (coef.indices.take(further, mode="clip") <= wanted), further, places)
    is_stored = (places < stops) & (coef.indices.take(places, mode="clip") == wanted)
    return coef.data.take(places, mode="clip") * is_stored


def _largest_positive(matrix: sp.coo_array, k: int) -> sp.coo_array:
    """At most k entries of each row. Of equal ones, the first features are kept."""
    positive = np.flatnonzero(matrix.data > 0)
    in_order = positive[np.lexsort((matrix.col[positive], -matrix.data[positive], matrix.row[positive]))]
    rows = matrix.row[in_order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = in_order[ranks < k]
    return sp.coo_array((matrix.data[kept], (matrix.row[kept], matrix.col[kept])), matrix.shape)
