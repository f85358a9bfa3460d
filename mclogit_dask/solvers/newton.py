"""Newton's method with a line search, on many problems in lockstep.

Each problem minimises F(W) = loss(W) + penalty(W) over its classes of the (features, classes) matrix W.
An iteration

1. solves a quadratic model for a direction (`direction`). Its gradient is exact, but its Hessian may be subsampled;
2. asks for a duality gap if the model promises little more, and ends if that meets `tol` (`stopping`);
3. searches along the direction (`line_search`), which mostly takes one evaluation;
4. adapts the damping (`damping`) and, if progress is poor, makes the next model more exact (`escalation`).

A finished problem leaves, so the others pay nothing for it.

See Byrd, Chin, Neveitt and Nocedal, "On the use of stochastic Hessian information in optimization methods for machine
learning" (2011), and for the L1 penalty Lee, Sun and Saunders, "Proximal Newton-type methods for minimizing composite
functions" (2014).
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .conjugate_gradients import Tolerance
from .damping import adapt_damping
from .direction import newton_direction
from .escalation import Controls
from .interfaces import Hessian, HessianRequest, Objective, Point
from .line_search import Proposal, line_search, rounding_of
from .problems import put_classes, take_classes
from .stopping import Evidence, Status, Stop, relative_gaps

logger = logging.getLogger(__name__)


@dataclass
class Start:
    coef: np.ndarray
    damping: np.ndarray  # per class
    iteration: int = 0
    cold: bool = False  # whether only the intercepts are set
    ceiling: np.ndarray | float = np.inf  # a problem that starts above this does better to start from zero


@dataclass
class Solution:
    """The coefficients, and one value per problem in the other arrays."""

    coef: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray  # relative duality gaps
    iterations: np.ndarray
    statuses: np.ndarray

    @staticmethod
    def blank(coef: np.ndarray, n_problems: int) -> Solution:
        objectives, gaps = np.full((2, n_problems), np.inf)
        return Solution(coef, objectives, gaps, np.zeros(n_problems, int), np.full(n_problems, Status.STALLED))

    def put(self, problems: np.ndarray, classes: np.ndarray, new: Solution) -> None:
        """Take the problems in the first mask, which have the classes in the second, from `new`."""
        self.coef = put_classes(self.coef, classes, new.coef)
        self.objectives[problems] = new.objectives
        self.gaps[problems] = new.gaps
        self.iterations[problems] = new.iterations
        self.statuses[problems] = new.statuses


# For a single problem. Called with where it stands (which it must not keep), its objective, and its gap or an estimate.
Watcher = Callable[[Start, float, float], None]


def minimise(objective: Objective, start: Start, stop: Stop, watch: Watcher | None = None) -> Solution:
    """Minimise each problem. `start.coef` is overwritten."""
    # Overflow and 0 / 0 mean a step that is far too long or has no length, and the line search copes with both.
    with np.errstate(all="ignore"):
        newton = _Newton(objective, start, stop, watch)
        while True:
            # A gap costs about as much as a direction, so where it is expected to end the fit it comes first.
            if newton.retire_finished(newton.evidence.forecasts):
                return newton.solution
            newton.propose_step()
            if newton.retire_finished(newton.evidence.estimates):
                return newton.solution
            newton.take_step()


class _Newton:
    """The solution so far, and the state of the problems that are not finished."""

    def __init__(self, objective: Objective, start: Start, stop: Stop, watch: Watcher | None) -> None:
        problems = objective.problems
        self.all_problems = problems
        self.solution = Solution.blank(start.coef, len(problems))
        self.unfinished = np.ones(len(problems), bool)
        self.stop = stop
        self.watch = watch

        self.objective = objective
        self.damping = start.damping.astype(float)
        self.evidence = Evidence.none(len(problems), start.iteration)
        self.controls = Controls.first(len(problems))
        self.proposal: Proposal | None = None
        self.point = self._evaluate(start.coef, start.cold)
        astray = ~(self.point.values <= start.ceiling)
        if astray.any():  # as after a change of units
            classes = problems.spread(astray)
            start.coef[:, classes] = 0
            self.damping[classes] = objective.class_weights[classes]
            self.point = self._evaluate(start.coef)
        if not start.cold:  # zeros are centred, and cost no memory until they are written
            self._centre()

    def propose_step(self) -> None:
        """Solve the quadratic model for a first trial, and estimate the gap as half the Newton decrement."""
        point = self.point
        problems = point.problems
        penalty = self.objective.penalty
        tolerance = Tolerance(self.controls.forcing(self.evidence))
        coef = newton_direction(point.coef, point.gradient, point.hessian, penalty, self.damping, tolerance)
        step_sizes = problems.spread(self.controls.step_sizes).astype(coef.dtype)
        self.proposal = Proposal(coef, penalty.take_step(point.coef, point.gradient, coef, step_sizes))
        decrements = abs(problems.sum(self.proposal.step.slopes)) / self.controls.step_sizes
        self.evidence.record_estimates(np.where(point.values > 0, np.fmin(decrements / 2 / point.values, 1), 0))
        if penalty.is_zero:
            self.evidence.record_separation(self.objective, point, self.proposal.step, self.controls.fell_short)

    def retire_finished(self, estimates: np.ndarray) -> bool:
        """Compute the gaps that these estimates make due, and let finished problems go. Returns whether all have."""
        evidence = self.evidence
        due = evidence.gap_is_due(estimates, self.stop)
        if due.any():
            point = self.point.subset(due)
            request = self._request().subset(due)
            gaps = self.objective.subset(due).duality_gaps(point, self.stop.targets(point.values), request)
            evidence.record_gaps(due, relative_gaps(point.values, gaps))
        finished, statuses = evidence.verdicts(self.stop)
        if self.proposal or finished.all():
            self._report()
        if finished.any():
            coef = take_classes(self.point.coef, self.point.problems.spread(finished))
            theirs = evidence.subset(finished)
            ends = Solution(coef, self.point.values[finished], theirs.gaps, theirs.iterations, statuses[finished])
            leaving = self.unfinished.copy()
            leaving[self.unfinished] = finished
            self.solution.put(leaving, self.all_problems.spread(leaving), ends)
            self.unfinished &= ~leaving
            if finished.all():
                return True
            self._keep(~finished)
        return False

    def take_step(self) -> None:
        """Search along the proposed step, and adapt the damping and the controls to how that went."""
        assert self.proposal
        start = self.point
        problems = start.problems
        step = self.proposal.step
        self.controls.escalate(self.evidence)
        search = line_search(self.objective, start, self.proposal, self._request(start.hessian))
        self.point = search.point
        self.proposal = None

        haste = self.controls.haste(self.evidence, self.stop)
        self.damping = adapt_damping(self.damping, problems, step, search.arrival_slopes, haste)
        slope_ratios = problems.sum(search.arrival_slopes) / problems.sum(step.slopes)
        may_lengthen = not self.objective.penalty.has_lasso  # which would leave no zero exact
        self.controls.record_step(search.fractions, slope_ratios, self.evidence, may_lengthen)
        self.evidence.record_step(self.point.values < start.values - rounding_of(start), search.fractions)
        if start.coef.dtype != np.float64 and self.controls.needs_float64():
            self.objective = self.objective.in_float64()
            self.point = self._evaluate(self.point.coef.astype(np.float64))
        self._centre()

    def _request(self, earlier: Hessian | None = None) -> HessianRequest:
        return self.controls.request(self.evidence, self.stop, earlier)

    def _evaluate(self, coef: np.ndarray, cold: bool = False) -> Point:
        problems = self.objective.problems
        penalties = np.zeros(len(problems)) if cold else problems.sum(self.objective.penalty.value(coef))
        return self.objective.evaluate(coef, penalties, self._request())

    def _centre(self) -> None:
        """Shift each softmax's classes alike, which leaves its loss as it is, to their least penalty.

        This is kept out of the step, where it would make a class that stood still seem to have overshot.
        """
        self.point.penalties -= self.objective.penalty.centre(self.point.coef, self.point.problems)

    def _keep(self, kept: np.ndarray) -> None:
        classes = self.objective.problems.spread(kept)
        self.objective = self.objective.subset(kept)
        self.point = self.point.subset(kept)
        self.evidence = self.evidence.subset(kept)
        self.controls = self.controls.subset(kept)
        self.damping = self.damping[classes]
        self.proposal = self.proposal and self.proposal.subset(classes)

    def _report(self) -> None:
        evidence = self.evidence
        iteration = int(evidence.iterations[0])
        if self.all_problems.speaks and logger.isEnabledFor(logging.DEBUG):
            logger.debug(
                f"iteration {iteration}, {len(evidence.gaps)} problems: objective {self.point.values.sum():.10g}, "
                f"estimated gap {evidence.estimates.max():.1e}, last duality gap {evidence.gaps.max():.1e}, "
                f"last step size {self.controls.taken.min():.2g}, damping {self.damping.max():.1e}, "
                f"escalation {self.controls.escalation.max():.3g}, {self.point.coef.dtype}"
            )
        if self.watch:
            gaps = np.where(evidence.has_gap, evidence.gaps, evidence.estimates)
            self.watch(Start(self.point.coef, self.damping, iteration), self.point.values[0], gaps[0])
