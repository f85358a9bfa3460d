"""Preconditioned conjugate gradients, on many problems in lockstep."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..kernels.arrays import aligned_zeros
from ..kernels.segments import advance, dots, scale_and_add
from ..kernels.threads import Threads
from .contract import Goal

MOST_PRODUCTS = 250


class System(Protocol):
    """The damped Hessian at one point, acting on flat vectors in which each column is one segment."""

    offsets: np.ndarray  # column c owns offsets[c]:offsets[c + 1]
    descent: np.ndarray  # minus the gradient
    patience: float  # products left until `sharpen` is worth its cost
    inverted: bool  # whether `precondition` solves the system outright
    threads: Threads

    def product(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        """Only the columns in the mask `wanted`, which shrinks from call to call, need be right."""

    def precondition(self, vector: np.ndarray, out: np.ndarray) -> None: ...

    def sharpen(self) -> None:
        """Pay for a better preconditioner."""


def conjugate_gradients(system: System, goal: Goal) -> np.ndarray:
    if system.patience <= 0:
        system.sharpen()
    # In one allocation and reused, since fresh memory costs as much as several sweeps over it.
    solution, residual, direction, image = aligned_zeros((4, len(system.descent)), system.descent.dtype)
    system.precondition(system.descent, direction)
    if system.inverted:
        return direction
    problems, offsets, sums = goal.problems, system.offsets, np.empty(len(system.offsets) - 1)

    def sweep(kernel: Callable[..., None], by_column: np.ndarray, *vectors: np.ndarray) -> None:
        system.threads.split(
            lambda some: kernel(offsets[some.start :], by_column[some], *vectors), len(sums), len(direction) / 2
        )

    def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        sweep(dots, sums, a, b)
        return problems.sum(sums)

    residual[:] = system.descent
    first = size = inner(residual, direction)
    going, decrement = size > 0, np.zeros(len(size))
    for _ in range(MOST_PRODUCTS):
        if system.patience <= 0:
            return conjugate_gradients(system, goal)
        system.product(direction, going[problems.of_column], image)
        curvature = inner(direction, image)
        going &= curvature > 0
        length = _ratio(size, curvature, going)
        decrement += length * size
        sweep(advance, length[problems.of_column], solution, direction, residual, image)
        system.precondition(residual, preconditioned := image)
        previous, size = size, inner(residual, preconditioned)
        going &= goal.unmet(size, first, decrement)
        if not going.any():
            break
        sweep(scale_and_add, _ratio(size, previous, going)[problems.of_column], direction, preconditioned)
    return solution


def _ratio(a: np.ndarray, b: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros(len(a)), where=wanted)
