"""Find columns that all but give the label away, such as the label's name or a finer code."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .kinds import PHRASE_SHARE, SAMPLE_SIZE
from .words import WordRules

SAMPLED_ROWS = 10_000
# A column gives the label away if it leaves at most this share of the mistakes that are made without it.
# The best of Iris's measurements leaves 0.07.
MOST_MISTAKES_LEFT = 0.02
# Fewer mistakes than this could all be avoided by luck.
FEWEST_MISTAKES = 30
# Values must recur at least this often, relative to the labels, or they say little about most rows.
LEAST_RECURRENCE = 0.5
# Repeated phrases and measurements rightly have one label. They are suspect only if a class has hardly more than one.
MOST_NAMES_PER_CLASS = 1.2


class Giveaway(NamedTuple):
    """A `column` that alone tells the label of this `share` of the rows."""

    column: Hashable
    share: float

    @property
    def message(self) -> str:
        return (
            f"The column {self.column!r} alone gives the label of {self.share:.1%} of the rows checked. "
            "If it is made from the label, or new rows will lack it, ignore it."
        )


def find_giveaways(table: pd.DataFrame, labels: ArrayLike) -> list[Giveaway]:
    """The columns from which the labels, one for each row, can be read off. It looks at a sample of the rows."""
    given = pd.Series(labels)
    if len(given) != len(table):
        raise ValueError(f"The table has {len(table)} rows, but there are {len(given)} labels. Pass one per row.")
    # The shuffle also keeps rows that are grouped by class from looking predictable.
    rows = np.random.default_rng(0).choice(len(table), min(len(table), SAMPLED_ROWS), replace=False)
    classes, _ = pd.factorize(given.iloc[rows], use_na_sentinel=False)
    giveaways = []
    for name, column in table.iloc[rows].items():
        share = max(_share_by_lookup(column, classes), _share_by_order(column, classes))
        if share:
            giveaways.append(Giveaway(name, share))
    return giveaways


def _share_by_lookup(column: pd.Series, classes: np.ndarray) -> float:
    """The share of rows whose class is the commonest for their value, or 0 if that is not telling.

    The first row with each value is not counted, since it cannot be wrong.
    """
    try:
        values, distinct = pd.factorize(column, use_na_sentinel=False)
    except TypeError, NotImplementedError:  # Lists and records.
        return 0.0
    class_counts = np.bincount(classes)
    n_recurrences = len(values) - len(distinct)
    if n_recurrences <= LEAST_RECURRENCE * (len(values) - len(class_counts)):
        return 0.0
    if len(distinct) > MOST_NAMES_PER_CLASS * len(class_counts) and not _are_codes(distinct):
        return 0.0
    pairs, pair_counts = np.unique(values * len(class_counts) + classes, return_counts=True)
    n_commonest = np.zeros(len(distinct), int)
    np.maximum.at(n_commonest, pairs // len(class_counts), pair_counts)
    return _share_if_telling(len(values) - n_commonest.sum(), n_recurrences, classes)


def _share_by_order(column: pd.Series, classes: np.ndarray) -> float:
    """The share of rows that have the class of the row with the next lower number, or 0 if that is not telling."""
    if column.dtype.kind not in "iuf" or len(column) < 2:
        return 0.0
    in_order = classes[np.argsort(column.to_numpy(float, na_value=np.nan), kind="stable")]
    return _share_if_telling(int(np.count_nonzero(np.diff(in_order))), len(classes) - 1, classes)


def _share_if_telling(n_mistakes: int, n_guesses: int, classes: np.ndarray) -> float:
    commonest_share = np.bincount(classes).max() / len(classes)
    n_mistakes_without = n_guesses * (1 - commonest_share)
    is_telling = n_mistakes_without >= FEWEST_MISTAKES and n_mistakes <= MOST_MISTAKES_LEFT * n_mistakes_without
    return float(1 - n_mistakes / n_guesses) if is_telling else 0.0


def _are_codes(distinct: pd.Index) -> bool:
    """Whether the values are whole numbers or single words, rather than measurements or phrases."""
    present = distinct.dropna()[:SAMPLE_SIZE]
    if present.dtype.kind == "f":
        return bool((present.to_numpy(float) % 1 == 0).all())
    return bool(np.mean(WordRules().have_several_words(present.astype(str))) < PHRASE_SHARE)
