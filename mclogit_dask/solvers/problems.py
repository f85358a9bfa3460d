"""Independent problems that are solved in lockstep, and the few ways in which a solver handles their coefficients.

Coefficients are a (features, classes) matrix, whose classes form consecutive problems. One problem of many classes
is a softmax, and many problems of one class each are one-vs-rest.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ..kernels.arrays import aligned_empty, plain
from ..kernels.segments import put_columns, take_columns


class Problems:
    """Problem i has the next `widths[i]` classes."""

    def __init__(self, widths: np.ndarray) -> None:
        self.widths = widths
        self.bounds = np.concatenate([[0], widths.cumsum()])
        self.of_class = np.arange(len(widths)).repeat(widths)
        self.coupled = len(self.of_class) > len(widths)  # whether they are softmaxes

    def __len__(self) -> int:
        return len(self.widths)

    @property
    def n_classes(self) -> int:
        return len(self.of_class)

    def sum(self, per_class: np.ndarray) -> np.ndarray:
        """From values per class, along the last axis, to values per problem."""
        return np.add.reduceat(per_class, self.bounds[:-1], axis=-1)

    def spread(self, per_problem: np.ndarray) -> np.ndarray:
        """From values per problem, along the last axis, to values per class."""
        return per_problem.take(self.of_class, axis=-1)

    def mean(self, per_class: np.ndarray) -> np.ndarray:
        """Each class's value replaced by the mean over its problem."""
        return self.spread(self.sum(per_class) / self.widths)

    def subset(self, kept: np.ndarray) -> "Problems":
        return Problems(self.widths[kept])


@dataclass
class PerProblem:
    """A record whose fields are all arrays, with one value for each problem."""

    def subset(self, kept: np.ndarray) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[kept] for field in fields(self)})


def take_classes(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The classes in the mask `kept`: a copy, unless they are all."""
    if kept.all():
        return matrix
    out = aligned_empty((len(matrix), int(kept.sum())), matrix.dtype)
    take_columns(plain(matrix), np.flatnonzero(kept), out)
    return out


def put_classes(matrix: np.ndarray, replaced: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The matrix with the classes in the mask `replaced` taken from `new`. It may be overwritten."""
    if replaced.all():
        return new
    matrix = plain(matrix, new.dtype)
    put_columns(matrix, np.flatnonzero(replaced), plain(new))
    return matrix
