"""The shape of one tree or of several, as the choices that a row meets on its way down."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Decisions:
    """Decision d chooses among the edges `bounds[d]:bounds[d + 1]`, and each edge has a row of coefficients.

    Decisions are numbered depth first, so those of a subtree are consecutive.
    """

    bounds: np.ndarray
    targets: np.ndarray  # Per edge: the next decision, or ~class.

    @property
    def n_decisions(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_edges(self) -> int:
        return len(self.targets)

    @property
    def widths(self) -> np.ndarray:
        """How many edges each decision has."""
        return np.diff(self.bounds)

    def has_shape_of(self, other: Decisions) -> bool:
        return np.array_equal(self.bounds, other.bounds) and np.array_equal(self.targets, other.targets)

    def leading_edges(self) -> np.ndarray:
        """The edge that leads to each decision, or -1 for the first of a tree."""
        inner_edges = np.flatnonzero(self.targets >= 0)
        leading = np.full(self.n_decisions, -1)
        leading[self.targets[inner_edges]] = inner_edges
        return leading

    def edge_parents(self) -> np.ndarray:
        """The edge that leads to each edge's decision, or -1."""
        return self.leading_edges().repeat(self.widths)

    def sums_beneath(self, per_class: np.ndarray) -> np.ndarray:
        """For each edge, the sum over the classes beneath it."""
        is_leaf = self.targets < 0
        sums = np.zeros(self.n_edges, per_class.dtype)
        sums[is_leaf] = per_class[~self.targets[is_leaf]]
        leading = self.leading_edges()
        for decision in np.flatnonzero(leading >= 0)[::-1]:  # Children come before their parents.
            sums[leading[decision]] = sums[self.bounds[decision] : self.bounds[decision + 1]].sum()
        return sums


@dataclass
class Forest(Decisions):
    """Several trees over the same classes, one after another."""

    roots: np.ndarray  # Each tree's first decision.
    inner_weight: float = 1.0  # How much the edges above the last count in a class's score.

    @staticmethod
    def of(trees: list[Decisions]) -> Forest:
        roots = np.cumsum([0, *(tree.n_decisions for tree in trees[:-1])])
        widths = np.concatenate([tree.widths for tree in trees])
        targets = [
            np.where(tree.targets < 0, tree.targets, tree.targets + root)
            for tree, root in zip(trees, roots, strict=True)
        ]
        return Forest(np.append(0, widths.cumsum()), np.concatenate(targets, dtype=np.int32), roots)
