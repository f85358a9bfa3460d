"""What the automatic choice can afford, judged from sizes alone, so that the same rows always give the same choice.

Times are processor seconds on one core. They were measured on six sets of texts, and are good to a factor of three.
"""

import math
from dataclasses import dataclass

from ..dataset.statistics import InputStatistics
from ..execution.memory import ALWAYS_FITS, available_memory
from ..training.grid_plan import DRIVER_COPIES
from ..training.memory_checks import OVR_COPIES

# Optional text features are used only while the whole choice is expected to stay within this many bytes.
MOST_BYTES = 3e9
BYTES_PER_VALUE = 120  # For each stored value of X: its copies, and the trees that are fitted on it.
# A label tree keeps the coefficients above LEAST_PRUNE up to so many values of X. Beyond, it prunes in proportion.
LIGHTLY_PRUNED_VALUES = 5e6
LEAST_PRUNE = 0.01  # On runs of characters, 0.1 costs up to five points of accuracy, and 0.01 none.
MOST_PRUNE = 0.1
MOST_COEFFICIENTS = 40e6  # Of all the trees of a model together.
MOST_TREES = 3
CLASSES_PER_LEAF = 100
BRANCHING = 16


@dataclass(frozen=True)
class Size:
    """Of encoded rows."""

    n_values: float
    n_features: int
    n_classes: int
    labels_per_row: float
    sparse: bool

    @staticmethod
    def of(statistics: InputStatistics) -> Size:
        by_class = statistics.by_class
        return Size(
            n_values=statistics.n_values,
            n_features=statistics.n_features,
            n_classes=statistics.n_classes,
            labels_per_row=max(float(by_class.class_counts.sum() / by_class.count), 1),
            sparse=statistics.stays_sparse,
        )

    @property
    def is_one_leaf(self) -> bool:
        """Whether a label tree would be a single node, and so only another solver for one-vs-rest."""
        return self.n_classes <= CLASSES_PER_LEAF

    def seconds(self, strategy: str, n_trees: int = MOST_TREES) -> float:
        """Of one fit."""
        n_levels = 1 + max(math.ceil(math.log(self.n_classes / CLASSES_PER_LEAF, BRANCHING)), 0)
        n_products = self.n_values * self.n_classes
        n_coefficients = self.n_features * self.n_classes
        match strategy:
            case "label-tree":
                return 7e-8 * self.n_values * self.labels_per_row * n_levels * (1 if self.is_one_leaf else n_trees)
            case "hierarchical":
                return 1e-6 * self.n_values * n_levels
            case "softmax" | "ovr" if not self.sparse:
                return 5e-8 * self.n_values + 3e-10 * n_products
            case "softmax":
                return 5e-7 * self.n_values + 2e-9 * n_products + 3e-7 * n_coefficients
            case _:
                return 5e-7 * self.n_values + 2e-9 * n_products + 5e-8 * n_coefficients

    def has_room_for(self, strategy: str) -> bool:
        copies = {"softmax": DRIVER_COPIES, "ovr": OVR_COPIES}.get(strategy, 0)
        return _has_room(copies * 4 * self.n_features * self.n_classes)

    @property
    def has_room_for_rows(self) -> bool:
        return _has_room(BYTES_PER_VALUE * self.n_values * self.labels_per_row)

    @property
    def prune(self) -> float:
        """For a label tree."""
        prune = LEAST_PRUNE * self.n_values * self.labels_per_row / LIGHTLY_PRUNED_VALUES
        return round(min(max(prune, LEAST_PRUNE), MOST_PRUNE), 2)


def affordable_trees(n_coefficients: int) -> int:
    """How many label trees a model may have, if one has so many coefficients."""
    return int(min(max(MOST_COEFFICIENTS // max(n_coefficients, 1), 1), MOST_TREES))


def _has_room(n_bytes: float) -> bool:
    return n_bytes <= ALWAYS_FITS or n_bytes <= min(MOST_BYTES, available_memory())
