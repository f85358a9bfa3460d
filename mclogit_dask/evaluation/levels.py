"""Accuracy at each level of a taxonomy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dataset.labels import Label
from ..estimators.options import TREE_RULES, refuse_two_trees
from ..estimators.prediction import Predictor
from ..estimators.wrappers import unwrapped
from ..trees.structure import Name, Tree, given_tree


@dataclass(frozen=True)
class Taxonomy:
    """As the classifiers' options of these names. Exactly one is set."""

    hierarchy: Mapping[Name, Name] | None
    separator: str | None

    @staticmethod
    def for_model(model: Any, hierarchy: Mapping[Name, Name] | None, separator: str | None) -> Taxonomy | None:
        """The one that is given, or else the one that the model was given. A learned tree's levels mean nothing."""
        for name, value in {"hierarchy": hierarchy, "separator": separator}.items():
            if not TREE_RULES[name].allows(value):
                raise ValueError(f"{name} must be {TREE_RULES[name].wanted}, not {value!r:.60}.")
        refuse_two_trees(hierarchy, separator)
        classifier = unwrapped(model).classifier
        is_given = hierarchy is not None or separator is not None
        if getattr(classifier, "multilabel_", False):
            if is_given:
                raise ValueError("Accuracy by level needs one label per row. Leave out hierarchy and separator.")
            return None
        if not is_given and isinstance(classifier, Predictor):
            hierarchy = getattr(classifier, "hierarchy", None)
            separator = getattr(classifier, "separator", None)
        return None if hierarchy is None and separator is None else Taxonomy(hierarchy, separator)

    def accuracies(
        self, classes: list[Label], confusions: Mapping[tuple[Label, Label], float], weight: float
    ) -> dict[str, float]:
        """At each level, the share of the `weight` whose label and prediction lie under the same node.

        `confusions` has the weight of each wrong (label, prediction). A label above a level stands for itself there.
        One that the model lacks can be right at the upper levels, if the taxonomy has it.
        """
        labels = list(dict.fromkeys([*classes, *self._known([label for label, _ in confusions])]))
        tree = given_tree(self.hierarchy, self.separator, labels, np.ones(len(labels), bool))
        assert tree is not None
        node_of = dict(zip(labels, tree.class_nodes.tolist(), strict=True))
        true_nodes = np.array([node_of.get(label, -1) for label, _ in confusions], int)
        predicted_nodes = np.array([node_of[predicted] for _, predicted in confusions], int)
        weights = np.fromiter(confusions.values(), float)

        depths = _depths(tree)
        ancestors = np.arange(len(depths))  # Of each node, at the level in hand.
        accuracies = {}
        for level in range(depths[tree.class_nodes[: len(classes)]].max(), 0, -1):
            while (is_below := depths[ancestors] > level).any():
                ancestors[is_below] = tree.parents[ancestors[is_below]]
            is_wrong = (true_nodes < 0) | (ancestors[true_nodes] != ancestors[predicted_nodes])
            accuracies[f"accuracy_level_{level}"] = float(1 - weights[is_wrong].sum() / weight)
        return dict(reversed(accuracies.items()))

    def _known(self, labels: list[Label]) -> list[Label]:
        if self.hierarchy is None:
            return labels
        names = {*self.hierarchy, *self.hierarchy.values()}
        return [label for label in labels if label in names]


def _depths(tree: Tree) -> np.ndarray:
    """Each node's level, which is 1 for a top node."""
    depths = np.zeros(len(tree.parents), int)
    ancestors = np.arange(len(depths))
    while (is_node := ancestors >= 0).any():
        depths += is_node
        ancestors[is_node] = tree.parents[ancestors[is_node]]
    return depths
