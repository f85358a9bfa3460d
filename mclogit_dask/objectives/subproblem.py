"""What one call of the solver fits."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ..dataset.class_statistics import ClassStatistics
from .losses import Loss


class Method(Enum):
    SUBSAMPLED = auto()  # Newton steps, by products with a sample of the Hessian
    EXACT = auto()  # Newton steps, by factorising the Hessian
    EXACT_AT_LAST = auto()  # the same, but the first few Hessians are of only some rows
    DUAL = auto()  # coordinate ascent on a hinge's support vectors


@dataclass(frozen=True)
class Subproblem:
    """Column c of the coefficients is class `classes[c]`, and `widths` groups the columns into problems."""

    classes: np.ndarray
    widths: np.ndarray
    class_statistics: ClassStatistics
    loss: Loss
    method: Method = Method.SUBSAMPLED
    against: np.ndarray | None = None  # each binary problem's negative weight, if not that of all other rows
    class_of: np.ndarray | None = None  # the class of each label in the blocks, if they differ

    @property
    def coupled(self) -> bool:
        return len(self.classes) > len(self.widths)

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight for and against each class."""
        own = self.class_statistics.class_weights[self.classes]
        rest = self.class_statistics.weight - own if self.against is None else self.against
        return own, np.maximum(rest, np.finfo(float).eps * own)

    @property
    def class_weights(self) -> np.ndarray:
        """The weight of each class's rows, or of its smaller side: the scale of its curvature."""
        own, rest = self.sides
        return np.maximum(
            own if self.coupled else np.minimum(own, rest),
            0.1 * self.class_statistics.weight / self.class_statistics.count,
        )

    def column_of(self, columns: np.ndarray) -> np.ndarray:
        """For each label in the blocks, its position among these columns, or -1."""
        positions = np.full(len(self.class_statistics.class_counts), -1, np.int32)
        positions[self.classes[columns]] = np.arange(len(columns))
        return positions if self.class_of is None else positions[self.class_of]

    def of_columns(self, columns: np.ndarray) -> Subproblem:
        """Some of the binary problems."""
        return replace(self, classes=self.classes[columns], widths=self.widths[columns], against=self.sides[1][columns])
