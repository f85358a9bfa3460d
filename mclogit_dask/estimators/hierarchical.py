"""A tree of softmaxes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from ..dataset.chunk import as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..execution.memory import gigabytes, require_memory
from ..kernels.arrays import plain
from ..kernels.rows import DenseRows, Rows, as_rows
from ..kernels.tree_search import best_leaves, confident_edges, path_log_proba
from ..training.hierarchy import decision_sizes, fit_tree
from ..training.job import Job
from ..training.monitor import ABSENT, Outcome
from ..training.settings import newton_flops
from ..trees.clustering import learn_parents
from ..trees.structure import Tree, build_tree, parents_from_paths
from .base import LinearClassifier
from .options import SHARED_RULES, Rule, is_number, is_whole
from .prediction import Scorer


class HierarchicalClassifier(LinearClassifier):
    """One small softmax per inner node, on the rows beneath it. Probabilities multiply along the path.

    Parameters
    ----------
    C, l1_ratio, fit_intercept, class_weight, warm_start, random_state, tol, max_iter, n_jobs, verbose, checkpoint
        As in `SoftmaxClassifier`; `tol` holds for each node.
    hierarchy : mapping, optional
        `{child: parent}`. A label may be an inner node, and then means "this node and nothing finer".
    separator : str, optional
        Read the tree from labels that are paths, such as "vehicle/car/sedan".
    branching : int
        With neither, the tree is learned from the class means, with at most this many children per node.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        "hierarchy": (lambda value: value is None or isinstance(value, Mapping), "None or a {child: parent} dict"),
        "separator": (lambda value: value is None or (isinstance(value, str) and value != ""), "None or some text"),
        "branching": (lambda value: is_whole(value) and value >= 2, "a whole number of at least 2"),
    }
    hierarchy: Mapping[Any, Any] | None
    separator: str | None
    branching: int
    tree_: Tree

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        hierarchy: Mapping[Any, Any] | None = None,
        separator: str | None = None,
        branching: int = 32,
        fit_intercept: bool = True,
        class_weight: Any = None,
        warm_start: bool = False,
        random_state: Any = 0,
        tol: float = 1e-4,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: Any = None,
    ) -> None:
        self._store(locals())

    @property
    def nodes_(self) -> np.ndarray:
        """The names of all nodes with training rows beneath them, parents first."""
        return self.tree_.nodes

    def predict(self, X: Any, min_confidence: float | None = None) -> Any:
        """The most probable label, exactly.

        With `min_confidence`, walk down through the most probable child while its overall probability is at
        least that, and return the node where the walk stops, or None, in an object array.
        """
        if min_confidence is None:
            return super().predict(X)
        if not (is_number(min_confidence) and 0 <= min_confidence <= 1):
            raise ValueError(f"min_confidence must be a probability from 0 to 1, not {min_confidence!r}.")
        return self._map(X, "_confident_nodes", min_confidence)

    def predict_node_proba(self, X: Any) -> Any:
        """The probability (rows, nodes) of lying at or beneath each of `nodes_`."""
        self._require_fit()
        return self._map(X, "_node_proba", columns=self.nodes_)

    def _n_coef_rows(self) -> int:
        return len(self.tree_.targets)

    def _check_options(self) -> None:
        super()._check_options()
        if self.hierarchy is not None and self.separator is not None:
            raise ValueError("hierarchy and separator each define the tree. Pass only one of them.")

    def _given_tree(self, labels: list[Any], class_weights: np.ndarray) -> Tree | None:
        parents = parents_from_paths(labels, self.separator) if self.separator else self.hierarchy
        return None if parents is None else build_tree(parents, labels, class_weights > 0)

    def _check_size(self, validated: ValidatedInput) -> None:
        statistics = validated.statistics
        K, p = len(statistics.classes), statistics.n_features
        # A sparse node stores only the features of its rows, at each of a few levels.
        size = statistics.dtype.itemsize * (
            min(K * p, 100 * sum(statistics.stored.values())) if statistics.sparse else K * p
        )
        what = f"A tree of {K} classes and {p} features has up to {gigabytes(size)} of weights"
        require_memory(size if statistics.sparse else 2.5 * size, what, "Use fewer features or classes.")

    def _newton_flops(self, statistics: InputStatistics) -> float:
        K, d = len(statistics.classes), statistics.n_features + 1
        if (least := newton_flops(statistics.count, d)) > 1e10:
            return least  # no tree could make the fit small
        if tree := self._given_tree(as_labels(statistics.classes), statistics.class_weights):
            return sum(
                newton_flops(n, width * d)
                for n, width in zip(*decision_sizes(tree, statistics.class_counts), strict=True)
            )
        return math.ceil(math.log(K, self.branching)) * newton_flops(
            statistics.count, min(K if K > 2 else 1, self.branching) * d
        )

    def _solve(self, statistics: InputStatistics, job: Job) -> tuple[Outcome, list[Any]]:
        dataset, seed = job.dataset, job.settings.seed
        labels, weights = as_labels(statistics.classes), dataset.class_statistics.class_weights
        tree = self._given_tree(labels, weights) or dataset.once(  # for all the values of C on a path
            f"tree {self.branching} {seed}",
            lambda: build_tree(learn_parents(dataset, labels, self.branching, seed), labels, weights > 0),
        )
        if job.previous and not (
            np.array_equal(tree.targets, self.tree_.targets) and np.array_equal(tree.bounds, self.tree_.bounds)
        ):
            job = replace(job, previous=None)
        outcome = fit_tree(job, tree, statistics.sparse)
        # The layouts in which the search reads the weights.
        outcome.coef = outcome.coef.tocsc() if sp.issparse(outcome.coef) else np.ascontiguousarray(outcome.coef)
        self.tree_ = tree
        return outcome, tree.names(tree.decision_nodes()).tolist()

    def _edge_scorer(self, dtype: np.dtype, edges: np.ndarray, otherwise: float) -> Scorer:
        """The overall log-probabilities of these edges, and `otherwise` for the edge -1."""
        score, parents = self._linear_scorer(dtype), self.tree_.edge_parents()

        def log_proba(tile: Rows) -> np.ndarray:
            path_log_proba(scores := score(tile), self.tree_.bounds, parents)
            scores = scores.take(edges, axis=1)
            scores[:, edges < 0] = otherwise
            return scores

        return log_proba

    def _scorer(self, dtype: np.dtype) -> Scorer:
        return self._edge_scorer(dtype, self.tree_.class_edges, ABSENT)

    def _to_log_proba(self, scores: np.ndarray) -> None:
        """The scores are log-probabilities already."""

    def _node_proba(self, dtype: np.dtype) -> Scorer:
        log_proba = self._edge_scorer(dtype, self.tree_.node_edges, 0)
        return lambda tile: np.exp(log_proba(tile))

    def _searcher(self, dtype: np.dtype, kernel: Callable[..., None]) -> Callable[..., None]:
        """Bind a tree-search kernel to this model, with tiles in the format of its weights."""
        tree = self.tree_.bounds, self.tree_.targets, self.intercept_.astype(dtype, copy=False)
        if not sp.issparse(self.coef_):
            W = plain(self.coef_, dtype, writable=False)
            return lambda tile, *rest: kernel(tile.dense_tile(slice(0, tile.shape[0])), W, tree, *rest)
        arrays = as_rows(self.coef_.T.tocsr(), dtype).arrays

        def search(tile: Any, *rest: Any) -> None:
            tile = as_rows(sp.csr_array(tile.values)) if isinstance(tile, DenseRows) else tile
            kernel(tile.arrays, arrays, tree, *rest)

        return search

    def _best(self, dtype: np.dtype, k: int) -> Callable[[Rows], tuple[np.ndarray, np.ndarray]]:
        search, absent = self._searcher(dtype, best_leaves), np.flatnonzero(self.tree_.class_edges < 0)
        live = len(self.classes_) - len(absent)

        def best(tile: Rows) -> tuple[np.ndarray, np.ndarray]:
            classes, values = np.empty((tile.shape[0], k), np.int64), np.empty((tile.shape[0], k), dtype)
            search(tile, self.class_prior_, classes, values)
            classes[:, live:] = absent[: max(k - live, 0)]
            return classes, values

        return best

    def _rank(self, tile: Rows, scores: np.ndarray, k: int) -> np.ndarray:
        # The search rounds differently from `scores`, and near-ties must fall as they do in `predict`.
        return self._best(scores.dtype, k)(tile)[0]

    def _labels(self, dtype: np.dtype) -> Callable[[Rows], np.ndarray]:
        best = self._best(dtype, 1)
        return lambda tile: self.classes_[best(tile)[0][:, 0]]

    def _top(self, dtype: np.dtype, k: int) -> Scorer:
        best = self._best(dtype, k)

        def top(tile: Rows) -> np.ndarray:
            classes, values = best(tile)
            return np.hstack([classes, np.exp(values)])

        return top

    def _confident_nodes(self, dtype: np.dtype, min_confidence: float) -> Callable[[Rows], np.ndarray]:
        tree, search = self.tree_, self._searcher(dtype, confident_edges)
        edges, classes = tree.memberships()
        priority, least = (
            np.bincount(edges, self.class_prior_[classes]),
            math.log(min_confidence) if min_confidence else -math.inf,
        )
        names = tree.names(np.append(tree.ends, tree.start))

        def nodes(tile: Rows) -> np.ndarray:
            last = np.empty(tile.shape[0], np.int64)
            search(tile, priority, least, last)
            return names[last]

        return nodes
