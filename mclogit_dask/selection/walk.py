"""One model per fold, all moving from one C to the next."""

import copy
import math
import time
import warnings
from bisect import insort
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..estimators.base import LinearClassifier
from .folds import Fold
from .grid import rounded

LOSSES = ("log_loss", "brier")  # the other metrics count rows, and are better when higher
# This moves a held-out log loss near the best C by under 0.1%, far less than one step of the grid does.
FOLD_TOL = 1e-3
CLEARLY_WORSE = 0.005  # as a share of the best score
WORTH_A_VISIT = 0.001


class Walk:
    def __init__(
        self, template: LinearClassifier, folds: list[Fold], seed: int, metric: str, class_factors: np.ndarray
    ) -> None:
        self.folds, self.metric, self.class_factors = folds, metric, class_factors
        options = {
            "warm_start": True,
            "checkpoint": None,
            "random_state": seed,
            "tol": max(template.tol, FOLD_TOL),
        }
        if hasattr(template, "reference_class"):
            options["reference_class"] = None  # a fold may lack it
        self.unfitted = clone(template).set_params(**options)
        self.trails: list[list[LinearClassifier]] = [[] for _ in folds]  # each fold's last two models
        self.rows: list[dict[str, Any]] = []  # in the order of C

    def visit(self, C: float) -> None:
        began, scores = time.perf_counter(), []
        for fold, trail in zip(self.folds, self.trails, strict=True):
            model = _starting_point(trail, C) if trail else copy.copy(self.unfitted)
            trail[:] = [*trail[-1:], model]
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fold.fit(model.set_params(C=C))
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

    def has_turned(self, n_rows: int) -> bool:
        """Whether the largest C is worse than the best in every fold, and by a clear margin."""
        best, last = self.losses[[self.best, -1]]
        level = abs(best.mean())
        # A score that counts rows moves in jumps, so it must also fall by its standard error.
        noise = 0 if self.metric in LOSSES else math.sqrt(max(level * (1 - level), 0) / n_rows)
        return bool((last > best).all() and (last - best).mean() > max(CLEARLY_WORSE * level, noise))

    def refine(self) -> None:
        """Try the lowest point of the parabola through the best value and its neighbours, if it promises much.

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
    model.coef_ = last.coef_ + reach * (last.coef_ - before.coef_)
    model.intercept_ = last.intercept_ + reach * (last.intercept_ - before.intercept_)
    if last.l1_ratio:  # zeros stay, and no weight changes sign
        model.coef_ = model.coef_ * (model.coef_ * last.coef_ > 0)
    return model
