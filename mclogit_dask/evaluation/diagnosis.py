"""Which classes, pairs of classes and rows are the trouble."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd

from ..dataset.chunk import Chunk
from ..dataset.labels import as_labels
from ..dataset.reading import LabelledRows
from ..estimators.options import is_whole
from ..trees.structure import Name
from .levels import Taxonomy
from .metrics import ConfusionTally
from .mistakes import Suspect, Suspects
from .predictions import ModelView, labelled_tiles, sum_over_rows


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What `diagnose` gives.

    Attributes
    ----------
    classes : DataFrame
        `label, rows, precision, recall, f1` for each label that occurs or is predicted. As in scikit-learn, a share
        of no rows is 0. The model's classes come in their order, and then the labels that it lacks.
    confusions : DataFrame
        `label, predicted, rows` for each pair of different labels that occurs, the most frequent first.
    suspects : DataFrame
        `row, label, predicted, label_probability, predicted_probability`, or `label_score, predicted_score` for a
        model without probabilities. `row` is the position in X. The larger the prediction's lead over the label, the
        earlier the row. Labels that the model lacks come last, with NaN.
    metrics : dict
        As `evaluate` gives them.
    n_rows : int
    by_confidence : ndarray of shape (3, n_bins)
        For equal bins of the prediction's probability: the rows, the sum of that probability, and the right rows.
    """

    classes: pd.DataFrame
    confusions: pd.DataFrame
    suspects: pd.DataFrame
    metrics: dict[str, float]
    n_rows: int
    by_confidence: np.ndarray = field(repr=False)


def diagnose(
    model: Any,
    X: Any,
    y: Any,
    *,
    hierarchy: Mapping[Name, Name] | None = None,
    separator: str | None = None,
    max_suspects: int | None = 10_000,
) -> Diagnosis:
    """Find a classifier's weak classes, its confusions, and the rows whose labels are likeliest to be wrong.

    It takes one pass, which holds no rows × classes matrix.

    Parameters
    ----------
    model : classifier, pipeline or search
        As in `evaluate`.
    X, y
        Held-out rows, in any form that `fit` takes. A model has learnt the wrong labels of its own training rows.
    hierarchy, separator
        As in `evaluate`. They add to `metrics`.
    max_suspects : int or None, default=10_000
        Keep only this many suspects. None keeps every row that the model gets wrong.

    Returns
    -------
    Diagnosis
        With the frames `classes`, `confusions` and `suspects`, and the `metrics` of `evaluate`.

        With several labels per row, a confusion is a label that is missed where another is predicted in error, and a
        suspect is a row whose weakest label ranks below one of the five best that it lacks.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, diagnose
    >>> model = SoftmaxClassifier().fit([[-2], [-1], [1], [2]], ["cold", "cold", "hot", "hot"])
    >>> found = diagnose(model, [[-3], [1], [9], [3]], ["cold", "cold", "cold", "hot"])
    >>> found.confusions.to_dict("records")
    [{'label': 'cold', 'predicted': 'hot', 'rows': 2}]
    >>> found.suspects["row"].tolist()
    [2, 1]
    """
    if not (max_suspects is None or (is_whole(max_suspects) and max_suspects >= 0)):
        raise ValueError(f"max_suspects must be None or a whole number of at least 0, not {max_suspects!r}.")
    taxonomy = Taxonomy.for_model(model, hierarchy, separator)
    found = sum_over_rows(partial(_examine_chunks, max_suspects=max_suspects), model, LabelledRows(X, y))
    found.tally.require_rows()
    return Diagnosis(
        classes=_class_table(found.tally),
        confusions=_confusion_table(found.tally),
        suspects=_suspect_table(found.suspects, found.chunk_rows),
        metrics=found.tally.metrics_with_levels(taxonomy),
        n_rows=sum(found.chunk_rows.values()),
        by_confidence=found.tally.by_confidence,
    )


@dataclass
class _Findings:
    tally: ConfusionTally
    suspects: Suspects
    chunk_rows: dict[int, int]  # By the chunk's number.

    def __iadd__(self, other: _Findings) -> Self:
        self.tally += other.tally
        self.suspects += other.suspects
        self.chunk_rows |= other.chunk_rows
        return self


def _examine_chunks(chunks: list[Chunk], model: ModelView, max_suspects: int | None) -> _Findings:
    chunk_rows = {chunk.number: len(chunk) for chunk in chunks}
    found = _Findings(ConfusionTally(model.classes), Suspects(max_suspects), chunk_rows)
    for chunk in chunks:
        for tile in labelled_tiles(chunk, model):
            found.suspects.add_tile(tile, model.classes)  # First, since the tally overwrites the probabilities.
            found.tally.add_tile(tile, model.tree)
    return found


def _class_table(tally: ConfusionTally) -> pd.DataFrame:
    unseen = sorted(tally.unseen, key=str)
    unseen_sums = np.zeros((3, len(unseen)))
    unseen_sums[0] = [tally.unseen[label] for label in unseen]
    actual, predicted, both = np.hstack([tally.by_class, unseen_sums])
    table = pd.DataFrame(
        {
            "label": [*as_labels(tally.classes), *unseen],
            "rows": actual.astype(int),
            "precision": both / np.maximum(predicted, 1),
            "recall": both / np.maximum(actual, 1),
            "f1": 2 * both / np.maximum(actual + predicted, 1),
        }
    )
    return table[actual + predicted > 0].reset_index(drop=True)


def _confusion_table(tally: ConfusionTally) -> pd.DataFrame:
    records = [(label, predicted, rows) for (label, predicted), rows in tally.confusions.items()]
    table = pd.DataFrame(records, columns=["label", "predicted", "rows"]).astype({"rows": int})
    return table.sort_values(["rows", "label", "predicted"], ascending=[False, True, True], ignore_index=True)


def _suspect_table(suspects: Suspects, chunk_rows: dict[int, int]) -> pd.DataFrame:
    numbers = sorted(chunk_rows)
    first_rows = dict(zip(numbers, accumulate(map(chunk_rows.__getitem__, numbers), initial=0), strict=False))
    found = pd.DataFrame(suspects.in_order(), columns=Suspect._fields)
    value = "probability" if suspects.have_probabilities else "score"
    return pd.DataFrame(
        {
            "row": (found["chunk"].map(first_rows) + found["row"]).astype(int),
            "label": found["label"],
            "predicted": found["predicted"],
            f"label_{value}": found["label_value"].astype(float),
            f"predicted_{value}": found["predicted_value"].astype(float),
        }
    )
