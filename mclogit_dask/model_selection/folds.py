"""Cross-validation folds as sample weights on data that was prepared once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from ..dataset.chunk import Chunk
from ..dataset.dask_input import in_memory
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


class Strata:
    """Each row's class, or the rarest of its labels. Only these come to this process."""

    def __init__(self, validated: ValidatedInput, class_factors: np.ndarray) -> None:
        self.statistics = validated.statistics
        by_chunk = dict(validated.chunks.reduce(_strata_by_chunk, self.statistics))
        self.of_rows = np.concatenate([by_chunk[number] for number in sorted(by_chunk)])
        self.has_sample_weight = self.of_rows != NO_WEIGHT
        stratum_has_weight = np.append(class_factors > 0, [True, False])  # The last two are no label, and no weight.
        self.has_weight = stratum_has_weight[self.of_rows]

    def splits(self, cv: Any, seed: int, groups: Any = None) -> Iterator[Split]:
        n_rows = len(self.of_rows)
        groups = None if groups is None else _checked_groups(groups, n_rows)
        if is_whole(cv):
            fold_of = _deal(self.of_rows, cv, seed) if groups is None else _deal_groups(self.of_rows, groups, cv, seed)
            yield from _each_fold_held_out(fold_of)
            return
        for training, held_out in check_cv(cv).split(np.empty((n_rows, 0)), self.of_rows, groups):
            split = Split(np.zeros(n_rows, bool), np.zeros(n_rows, bool))
            split.training[training] = True
            split.held_out[held_out] = True
            yield split

    def can_train(self, split: Split) -> bool:
        return bool(self._is_trained(split).sum() >= (1 if self.statistics.multilabel else 2))

    def can_be_scored(self, split: Split) -> np.ndarray:
        """A mask of the held-out rows that have weight, and a class that is trained on."""
        with_weight = split.held_out & self.has_weight
        return with_weight if self.statistics.multilabel else with_weight & self._is_trained(split)[self.of_rows]

    def _is_trained(self, split: Split) -> np.ndarray:
        return np.bincount(self.of_rows[split.training & self.has_weight], minlength=self.statistics.n_classes + 1) > 0


def make_folds(
    validated: ValidatedInput, cv: Any, seed: int, class_factors: np.ndarray, groups: Any = None
) -> list[Fold]:
    """The folds that can be fitted and scored."""
    statistics = validated.statistics
    strata = Strata(validated, class_factors)
    folds = []
    for split in strata.splits(cv, seed, groups):
        held_out = strata.can_be_scored(split)
        if held_out.any() and strata.can_train(split):
            folds.append(Fold(validated, Split(split.training, held_out), class_factors))
    if not folds:
        raise ValueError(
            f"{statistics.by_class.count} samples in {statistics.n_classes} classes leave no fold with two classes "
            "to train on and a row of one of them to score. Add rows, or choose C yourself."
        )
    return folds


def unstratified_splits(n_rows: int, n_folds: int, seed: int) -> Iterator[Split]:
    return _each_fold_held_out(_deal(np.zeros(n_rows, np.int8), n_folds, seed))


def _each_fold_held_out(fold_of: np.ndarray) -> Iterator[Split]:
    for fold in range(fold_of.max() + 1):
        yield Split(fold_of != fold, fold_of == fold)


def _deal(strata: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Rows are dealt like cards, one class after another, so that folds and classes come out even."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    fold_of = np.empty(len(strata), np.int32)
    fold_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % n_folds
    return fold_of


def _deal_groups(strata: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Whole groups are dealt, each by the class of its first row."""
    group_of, _ = pd.factorize(groups)
    _, first_rows = np.unique(group_of, return_index=True)
    if len(first_rows) < 2:
        raise ValueError("All rows are in one group, so none can be held out. Pass at least two groups.")
    return _deal(strata[first_rows], n_folds, seed)[group_of]


def _checked_groups(groups: Any, n_rows: int) -> np.ndarray:
    (groups,) = in_memory([groups])
    groups = np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows. Pass one group for each.")
    if pd.isna(groups).any():
        raise ValueError(f"The group of row {pd.isna(groups).argmax()} is missing. Give every row one.")
    return groups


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
