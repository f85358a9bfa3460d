"""Lining the classes up depth first, so that those beneath any edge or decision have consecutive positions.

With several trees, a class has a position in each. A tree's last position is for rows without a label, which lie
beneath its first decision but beneath none of its edges.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..dataset.class_statistics import ClassStatistics
from ..dataset.labels import concatenated_ranges
from .decisions import Decisions


class Nodes(NamedTuple):
    """Some decisions, with all that is needed to find their rows. Node i has the edges `bounds[i]:bounds[i + 1]`."""

    decisions: np.ndarray  # Their numbers in the whole model.
    edges: np.ndarray  # Likewise.
    bounds: np.ndarray
    starts: np.ndarray  # Per node: it is above the positions `starts[i]:stops[i]`.
    stops: np.ndarray
    edge_starts: np.ndarray  # The same per edge.
    edge_stops: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def span(self) -> range:
        """The positions from the first beneath any of the nodes to the last."""
        return range(self.starts.min(), self.stops.max())

    def edges_of(self, chosen: np.ndarray) -> np.ndarray:
        """The edges of the nodes with these numbers, both as they are numbered here."""
        return concatenated_ranges(self.bounds[chosen], self.bounds[chosen + 1] - self.bounds[chosen])

    def take(self, chosen: np.ndarray) -> Nodes:
        edges = self.edges_of(chosen)
        return Nodes(
            decisions=self.decisions[chosen],
            edges=self.edges[edges],
            bounds=np.append(0, (self.bounds[chosen + 1] - self.bounds[chosen]).cumsum()),
            starts=self.starts[chosen],
            stops=self.stops[chosen],
            edge_starts=self.edge_starts[edges],
            edge_stops=self.edge_stops[edges],
        )


@dataclass(frozen=True)
class ClassOrder:
    nodes: Nodes  # All the decisions.
    positions: np.ndarray  # (trees, classes + 1), and -1 for a class that is left out. The last column is for no label.

    @staticmethod
    def of(decisions: Decisions, n_classes: int) -> ClassOrder:
        edge_sizes = decisions.sums_beneath(np.ones(n_classes, np.int64))
        first_edges = decisions.bounds[:-1]
        sizes = np.add.reduceat(edge_sizes, first_edges)
        before_edge = edge_sizes.cumsum() - edge_sizes
        edge_offsets = before_edge - before_edge[first_edges].repeat(decisions.widths)  # Within the decision.

        leading = decisions.leading_edges()
        is_root = leading < 0
        sizes[is_root] += 1
        starts = np.zeros(decisions.n_decisions, np.int64)
        starts[is_root] = sizes[is_root].cumsum() - sizes[is_root]
        decision_of_edge = np.arange(decisions.n_decisions).repeat(decisions.widths)
        for decision in np.flatnonzero(~is_root):  # Parents come before their children.
            edge = leading[decision]
            starts[decision] = starts[decision_of_edge[edge]] + edge_offsets[edge]
        edge_starts = starts[decision_of_edge] + edge_offsets

        leaves = np.flatnonzero(decisions.targets < 0)
        tree_of_decision = is_root.cumsum() - 1
        positions = np.full((is_root.sum(), n_classes + 1), -1, np.int32)
        positions[tree_of_decision[decision_of_edge[leaves]], ~decisions.targets[leaves]] = edge_starts[leaves]
        positions[:, -1] = (starts + sizes)[is_root] - 1
        nodes = Nodes(
            decisions=np.arange(decisions.n_decisions),
            edges=np.arange(decisions.n_edges),
            bounds=decisions.bounds,
            starts=starts,
            stops=starts + sizes,
            edge_starts=edge_starts,
            edge_stops=edge_starts + edge_sizes,
        )
        return ClassOrder(nodes, positions)

    def labels_before(self, statistics: ClassStatistics) -> np.ndarray:
        """How many of the rows' labels lie before each position, and before the end."""
        counts = np.zeros(self.positions.max() + 2)
        for positions in self.positions[:, :-1]:
            counts[positions + 1] = statistics.class_counts  # A class that is left out has no rows.
        return counts.cumsum()

    def rows_beneath(self, statistics: ClassStatistics) -> np.ndarray:
        """How many rows lie beneath each decision. With several labels per row, that is an upper bound."""
        labels_before = self.labels_before(statistics)
        return np.minimum(labels_before[self.nodes.stops] - labels_before[self.nodes.starts], statistics.count)

    def subtree_stops(self) -> np.ndarray:
        """Decision d and those beneath it are `d:subtree_stops[d]`."""
        return self.nodes.starts.searchsorted(self.nodes.stops)
