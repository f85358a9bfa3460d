"""Calibrating a model that was fitted on all rows, by models like it that have each left a fold out.

The folds start cold. A start from the final model, or from another fold's, would remember the held-out rows at the
loose tolerance that makes the fits cheap.

They are not stratified. That would keep a held-out row's class nearly whole while its rivals shrink, and so flatter
a model whose classes have a few rows each.
"""

import copy
import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..dataset.chunk import Chunk
from ..dataset.dask_input import is_lazy
from ..dataset.reading import LabelledRows
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.class_weights import class_factors
from ..execution.context import execution
from ..execution.executor import Collection, Recipe
from ..execution.memory import Measured, measure
from ..execution.progress import Show
from ..preprocessing import TableEncoder
from .calibrated_classifier import CalibratedClassifier
from .calibration import NO_PROMISES, blank_row, uncalibrated
from .fold_vocabulary import FoldVocabulary
from .folds import Fold, RowSet, Strata, unstratified_splits
from .promises import Promises
from .temperature import fit_scaling
from .trial import Trial
from .walk import for_folds

FEWEST_FOLDS = 5
# No more folds are fitted once so many rows have been held out: for a temperature alone, and for thresholds.
ROWS_FOR_SCALING = 2000
ROWS_FOR_PROMISES = 10_000
MOST_HELD_OUT = 20_000  # In one fold. The larger the data, the closer the fold's model is to the final one.
MOST_MODEL_BYTES = 1e9  # Nor are more fitted once their models, which are all kept, take this much.
FEWEST_FOR_SCALING = 50  # A temperature from fewer rows is mostly noise.


def calibrate_out_of_fold(
    model: Any,
    rows: LabelledRows,
    promises: Promises = NO_PROMISES,
    encoder: TableEncoder | None = None,
    show: Show | None = None,
) -> CalibratedClassifier:
    """Calibrate a classifier, or a search's best one, on the very rows that it was fitted on.

    `encoder` is the one that made their X. A multi-label model gets a tuned decision threshold too. Sample weights
    count in the fits, but each held-out row with weight counts once.
    """
    model = copy.copy(uncalibrated(model))
    multilabel = getattr(model, "multilabel_", False)
    calibrated = CalibratedClassifier(model, **asdict(promises), tunes_threshold=multilabel)
    calibrated.check_options()
    scorer = model.row_scorer(rows.X)
    with execution(model.n_jobs, is_lazy(rows.X)) as executor:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The final fit has given them.
            validated = ValidatedInput(executor, *rows)
        n_wanted = ROWS_FOR_PROMISES if promises.any else ROWS_FOR_SCALING
        trials = _run_trials(model, validated, n_wanted, encoder, show or (lambda share, words: None))
        scaling = fit_scaling(scorer, trials, FEWEST_FOR_SCALING)
        return calibrated.fit_trials(trials, scaling, blank_row(encoder), exact=False)


def _run_trials(
    model: LinearClassifier, validated: ValidatedInput, n_wanted: int, encoder: TableEncoder | None, show: Show
) -> list[Trial]:
    statistics = validated.statistics
    seed = model.settings_for(statistics).seed
    factors = class_factors(model.class_weight, statistics, statistics.by_class)
    strata = Strata(validated, factors)
    n_wanted = min(n_wanted, statistics.by_class.count)
    trials: list[Trial] = []
    n_held_out = 0
    n_folds = max(FEWEST_FOLDS, statistics.by_class.count // MOST_HELD_OUT)
    for split in unstratified_splits(statistics.n_rows, n_folds, seed):
        # A row whose class the fold lacks stays in. It stands for the new classes that the final model will meet.
        held_out = split.held_out & strata.has_sample_weight
        if not (held_out.any() and strata.can_train(split)):
            continue
        show(n_held_out / n_wanted, f"fitting fold {len(trials) + 1}")
        stand_in = for_folds(clone(model), seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            Fold(validated, split, factors).fit(stand_in)
        trials.append(Trial(stand_in.row_scorer(), stand_in.coef_, _held_out_chunks(validated, held_out, encoder)))
        n_held_out += int(held_out.sum())
        if n_held_out >= n_wanted or measure([trial.coef for trial in trials]) > MOST_MODEL_BYTES:
            break
    return trials


@dataclass(frozen=True)
class _Selection(Measured):
    held_out: RowSet
    first_rows: dict[int, int]  # Of each chunk.
    vocabulary: FoldVocabulary | None = None

    def mask(self, chunk: Chunk) -> np.ndarray:
        return self.held_out.among(self.first_rows[chunk.number], len(chunk))


def _held_out_chunks(validated: ValidatedInput, mask: np.ndarray, encoder: TableEncoder | None) -> Collection[Chunk]:
    chunks = validated.chunks
    selection = _Selection(RowSet(np.packbits(mask)), validated.statistics.first_rows())
    if encoder is not None and "text" in encoder.kinds_.values():
        vocabulary = FoldVocabulary.of(encoder, chunks.reduce(_count_training_rows_by_feature, selection))
        selection = replace(selection, vocabulary=vocabulary)
    return chunks.derive(_take_held_out, selection, [Recipe([number]) for number in range(len(chunks))])


def _count_training_rows_by_feature(chunks: list[Chunk], selection: _Selection) -> np.ndarray:
    return np.sum([(~selection.mask(chunk)).astype(float) @ (chunk.X != 0) for chunk in chunks], axis=0)


def _take_held_out(chunks: list[Chunk], selection: _Selection, _: None) -> Chunk:
    (chunk,) = chunks
    held_out = chunk.take(np.flatnonzero(selection.mask(chunk)))
    held_out.number = chunk.number
    if selection.vocabulary is not None:
        held_out.X = selection.vocabulary.encode_again(held_out.X)
    return held_out
