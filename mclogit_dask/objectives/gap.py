"""The duality gap: a bound on how far an objective is above its minimum, from a sample of pairs and no further pass.

Let R (rows, classes) be the residuals at the coefficients W, and change them by any C. With V = X' (R + C), weak
duality gives

    F(W) - min F  <=  sum over rows of [loss(s) + loss*(r + c) - (r + c) . s]  +  [penalty(W) + penalty*(-V) + W . V]

where * marks a conjugate. C = 0 leaves only the second term, which for a ridge is the familiar |gradient|^2 / 2 ridge,
and mostly far too large. So C follows a Newton step. It is zero outside the sample, and uses the pairs' true
curvatures, not the raised ones that steer the solver. The second term then falls with the residual of that solve, and
the first is about half the Newton decrement. A poor sample or solve can only loosen the bound.

An intercept has no penalty, and its conjugate is finite only where V is zero. So is that of any feature whose penalty
is next to nothing: a *weak* feature. V is driven to zero there in float64, and what rounding leaves of it is charged
as if the penalty were `LEAST_CURVATURE` times the loss's own curvature. Curvature that is about to vanish cannot fool
this: the step takes such a pair to the edge of the loss's conjugate, where it stops, and no longer counts.

See Boyd and Vandenberghe, Convex Optimization (2004), section 5.5.1.
"""

import copy
from dataclasses import replace

import numpy as np

from ..kernels.arrays import aligned_empty
from ..kernels.pairs import sum_by
from ..kernels.rows import Rows
from ..solvers.conjugate_gradients import Tolerance
from ..solvers.direction import newton_direction
from ..solvers.interfaces import Point
from ..solvers.problems import take_classes
from .losses import Loss
from .pairs import PairSample
from .penalties import ElasticNet
from .preconditioners import Factors
from .subsampled_hessian import SubsampledHessian
from .weak_features import LEAST_CURVATURE, weak_columns

ROOM = 0.99  # the share of the way to the conjugate's edge that a step may go
ALL_ROOM = 1 - 1e-6  # the same, for a step with its correction
MOST_ROUNDS = 6  # of Newton steps, each without the pairs that have met the edge
HOPELESS = 30  # times the target: a decrement beyond which the bound is not worth finishing
PROMISING = 0.8  # of the target: what may be settled for another round to be worth it
SOLVE_SHARE = 0.3  # of the error that the target allows, which a solve aims at
LEAST_RESIDUAL = 1000  # units in the last place of the first, that a solve is asked for
LIKELY = 0.5  # a pair's chance of being sampled, which is its true curvature over its value in the sample
MOST_CORRECTIONS = 8  # of the weak features, each without the pairs that the last one took to the edge
CORRECTION_PROGRESS = 0.7  # of their error, which each must get below for another to follow


def duality_gaps(point: Point, loss: Loss, penalty: ElasticNet, weak: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One bound for each problem. Work on it ends when it meets its target, or plainly will not."""
    dual = _DualPoint(point, loss, penalty, weak)
    gaps = np.full(len(targets), np.inf)
    going = np.arange(len(targets))
    excess = dual.unsolved_part() / targets
    for round_ in range(MOST_ROUNDS):
        if round_ or not (excess < 1).all():
            dual.take_newton_step(excess, targets[going])
        corrected = dual.correct_weak_features(targets[going])
        if not corrected.any():
            break
        dual.update_sums()
        gaps[going] = np.fmin(gaps[going], dual.gaps())
        unmet = corrected & (gaps[going] > targets[going])
        if not unmet.any():
            break
        earlier_excess = excess
        excess = dual.unsolved_part() / targets[going]
        promising = unmet & (dual.settled_part() < PROMISING * targets[going])
        if round_:  # the first step may have made things worse, by meeting the edge
            promising &= excess < PROMISING * earlier_excess
        if not promising.any():
            break
        excess = excess[promising]
        dual = dual.subset(promising)
        going = going[promising]
    return gaps


def _true_pairs(sample: PairSample, loss: Loss) -> PairSample:
    """The sample with true curvatures as its values, and duals in float64."""
    pairs = replace(sample, values=loss.curvatures(sample))
    if not pairs.coupled:  # in a softmax even the smallest pairs matter, since they link the classes' intercepts
        n_classes = sample.problems.n_classes
        means = sum_by(pairs.classes, pairs.values, n_classes) / np.bincount(pairs.classes, minlength=n_classes)
        is_large = pairs.values >= means.astype(pairs.values.dtype).take(pairs.classes)
        # Small pairs that were sampled by luck add next to nothing. A likely one may be the only one of its kind.
        pairs = pairs.where(is_large | (pairs.values >= LIKELY * sample.values))
    return replace(pairs, duals=pairs.duals.astype(float), row_weights=pairs.row_weights.astype(float))


class _DualPoint:
    """Residuals that have been changed on a sample of pairs."""

    coef: np.ndarray  # W
    losses: np.ndarray  # per problem
    first_gradient: np.ndarray  # X' R
    pairs: PairSample  # those that have met the edge have the value zero
    changes: np.ndarray  # C, per pair
    gradient: np.ndarray  # V
    steps: np.ndarray | None  # the sum of the Newton steps so far
    loss_terms: np.ndarray  # per problem: the first term of the bound
    factors: Factors

    weak: np.ndarray  # the weak features
    weak_rows: np.ndarray  # each feature's position among those, or -1
    weak_X: Rows  # their columns, in float64 like the rest
    weak_squares: Rows
    weak_curvatures: np.ndarray  # (weak features, classes)
    weak_gradient: np.ndarray

    def __init__(self, point: Point, loss: Loss, penalty: ElasticNet, weak: np.ndarray) -> None:
        assert isinstance(point.hessian, SubsampledHessian)
        self.loss: Loss = loss
        self.penalty: ElasticNet = penalty
        self.coef = point.coef
        self.losses = point.losses
        self.first_gradient = point.gradient
        self.pairs = _true_pairs(point.hessian.pairs, loss)
        self.changes = np.zeros(len(self.pairs))
        self.gradient = point.gradient
        self.steps = None
        self.loss_terms = np.zeros(len(point.losses))
        self.factors = replace(point.hessian.factors, borrowed=True)

        self.weak = weak
        self.weak_rows = np.full(len(point.coef), -1)
        self.weak_rows[weak] = np.arange(len(weak))
        self.weak_X, self.weak_squares = weak_columns(self.pairs.X, weak, penalty.intercept)
        self.weak_curvatures = self._weak_curvatures()

    def _weak_curvatures(self) -> np.ndarray:
        pairs = self.pairs
        curvatures = np.zeros((len(self.weak), pairs.problems.n_classes))
        self.weak_squares.accumulate_pairs(pairs.rows, pairs.classes, pairs.own.astype(float), curvatures)
        return curvatures

    def subset(self, kept: np.ndarray) -> _DualPoint:
        if kept.all():
            return self
        classes = self.pairs.problems.spread(kept)
        some = copy.copy(self)
        some.coef = take_classes(self.coef, classes)
        some.losses = self.losses[kept]
        some.loss_terms = self.loss_terms[kept]
        some.first_gradient = take_classes(self.first_gradient, classes)
        some.factors = self.factors.subset(classes)
        some.pairs = self.pairs.subset(kept)
        some.changes = self.changes[classes.take(self.pairs.classes)]
        some.gradient = take_classes(self.gradient, classes)
        some.steps = None if self.steps is None else take_classes(self.steps, classes)
        some.weak_curvatures = take_classes(self.weak_curvatures, classes)
        return some

    def gaps(self) -> np.ndarray:
        return self._gaps_at(self.coef, self._floors(LEAST_CURVATURE), self.loss_terms)

    def unsolved_part(self) -> np.ndarray:
        """What an exact Newton step would take off the penalty's term, but for the weak features."""
        return self._gaps_at(self._position(), self._floors(1), 0)

    def settled_part(self) -> np.ndarray:
        """What further steps cannot take off the bound."""
        if self.steps is None or self.penalty.has_lasso:
            return self.loss_terms
        return self.loss_terms + self.pairs.problems.sum(self.penalty.value(self.steps))

    def take_newton_step(self, excess: np.ndarray, targets: np.ndarray) -> None:
        """`excess` is the unsolved part over the target. It is linear in the solve's error under a lasso."""
        error = excess if self.penalty.has_lasso else np.sqrt(excess)
        hessian = SubsampledHessian(self.pairs, np.empty(0), self.factors)
        step = _solve(self._position(), self.gradient, hessian, self.penalty, error, targets)
        self._change(self.pairs.residual_changes(step), ROOM)
        self.steps = step if self.steps is None else self.steps + step

    def correct_weak_features(self, targets: np.ndarray) -> np.ndarray:
        """Newton steps in them alone, in float64. Returns for which problems their term is not hopeless."""
        problems = self.pairs.problems
        penalty = self.penalty.of_features(self.weak, np.dtype(np.float64))
        coef = self.coef[self.weak].astype(float)
        self.weak_gradient = self._weak_gradient()
        held = self._held_by_lasso(penalty, coef)
        penalty.lasso[:] = 0
        factors = Factors.for_exact_solves(self.pairs, len(self.weak))

        def measure_error(gradient: np.ndarray) -> np.ndarray:
            slopes = gradient - held + penalty.ridge[:, None] * coef
            curvatures = penalty.ridge[:, None] + self._floors(LEAST_CURVATURE)
            return np.sqrt(problems.sum((slopes**2 / curvatures).sum(axis=0)) / targets)

        error = measure_error(self.weak_gradient)
        going = error > SOLVE_SHARE
        for _ in range(MOST_CORRECTIONS):
            if not going.any():
                break
            pairs = replace(self.pairs, X=self.weak_X, values=self.pairs.values.astype(float))
            hessian = SubsampledHessian(pairs, np.empty(0), factors)
            step = _solve(coef, self.weak_gradient - held, hessian, penalty, error / SOLVE_SHARE, targets)
            self._change(pairs.residual_changes(step * problems.spread(going)), ALL_ROOM)
            earlier_error = measure_error(self.weak_gradient)
            self.weak_gradient = self._weak_gradient()
            error = measure_error(self.weak_gradient)
            going &= (error > SOLVE_SHARE) & (error < CORRECTION_PROGRESS * earlier_error)
        # Their term is error**2 / 2 times the target, and a gap larger than the loss bounds nothing.
        return error**2 < 2 * np.maximum(self.losses / targets, 1)

    def _held_by_lasso(self, penalty: ElasticNet, coef: np.ndarray) -> np.ndarray | float:
        """As much of the weak features' slopes as their lasso allows, which needs no correction."""
        if not penalty.lasso.any():
            return 0.0
        problems = self.pairs.problems
        slopes = self.weak_gradient + penalty.ridge[:, None] * coef
        largest = problems.reduce(abs(slopes), np.maximum) + np.finfo(float).tiny
        return slopes * problems.spread(np.minimum(penalty.lasso[:, None] / largest, 1))

    def update_sums(self) -> None:
        """Bring V and the loss's terms up to date with the changes."""
        pairs = self.pairs
        if self.gradient is self.first_gradient:
            self.gradient = aligned_empty(self.coef.shape, self.coef.dtype)
        pairs.threads.split(
            lambda j: np.copyto(self.gradient[j], self.first_gradient[j]), len(self.coef), self.coef.size
        )
        pairs.X.accumulate_pairs(pairs.rows, pairs.classes, self.changes.astype(self.coef.dtype), self.gradient)
        self.gradient[self.weak] = self.weak_gradient
        self.loss_terms = np.maximum(pairs.by_problem(self.loss.conjugate_gaps(pairs, self.changes)), 0)

    def _position(self) -> np.ndarray:
        return self.coef if self.steps is None else self.coef + self.steps

    def _floors(self, share: float) -> np.ndarray:
        """(weak features, classes): this share of the loss's curvature, which is charged in place of a penalty."""
        return share * self.weak_curvatures + np.finfo(float).tiny

    def _gaps_at(self, coef: np.ndarray, floors: np.ndarray, loss_terms: np.ndarray | float) -> np.ndarray:
        """Each problem's bound: `loss_terms` plus the penalty's term at these coefficients."""
        problems = self.pairs.problems
        penalty = self.penalty

        def penalty_terms(scales: np.ndarray) -> np.ndarray:
            return problems.sum(
                penalty.conjugate_gaps(coef, self.gradient, problems.spread(scales), self.weak_rows, floors)
            )

        gaps = loss_terms + penalty_terms(np.ones(len(problems)))
        if not penalty.has_lasso:
            return gaps
        # A lasso's conjugate is finite only within a box, so all residuals are scaled down until V fits.
        # The loss's term is convex in that scale, and at zero it is the loss itself.
        by_class = penalty.scales_into_domain(coef, self.gradient, self.weak_rows)
        scales = problems.reduce(by_class, np.minimum)
        return np.fmin(gaps, (1 - scales) * self.losses + scales * loss_terms + penalty_terms(scales))

    def _change(self, changes: np.ndarray, share: float) -> None:
        """Add to the changes, to this share of the way to the edge. Pairs that meet it lose their curvature."""
        self.changes += np.nan_to_num(changes, posinf=0, neginf=0)
        clipped = self.loss.limit(self.pairs, self.changes, share)
        if self.pairs.any(clipped):
            self.pairs = replace(self.pairs, values=self.pairs.values * ~clipped)
            self.weak_curvatures = self._weak_curvatures()

    def _weak_gradient(self) -> np.ndarray:
        """V at the weak features, in float64."""
        pairs = self.pairs
        problems = pairs.problems
        gradient = self.first_gradient[self.weak].astype(float)
        self.weak_X.accumulate_pairs(pairs.rows, pairs.classes, self.changes, gradient)
        if problems.coupled:  # a softmax's gradient sums to zero over its classes, but for rounding
            floors = self._floors(1)
            gradient -= floors * problems.spread(problems.sum(gradient) / problems.sum(floors))
        return gradient


def _solve(
    coef: np.ndarray,
    gradient: np.ndarray,
    hessian: SubsampledHessian,
    penalty: ElasticNet,
    error: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """The undamped Newton step, for a residual that is `error` times what the targets allow."""
    forcing = np.fmax(np.fmin(SOLVE_SHARE / error, SOLVE_SHARE), LEAST_RESIDUAL * np.finfo(coef.dtype).eps)
    tolerance = Tolerance(forcing, 2 * HOPELESS * targets)
    return newton_direction(coef, gradient, hessian, penalty, np.zeros(coef.shape[1]), tolerance)
