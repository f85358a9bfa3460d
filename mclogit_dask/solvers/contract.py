"""What a solver is given and what it returns.

Weights are a (features, columns) matrix. The columns form consecutive, independent problems: one problem of
many columns is a softmax, many problems of one column are one-vs-rest.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np


class Problems:
    """Problem i owns the next `widths[i]` columns."""

    def __init__(self, widths: np.ndarray) -> None:
        self.widths = widths
        self.bounds = np.concatenate([[0], widths.cumsum()])
        self.of_column = np.arange(len(widths)).repeat(widths)
        self.coupled = len(self.of_column) > len(widths)

    def __len__(self) -> int:
        return len(self.widths)

    def sum(self, per_column: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_column, self.bounds[:-1], axis=-1)


@dataclass(frozen=True)
class Penalty:
    """sum over features j of ridge[j] / 2 * |W[j]|_2^2 + lasso[j] * |W[j]|_1, in the weights' dtype."""

    ridge: np.ndarray
    lasso: np.ndarray
    metric: np.ndarray  # each feature's mean square: how far a unit weight moves the scores

    def of(self, W: np.ndarray) -> np.ndarray:
        """Each column's penalty."""
        moved = np.flatnonzero(W.any(axis=1))
        W, ridge, lasso = W[moved], self.ridge[moved], self.lasso[moved]
        return np.einsum("j,jc,jc->c", ridge / 2, W, W, dtype=float) + np.einsum("j,jc->c", lasso, abs(W), dtype=float)


class System(Protocol):
    """The damped Hessian at one point, acting on flat vectors in which each column is one segment."""

    offsets: np.ndarray  # column c owns offsets[c]:offsets[c + 1]
    features: np.ndarray  # the feature of each entry
    descent: np.ndarray  # minus the gradient
    patience: int  # products after which `sharpen` would have been cheaper
    inverted: bool  # whether `precondition` solves the system outright

    def product(self, vector: np.ndarray) -> np.ndarray: ...

    def precondition(self, vector: np.ndarray) -> np.ndarray: ...

    def sharpen(self, free: np.ndarray | None) -> None:
        """Pay for a better preconditioner, for the `free` entries or all."""

    def gather(self, matrix: np.ndarray) -> np.ndarray: ...

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        """Turn the matrix that this system was made from into the whole step."""


class Curvature(Protocol):
    def system(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray) -> System:
        """Add diag(ridge + damping[c] * metric) to each column c's curvature."""


@dataclass
class Evaluation:
    """The exact loss (per column) and gradient without the penalty, and a curvature that only has to steer."""

    losses: np.ndarray
    gradient: np.ndarray
    curvature: Curvature


class Objective(Protocol):
    problems: Problems

    def evaluate(self, weights: np.ndarray, effort: float, caution: float) -> Evaluation:
        """`effort` scales the work spent on curvature; `caution`, from 1 to 0, how much it is overstated."""

    def keep(self, problems: np.ndarray) -> None:
        """Go on with only the problems in this mask."""


class Status(IntEnum):
    CONVERGED = 0
    MAX_ITER = 1
    STALLED = 2  # rounding hides any further decrease
    SEPARATED = 3  # no minimum exists: the loss keeps falling as the weights grow


@dataclass
class Start:
    weights: np.ndarray
    damping: np.ndarray  # per column
    iteration: int = 0


@dataclass(frozen=True)
class Stop:
    """Aim for a relative gap to the minimum of `aim`, and call it a success below `tol`."""

    tol: float
    aim: float
    max_iter: int


@dataclass
class Solution:
    """The weights, and one entry per problem in the other arrays."""

    weights: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    iterations: np.ndarray
    statuses: np.ndarray
