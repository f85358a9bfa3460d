"""Scoring rows by a tree, with a row of coefficients for each edge."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..kernels.csr import Csr
from ..kernels.rows import Rows
from ..kernels.shortlists import pad_lists, rank_lists
from ..kernels.tree_search import path_log_proba
from ..training.class_shard import ABSENT
from ..trees.decisions import Decisions, Forest
from ..trees.search import Ranking, TreeSearch
from ..trees.structure import Tree
from .linear_scorers import LinearScorer
from .scores import Scores, Shortlist

# What a label tree gives a class whose path is certain but for its last edge, which is on the boundary.
MARKED_SCORE = math.exp(-1)
TYPICAL_REACH = 1000  # Classes, for each row and tree.


@dataclass
class TreeScorer(LinearScorer):
    shape: Decisions

    def search(self, tile: Rows) -> TreeSearch:
        key = TreeSearch, tile.dtype
        if key not in self._prepared:
            self._prepared[key] = TreeSearch(self.shape, self.coef, self.intercept, tile.dtype)
        return self._prepared[key]


@dataclass
class HierarchyScorer(TreeScorer):
    """Its scores are log-probabilities."""

    shape: Tree

    @property
    def tree(self) -> Tree:
        return self.shape

    def scores(self, tile: Rows) -> Scores:
        return Scores(self._log_proba_of_edges(tile, self.shape.class_edges, otherwise=ABSENT))

    def to_log_proba(self, scores: Scores) -> None:
        pass

    def rank(self, tile: Rows, scores: Scores, k: int) -> np.ndarray:
        # The search rounds differently from `scores`, and near-ties must fall as they do in `predict`.
        return self.top(tile, k).classes

    def best_classes(self, tile: Rows) -> np.ndarray:
        return self.top(tile, 1).classes[:, 0]

    def top(self, tile: Rows, k: int) -> Ranking:
        classes, log_proba = self.search(tile).most_probable(tile, k, self.traits.class_prior)
        if len(classes) and classes[0, -1] < 0:  # The tree has fewer than k classes, and the others come last.
            left_out = np.flatnonzero(self.shape.class_edges < 0)
            n_in_tree = len(self.traits.classes) - len(left_out)
            classes[:, n_in_tree:] = left_out[: k - n_in_tree]
        return Ranking(classes, np.exp(log_proba))

    def node_proba(self, tile: Rows) -> np.ndarray:
        return np.exp(self._log_proba_of_edges(tile, self.shape.node_edges, otherwise=0))

    def confident_nodes(self, tile: Rows, min_confidence: float) -> np.ndarray:
        """The name of the deepest node on each row's likeliest path that is probable enough, or None."""
        least = math.log(min_confidence) if min_confidence else -math.inf
        edges = self.search(tile).last_confident_edges(tile, least, self._edge_priors)
        return self.shape.names(np.where(edges >= 0, self.shape.ends[edges], self.shape.start))

    def confident_labels(self, tile: Rows, min_confidence: float) -> np.ndarray:
        """Each row's most probable label if it is probable enough, or else None."""
        classes, proba = self.top(tile, 1)
        return self.shape.names(np.where(proba[:, 0] >= min_confidence, self.shape.class_nodes[classes[:, 0]], -1))

    @cached_property
    def _edge_priors(self) -> np.ndarray:
        return self.shape.sums_beneath(self.traits.class_prior)

    @cached_property
    def _edge_parents(self) -> np.ndarray:
        return self.shape.edge_parents()

    def _log_proba_of_edges(self, tile: Rows, edges: np.ndarray, otherwise: float) -> np.ndarray:
        """The overall log-probabilities (rows, edges), and `otherwise` for the edge -1."""
        scores = self.linear_scores(tile)
        path_log_proba(scores, self.shape.bounds, self._edge_parents)
        log_proba = scores.take(edges, axis=1)
        log_proba[:, edges < 0] = otherwise
        return log_proba


@dataclass
class LabelTreeScorer(TreeScorer):
    """Its scores lie between 0 and 1, and are 0 for the classes that the search does not reach."""

    shape: Forest
    beam_width: int

    @property
    def scores_all_classes(self) -> bool:
        return False

    @property
    def scores_per_row(self) -> int:
        return min(len(self.traits.classes), TYPICAL_REACH * len(self.shape.roots))

    def scores(self, tile: Rows) -> Shortlist:
        reached = self._reached(tile)
        shape = tile.shape[0], np.diff(reached.indptr).max(initial=1)
        shortlist = Shortlist(np.zeros(shape, tile.dtype), np.full(shape, -1, np.int32), len(self.traits.classes), 0.0)
        pad_lists(reached, shortlist.classes, shortlist.values)
        return shortlist

    def to_logits(self, scores: Scores) -> None:
        """The logarithm of a score is so like a log-probability that the best temperature is usually near 1."""
        assert isinstance(scores, Shortlist)
        is_reached = scores.classes >= 0
        np.log(scores.values, out=scores.values, where=is_reached)
        scores.values[~is_reached] = ABSENT
        scores.rest = ABSENT

    def marks(self, scores: Scores) -> sp.csr_array:
        return scores.above(MARKED_SCORE)

    def rank(self, tile: Rows, scores: Scores, k: int) -> np.ndarray:
        assert isinstance(scores, Shortlist)
        n_rows, width = scores.values.shape
        return self._ranked(
            Csr(np.arange(n_rows + 1) * width, scores.classes.ravel(), scores.values.ravel()), k
        ).classes

    def best_classes(self, tile: Rows) -> np.ndarray:
        return self.top(tile, 1).classes[:, 0]

    def top(self, tile: Rows, k: int) -> Ranking:
        return self._ranked(self._reached(tile), k)

    def _reached(self, tile: Rows) -> Csr:
        return self.search(tile).along_beam(tile, self.shape, self.beam_width)

    def _ranked(self, reached: Csr, k: int) -> Ranking:
        """A row that reaches fewer than k classes is filled up with the most frequent of the others."""
        shape = len(reached.indptr) - 1, k
        ranking = Ranking(np.empty(shape, np.int64), np.empty(shape, reached.data.dtype))
        rank_lists(reached, self.traits.class_prior, ranking.classes, ranking.values)
        for row in np.flatnonzero(ranking.classes[:, -1] < 0):
            classes = ranking.classes[row]
            candidates = self._most_frequent[:k]
            classes[classes < 0] = candidates[~np.isin(candidates, classes)][: np.count_nonzero(classes < 0)]
        return ranking

    @cached_property
    def _most_frequent(self) -> np.ndarray:
        return np.argsort(-self.traits.class_prior, kind="stable")
