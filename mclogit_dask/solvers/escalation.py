"""How exact the next quadratic model should be.

There is one way out of trouble. While a problem makes poor progress, or its duality gap is far above the estimate,
its escalation rises. That buys a larger sample, a smaller forcing term, less damping, and at last float64.
"""

from dataclasses import dataclass

import numpy as np

from .interfaces import Hessian, HessianRequest
from .problems import PerProblem
from .stopping import Evidence, Stop

# Progress is slow if the estimated gap does not halve, once the estimate is small or the fit is no longer young.
SLOW_CONTRACTION = 0.5
SMALL_ESTIMATE = 5e-3
YOUNG_ITERATIONS = 10
SLOW_GROWTH = 1.5  # of the escalation, after a slow step
FAIR_LOOSENESS = 4  # a gap that is looser than this raises the escalation in proportion ...
MOST_GROWTH = 3  # ... up to this factor
TROUBLE = 4  # the escalation beyond which a problem is in trouble
FLOAT64_TROUBLE = 200  # and beyond which the fit moves to float64
MOST_ESCALATION = 1e12

LOOSEST_FORCING = 0.2
TIGHTEST_FORCING = 0.01  # a subsampled Hessian does not repay more exact solves
FORCING_SLOPE = 100  # times the root of the estimate, which gives the last digits of a small fit sooner
PRECISE_SAMPLE = 30  # times the usual one, near the end of a fit to full precision
FLOOR_SLOPE = 200  # times the estimate: the curvature floor fades as the fit nears its end
MOST_HASTE = 1e3

# Where the loss is nearly exponential, a Newton step moves the scores by only about 1. The next is longer if
# this share of the slope was left at its end, while the estimate is large or the problem is in trouble.
SHORTFALL = 0.25
LARGE_ESTIMATE = 0.1
LENGTHENING = 1.6


@dataclass
class Controls(PerProblem):
    """One value for each problem."""

    escalation: np.ndarray
    step_sizes: np.ndarray  # for the next first trial
    taken: np.ndarray  # the last step size
    fell_short: np.ndarray  # whether the objective was still falling at the end of that trial

    @staticmethod
    def first(n_problems: int) -> Controls:
        return Controls(
            escalation=np.ones(n_problems),
            step_sizes=np.ones(n_problems),
            taken=np.ones(n_problems),
            fell_short=np.zeros(n_problems, bool),
        )

    def escalate(self, evidence: Evidence) -> None:
        """Raise the escalation of the problems whose progress is slow, or whose duality gap was loose."""
        should_be_fast = (evidence.estimates < SMALL_ESTIMATE) | (evidence.iterations >= YOUNG_ITERATIONS)
        is_fast = (evidence.contractions > 0) & (evidence.contractions < SLOW_CONTRACTION)
        is_slow = should_be_fast & ~is_fast
        by_looseness = np.clip(evidence.latest_looseness() / FAIR_LOOSENESS, 1, MOST_GROWTH)
        growth = np.maximum(np.where(is_slow, SLOW_GROWTH, 1), by_looseness)
        self.escalation = np.minimum(self.escalation * growth, MOST_ESCALATION)

    def request(self, evidence: Evidence, stop: Stop, earlier: Hessian | None) -> HessianRequest:
        factors = self.escalation
        if stop.precise:
            factors = np.maximum(factors, PRECISE_SAMPLE * (evidence.estimates < SMALL_ESTIMATE))
        return HessianRequest(factors, min(1.0, FLOOR_SLOPE * evidence.estimates.max()), earlier)

    def forcing(self, evidence: Evidence) -> np.ndarray:
        forcing = np.minimum(FORCING_SLOPE * np.sqrt(evidence.estimates), LOOSEST_FORCING / np.sqrt(self.escalation))
        return np.maximum(forcing, TIGHTEST_FORCING)

    def haste(self, evidence: Evidence, stop: Stop) -> np.ndarray:
        """By how much faster than usual the damping should decay."""
        haste = np.minimum(self.escalation, MOST_HASTE)
        if stop.precise:  # which makes the convergence quadratic
            return np.maximum(haste, 1 / np.sqrt(np.maximum(evidence.estimates, stop.aim)))
        return haste

    def needs_float64(self) -> bool:
        return self.escalation.max() > FLOAT64_TROUBLE

    def record_step(
        self, fractions: np.ndarray, slope_ratios: np.ndarray, evidence: Evidence, may_lengthen: bool
    ) -> None:
        """`slope_ratios` are those at the end of the first trial, as shares of those at its start."""
        self.taken = self.step_sizes * fractions
        self.fell_short = slope_ratios > np.where(self.step_sizes > 1, 0, SHORTFALL)
        in_trouble = self.escalation > TROUBLE
        is_far = evidence.estimates * self.step_sizes > LARGE_ESTIMATE
        longer = np.where(in_trouble, self.step_sizes, 1) * LENGTHENING
        self.step_sizes = np.where(self.fell_short & (is_far | in_trouble) & may_lengthen, longer, 1.0)
