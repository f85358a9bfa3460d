"""The coordinates in which the solver works. They change its speed and precision, never the answer.

The user's X has p columns, and a basis has d coordinates. In every basis the penalty stays a sum over coordinates,
and the intercept is the last one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..kernels.rows import Rows
from ..kernels.threads import Threads
from .matrices import Matrix

# A direction with less than this share of its columns' variance has coefficients that cancel too much for float32.
FRAGILE = 1e-5


class Rewritten(NamedTuple):
    X: Rows  # (rows, d)
    squared_lengths: np.ndarray  # (rows,)


@dataclass(kw_only=True)
class Basis(ABC):
    intercept: bool
    mean: np.ndarray  # (p,). It is subtracted from every row.
    unit: np.ndarray  # (d,). The length of the user's coefficients that a 1 in each coordinate stands for.
    mean_squares: np.ndarray  # (d,), of the rows in this basis.
    far_from_zero: bool  # Whether some column's mean dwarfs its spread.
    least_share: float = 1.0  # The least share of its columns' variance that a direction has, if that is known.

    @property
    def fragile(self) -> bool:
        """Whether the user's coefficients cancel too much to be kept in float32."""
        return self.far_from_zero or self.least_share < FRAGILE

    @property
    def size(self) -> int:
        return len(self.unit)

    @property
    def size_without_intercept(self) -> int:
        return self.size - 1 if self.intercept else self.size

    @property
    def n_features(self) -> int:
        return len(self.mean)

    def restore(self, W: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The user's coefficients (p, classes) and intercepts (classes,) for the solver's W (d, classes)."""
        coef = self.to_features(W[: self.size_without_intercept]).astype(dtype, copy=False)
        intercept = W[-1] - self._scores_of_mean(coef) if self.intercept else np.zeros(W.shape[1])
        return coef, intercept.astype(dtype)

    def express(self, coef: np.ndarray, intercept: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The inverse of `restore`."""
        W = np.zeros((self.size, coef.shape[1]), dtype)
        W[: self.size_without_intercept] = self.to_coordinates(coef)
        if self.intercept:
            W[-1] = intercept + self._scores_of_mean(coef)
        return W

    def restore_sparse(self, coef: sp.csr_array, intercept: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
        """As `restore`, from coefficients (classes, d without the intercept) to coefficients (classes, p)."""
        W = np.vstack([coef.T.toarray(), intercept]) if self.intercept else coef.T.toarray()
        restored, intercept = self.restore(W, np.dtype(np.float64))
        return sp.csr_array(restored.T), intercept

    def as_given(self) -> np.ndarray:
        """Which coordinates, without the intercept, are a column of the user's as it was given."""
        return np.zeros(self.size_without_intercept, bool)

    def narrowed(self, coordinates: np.ndarray) -> tuple[Basis, np.ndarray | None]:
        """The basis of some coordinates only, and which of the user's features it covers, unless all."""
        return self, None

    @abstractmethod
    def rewrite(self, matrices: Sequence[Matrix], dtype: np.dtype, threads: Threads) -> Rewritten:
        """The rows of these matrices, one after another, in this basis."""

    @abstractmethod
    def to_features(self, W: np.ndarray) -> np.ndarray:
        """From coefficients by coordinate, without the intercept, to coefficients (p, classes)."""

    @abstractmethod
    def to_coordinates(self, coef: np.ndarray) -> np.ndarray:
        """The inverse of `to_features`."""

    def _scores_of_mean(self, coef: np.ndarray) -> np.ndarray:
        centred = np.flatnonzero(self.mean)
        return self.mean[centred] @ coef[centred]
