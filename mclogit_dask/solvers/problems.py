"""Independent problems that are solved in lockstep, and the few ways in which a solver handles their coefficients.

Coefficients are a (features, classes) matrix, whose classes form consecutive problems. One problem of many classes
is a softmax, and many problems of one class each are one-vs-rest.

A softmax may be cut into class shards. Each then runs the whole solver on its own classes. The solver decides only by
values per problem, which are totals over all the shards, so they all take the same steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Protocol, Self

import numpy as np

from ..kernels.arrays import aligned_empty, plain
from ..kernels.segments import put_columns, take_columns

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Problems:
    """Problem i has the next `widths[i]` classes."""

    speaks = True  # whether this solver logs its progress, as only one of a softmax's shards does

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
        return self.reduce(per_class, np.add)

    def reduce(self, per_class: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """As `sum`, with another operation."""
        return self.over_shards(combine.reduceat(per_class, self.bounds[:-1], axis=-1), combine)

    def over_shards(self, values: np.ndarray, combine: Combine = np.add) -> np.ndarray:
        """From values for the classes at hand to values for whole problems."""
        return values

    def of_all_shards(self, values: np.ndarray) -> np.ndarray:
        """Each shard's values, end to end along the last axis."""
        return values

    def spread(self, per_problem: np.ndarray) -> np.ndarray:
        """From values per problem, along the last axis, to values per class."""
        return per_problem.take(self.of_class, axis=-1)

    def mean(self, per_class: np.ndarray) -> np.ndarray:
        """Each class's value replaced by the mean over its problem."""
        return self.spread(self.sum(per_class) / self.widths)

    def subset(self, kept: np.ndarray) -> Problems:
        return Problems(self.widths[kept])


class Shards(Protocol):
    """The solvers of one softmax. They all make the same calls in the same order, and each call waits for them all."""

    rank: int  # this one's place among them

    def reduce(self, values: np.ndarray, combine: Combine) -> np.ndarray: ...

    def gather(self, value: np.ndarray) -> list[np.ndarray]: ...


class SoftmaxShard(Problems):
    """Some classes of one softmax. `widths` counts all its classes, and everything else only those at hand."""

    def __init__(self, width: int, n_classes: int, shards: Shards) -> None:
        super().__init__(np.array([n_classes]))
        self.widths = np.array([width])
        self.coupled = True
        self.speaks = shards.rank == 0
        self.shards = shards

    def over_shards(self, values: np.ndarray, combine: Combine = np.add) -> np.ndarray:
        return self.shards.reduce(values, combine)

    def of_all_shards(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(self.shards.gather(values), axis=-1)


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
