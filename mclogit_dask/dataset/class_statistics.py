"""How many rows each class has, and their weight."""

from dataclasses import dataclass

import numpy as np

from .labels import repeat_per_label
from .row_block import RowBlock


@dataclass
class ClassStatistics:
    """Rows without weight are not counted."""

    count: int  # Of all rows.
    weight: float
    class_counts: np.ndarray  # (classes,)
    class_weights: np.ndarray

    @staticmethod
    def of(labels: np.ndarray, starts: np.ndarray | None, sample_weight: np.ndarray, n_classes: int) -> ClassStatistics:
        label_weights = repeat_per_label(sample_weight, starts)
        return ClassStatistics(
            count=int(np.count_nonzero(sample_weight)),
            weight=sample_weight.sum(dtype=float),
            class_counts=np.bincount(labels, label_weights > 0, n_classes),
            class_weights=np.bincount(labels, label_weights, n_classes),
        )

    @property
    def n_classes(self) -> int:
        return len(self.class_counts)

    @property
    def present(self) -> np.ndarray:
        """The numbers of the classes that have weight."""
        return np.flatnonzero(self.class_weights > 0)

    def __add__(self, other: ClassStatistics) -> ClassStatistics:
        return ClassStatistics(
            count=self.count + other.count,
            weight=self.weight + other.weight,
            class_counts=self.class_counts + other.class_counts,
            class_weights=self.class_weights + other.class_weights,
        )

    def renumbered(self, numbers: np.ndarray, n_classes: int) -> ClassStatistics:
        """Class k becomes class `numbers[k]` of `n_classes`."""
        class_counts = np.bincount(numbers, self.class_counts, n_classes)
        class_weights = np.bincount(numbers, self.class_weights, n_classes)
        return ClassStatistics(self.count, self.weight, class_counts, class_weights)


def count_classes(blocks: list[RowBlock], n_classes: int) -> ClassStatistics:
    first, *others = (ClassStatistics.of(b.labels, b.starts, b.sample_weight, n_classes) for b in blocks)
    return sum(others, first)
