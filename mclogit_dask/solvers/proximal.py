"""Minimising a quadratic plus an L1 penalty, for the direction of a proximal Newton method.

Coordinate descent finds out which coefficients are zero, but crawls where features are collinear. So it takes turns
with conjugate gradients on the face where the others keep their signs, as in Moré and Toraldo, "On the solution of
large quadratic programming problems with bound constraints" (1991).
"""

from dataclasses import replace

import numpy as np

from .conjugate_gradients import Tolerance, conjugate_gradients
from .interfaces import NewtonSystem, Penalty

MOST_ROUNDS = 4  # of coordinate descent and a face; the next Newton step goes on from wherever they end
MOST_FACES = 12  # in a round, each without the coefficients that crossed zero in the one before
LASSO_FORCING = 1e-3  # the tightest forcing term overall
FACE_FORCING = 1e-2  # the tightest on a face, which may be the wrong one
BISECTIONS = 40  # of a step size, which place a kink to twelve digits
# A whole step leaves its zeros exact, so it is taken if it gains this share of what the best one would.
WHOLE_STEP_SHARE = 0.8


def minimise_lasso_model(
    system: NewtonSystem, coef: np.ndarray, gradient: np.ndarray, penalty: Penalty, tolerance: Tolerance
) -> np.ndarray:
    """The step, given the system's entries of the coefficients and of the loss's gradient."""
    model = _Model(system, coef, gradient, penalty)
    gained = np.zeros(len(system.problems))
    going = np.ones(len(gained), bool)
    precision = np.maximum(tolerance.forcing, LASSO_FORCING) ** 2
    on_faces = replace(tolerance, forcing=np.maximum(tolerance.forcing, FACE_FORCING))
    left_on_face = np.zeros(len(gained))
    for _ in range(MOST_ROUNDS):
        # A finished problem gets the pull that its lasso just balances, so that it stays where it is.
        pull = np.where(model.of_problems(going), model.pull, model.lasso * np.sign(model.position))
        target = system.descend_coordinates(model.position, pull, model.lasso, precision.min())
        gain = model.move_along(target - model.position)
        gained += gain
        going &= (gain + left_on_face > precision * gained) & (2 * gained <= tolerance.most_decrement)
        if not going.any():
            break
        gain = _minimise_on_faces(model, going, on_faces)
        gained += gain
        left_on_face = gain * on_faces.forcing**2
    return np.where(model.position == 0, -coef, model.step).astype(system.dtype)


class _Model:
    """The quadratic plus the penalty, at a position that only ever moves downhill. Vectors are float64."""

    def __init__(self, system: NewtonSystem, coef: np.ndarray, gradient: np.ndarray, penalty: Penalty) -> None:
        self.system = system
        self.position = coef.astype(float)
        self.step = np.zeros(len(coef))  # kept apart, since a large position rounds small moves away
        self.lasso = penalty.lasso.take(system.features).astype(float)
        self.pull = -(gradient + penalty.ridge.take(system.features) * self.position)  # minus the quadratic's gradient
        self._starts = system.offsets[system.problems.bounds]

    def of_problems(self, per_problem: np.ndarray) -> np.ndarray:
        """From values per problem to values per entry."""
        return per_problem.repeat(np.diff(self._starts))

    def by_problem(self, per_entry: np.ndarray) -> np.ndarray:
        return self.system.problems.over_shards(np.add.reduceat(per_entry, self._starts[:-1]))

    def image(self, move: np.ndarray) -> np.ndarray:
        """The Hessian times a move."""
        moving = self.by_problem(abs(move)) > 0
        image = np.zeros(len(move), self.system.dtype)
        if moving.any():
            self.system.multiply(move.astype(image.dtype), self.system.problems.spread(moving), image)
        return image

    def move_along(self, move: np.ndarray) -> np.ndarray:
        """Go to the lowest point of this move. Returns by how much each problem's model falls."""
        image = self.image(move)
        curvature = self.by_problem(move * image)
        # The slope at the start. It rises with the curvature, and jumps wherever an entry crosses zero.
        signs = np.where(self.position != 0, np.sign(self.position), np.sign(move))
        slope = self.by_problem((self.lasso * signs - self.pull) * move)
        owners, kinks, jumps = self._crossings(move)

        def gain_at(sizes: np.ndarray) -> np.ndarray:
            past_kinks = np.bincount(owners, jumps * np.maximum(sizes[owners] - kinks, 0), len(sizes))
            return -(sizes * slope + sizes**2 * curvature / 2 + past_kinks)

        sizes = np.clip(np.nan_to_num(-slope / curvature), 0, 1)
        if len(kinks):  # the kinks can only shorten the step: bisect for where the slope turns upward
            low = np.zeros(len(sizes))
            for _ in range(BISECTIONS):
                middle = (low + sizes) / 2
                jumped = np.bincount(owners, jumps * (kinks < middle[owners]), len(low))
                rising = slope + middle * curvature + jumped > 0
                low = np.where(rising, low, middle)
                sizes = np.where(rising, middle, sizes)
        sizes[gain_at(np.ones(len(sizes))) > WHOLE_STEP_SHARE * gain_at(sizes)] = 1
        gains = gain_at(sizes)
        downhill = self.of_problems(gains > 0)
        move = np.where(downhill, self.of_problems(sizes) * move, 0)
        self.position += move
        self.step += move
        self.pull -= np.where(downhill, self.of_problems(sizes) * image, 0)
        return np.where(gains > 0, gains, 0)

    def _crossings(self, move: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry that the move takes across zero: its problem, the step size there, and the slope's jump."""
        crossing = np.flatnonzero((self.position + move) * self.position < 0)
        owners = self._starts.searchsorted(crossing, "right") - 1
        kinks = -self.position[crossing] / move[crossing]
        jumps = 2 * self.lasso[crossing] * abs(move[crossing])
        owners, kinks, jumps = self.system.problems.of_all_shards(np.stack([owners, kinks, jumps]))
        return owners.astype(int), kinks, jumps


def _minimise_on_faces(model: _Model, going: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """Newton steps for the entries that are not zero, with their signs fixed. Returns each problem's gain."""
    system = model.system
    signs = np.sign(model.position)
    free = (signs != 0) | (model.lasso == 0)
    target = np.zeros(len(signs))  # as a move from the position, which may go only part of the way
    gains = np.zeros(len(going))
    for _ in range(MOST_FACES):
        descent = model.pull - model.image(target) - model.lasso * signs
        descent = np.where(free & model.of_problems(going), descent, 0).astype(system.dtype)
        target += conjugate_gradients(system, system.preconditioner(free), descent, tolerance)
        crossed = (model.position + target) * signs * model.lasso < 0
        step_before = model.step.copy()
        gains += model.move_along(target)
        going = model.by_problem(crossed) > 0
        if not going.any():
            break
        free &= ~crossed
        target = np.where(free, target - (model.step - step_before), -model.position)
    return gains
