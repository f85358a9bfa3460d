"""A tile's scores or probabilities, with the same operations whether all classes have been scored or only some."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..kernels.shortlists import find_columns


@dataclass
class Scores:
    """A value for every row and class."""

    values: np.ndarray  # (rows, classes), C-contiguous.

    def columns_of(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The column of `values` that holds each (row, class), or -1 if none does."""
        return classes

    def at(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return self.values[rows, classes]

    def of_ranked(self, ranked: np.ndarray) -> np.ndarray:
        """The values of the classes `ranked` (rows, k)."""
        return np.take_along_axis(self.values, ranked, axis=1)

    def row_sums(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Each row's sum of `function(value)` over all classes, in float64."""
        return function(self.values).sum(axis=1, dtype=float)

    def above(self, threshold: float) -> sp.csr_array:
        """A boolean matrix (rows, classes)."""
        return sp.csr_array(self.values > threshold)

    def exponentiate(self) -> None:
        np.exp(self.values, out=self.values)

    def dense(self) -> np.ndarray:
        """(rows, classes)"""
        return self.values

    def is_scored(self, class_prior: np.ndarray) -> np.ndarray:
        """Which values a solver had a say in. The others only stand for "never" or "always"."""
        return np.broadcast_to((class_prior > 0) & (class_prior < 1), self.values.shape)

    def raise_to_floor(self, floor: float, own_share: float) -> None:
        """From log-probabilities p to those of `floor + own_share * p`, if some classes have not been scored."""


@dataclass
class Shortlist(Scores):
    """Values for the few classes that a search has reached in each row. All others have the value `rest`."""

    classes: np.ndarray  # Shaped like `values`. A spare place has the class -1, and the value `rest`.
    n_classes: int
    rest: float

    def columns_of(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return find_columns(self.classes, rows, classes)

    def at(self, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        columns = self.columns_of(rows, classes)
        return np.where(columns >= 0, self.values[rows, columns], self.values.dtype.type(self.rest))

    def of_ranked(self, ranked: np.ndarray) -> np.ndarray:
        rows = np.arange(len(ranked)).repeat(ranked.shape[1])
        return self.at(rows, ranked.ravel()).reshape(ranked.shape)

    def row_sums(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        n_unlisted = self.n_classes - self.values.shape[1]
        return super().row_sums(function) + n_unlisted * function(np.array(self.rest))

    def above(self, threshold: float) -> sp.csr_array:
        """Only listed classes can be marked."""
        rows, columns = np.nonzero((self.values > threshold) & (self.classes >= 0))
        shape = len(self.values), self.n_classes
        return sp.csr_array((np.ones(len(rows), bool), (rows, self.classes[rows, columns])), shape)

    def exponentiate(self) -> None:
        super().exponentiate()
        self.rest = math.exp(self.rest)

    def dense(self) -> np.ndarray:
        rows, columns = np.nonzero(self.classes >= 0)
        dense = np.full((len(self.values), self.n_classes), self.rest, self.values.dtype)
        dense[rows, self.classes[rows, columns]] = self.values[rows, columns]
        return dense

    def is_scored(self, class_prior: np.ndarray) -> np.ndarray:
        return self.classes >= 0

    def raise_to_floor(self, floor: float, own_share: float) -> None:
        self.exponentiate()
        self.values *= own_share
        self.values += floor
        self.values[self.classes < 0] = floor
        np.log(self.values, out=self.values)
        self.rest = math.log(floor)
