"""Preconditioned conjugate gradients, on many problems in lockstep."""

from typing import Protocol

import numpy as np

from ..kernels.segments import add_multiples, dots, scale_and_add
from .contract import Goal

MOST_PRODUCTS = 250


class System(Protocol):
    """The damped Hessian at one point, acting on flat vectors in which each column is one segment."""

    offsets: np.ndarray  # column c owns offsets[c]:offsets[c + 1]
    descent: np.ndarray  # minus the gradient
    patience: float  # products left until `sharpen` is worth its cost
    inverted: bool  # whether `precondition` solves the system outright

    def product(self, vector: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Only the columns in the mask `wanted`, which shrinks from call to call, need be right."""

    def precondition(self, vector: np.ndarray) -> np.ndarray: ...

    def sharpen(self) -> None:
        """Pay for a better preconditioner."""


def conjugate_gradients(system: System, goal: Goal) -> np.ndarray:
    if system.patience <= 0:
        system.sharpen()
    direction = system.precondition(system.descent)
    if system.inverted:
        return direction
    problems, offsets = goal.problems, system.offsets
    solution, residual = np.zeros_like(direction), system.descent.copy()
    first = size = problems.sum(dots(residual, direction, offsets))
    going, decrement = size > 0, np.zeros(len(size))
    for _ in range(MOST_PRODUCTS):
        if system.patience <= 0:
            return conjugate_gradients(system, goal)
        image = system.product(direction, going[problems.of_column])
        curvature = problems.sum(dots(direction, image, offsets))
        going &= curvature > 0
        length = _ratio(size, curvature, going)
        decrement += length * size
        add_multiples(solution, length[problems.of_column], direction, offsets)
        add_multiples(residual, -length[problems.of_column], image, offsets)
        preconditioned = system.precondition(residual)
        previous, size = size, problems.sum(dots(residual, preconditioned, offsets))
        going &= goal.unmet(size, first, decrement)
        if not going.any():
            break
        scale_and_add(direction, _ratio(size, previous, going)[problems.of_column], preconditioned, offsets)
    return solution


def _ratio(a: np.ndarray, b: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros(len(a)), where=wanted)
