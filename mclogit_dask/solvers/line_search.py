"""The search for each problem's step size along its Newton direction.

The first trial is taken if it lowers the objective enough (Armijo's condition). Otherwise the minimum along the line
is bracketed until a trial also meets Wolfe's curvature condition. That second condition carries the step up to the
row that blocked it, so that the next Hessian knows of that row.
See Nocedal and Wright, Numerical Optimization (2006), section 3.1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .interfaces import HessianRequest, Objective, Point, StepSums
from .problems import take_classes

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant, as in the textbook
CURVATURE_CONDITION = 0.9  # Wolfe's, likewise
MOST_TRIALS = 30
# A trial lies between these shares of the bracket. The first is small since a step can be too long by many digits.
NEAREST = 1e-4
FARTHEST = 0.9
ROUNDING = 16  # units in the last place of the objective, within which a change cannot be told from none


@dataclass
class Proposal:
    """The first trial."""

    coef: np.ndarray
    step: StepSums  # that leads to it

    def subset(self, classes: np.ndarray) -> Proposal:
        return Proposal(take_classes(self.coef, classes), StepSums(*(sums[classes] for sums in self.step)))


@dataclass
class AcceptedStep:
    """Where a line search ended."""

    point: Point
    fractions: np.ndarray  # per problem: of the proposed step
    arrival_slopes: np.ndarray  # per class: at the end of the proposed step


def rounding_of(point: Point) -> np.ndarray:
    """The least change in each problem's objective that means something."""
    return ROUNDING * float(np.finfo(point.coef.dtype).eps) * point.values


def line_search(objective: Objective, start: Point, proposal: Proposal, request: HessianRequest) -> AcceptedStep:
    """Search between `start.coef` and `proposal.coef`, which may be overwritten."""
    problems = objective.problems
    point = objective.evaluate(proposal.coef, problems.sum(proposal.step.penalties), request)
    arrival_slopes = objective.penalty.arrival_slopes(start.coef, proposal.coef, point.gradient)
    first_slopes = np.minimum(problems.sum(proposal.step.slopes), 0)
    fractions = np.ones(len(problems))

    def decreases_enough(values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        by_value = values <= start.values + SUFFICIENT_DECREASE * fractions * first_slopes + rounding_of(start)
        # A convex function that is still falling has fallen, even where rounding in huge scores hides that.
        return by_value | ((slopes < 0) & np.isfinite(values))

    refused = ~decreases_enough(point.values, problems.sum(arrival_slopes))
    if not refused.any():
        return AcceptedStep(point, fractions, arrival_slopes)

    refused_classes = problems.spread(refused)
    origin = take_classes(start.coef, refused_classes)
    direction = np.nan_to_num(take_classes(proposal.coef, refused_classes) - origin, posinf=0, neginf=0)
    bracket = _Bracket(
        short=_Trial(np.zeros(len(problems)), start.values, first_slopes),
        long=_Trial(fractions.copy(), point.values, problems.sum(arrival_slopes)),
    )
    searching = refused.copy()
    gives_up = np.zeros(len(problems), bool)
    for trial in range(MOST_TRIALS):
        # The last trial falls back on the longest step that was good enough, which may be none.
        fractions[searching] = np.where(gives_up, bracket.short.fractions, bracket.next_trial())[searching]
        classes = problems.spread(searching)
        old = take_classes(origin, classes[refused_classes])
        new = take_classes(direction, classes[refused_classes]) * problems.spread(fractions)[classes].astype(old.dtype)
        new += old
        some = objective.subset(searching)
        there = some.evaluate(new, some.problems.sum(some.penalty.value(new)), request.subset(searching))
        slopes = np.zeros(len(problems))
        slopes[searching] = some.problems.sum(some.penalty.arrival_slopes(old, new, there.gradient))
        slopes /= fractions
        point.replace(searching, there)

        good = decreases_enough(point.values, slopes)
        bracket.narrow(_Trial(fractions, point.values, slopes), searching & good, searching & ~good)
        # Nothing can be gained where even the tangent falls by less than rounding.
        is_flat = -bracket.long.fractions * first_slopes <= rounding_of(start)
        has_levelled = slopes >= CURVATURE_CONDITION * first_slopes
        searching &= ~(good & (is_flat | has_levelled))
        searching &= ~gives_up
        gives_up = is_flat | (trial + 2 >= MOST_TRIALS)
        if not searching.any():
            break
    return AcceptedStep(point, fractions, arrival_slopes)


class _Trial(NamedTuple):
    """A point on the line, for each problem."""

    fractions: np.ndarray  # of the proposed step
    values: np.ndarray  # of the objective
    slopes: np.ndarray

    def replaced(self, replaced: np.ndarray, new: _Trial) -> _Trial:
        """A copy, with the problems in the mask `replaced` taken from `new`."""
        return _Trial(*np.where(replaced, new, self))


@dataclass
class _Bracket:
    """A step that is too short and one that is too long."""

    short: _Trial
    long: _Trial

    def narrow(self, trial: _Trial, too_short: np.ndarray, too_long: np.ndarray) -> None:
        self.short = self.short.replaced(too_short, trial)
        self.long = self.long.replaced(too_long, trial)

    def next_trial(self) -> np.ndarray:
        """The minimum of a function whose slope is constant, rises linearly, and is constant again.

        That is exact for a parabola, and for a row that enters a squared hinge partway.
        """
        start, start_value, start_slope = self.short
        stop, stop_value, stop_slope = self.long
        width = stop - start
        rise = stop_slope - start_slope
        # As shares of the bracket: where the two tangents meet, and the half-width of the rise around there.
        corner = (stop_slope - (stop_value - start_value) / width) / rise
        reach = np.minimum(corner, 1 - corner)
        share = corner + reach * (-2 * start_slope / rise - 1)
        share = np.where(start > 0, np.maximum(share, corner / 2), share)
        return start + width * np.clip(np.nan_to_num(share), NEAREST, FARTHEST)
