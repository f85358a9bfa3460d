"""What a solver asks of an objective. Matrices are (features, classes), and masks select whole problems."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..kernels.segments import EntryIndex
from ..kernels.threads import Threads
from .problems import Problems, put_classes, take_classes


class StepSums(NamedTuple):
    """Per class."""

    slopes: np.ndarray  # of the objective along the step, at its start
    squared_lengths: np.ndarray  # the mean square by which the step moves the scores, if features are uncorrelated
    penalties: np.ndarray  # at its end


class Penalty(Protocol):
    """The sum over features j of ridge[j] / 2 * |coef[j]|_2^2 + lasso[j] * |coef[j]|_1, and sweeps that involve it."""

    ridge: np.ndarray
    lasso: np.ndarray
    mean_squares: np.ndarray  # of each feature

    @property
    def has_lasso(self) -> bool: ...

    @property
    def is_zero(self) -> bool: ...

    def value(self, coef: np.ndarray) -> np.ndarray:
        """Per class."""

    def centre(self, coef: np.ndarray, problems: Problems) -> np.ndarray:
        """Shift each softmax's classes alike to their least penalty. Returns each problem's saving."""

    def descent(self, coef: np.ndarray, gradient: np.ndarray, problems: Problems) -> np.ndarray:
        """The direction of steepest descent, given the loss's gradient."""

    def take_step(
        self, coef: np.ndarray, gradient: np.ndarray, direction: np.ndarray, step_sizes: np.ndarray
    ) -> StepSums:
        """Overwrite `direction` with coef + step_sizes * direction."""

    def arrival_slopes(self, old: np.ndarray, new: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Each class's slope along the step from `old` to `new`, at its end, where the loss has this gradient."""


class Preconditioner(Protocol):
    is_exact: bool  # whether `apply` solves the system outright

    def apply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        """Only the classes in the mask `wanted` need be right."""

    def improve_if_due(self, wanted: np.ndarray) -> bool:
        """Note that a product was made for these classes. Returns whether that led to a better preconditioner."""


class LinearOperator(Protocol):
    """A symmetric matrix that acts on flat vectors, in which class k has the entries `offsets[k]:offsets[k + 1]`."""

    problems: Problems
    offsets: np.ndarray
    threads: Threads

    def multiply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        """Only the classes in the mask `wanted` need be right."""


class NewtonSystem(LinearOperator, Protocol):
    """The loss's Hessian plus diag(ridge + damping[k] * mean_squares), over some of the coefficients."""

    features: np.ndarray  # of each entry
    dtype: np.dtype

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        """The entries of a matrix, as a vector."""

    def scatter(self, step: np.ndarray, descent: np.ndarray) -> None:
        """Overwrite `descent` with the whole Newton step, given its entries in this system."""

    def preconditioner(self, free: np.ndarray | None = None) -> Preconditioner:
        """It moves only the entries in the mask `free`, if one is given."""

    def descend_coordinates(
        self, start: np.ndarray, pull: np.ndarray, lasso: np.ndarray, precision: float
    ) -> np.ndarray:
        """Where coordinate descent leads from `start`, at which the quadratic's gradient is minus `pull`."""


class Hessian(Protocol):
    """The loss's curvature at one point. It only steers, so it need not be exact."""

    @property
    def problems(self) -> Problems: ...

    def system(self, penalty: Penalty, damping: np.ndarray, working_set: EntryIndex | None = None) -> NewtonSystem:
        """`damping` is per class. With a `working_set`, the system may leave out all other entries."""

    def subset(self, kept: np.ndarray) -> Self: ...

    def replaced(self, replaced: np.ndarray, new: Self) -> Self:
        """With the problems in the mask `replaced` taken from `new`, which has only those."""


@dataclass
class Point:
    """Coefficients, and the loss there."""

    coef: np.ndarray
    losses: np.ndarray  # per problem
    gradient: np.ndarray
    hessian: Hessian
    penalties: np.ndarray  # per problem

    @property
    def problems(self) -> Problems:
        return self.hessian.problems

    @property
    def values(self) -> np.ndarray:
        """Each problem's objective."""
        return self.losses + self.penalties

    def subset(self, kept: np.ndarray) -> Point:
        if kept.all():
            return self
        classes = self.problems.spread(kept)
        coef = take_classes(self.coef, classes)
        gradient = take_classes(self.gradient, classes)
        return Point(coef, self.losses[kept], gradient, self.hessian.subset(kept), self.penalties[kept])

    def replace(self, replaced: np.ndarray, new: Point) -> None:
        """Take the problems in the mask `replaced` from `new`, which has only those."""
        classes = self.problems.spread(replaced)
        self.coef = put_classes(self.coef, classes, new.coef)
        self.gradient = put_classes(self.gradient, classes, new.gradient)
        self.hessian = new.hessian if replaced.all() else self.hessian.replaced(replaced, new.hessian)
        self.losses[replaced] = new.losses
        self.penalties[replaced] = new.penalties


@dataclass(frozen=True)
class HessianRequest:
    """How an evaluation should make its Hessian."""

    sample_factors: np.ndarray  # per problem: by how much a subsampled Hessian should exceed its usual size
    curvature_floor: float  # from 0 to 1: how far the curvature of badly fitted rows should be overstated
    earlier: Hessian | None = None  # at a nearby point

    def subset(self, kept: np.ndarray) -> HessianRequest:
        if kept.all():
            return self
        earlier = self.earlier and self.earlier.subset(kept)
        return HessianRequest(self.sample_factors[kept], self.curvature_floor, earlier)


class Objective(Protocol):
    """Loss plus penalty, for each of some problems."""

    problems: Problems
    class_weights: np.ndarray  # the scale of each class's curvature at zero coefficients

    @property
    def penalty(self) -> Penalty: ...

    def evaluate(self, coef: np.ndarray, penalties: np.ndarray, request: HessianRequest) -> Point:
        """One pass over the rows, in the dtype of `coef`. The loss and its gradient are exact."""

    def duality_gaps(self, point: Point, targets: np.ndarray, request: HessianRequest) -> np.ndarray:
        """A bound on how far each problem's value is above its minimum. It need not be tighter than its target."""

    def subset(self, kept: np.ndarray) -> Self: ...

    def in_float64(self) -> Self:
        """The same objective, for coefficients in float64."""
