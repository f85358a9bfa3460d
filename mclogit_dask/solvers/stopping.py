"""When a problem is finished. It has converged only if its duality gap says so.

Half the Newton decrement estimates the distance from the minimum. It can be wrong by any factor, so it decides only
when a duality gap is worth computing.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .interfaces import Objective, Point, StepSums
from .problems import PerProblem

FULL_PRECISION = 1e-18  # an estimated gap at which the coefficients have about nine digits
FIRST_LOOSENESS = 2.0  # the usual ratio of a duality gap to the estimate
MOST_LOOSENESS = 100.0  # a looser gap shows a poor Hessian, and a smaller estimate will not mend that
MOST_IDLE = 10  # steps in a row that lower neither the objective nor the gap
BLOCKED_IDLE = 0.2  # what a step counts for among those if the line search cut it short
GAP_PROGRESS = 0.9  # a gap counts as lower under this share of the last
FASTEST_CONTRACTION = 0.03  # of the estimate in one step, that a forecast counts on
# Of the problems. Letting fewer leave costs more in copies than it saves in passes.
LEAST_DUE_SHARE = 0.4

# A problem is separated if its steps still move the scores, but the loss has neither curvature nor fall left for them.
LEAST_SQUARED_MOVE = 1e-6
LOST_CURVATURE = 1e-9  # as a share of that at zero coefficients
LOST_FALL = 1e-10  # as a share of the weight of the rows


class Status(IntEnum):
    CONVERGED = 0
    MAX_ITER = 1
    STALLED = 2  # neither the objective nor its bound can be lowered further
    SEPARATED = 3  # no minimum exists: the loss keeps falling as the coefficients grow


@dataclass(frozen=True)
class Stop:
    tol: float  # on the gap, relative to the minimum
    max_iter: int
    precise: bool = False  # whether to go on until rounding ends all progress

    @property
    def aim(self) -> float:
        return FULL_PRECISION if self.precise else self.tol

    def targets(self, values: np.ndarray) -> np.ndarray:
        """The absolute gaps that meet `tol` at these objectives."""
        return values * (self.tol / (1 + self.tol))


def relative_gaps(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Absolute gaps as shares of the least that the minimum can be. No objective is negative."""
    gaps = abs(gaps)  # one that is negative shows how large rounding is
    lower_bounds = values - gaps
    relative = np.divide(gaps, lower_bounds, out=np.full(len(gaps), np.inf), where=lower_bounds > 0)
    return np.where((values == 0) | (relative <= FULL_PRECISION), 0, relative)


@dataclass
class Evidence(PerProblem):
    """What is known of each problem's distance from its minimum. Estimates and gaps are relative."""

    iterations: np.ndarray
    estimates: np.ndarray  # by the latest quadratic model
    contractions: np.ndarray  # the ratio of that estimate to the one before
    earlier_contractions: np.ndarray
    forecasts: np.ndarray  # of the next estimate
    gaps: np.ndarray  # when last computed
    has_gap: np.ndarray  # whether that was at the present coefficients
    looseness: np.ndarray  # by how much the last gap exceeded its estimate
    idle: np.ndarray  # steps since the objective or the gap last fell
    at_rest: np.ndarray  # whether the last step left the objective as it was, but for rounding
    separated: np.ndarray

    @staticmethod
    def none(n_problems: int, iterations: int) -> Evidence:
        return Evidence(
            iterations=np.full(n_problems, iterations),
            estimates=np.ones(n_problems),
            contractions=np.ones(n_problems),
            earlier_contractions=np.ones(n_problems),
            forecasts=np.full(n_problems, np.inf),
            gaps=np.full(n_problems, np.inf),
            has_gap=np.zeros(n_problems, bool),
            looseness=np.full(n_problems, FIRST_LOOSENESS),
            idle=np.zeros(n_problems),
            at_rest=np.zeros(n_problems, bool),
            separated=np.zeros(n_problems, bool),
        )

    def record_estimates(self, estimates: np.ndarray) -> None:
        self.earlier_contractions = self.contractions
        # The first estimate has none before it.
        self.contractions = np.where(self.estimates < 1, estimates / self.estimates, 0)
        self.estimates = estimates

    def record_separation(self, objective: Objective, point: Point, step: StepSums, fell_short: np.ndarray) -> None:
        """For an objective without a penalty. Its loss has vanished, or its steps go on with nothing left to gain."""
        problems = point.problems
        falls = -problems.sum(step.slopes)
        negligible = LOST_FALL * problems.sum(objective.class_weights)
        moving = problems.sum(step.squared_lengths) > LEAST_SQUARED_MOVE
        flat = falls < LOST_CURVATURE * problems.sum(step.squared_lengths * objective.class_weights)
        self.separated = (point.values < negligible) | (moving & flat & (falls < negligible) & fell_short)
        self.gaps[self.separated] = np.inf

    def gap_is_due(self, estimates: np.ndarray, stop: Stop) -> np.ndarray:
        """Whether the gap may now meet `tol`, or the problem has to end as it is."""
        may_be_met = (estimates * self.looseness <= stop.aim) | (self.at_rest & (estimates <= stop.tol))
        may_be_met &= ~self.has_gap
        if may_be_met.mean() < LEAST_DUE_SHARE:
            may_be_met[:] = False
        return (may_be_met | self._has_to_end(stop)) & ~self.separated

    def record_gaps(self, due: np.ndarray, gaps: np.ndarray) -> None:
        self.idle[due] *= gaps >= GAP_PROGRESS * self.gaps[due]
        self.gaps[due] = gaps
        self.has_gap |= due

    def latest_looseness(self) -> np.ndarray:
        """That of a gap at the present coefficients, and otherwise zero."""
        ratios = np.fmin(np.fmax(self.gaps / self.estimates, FIRST_LOOSENESS), MOST_LOOSENESS)
        return np.where(self.has_gap, ratios, 0)

    def record_step(self, fell: np.ndarray, fractions: np.ndarray) -> None:
        """`fractions` are the shares of the proposed steps that the line search took."""
        self.iterations += 1
        self.looseness = np.where(self.has_gap, self.latest_looseness(), self.looseness)
        self.has_gap[:] = False
        self.at_rest = ~fell
        # A step that a row blocked may gain nothing, and yet show the next Hessian that row.
        was_blocked = (fractions > 0) & (fractions < 1)
        self.idle = np.where(fell, 0, self.idle + np.where(was_blocked, BLOCKED_IDLE, 1))
        slower = np.maximum(self.contractions, self.earlier_contractions)  # one sharp fall may be the sample's luck
        is_steady = (fractions == 1) & (self.contractions > 0)
        self.forecasts = np.where(is_steady, self.estimates * slower.clip(FASTEST_CONTRACTION, 1), np.inf)

    def verdicts(self, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        """Which problems are finished, and with what status."""
        converged = self.has_gap & (self.gaps <= stop.tol)
        cases = [self.separated, converged, self.iterations >= stop.max_iter]
        statuses = np.select(cases, [Status.SEPARATED, Status.CONVERGED, Status.MAX_ITER], Status.STALLED)
        return self.separated | converged | self._has_to_end(stop), statuses

    def _has_to_end(self, stop: Stop) -> np.ndarray:
        return (self.iterations >= stop.max_iter) | (self.idle >= MOST_IDLE)
