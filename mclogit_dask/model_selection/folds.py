"""Cross-validation folds as row weights on data that was prepared once."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from ..dataset.chunk import Chunk
from ..dataset.dataset import Dataset
from ..dataset.row_block import RowBlock
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.options import is_whole
from ..evaluation.metrics import Tally, tally_chunks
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
    def __init__(self, validated: ValidatedInput, training: np.ndarray, held_out: np.ndarray) -> None:
        self.validated, self.training, self.held_out = (
            validated,
            *(RowSet(np.packbits(m)) for m in (training, held_out)),
        )
        self._whole: Dataset | None = None
        self._dataset: Dataset | None = None

    def fit(self, model: LinearClassifier) -> None:
        # The last digits of a hinge cost most of its time, and hardly change a count of rows.
        model._fit_survey(self.validated, reweigh=self._reweigh, rough=getattr(model, "loss", None) == "hinge")

    def score(self, model: LinearClassifier, class_factors: np.ndarray) -> dict[str, Any]:
        lengths = dict(sorted(self.validated.statistics.lengths.items()))
        first_rows = dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))
        return self.validated.chunks.reduce(
            _tally_held_out, (model, self.held_out, first_rows, class_factors)
        ).metrics()

    def _reweigh(self, dataset: Dataset) -> Dataset:
        # It is kept, so that it reaches a cluster once. A weaker penalty may ask for other blocks.
        if self._dataset is None or dataset is not self._whole:
            self._whole = dataset
            self._dataset = dataset.transformed(_keep_weight, self.training)
        return self._dataset


def make_folds(validated: ValidatedInput, cv: Any, seed: int, class_factors: np.ndarray) -> list[Fold]:
    """The folds that can be fitted and scored. Only the rows' labels come to this process."""
    statistics = validated.statistics
    by_chunk = sorted(validated.chunks.reduce(_strata, statistics), key=lambda pair: pair[0])
    strata = np.concatenate([strata for _, strata in by_chunk])
    counted = np.append(class_factors > 0, [True, False])[strata]
    folds = []
    for training, held_out in _splits(strata, cv, seed):
        held_out &= counted
        trained = np.bincount(strata[training & counted], minlength=len(statistics.classes) + 1) > 0
        if not statistics.multilabel:
            held_out &= trained[strata]
        if held_out.any() and trained.sum() >= (1 if statistics.multilabel else 2):
            folds.append(Fold(validated, training, held_out))
    if not folds:
        raise ValueError(
            f"{statistics.count} samples in {len(statistics.classes)} classes leave no fold with two classes "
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


def _strata(chunks: list[Chunk], statistics: InputStatistics) -> list[tuple[int, np.ndarray]]:
    """Each row's class, or the rarest of its labels; one past the last for no label, and -1 for no weight."""
    found, none = [], len(statistics.classes)
    for chunk in chunks:
        if chunk.starts is None:
            strata = chunk.positions_in(statistics.classes)
        else:
            by_rarity = np.argsort(statistics.class_counts, kind="stable")
            rarest = np.full(len(chunk), none)
            np.minimum.at(
                rarest, np.arange(len(chunk)).repeat(np.diff(chunk.starts)), by_rarity.argsort()[chunk.labels]
            )
            strata = np.append(by_rarity, none)[rarest]
        found.append((chunk.number, np.where(chunk.row_weights() > 0, strata, -1).astype(np.int32)))
    return found


def _keep_weight(blocks: list[RowBlock], kept: RowSet, _: None) -> RowBlock:
    (block,) = blocks
    return replace(block, sample_weight=block.sample_weight * kept.among(block.first_row, len(block)))


def _tally_held_out(chunks: list[Chunk], shared: tuple[LinearClassifier, RowSet, dict[int, int], np.ndarray]) -> Tally:
    model, held_out, first_rows, class_factors = shared
    total = Tally(len(model.classes_))
    for chunk in filter(len, chunks):
        rows = np.flatnonzero(held_out.among(first_rows[chunk.number], len(chunk)))
        for run in tiles(len(rows), HELD_OUT_VALUES * len(chunk) // (chunk.X.size + 1) + 1):
            piece = _take(chunk, rows[run])
            if piece.starts is None:
                piece.sample_weight = piece.row_weights() * class_factors[piece.positions_in(model.classes_)]
            total += tally_chunks([piece], OwnReader(model))
    return total


def _take(chunk: Chunk, rows: np.ndarray) -> Chunk:
    listed, starts = rows, None
    if chunk.starts is not None:
        counts = np.diff(chunk.starts)[rows]
        starts = np.append(0, counts.cumsum())
        listed = np.arange(starts[-1]) + (chunk.starts[rows] - starts[:-1]).repeat(counts)
    return Chunk(0, chunk.X[rows], chunk.classes, chunk.labels[listed], starts, chunk.row_weights()[rows])
