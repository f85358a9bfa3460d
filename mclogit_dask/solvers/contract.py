"""What a solver is given and what it returns.

Weights are a (features, columns) matrix. The columns form consecutive, independent problems: one problem of
many columns is a softmax, many problems of one column are one-vs-rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self

import numpy as np

FULL_PRECISION = 1e-15  # as a relative gap; one more step then leaves the weights about ten digits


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
    intercept: bool = False  # whether the last feature is a column of ones, and free
    tangled: np.ndarray | None = None  # a mask of the features that are nearly collinear, if any are

    def of(self, W: np.ndarray) -> np.ndarray:
        """Each column's penalty."""
        moved = np.flatnonzero(W.any(axis=1))
        W, ridge, lasso = W[moved], self.ridge[moved], self.lasso[moved]
        return np.einsum("j,jc,jc->c", ridge / 2, W, W, dtype=float) + np.einsum("j,jc->c", lasso, abs(W), dtype=float)


@dataclass(frozen=True)
class Goal:
    """How well a step must be solved for."""

    problems: Problems
    accuracy: float  # of the residual, as a share of the first
    negligible: np.ndarray  # per problem: a decrement below this would end the fit, and so must be made sure of

    def unmet(self, residual: np.ndarray, first: np.ndarray, decrement: np.ndarray) -> np.ndarray:
        """Given squared residuals, and the decrement so far."""
        # A small residual can hide a large decrement, in directions that the preconditioner takes for stiff
        # ones. Groups of confusable classes on heavy-tailed data hid 200 times the residual.
        unsure = (decrement < self.negligible) & (decrement + 400 * residual > 2 * self.negligible)
        return unsure | (residual > self.accuracy**2 * first)


@dataclass(frozen=True)
class ActiveSet:
    """The weights that an L1 step may move, as `kernels.coordinate.sweep_columns` describes them."""

    features: np.ndarray
    offsets: np.ndarray
    entries: np.ndarray
    tangled: np.ndarray | None


Sweep = Callable[[float, np.ndarray], np.ndarray]  # (precision, negligible gain per column) -> gain per column


class Curvature(Protocol):
    def step(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray, goal: Goal) -> None:
        """Overwrite minus the gradient with the Newton step, adding diag(ridge + damping[c] * metric) in column c."""

    def sweeper(self, active: ActiveSet) -> Sweep:
        """A function that makes one round of coordinate descent."""

    def keep(self, columns: np.ndarray, problems: Problems) -> Self:
        """Only the columns in this mask, which form `problems`."""

    def blend(self, share: np.ndarray, earlier: Self, earlier_share: np.ndarray) -> Self:
        """The sum of the two, each column by its shares. `earlier` may be overwritten."""


@dataclass
class Evaluation:
    """The exact loss (per column) and gradient without the penalty, and a curvature that only has to steer."""

    losses: np.ndarray
    gradient: np.ndarray
    curvature: Curvature


class Objective(Protocol):
    problems: Problems
    column_weights: np.ndarray  # the scale of each column's curvature at the start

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
    cold: bool = False  # whether only the intercepts are set
    ceiling: np.ndarray | float = np.inf  # a problem that starts above this does better to start from zero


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
