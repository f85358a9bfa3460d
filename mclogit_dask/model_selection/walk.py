"""One model per fold, all moving from one C to the next."""

import copy
import math
import time
import warnings
from bisect import insort
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..estimators.base import LinearClassifier
from ..execution.memory import gigabytes, measure, require_memory
from .folds import Fold
from .grid import MOST_SCORE_VARIANCE, rounded

LOSSES = ("log_loss", "brier")  # The other metrics count rows, and are better when higher.
# This moves a held-out log loss near the best C by about 0.1%, far less than one step of the grid does.
FOLD_TOL = 3e-3
# These three are shares of the best score.
CLEARLY_WORSE = 0.005
LEVEL = 0.01
WORTH_A_VISIT = 0.001
PATIENCE = 3  # For a score that counts rows, so many values of C without a new best end the search.
SKIPPED_SHARE = 0.2  # Of the grid, at its low end. Only a weak signal wants so strong a penalty.
LONGEST_EXTRAPOLATION = 1.5  # In lengths of the last step.


class Visit(NamedTuple):
    """One value of C, tried in every fold."""

    C: float
    scores: np.ndarray  # (folds,)
    passes: int
    seconds: float
    converged: bool


class Walk:
    def __init__(
        self,
        template: LinearClassifier,
        folds: list[Fold],
        seed: int,
        metric: str,
        announce: Callable[[int, float], None],
    ) -> None:
        """`announce` is told the number of visits so far, and the next C."""
        self.folds = folds
        self.metric = metric
        self.announce = announce
        self.unfitted = with_options(for_folds(clone(template), seed), warm_start=True)
        self.trails: list[list[LinearClassifier]] = [[] for _ in folds]  # Each fold's last two models, to start from.
        self.visits: list[Visit] = []  # In the order of C.

    def search(self, grid: list[float], n_rows: int) -> None:
        """Find the best C with at most as many visits as `grid` has values, and mostly far fewer."""
        first = int(SKIPPED_SHARE * len(grid))
        # Until ordinary columns count, a turn of the score may only mean that a few wide ones are noise.
        ordinary_columns_count = grid[-1] / MOST_SCORE_VARIANCE
        for C in grid[first:]:
            self.visit(C)
            if ordinary_columns_count <= C and self._can_stop(n_rows):
                break
        while first and self.best == 0:
            first -= 1
            self.trails = [[] for _ in self.folds]  # A strong penalty is quickest from a cold start.
            self.visit(grid[first])
        if len(self.visits) < len(grid):
            self._refine()

    def visit(self, C: float) -> None:
        self.announce(len(self.visits), C)
        began = time.perf_counter()
        scores: list[float] = []
        passes = 0
        converged = True
        for fold, trail in zip(self.folds, self.trails, strict=True):
            model = _starting_point(trail, C) if trail else copy.copy(self.unfitted)
            del trail[:-1]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fold.fit(model.set_params(C=C))
            if model.warm_start:
                if not self.visits and not scores:
                    self._require_room(measure(model.coef_))
                trail.append(model)
            scores.append(fold.score(model)[self.metric])
            passes += model.fit_report_.passes
            converged &= model.converged_
        visit = Visit(C, np.array(scores), passes, time.perf_counter() - began, converged)
        insort(self.visits, visit, key=lambda visit: visit.C)

    def _require_room(self, size: int) -> None:
        what = f"The path keeps two models of {gigabytes(size)} for each of {len(self.folds)} folds"
        require_memory(2 * len(self.folds) * size, what, "Use fewer folds or features, or choose C yourself.")

    def results(self) -> dict[str, np.ndarray]:
        """As `cv_results_`."""
        scores = np.array([visit.scores for visit in self.visits])
        return {
            "C": np.array([visit.C for visit in self.visits]),
            "mean_score": scores.mean(axis=1),
            "std_score": scores.std(axis=1),
            **{f"split{fold}_score": of_fold.copy() for fold, of_fold in enumerate(scores.T)},
            "passes": np.array([visit.passes for visit in self.visits]),
            "seconds": np.array([visit.seconds for visit in self.visits]),
            "converged": np.array([visit.converged for visit in self.visits]),
        }

    @property
    def losses(self) -> np.ndarray:
        """(visits, folds). Lower is better."""
        scores = np.array([visit.scores for visit in self.visits])
        return scores if self.metric in LOSSES else -scores

    @property
    def best(self) -> int:
        """Of equal visits, the one with the strongest penalty."""
        return int(self.losses.mean(axis=1).argmin())

    def best_start(self) -> LinearClassifier | None:
        """A model to warm-start from at the best C: the mean of the folds' there, or else of their last."""
        if not all(self.trails):
            return None
        C = self.visits[self.best].C
        models = [trail[0] if trail[0].C == C else trail[-1] for trail in self.trails]
        start = copy.copy(models[0])
        if all(model.coef_.shape == start.coef_.shape for model in models):
            start.coef_ = sum(model.coef_ for model in models) / len(models)
            start.intercept_ = np.median([model.intercept_ for model in models], axis=0)
        return start

    def _can_stop(self, n_rows: int) -> bool:
        """Whether the score has clearly turned, or has levelled off where fits are at their dearest."""
        losses = self.losses
        means = losses.mean(axis=1)
        level = abs(means[self.best])
        excesses = losses[-1] - losses[self.best]
        # A score that counts rows moves in jumps, so it must also fall by its standard error.
        noise = 0 if self.metric in LOSSES else math.sqrt(max(level * (1 - level), 0) / n_rows)
        if (excesses > 0).all() and excesses.mean() > max(CLEARLY_WORSE * level, noise):
            return True
        if self.metric not in LOSSES or len(means) < 3:
            return len(means) - self.best > PATIENCE
        # While each gain is under half the one before, all that remain add up to less than the last.
        earlier_gain, latest_gain = -np.diff(means[-3:])
        return bool(latest_gain < min(earlier_gain / 2, LEVEL * min(level, means[0] - means[-1])))

    def _refine(self) -> None:
        """Try the lowest point of the parabola through the best value and its neighbours, if it pays.

        Half a step of the grid can cost 1% of log loss, which is as much as strategies differ by.
        """
        if self.metric not in LOSSES or not 0 < self.best < len(self.visits) - 1:
            return
        around = slice(self.best - 1, self.best + 2)
        losses = self.losses.mean(axis=1)[around]
        parabola = np.polynomial.Polynomial.fit(np.log([visit.C for visit in self.visits[around]]), losses, 2)
        (lowest,) = parabola.deriv().roots()
        if parabola(lowest) < (1 - WORTH_A_VISIT) * losses[1]:
            self.visit(rounded(math.exp(lowest)))


def for_folds(model: LinearClassifier, seed: int) -> LinearClassifier:
    """Set the options with which a model is fitted on a fold."""
    return with_options(
        model,
        checkpoint=None,
        random_state=seed,
        tol=max(model.tol, FOLD_TOL),
        reference_class=None,  # A fold may lack it.
    )


def with_options(model: LinearClassifier, **options: object) -> LinearClassifier:
    """Set those of the options that this kind of model has."""
    own = model.get_params()
    return model.set_params(**{name: value for name, value in options.items() if name in own})


def _starting_point(trail: list[LinearClassifier], C: float) -> LinearClassifier:
    """The last model, moved along the line from the one before: coefficients grow about linearly in log C.

    Near the best C that saves a third of the passes of a plain warm start.
    """
    before = trail[0]
    last = trail[-1]
    model = copy.copy(last)
    if before is last or math.isinf(C) or before.coef_.shape != last.coef_.shape:
        return model
    reach = math.log(C / last.C) / math.log(last.C / before.C)
    reach = min(max(reach, -LONGEST_EXTRAPOLATION), LONGEST_EXTRAPOLATION)
    model.coef_ = last.coef_ - before.coef_
    model.coef_ *= reach  # In place, since the coefficients can be large.
    model.coef_ += last.coef_
    model.intercept_ = last.intercept_ + reach * (last.intercept_ - before.intercept_)
    if last.l1_ratio:  # Zeros stay, and no coefficient changes its sign.
        model.coef_ = model.coef_ * (model.coef_ * last.coef_ > 0)
    return model
