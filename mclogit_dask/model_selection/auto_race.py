"""Candidates of the automatic choice, which are measured fold by fold until one is clearly behind another."""

import math
import time
import warnings
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.class_weights import ClassWeight, class_factors
from ..preprocessing import TableEncoder
from .auto_costs import Size
from .folds import Fold, Split, Strata
from .walk import for_folds

FEWEST_FOLDS = 5
MOST_HELD_OUT = 20_000  # In one fold.
ENOUGH_HELD_OUT = 10_000  # In all folds together. Two models' accuracies then differ by chance by about 0.2 points.
SECONDS_PER_CANDIDATE = 1.0  # No further fold is fitted beyond this estimate.
RACE_TOL = 0.01
# Models that are measured on the same rows differ by chance by about this share of either's standard error.
PAIRED_SHARE = 0.5
CLEARLY_BEHIND = 1.5  # In those chance differences.


class Encoding:
    """The rows with one choice of features, and their folds, which hold the same rows in every encoding."""

    def __init__(self, encoder: TableEncoder | None, X: Any, validated: ValidatedInput) -> None:
        self.encoder = encoder
        self.X = X
        self.validated = validated
        self.size = Size.of(validated.statistics)
        self.folds: list[Fold] = []
        self.n_held_out: list[int] = []  # By fold.
        self.uses_every_fold = False

    def split(self, cv: int | None, seed: int, class_weight: ClassWeight) -> None:
        """Make `cv` folds, or as many as are of use. Tiny data may leave none."""
        statistics = self.validated.statistics
        factors = class_factors(class_weight, statistics, statistics.by_class)
        strata = Strata(self.validated, factors)
        self.uses_every_fold = cv is not None
        for split in strata.splits(cv or max(FEWEST_FOLDS, statistics.by_class.count // MOST_HELD_OUT), seed):
            held_out = strata.can_be_scored(split)
            if held_out.any() and strata.can_train(split):
                self.folds.append(Fold(self.validated, Split(split.training, held_out), factors))
                self.n_held_out.append(int(held_out.sum()))
            if cv is None and sum(self.n_held_out) >= ENOUGH_HELD_OUT:
                break

    @property
    def metric(self) -> str:
        return "ndcg_at_3" if self.validated.statistics.multilabel else "accuracy"


@dataclass
class Candidate:
    """An unfitted `model` on an encoding, with what it has scored so far."""

    strategy: str
    model: LinearClassifier
    encoding: Encoding
    seed: int
    by_fold: list[dict[str, float]] = field(default_factory=list)  # The metrics of `evaluate`.
    seconds: float = 0.0
    n_coefficients: int = 0  # Of the last fold's model.

    @property
    def n_folds(self) -> int:
        """How many it can afford."""
        encoding = self.encoding
        if encoding.uses_every_fold:
            return len(encoding.folds)
        seconds = encoding.size.seconds(self.strategy, getattr(self.model, "n_trees", 1))
        return min(max(int(SECONDS_PER_CANDIDATE / max(seconds, 1e-9)), 1), len(encoding.folds))

    @property
    def n_held_out(self) -> int:
        return sum(self.encoding.n_held_out[: len(self.by_fold)])

    def mean(self, metric: str, n_folds: int) -> float:
        """Over the rows of the first folds, which are fitted if they have not been."""
        for fold in islice(self.encoding.folds, len(self.by_fold), n_folds):
            self._measure(fold)
        scores = [metrics[metric] for metrics in self.by_fold[:n_folds]]
        return float(np.average(scores, weights=self.encoding.n_held_out[:n_folds]))

    def _measure(self, fold: Fold) -> None:
        began = time.perf_counter()
        model = for_folds(clone(self.model), self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fold.fit(model.set_params(tol=max(model.tol, RACE_TOL)))
        self.by_fold.append(fold.score(model))
        self.n_coefficients = model.coef_.size
        self.seconds += time.perf_counter() - began


def lead(challenger: Candidate, leader: Candidate) -> float:
    """How far the challenger is ahead, in chance differences. It gets no more folds once it is clearly behind."""
    metric = leader.encoding.metric
    ahead = 0.0
    for n_folds in range(1, min(challenger.n_folds, leader.n_folds) + 1):
        to_beat = leader.mean(metric, n_folds)
        n_rows = sum(leader.encoding.n_held_out[:n_folds])
        # One row's worth is added, since a perfect score on a few rows is not certain either.
        standard_error = math.sqrt((to_beat * (1 - to_beat) + 1 / n_rows) / n_rows)
        ahead = (challenger.mean(metric, n_folds) - to_beat) / (PAIRED_SHARE * standard_error)
        if ahead < -CLEARLY_BEHIND and not leader.encoding.uses_every_fold:
            break
    return ahead


def fall_in_log_loss(challenger: Candidate, leader: Candidate) -> float:
    """As a share of the leader's. It is far less noisy than a count of rows, where models have probabilities."""
    n_folds = min(challenger.n_folds, leader.n_folds)
    to_beat = leader.mean("log_loss", n_folds)
    return (to_beat - challenger.mean("log_loss", n_folds)) / max(to_beat, np.finfo(float).tiny)
