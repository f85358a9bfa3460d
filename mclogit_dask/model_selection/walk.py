"""One model per fold, all moving from one C to the next."""

import copy
import math
import time
import warnings
from bisect import insort
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..estimators.base import LinearClassifier
from ..execution.memory import gigabytes, measure, require_memory
from .folds import Fold
from .grid import SCORE_VARIANCES, rounded

LOSSES = ("log_loss", "brier")  # the other metrics count rows, and are better when higher
# This moves a held-out log loss near the best C by about 0.1%, far less than one step of the grid does.
FOLD_TOL = 3e-3
# As shares of the best score.
CLEARLY_WORSE, LEVEL, WORTH_A_VISIT = 0.005, 0.01, 0.001
PATIENCE = 3  # values of C that bring no new best, for a score that counts rows


class Walk:
    def __init__(
        self,
        template: LinearClassifier,
        folds: list[Fold],
        seed: int,
        metric: str,
        class_factors: np.ndarray,
        announce: Callable[[int, float], None],
    ) -> None:
        self.announce = announce
        self.folds, self.metric, self.class_factors = folds, metric, class_factors
        options = {"warm_start": True, "checkpoint": None, "random_state": seed, "tol": max(template.tol, FOLD_TOL)}
        if hasattr(template, "reference_class"):
            options["reference_class"] = None  # a fold may lack it
        self.unfitted = clone(template).set_params(**options)
        self.trails: list[list[LinearClassifier]] = [[] for _ in folds]  # each fold's last two models
        self.rows: list[dict[str, Any]] = []  # in the order of C

    def search(self, grid: list[float], n_rows: int) -> None:
        """Find the best C with at most as many visits as `grid` has values, and mostly far fewer."""
        first = len(grid) // 5  # only a weak signal wants less
        for C in grid[first:]:
            self.visit(C)
            # Until ordinary columns count, a turn may only mean that a few wide ones are noise.
            if grid[-1] / SCORE_VARIANCES[1] <= C and self._can_stop(n_rows):
                break
        while first and self.best == 0:
            first, self.trails = first - 1, [[] for _ in self.folds]  # a strong penalty is quickest cold
            self.visit(grid[first])
        if len(self.rows) < len(grid):
            self._refine()

    def visit(self, C: float) -> None:
        self.announce(len(self.rows), C)
        began, scores = time.perf_counter(), list[float]()
        for fold, trail in zip(self.folds, self.trails, strict=True):
            model = _starting_point(trail, C) if trail else copy.copy(self.unfitted)
            trail[:] = [*trail[-1:], model]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fold.fit(model.set_params(C=C))
            if not (self.rows or scores):
                self._require_room(measure(model.coef_))
            scores.append(fold.score(model, self.class_factors)[self.metric])
        row = {
            "C": C,
            "mean_score": np.mean(scores),
            "std_score": np.std(scores),
            **{f"split{i}_score": score for i, score in enumerate(scores)},
            "passes": sum(trail[-1].fit_report_.passes for trail in self.trails),
            "seconds": time.perf_counter() - began,
            "converged": all(trail[-1].converged_ for trail in self.trails),
        }
        insort(self.rows, row, key=lambda row: row["C"])

    def _require_room(self, size: int) -> None:
        what = f"The path keeps two models of {gigabytes(size)} for each of {len(self.folds)} folds"
        require_memory(2 * len(self.folds) * size, what, "Use fewer folds or features, or choose C yourself.")

    def results(self) -> dict[str, np.ndarray]:
        return {name: np.array([row[name] for row in self.rows]) for name in self.rows[0]}

    @property
    def losses(self) -> np.ndarray:
        """(values of C, folds); lower is better."""
        scores = np.array([[row[f"split{i}_score"] for i in range(len(self.folds))] for row in self.rows])
        return scores if self.metric in LOSSES else -scores

    @property
    def best(self) -> int:
        """Of equals, the one with the strongest penalty."""
        return int(self.losses.mean(axis=1).argmin())

    def best_start(self) -> LinearClassifier:
        """A model to warm-start from at the best C: the mean of the folds' there, or else of their last."""
        C = self.rows[self.best]["C"]
        models = [next((model for model in trail if C == model.C), trail[-1]) for trail in self.trails]
        start = copy.copy(models[0])
        if all(model.coef_.shape == start.coef_.shape for model in models):
            start.coef_ = sum(model.coef_ for model in models) / len(models)
            start.intercept_ = np.median([model.intercept_ for model in models], axis=0)
        return start

    def _can_stop(self, n_rows: int) -> bool:
        """Whether the score has clearly turned, or has levelled off where fits are at their dearest."""
        losses, means = self.losses, self.losses.mean(axis=1)
        level, excess = abs(means[self.best]), losses[-1] - losses[self.best]
        # A score that counts rows moves in jumps, so it must also fall by its standard error.
        noise = 0 if self.metric in LOSSES else math.sqrt(max(level * (1 - level), 0) / n_rows)
        if (excess > 0).all() and excess.mean() > max(CLEARLY_WORSE * level, noise):
            return True
        if self.metric not in LOSSES or len(means) < 3:
            return len(means) - self.best > PATIENCE
        # While each gain is under half the one before, all that remain add up to less than the last.
        earlier, latest = -np.diff(means[-3:])
        return bool(latest < min(earlier / 2, LEVEL * min(level, means[0] - means[-1])))

    def _refine(self) -> None:
        """Try the lowest point of the parabola through the best value and its neighbours, if it pays.

        Half a step of the grid can cost 1% of log loss, which is as much as strategies differ by.
        """
        if self.metric not in LOSSES or not 0 < self.best < len(self.rows) - 1:
            return
        around = slice(self.best - 1, self.best + 2)
        losses = self.losses.mean(axis=1)[around]
        parabola = np.polynomial.Polynomial.fit(np.log(self.results()["C"][around]), losses, 2)
        (lowest,) = parabola.deriv().roots()
        if parabola(lowest) < (1 - WORTH_A_VISIT) * losses[1]:
            self.visit(rounded(math.exp(lowest)))


def _starting_point(trail: list[LinearClassifier], C: float) -> LinearClassifier:
    """The last model, moved along the line from the one before: weights grow about linearly in log C.

    Near the best C that saves a third of the passes of a plain warm start.
    """
    before, last = trail[0], trail[-1]
    model = copy.copy(last)
    if before is last or math.isinf(C) or before.coef_.shape != last.coef_.shape:
        return model
    reach = min(max(math.log(C / last.C) / math.log(last.C / before.C), -1.5), 1.5)
    model.coef_ = last.coef_ - before.coef_
    model.coef_ *= reach  # in place, since the weights can be large
    model.coef_ += last.coef_
    model.intercept_ = last.intercept_ + reach * (last.intercept_ - before.intercept_)
    if last.l1_ratio:  # zeros stay, and no weight changes sign
        model.coef_ = model.coef_ * (model.coef_ * last.coef_ > 0)
    return model
