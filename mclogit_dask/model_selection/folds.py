"""Cross-validation folds as sample weights on data that was prepared once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from ..dataset.chunk import Chunk
from ..dataset.dataset import Dataset
from ..dataset.labels import repeat_per_label
from ..dataset.row_block import RowBlock
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.options import is_whole
from ..evaluation.metrics import Tally
from ..evaluation.predictions import OwnModel
from ..execution.memory import Measured
from ..kernels.threads import tiles
from ..training.monitor import Monitor

HELD_OUT_VALUES = 2_000_000  # So many values of X are copied at a time for scoring.
NO_WEIGHT = -1  # As a row's stratum.


@dataclass(frozen=True)
class RowSet(Measured):
    """One bit for each row of the data."""

    bits: np.ndarray

    def among(self, first_row: int, n_rows: int) -> np.ndarray:
        """A mask of these consecutive rows."""
        bits = self.bits[first_row // 8 : (first_row + n_rows) // 8 + 1]
        return np.unpackbits(bits)[first_row % 8 :][:n_rows].view(bool)


class Split(NamedTuple):
    """Masks of all the rows."""

    training: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class _Scoring(Measured):
    model: OwnModel
    held_out: RowSet
    first_rows: dict[int, int]  # Of each chunk.
    class_factors: np.ndarray


class Fold:
    def __init__(self, validated: ValidatedInput, split: Split, class_factors: np.ndarray) -> None:
        self.validated = validated
        self.training = RowSet(np.packbits(split.training))
        self.held_out = RowSet(np.packbits(split.held_out))
        self.class_factors = class_factors
        self._whole: Dataset | None = None
        self._own: Dataset | None = None

    def fit(self, model: LinearClassifier) -> None:
        model.fit_validated(self.validated, Monitor(self.validated.executor.ledger), fold=self._own_rows)

    def score(self, model: LinearClassifier) -> dict[str, float]:
        """The metrics of `evaluate` on the held-out rows."""
        first_rows = self.validated.statistics.first_rows()
        scoring = _Scoring(OwnModel(model.row_scorer()), self.held_out, first_rows, self.class_factors)
        return self.validated.chunks.reduce(_tally_held_out, scoring).metrics()

    def _own_rows(self, dataset: Dataset) -> Dataset:
        # They are kept, so that they reach a cluster once. But a weaker penalty may ask for another layout.
        if self._own is None or dataset is not self._whole:
            self._whole = dataset
            self._own = dataset.reweighted(_keep_weight, self.training)
        return self._own


def make_folds(validated: ValidatedInput, cv: Any, seed: int, class_factors: np.ndarray) -> list[Fold]:
    """The folds that can be fitted and scored. Only the rows' labels come to this process."""
    statistics = validated.statistics
    by_chunk = dict(validated.chunks.reduce(_strata_by_chunk, statistics))
    strata = np.concatenate([by_chunk[number] for number in sorted(by_chunk)])
    stratum_has_weight = np.append(class_factors > 0, [True, False])  # The last two are no label, and no weight.
    has_weight = stratum_has_weight[strata]
    fewest_strata = 1 if statistics.multilabel else 2
    folds = []
    for training, held_out in _splits(strata, cv, seed):
        is_trained = np.bincount(strata[training & has_weight], minlength=statistics.n_classes + 1) > 0
        can_be_scored = has_weight if statistics.multilabel else has_weight & is_trained[strata]
        split = Split(training, held_out & can_be_scored)
        if split.held_out.any() and is_trained.sum() >= fewest_strata:
            folds.append(Fold(validated, split, class_factors))
    if not folds:
        raise ValueError(
            f"{statistics.by_class.count} samples in {statistics.n_classes} classes leave no fold with two classes "
            "to train on and a row of one of them to score. Add rows, or choose C yourself."
        )
    return folds


def _splits(strata: np.ndarray, cv: Any, seed: int) -> Iterator[Split]:
    n_rows = len(strata)
    if is_whole(cv):
        # Rows are dealt like cards, one class after another, so that both folds and classes come out even.
        shuffled = np.random.default_rng(seed).permutation(n_rows)
        fold_of = np.empty(n_rows, np.int32)
        fold_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(n_rows) % cv
        for fold in range(min(cv, n_rows)):
            yield Split(fold_of != fold, fold_of == fold)
        return
    for training, held_out in check_cv(cv).split(np.empty((n_rows, 0)), strata):
        split = Split(np.zeros(n_rows, bool), np.zeros(n_rows, bool))
        split.training[training] = True
        split.held_out[held_out] = True
        yield split


def _strata_by_chunk(chunks: list[Chunk], statistics: InputStatistics) -> list[tuple[int, np.ndarray]]:
    """Each chunk's number, with each row's class or the rarest of its labels."""
    by_chunk = []
    for chunk in chunks:
        strata = _rarest_labels(chunk, statistics) if chunk.multilabel else chunk.labels_among(statistics.classes)
        by_chunk.append((chunk.number, np.where(chunk.row_weights() > 0, strata, NO_WEIGHT).astype(np.int32)))
    return by_chunk


def _rarest_labels(chunk: Chunk, statistics: InputStatistics) -> np.ndarray:
    """A row without a label gets one past the last."""
    no_label = statistics.n_classes
    rarest_first = np.argsort(statistics.by_class.class_counts, kind="stable")
    rank_of_label = rarest_first.argsort()
    lowest_ranks = np.full(len(chunk), no_label)
    np.minimum.at(lowest_ranks, repeat_per_label(np.arange(len(chunk)), chunk.starts), rank_of_label[chunk.labels])
    return np.append(rarest_first, no_label)[lowest_ranks]


def _keep_weight(blocks: list[RowBlock], kept: RowSet, _: None) -> RowBlock:
    (block,) = blocks
    return replace(block, sample_weight=block.sample_weight * kept.among(block.first_row, len(block)))


def _tally_held_out(chunks: list[Chunk], scoring: _Scoring) -> Tally:
    classes = scoring.model.classes
    total = Tally(len(classes))
    for chunk in chunks:
        rows = np.flatnonzero(scoring.held_out.among(scoring.first_rows[chunk.number], len(chunk)))
        rows_at_a_time = HELD_OUT_VALUES * len(chunk) // (chunk.X.size + 1) + 1
        for run in tiles(len(rows), rows_at_a_time):
            held_out = chunk.take(rows[run])
            if not held_out.multilabel:
                held_out.sample_weight = held_out.row_weights() * scoring.class_factors[held_out.labels_among(classes)]
            total.add_chunk(held_out, scoring.model)
    return total
