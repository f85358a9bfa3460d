"""The Newton step under an L1 penalty: coordinate descent over the active set."""

import numpy as np

from ..kernels.coordinate import LASSO, PULL, SHIFT, STEP, WEIGHT, nonzero_entries
from .contract import ActiveSet, Curvature, Goal, Penalty

MOST_ROUNDS = 50


def lasso_step(
    curvature: Curvature,
    descent: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    penalty: Penalty,
    damping: np.ndarray,
    goal: Goal,
) -> None:
    """Overwrite `descent` with the step. A weight that the penalty holds at zero has no descent, and costs nothing."""
    if penalty.tangled is not None:  # one of these may be held at zero alone, yet move along with the others
        descent[penalty.tangled] = 1e-300
    features, offsets = nonzero_entries(descent)
    columns, problems = np.arange(len(damping)).repeat(np.diff(offsets)), goal.problems
    entries = np.zeros((len(features), 5), descent.dtype)
    entries[:, WEIGHT], entries[:, LASSO] = weights[features, columns], penalty.lasso[features]
    entries[:, PULL] = -gradient[features, columns] - penalty.ridge[features] * entries[:, WEIGHT]
    entries[:, SHIFT] = penalty.ridge[features] + damping[columns] * penalty.metric[features]
    # Without a ridge, a weight whose few rows the sample missed has no curvature. This keeps it near the others.
    reach = np.zeros(len(damping), descent.dtype)
    np.maximum.at(reach, columns, 2 * abs(entries[:, WEIGHT]))
    entries[:, SHIFT] += abs(descent[features, columns]) / (8 + reach[columns])

    tangled = None if penalty.tangled is None else penalty.tangled[features]
    sweep, gained = curvature.sweeper(ActiveSet(features, offsets, entries, tangled)), np.zeros(len(problems))
    negligible = (goal.negligible / problems.widths)[problems.of_column]
    for _ in range(MOST_ROUNDS if problems.coupled else 1):
        gain = problems.sum(sweep(goal.accuracy**2 / (2 if problems.coupled else 20), negligible))
        gained += gain
        if not goal.unmet(4 * gain, gained, gained).any():
            break
    descent[features, columns] = entries[:, STEP]
