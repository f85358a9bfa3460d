"""Searching a fitted tree for a tile of rows, without scoring all its edges."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.arrays import plain
from ..kernels.beam_search import BeamSettings, beam_search
from ..kernels.column_index import kept_index
from ..kernels.csr import Csr, RowArrays
from ..kernels.edge_scores import EdgeCoef, SparseEdges, TreeArrays, index_decisions
from ..kernels.rows import Rows, as_sparse_rows
from ..kernels.tree_search import best_leaves, confident_edges
from .decisions import Decisions, Forest


class Ranking(NamedTuple):
    """Each is (rows, k), best first."""

    classes: np.ndarray
    values: np.ndarray


class TreeSearch:
    """For tiles of one dtype. `coef` is (edges, features)."""

    def __init__(
        self, decisions: Decisions, coef: np.ndarray | sp.sparray, intercept: np.ndarray, dtype: np.dtype
    ) -> None:
        self.dtype = dtype
        self.tree = TreeArrays(decisions.bounds, decisions.targets, intercept.astype(dtype, copy=False))
        self.coef: EdgeCoef
        if isinstance(coef, np.ndarray):
            self.coef = plain(coef, dtype, writable=False)
        else:
            self.coef = kept_index(coef, lambda: _indexed(coef, decisions), decisions.bounds)

    def rows_like_coef(self, tile: Rows) -> RowArrays:
        if isinstance(self.coef, SparseEdges):
            return tile.as_sparse().arrays
        return tile.dense_tile(slice(0, tile.shape[0]))

    def most_probable(self, tile: Rows, k: int, priority: np.ndarray) -> Ranking:
        """In a tree of softmaxes: classes and their log-probabilities. Ties go to the higher `priority`."""
        shape = tile.shape[0], k
        ranking = Ranking(np.empty(shape, np.int64), np.empty(shape, self.dtype))
        best_leaves(self.rows_like_coef(tile), self.coef, self.tree, priority, ranking.classes, ranking.values)
        return ranking

    def last_confident_edges(self, tile: Rows, least_log_proba: float, edge_priority: np.ndarray) -> np.ndarray:
        """In a tree of softmaxes: the last edge of each row's likeliest path that is probable enough, or -1."""
        edges = np.empty(tile.shape[0], np.int64)
        confident_edges(self.rows_like_coef(tile), self.coef, self.tree, edge_priority, least_log_proba, edges)
        return edges

    def along_beam(self, tile: Rows, forest: Forest, beam_width: int) -> Csr:
        """In label trees: the classes that each row reaches, with their scores."""
        beam = BeamSettings(forest.roots, min(beam_width, forest.n_decisions), float(forest.inner_weight))
        return beam_search(self.rows_like_coef(tile), tile.shape[0], self.coef, self.tree, beam)


def _indexed(coef: sp.sparray, decisions: Decisions) -> SparseEdges:
    by_feature = coef.T.tocsr()
    if not by_feature.has_sorted_indices:
        by_feature = by_feature.sorted_indices()
    decision_of_edge = np.arange(decisions.n_decisions, dtype=np.int32).repeat(decisions.widths)
    return index_decisions(as_sparse_rows(by_feature).arrays, decision_of_edge)
