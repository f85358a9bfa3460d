"""Each class's damping, in the manner of Levenberg and Marquardt.

A line search has one step size for all the classes of a softmax, of which only a few may overshoot. Damping those
alone took a fit of heavy-tailed rows from 26 passes to 17.
"""

import numpy as np

from .interfaces import StepSums
from .problems import Problems

# A class's slope at the end of a step, as a share of its fall at the start, that shows the step too long or too short.
MISSED_BY = 0.3
DECAY = 0.3  # of the damping, after a fair step
QUICK_DECAY = 0.1  # after one that fell short
MOST_RAISE = 10  # beyond the damping that would halve the step
NOISE_SHARE = 0.5  # of the mean slope: by about this much the other classes can turn a class's slope
HALF_NOISE_RIVALS = 10  # with this many others, by half as much


def adapt_damping(
    damping: np.ndarray, problems: Problems, step: StepSums, arrival_slopes: np.ndarray, haste: np.ndarray
) -> np.ndarray:
    """Raise it for the classes whose slope turned well upward within the step. It decays `haste` times faster."""
    falls = abs(step.slopes)
    # A class that hardly moved has its slope turned by the others, and more damping would freeze it.
    widths = problems.spread(problems.widths)
    noise = abs(problems.mean(step.slopes)) * NOISE_SHARE * (widths - 1) / (widths - 1 + HALF_NOISE_RIVALS)
    overshot = ~(arrival_slopes <= MISSED_BY * falls + noise)
    fell_short = arrival_slopes < -MISSED_BY * falls

    # The curvature that the step met but the Hessian lacked.
    missing = arrival_slopes / step.squared_lengths
    most = MOST_RAISE * damping + falls / step.squared_lengths
    raised = damping + np.nan_to_num(np.fmin(missing, most), posinf=0)
    lowered = damping * np.where(fell_short, QUICK_DECAY, DECAY) / problems.spread(haste)
    return np.where(overshot, raised, lowered)
