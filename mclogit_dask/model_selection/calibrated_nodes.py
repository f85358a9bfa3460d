"""A hierarchy's nodes, with the probabilities that its calibrated classes add up to."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..estimators.row_scorer import RowScorer
from ..execution.memory import Measured
from ..kernels.rows import Rows
from ..trees.structure import Tree


@dataclass(frozen=True)
class CalibratedNodes(Measured):
    scorer: RowScorer
    tree: Tree
    paths: sp.csr_array  # (classes, edges): 1 for each edge on the way to a class.

    @staticmethod
    def of(scorer: RowScorer, tree: Tree) -> CalibratedNodes:
        parents = tree.edge_parents()
        paths = sp.csr_array((len(tree.class_edges), tree.n_edges), dtype=np.float32)
        edges = tree.class_edges
        while len(classes := np.flatnonzero(edges >= 0)):
            paths += sp.csr_array((np.ones(len(classes), np.float32), (classes, edges[classes])), paths.shape)
            edges = np.where(edges >= 0, parents[edges], -1)
        return CalibratedNodes(scorer, tree, paths)

    def node_proba(self, tile: Rows) -> np.ndarray:
        proba = self._edge_proba(tile).take(self.tree.node_edges, axis=1)
        proba[:, self.tree.node_edges < 0] = 1
        return proba

    def confident_nodes(self, min_confidence: float, tile: Rows) -> np.ndarray:
        """The name of the deepest node on each row's likeliest path that is probable enough, or None."""
        tree = self.tree
        proba = self._edge_proba(tile)
        priors = self.scorer.traits.class_prior @ self.paths
        nodes = np.full(len(proba), tree.start)
        rows = np.arange(len(proba))  # Those that are still on their way down.
        decisions = np.zeros(len(proba), int)
        while len(rows):
            first = tree.bounds[decisions, None]
            last = tree.bounds[decisions + 1, None] - 1
            # A narrow decision repeats its last edge, to be as wide as the others.
            choices = np.minimum(first + np.arange((last - first).max() + 1), last)
            chances = proba[rows[:, None], choices]
            highest = chances.max(axis=1)
            chosen = np.where(chances == highest[:, None], priors[choices], -1).argmax(axis=1)
            edges = first[:, 0] + chosen
            is_sure = highest >= min_confidence
            nodes[rows[is_sure]] = tree.ends[edges[is_sure]]
            goes_on = is_sure & (tree.targets[edges] >= 0)
            rows = rows[goes_on]
            decisions = tree.targets[edges[goes_on]]
        return tree.names(nodes)

    def _edge_proba(self, tile: Rows) -> np.ndarray:
        return np.minimum(self.scorer.proba(tile) @ self.paths, 1)  # Rounding can lift a sum above 1.
