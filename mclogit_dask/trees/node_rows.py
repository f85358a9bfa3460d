"""Finding the rows beneath a node, at the cost of the node's own size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..dataset.labels import concatenated_ranges, repeat_per_label
from ..dataset.row_block import RowBlock, join_blocks, realign
from ..execution.memory import Measured
from ..kernels.pairs import order_by_class
from ..kernels.renumbering import renumber
from .class_order import Nodes


@dataclass
class RowsByClass(Measured):
    """Each (position of a class, row of that class), in that order. Rows without weight are not listed."""

    block: RowBlock  # Its own labels are not used.
    positions: np.ndarray  # int32
    rows: np.ndarray  # int32

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        realign(self)

    @staticmethod
    def of(block: RowBlock, class_positions: np.ndarray) -> RowsByClass:
        """`class_positions` are those of a `ClassOrder`."""
        labels = block.labels
        rows = repeat_per_label(np.arange(len(block), dtype=np.int32), block.starts)
        if block.starts is not None:
            unlabelled = np.flatnonzero(np.diff(block.starts) == 0)
            labels = np.append(labels, np.full(len(unlabelled), -1))
            rows = np.append(rows, unlabelled).astype(np.int32)
        has_weight = block.sample_weight[rows] > 0
        positions = class_positions.take(labels[has_weight], axis=1).ravel()
        order, _ = order_by_class(positions, class_positions[-1, -1] + 1)
        return RowsByClass(block, positions[order], np.tile(rows[has_weight], len(class_positions))[order])

    @staticmethod
    def join(pieces: Sequence[RowsByClass]) -> RowsByClass:
        """The pieces are in row order, and each has its own copy of its rows unless it is the only one."""
        if len(pieces) == 1:
            return pieces[0]
        first_rows = np.cumsum([0, *(len(piece.block) for piece in pieces)], dtype=np.int32)
        positions = np.concatenate([piece.positions for piece in pieces])
        rows = np.concatenate([piece.rows + first for piece, first in zip(pieces, first_rows, strict=False)])
        order = positions.argsort(kind="stable")
        return RowsByClass(join_blocks([piece.block for piece in pieces]), positions[order], rows[order])

    def places(self, positions: np.ndarray) -> np.ndarray:
        """Where the entries of each of these positions start."""
        return self.positions.searchsorted(positions.astype(np.int32))  # Or NumPy would widen all of ours.

    def within(self, span: range, copy: bool) -> RowsByClass:
        """The rows of a range of positions. A copy holds no others, and so is fit to send to a worker."""
        entries = slice(*self.places(np.array([span.start, span.stop])))
        if not copy:
            return RowsByClass(self.block, self.positions[entries], self.rows[entries])
        numbers, rows = renumber(self.rows[entries], len(self.block))
        block = self.block.relabelled(rows, np.zeros(len(rows)))
        return RowsByClass(block, self.positions[entries].copy(), numbers)

    def by_edge(self, nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
        """(rows, edges): the rows beneath each of the nodes' edges in turn, with that edge as it is numbered there."""
        firsts = self.places(nodes.edge_starts)
        counts = self.places(nodes.edge_stops) - firsts
        return self.rows[concatenated_ranges(firsts, counts)], np.arange(len(counts), dtype=np.int32).repeat(counts)

    def labelled_by_edge(self, node: Nodes) -> RowBlock:
        """The rows beneath a single node, each once, with the node's edges that are above it as its labels."""
        rows, edges = self.by_edge(node)
        all_rows = np.unique(self.within(node.span, copy=False).rows)
        n_edges = len(node.edges)
        pairs = np.unique(rows.astype(np.int64) * n_edges + edges)  # Two labels of a row may share an edge.
        if np.array_equal(pairs // n_edges, all_rows):
            return self.block.relabelled(all_rows, pairs % n_edges)
        starts = np.append(pairs.searchsorted(all_rows.astype(np.int64) * n_edges), len(pairs))
        return self.block.relabelled(all_rows, pairs % n_edges, starts)
