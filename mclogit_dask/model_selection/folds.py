"""Cross-validation folds as row weights on data that was prepared once."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from ..dataset.chunk import Part
from ..dataset.dataset import Dataset
from ..dataset.row_block import Block
from ..dataset.statistics import Summary
from ..dataset.validated_input import Survey
from ..estimators.base import LinearClassifier
from ..estimators.options import is_whole
from ..evaluation.metrics import Tally, tally_parts
from ..evaluation.predictions import OwnReader
from ..execution.memory import Measured
from ..kernels.threads import tiles

HELD_OUT_VALUES = 2_000_000  # of X, copied at a time for scoring


@dataclass(frozen=True)
class RowSet(Measured):
    """One bit for each row of the data."""

    bits: np.ndarray

    def among(self, first_row: int, n_rows: int) -> np.ndarray:
        bits = self.bits[first_row // 8 : (first_row + n_rows) // 8 + 1]
        return np.unpackbits(bits)[first_row % 8 :][:n_rows].view(bool)


class Fold:
    def __init__(self, survey: Survey, training: np.ndarray, held_out: np.ndarray) -> None:
        self.survey, self.training, self.held_out = (survey, *(RowSet(np.packbits(m)) for m in (training, held_out)))
        self._whole: Dataset | None = None
        self._dataset: Dataset | None = None

    def fit(self, model: LinearClassifier) -> None:
        # The last digits of a hinge cost most of its time, and hardly change a count of rows.
        model._fit_survey(self.survey, reweigh=self._reweigh, rough=getattr(model, "loss", None) == "hinge")

    def score(self, model: LinearClassifier, class_factors: np.ndarray) -> dict[str, Any]:
        lengths = dict(sorted(self.survey.summary.lengths.items()))
        first_rows = dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))
        return self.survey.parts.reduce(_tally_held_out, (model, self.held_out, first_rows, class_factors)).metrics()

    def _reweigh(self, dataset: Dataset) -> Dataset:
        # It is kept, so that it reaches a cluster once. A weaker penalty may ask for other blocks.
        if self._dataset is None or dataset is not self._whole:
            self._whole = dataset
            self._dataset = dataset.transformed(_keep_weight, self.training)
        return self._dataset


def make_folds(survey: Survey, cv: Any, seed: int, class_factors: np.ndarray) -> list[Fold]:
    """The folds that can be fitted and scored. Only the rows' labels come to this process."""
    summary = survey.summary
    by_part = sorted(survey.parts.reduce(_strata, summary), key=lambda pair: pair[0])
    strata = np.concatenate([strata for _, strata in by_part])
    counted = np.append(class_factors > 0, [True, False])[strata]
    folds = []
    for training, held_out in _splits(strata, cv, seed):
        held_out &= counted
        trained = np.bincount(strata[training & counted], minlength=len(summary.classes) + 1) > 0
        if not summary.multilabel:
            held_out &= trained[strata]
        if held_out.any() and trained.sum() >= (1 if summary.multilabel else 2):
            folds.append(Fold(survey, training, held_out))
    if not folds:
        raise ValueError(
            f"{summary.count} samples in {len(summary.classes)} classes leave no fold with two classes "
            "to train on and a row of one of them to score. Add rows, or choose C yourself."
        )
    return folds


def _splits(strata: np.ndarray, cv: Any, seed: int) -> Any:
    """Masks of the training and the held-out rows."""
    n = len(strata)
    if is_whole(cv):
        # Dealt like cards, one class after another, so that both folds and classes come out even.
        shuffled, fold_of = np.random.default_rng(seed).permutation(n), np.empty(n, np.int32)
        fold_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(n) % cv
        yield from ((fold_of != fold, fold_of == fold) for fold in range(min(cv, n)))
        return
    for training, held_out in check_cv(cv).split(np.empty((n, 0)), strata):
        masks = np.zeros((2, n), bool)
        masks[0, training] = masks[1, held_out] = True
        yield masks


def _strata(parts: list[Part], summary: Summary) -> list[tuple[int, np.ndarray]]:
    """Each row's class, or the rarest of its labels; one past the last for no label, and -1 for no weight."""
    found, none = [], len(summary.classes)
    for part in parts:
        if part.starts is None:
            strata = part.positions_in(summary.classes)
        else:
            by_rarity = np.argsort(summary.class_counts, kind="stable")
            rarest = np.full(len(part), none)
            np.minimum.at(rarest, np.arange(len(part)).repeat(np.diff(part.starts)), by_rarity.argsort()[part.labels])
            strata = np.append(by_rarity, none)[rarest]
        found.append((part.number, np.where(part.row_weights() > 0, strata, -1).astype(np.int32)))
    return found


def _keep_weight(blocks: list[Block], kept: RowSet, _: None) -> Block:
    (block,) = blocks
    return replace(block, weights=block.weights * kept.among(block.first_row, len(block)))


def _tally_held_out(parts: list[Part], shared: tuple[LinearClassifier, RowSet, dict[int, int], np.ndarray]) -> Tally:
    model, held_out, first_rows, class_factors = shared
    total = Tally(len(model.classes_))
    for part in filter(len, parts):
        rows = np.flatnonzero(held_out.among(first_rows[part.number], len(part)))
        for run in tiles(len(rows), HELD_OUT_VALUES * len(part) // (part.X.size + 1) + 1):
            piece = _take(part, rows[run])
            if piece.starts is None:
                piece.weights = piece.row_weights() * class_factors[piece.positions_in(model.classes_)]
            total += tally_parts([piece], OwnReader(model))
    return total


def _take(part: Part, rows: np.ndarray) -> Part:
    listed, starts = rows, None
    if part.starts is not None:
        counts = np.diff(part.starts)[rows]
        starts = np.append(0, counts.cumsum())
        listed = np.arange(starts[-1]) + (part.starts[rows] - starts[:-1]).repeat(counts)
    return Part(0, part.X[rows], part.classes, part.labels[listed], starts, part.row_weights()[rows])
