"""What the steps so far say about each problem: how far it is from its minimum, and how to go on.

These are kernels because as NumPy calls they held the GIL for longer than a small problem's pass takes.
Problem i owns the columns `bounds[i]:bounds[i + 1]`, and `step` is what `kernels.weights.take_step` returns.
"""

from typing import Any

import numpy as np

from ..kernels import jit
from ..kernels.jit import brief_kernel
from .contract import Status

TINY = 1e-300
MOST_REFUSALS = 15
UNFINISHED = -1

PROGRESS = np.dtype(
    [
        ("number", "i8"),
        ("status", "i8"),
        ("steps", "i8"),  # taken; a refused one does not count
        ("refusals", "i8"),  # in a row
        ("value", "f8"),
        ("gap", "f8"),  # the estimated relative distance from the minimum
        ("settled", "f8"),  # the value at which that was last within tolerance
        ("stretch", "f8"),  # the factor on the next Newton step
        ("decrement", "f8"),  # minus the slope along the last Newton step
        ("decrease", "f8"),  # what that step achieved
        ("ratio", "f8"),  # of the last two decrements
        ("memory", "f8"),  # the share of earlier curvature that is carried on
    ]
)


def at_start(values: np.ndarray, steps: int) -> np.ndarray:
    """A record for each problem."""
    progress = np.zeros(len(values), PROGRESS)
    progress["number"], progress["value"], progress["steps"] = np.arange(len(values)), values, steps
    progress["gap"] = progress["stretch"] = 1
    return progress


@jit.step
def _estimate_gap(p: Any, fall: float, damped: float) -> bool:
    """Take in the next step's slope and the part of it due to damping. Returns whether sampling noise holds us up.

    Half the decrement is the gap only under exact curvature. Otherwise the decrements fall geometrically,
    and the last step tells both their ratio and how much of one is realised.
    """
    decrement, known = abs(fall) / p.stretch + TINY, p.decrement > 0
    ratio, realised = (min(decrement / p.decrement, 0.98), p.decrease / p.decrement) if known else (0.3, 0.0)
    steps_left = 1 / (1 - max(ratio, 0.8 * p.ratio))
    # Damping hides the flattest directions first, so its share of the decrement counts several times over.
    seen = max(1 - damped / (p.stretch * p.stretch) / decrement, 0.02)
    if not p.refusals:
        p.gap = 2 * decrement * min(max(realised, 0.5), 1.0) * max(steps_left, 1 / seen**3.0) / (p.value + 1e-200)
    p.decrement, p.ratio = decrement, ratio * known
    return not p.refusals and p.ratio > 0.4 and realised < 0.45 and decrement < 0.01 * p.value


@brief_kernel
def judge(
    progress: np.ndarray,
    bounds: np.ndarray,
    step: np.ndarray,
    damping: np.ndarray,
    least_damping: np.ndarray,
    stop: tuple[float, float, int],
    penalised: bool,
) -> tuple[float, float, bool, bool]:
    """Set each problem's gap and status, given its next step.

    Returns the least and the largest gap, whether any problem is finished, and whether noise holds most of them up.
    """
    (tol, aim, max_iter), least, largest, finished, noisy = stop, np.inf, 0.0, False, 0
    for i in range(len(progress)):
        p, fall, moved, damped, floor = progress[i], 0.0, 0.0, 0.0, 0.0
        for c in range(bounds[i], bounds[i + 1]):
            fall, moved = fall - step[0, c], moved + step[1, c]
            damped, floor = damped + step[1, c] * damping[c], floor + step[1, c] * least_damping[c]
        noisy += _estimate_gap(p, fall, damped)
        if p.gap <= tol:
            p.settled = p.value
        if not (penalised or p.refusals) and moved > 1e-6 and p.decrement < 1e4 * floor:
            # The scores still move by a good step, along a direction that has no curvature left.
            p.status = Status.SEPARATED.value
        elif p.steps < max_iter and p.refusals <= MOST_REFUSALS:
            p.status = Status.CONVERGED.value if p.gap <= aim else UNFINISHED
        elif abs(p.settled - p.value) <= tol * p.value:
            # The hunt for the last digits can end on a wild estimate, which does not undo an earlier one.
            p.status = Status.CONVERGED.value
        else:
            p.status = Status.MAX_ITER.value if p.steps >= max_iter else Status.STALLED.value
        least, largest, finished = min(least, p.gap), max(largest, p.gap), finished or p.status != UNFINISHED
    return least, largest, finished, 2 * noisy > len(progress)


@jit.step
def _adapt_damping(damping: float, fall: float, rise: float, length: float, decay: float, noise: float) -> float:
    """Damp a column more if its slope had turned well upward by the end of the step, else by `decay` as much.

    With one damping for a whole softmax, heavy-tailed data needed half as many passes again.
    """
    if rise > 0.3 * fall + noise:
        return damping + min(rise / length, 10 * damping + fall / length)
    return damping * decay / (3 if rise < -0.3 * fall and decay < 1 else 1)


@brief_kernel
def take_in(
    progress: np.ndarray,
    bounds: np.ndarray,
    step: np.ndarray,
    arrival: tuple[np.ndarray, np.ndarray],
    damping: np.ndarray,
    least_damping: np.ndarray,
    rounding: float,
    precise: bool,
) -> tuple[bool, float]:
    """Accept or refuse each step by the columns' losses and slopes on `arrival`, and adapt their damping.

    Returns whether any was refused, and the longest memory.
    """
    (losses, rises), refused, longest = arrival, False, 0.0
    for i in range(len(progress)):
        p, value, fall, rise, moved = progress[i], 0.0, 0.0, 0.0, TINY
        for c in range(bounds[i], bounds[i + 1]):
            value, fall = value + losses[c] + step[2, c], fall - step[0, c]
            rise, moved = rise + rises[c], moved + step[1, c]
        p.decrease, slack = p.value - value, rounding * p.value
        accepted = p.decrease >= 1e-4 * max(fall, 0.0) - slack
        # A poor step ran into rows that had no curvature where it began. They are remembered for a while.
        p.memory = 0.5 if p.decrease < 0.2 * fall - slack else 0.95 * p.memory
        # Far from the minimum, Newton steps on an exponential tail fall short, and longer ones save a pass or three.
        p.stretch = 1.6 if accepted and fall > 0.2 * value and rise < (0 if p.stretch > 1 else -0.25 * fall) else 1.0
        if accepted:
            p.value, p.steps, p.refusals = value, p.steps + 1, 0
            # Lingering damping would spoil the quadratic convergence that full precision needs.
            decay = 0.3 * min(1.0, p.gap**0.5) if precise else 0.3
        else:
            p.refusals, refused, decay = p.refusals + 1, True, 2.0
        # A column that hardly moved has its slope turned by the others, and more damping would freeze it.
        width = bounds[i + 1] - bounds[i]
        noise = 0.5 * abs(fall) / width * (width - 1) / (width + 9)
        stuck = abs(fall) / moved if p.refusals > 2 else 0.0  # at least halves the next step
        for c in range(bounds[i], bounds[i + 1]):
            adapted = _adapt_damping(damping[c], abs(step[0, c]), rises[c], step[1, c] + TINY, decay, noise)
            damping[c] = (adapted if adapted > least_damping[c] else least_damping[c]) + stuck
        longest = max(longest, p.memory)
    return refused, longest
