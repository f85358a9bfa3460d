"""What the steps so far say about each problem: how far it is from its minimum, and how to go on."""

from dataclasses import dataclass, fields

import numpy as np

from .contract import Status, Stop

TINY = 1e-300
MOST_REFUSALS = 15


@dataclass
class Progress:
    """One entry per unfinished problem."""

    number: np.ndarray
    value: np.ndarray
    steps: np.ndarray  # taken; a refused one does not count
    gap: np.ndarray  # the estimated relative distance from the minimum
    stretch: np.ndarray  # the factor on the next Newton step
    decrement: np.ndarray  # minus the slope along the last Newton step
    decrease: np.ndarray  # what that step achieved
    ratio: np.ndarray  # of the last two decrements
    refusals: np.ndarray  # in a row
    memory: np.ndarray  # the share of earlier curvature that is carried on
    settled: np.ndarray  # the value at which the gap was last within tolerance

    @staticmethod
    def at_start(value: np.ndarray, steps: int) -> "Progress":
        n = len(value)
        return Progress(np.arange(n), value, np.full(n, steps), *np.ones((2, n)), *np.zeros((6, n)))

    def __getitem__(self, kept: np.ndarray) -> "Progress":
        return Progress(*(getattr(self, field.name)[kept] for field in fields(self)))

    def estimate_gap(self, fall: np.ndarray, damped: np.ndarray) -> bool:
        """Take in the next step's slope and the part of it due to damping. Returns whether sampling noise holds us up.

        Half the decrement is the gap only under exact curvature. Otherwise the decrements fall geometrically,
        and the last step tells both their ratio and how much of one is realised.
        """
        decrement, known = abs(fall) / self.stretch + TINY, self.decrement > 0
        ratio = np.where(known, decrement / np.maximum(self.decrement, decrement / 0.98), 0.3)
        realised = self.decrease / np.where(known, self.decrement, np.inf)
        steps_left = 1 / (1 - np.maximum(ratio, 0.8 * self.ratio))
        # Damping hides the flattest directions first, so its share of the decrement counts several times over.
        hidden = np.maximum(1 - damped / self.stretch**2 / decrement, 0.02) ** -3
        gap = 2 * decrement * realised.clip(0.5, 1) * np.maximum(steps_left, hidden) / (self.value + 1e-200)
        fresh = self.refusals == 0
        self.gap = np.where(fresh, gap, self.gap)
        self.decrement, self.ratio = decrement, ratio * known
        noisy = fresh & (self.ratio > 0.4) & (realised < 0.45) & (decrement < 0.01 * self.value)
        return bool(2 * np.count_nonzero(noisy) > len(noisy))

    def statuses(self, stop: Stop) -> np.ndarray:
        """A `Status` for each problem that is finished, and -1 for the others."""
        statuses = np.where(self.refusals > MOST_REFUSALS, Status.STALLED.value, -1)
        statuses[self.steps >= stop.max_iter] = Status.MAX_ITER
        # The hunt for the last digits can end on a wild estimate, which does not undo an earlier one.
        self.settled = np.where(self.gap <= stop.tol, self.value, self.settled)
        within = abs(self.settled - self.value) <= stop.tol * self.value
        statuses[np.where(statuses < 0, self.gap <= stop.aim, within)] = Status.CONVERGED
        return statuses

    def take_in(self, value: np.ndarray, fall: np.ndarray, rise: np.ndarray, rounding: float) -> np.ndarray:
        """Judge a step by the value that it reached and its slopes at both ends. Returns where it is accepted."""
        self.decrease, slack = self.value - value, rounding * self.value
        accepted = self.decrease >= 1e-4 * np.maximum(fall, 0) - slack
        # A poor step ran into rows that had no curvature where it began. They are remembered for a while.
        self.memory = np.where(self.decrease < 0.2 * fall - slack, 0.5, 0.95 * self.memory)
        # Far from the minimum, Newton steps on an exponential tail fall short, and longer ones save a pass or three.
        short = accepted & (fall > 0.2 * value) & (rise < np.where(self.stretch > 1, 0, -0.25 * fall))
        self.stretch = np.where(short, 1.6, 1.0)
        self.value = np.where(accepted, value, self.value)
        self.steps += accepted
        self.refusals = np.where(accepted, 0, self.refusals + 1)
        return accepted


def adapt_damping(
    damping: np.ndarray, fall: np.ndarray, rise: np.ndarray, length: np.ndarray, decay: np.ndarray
) -> np.ndarray:
    """Damp a column more if its slope had turned well upward by the end of the step, else by `decay` as much.

    With one damping for a whole softmax, heavy-tailed data needed half as many passes again.
    """
    length, fall = length + TINY, abs(fall)
    more = damping + np.minimum(rise / length, 10 * damping + fall / length)
    less = damping * decay * np.where((rise < -0.3 * fall) & (decay < 1), 1 / 3, 1)
    return np.where(rise > 0.3 * fall, more, less)
