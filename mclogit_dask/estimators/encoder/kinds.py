"""Decide how to read a column that the user did not name, from its type and content."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mclogit_dask.data.cells import MISSING_MARKERS
from mclogit_dask.estimators.encoder.values import (
    NUMBER,
    PRINTED_NUMBERS,
    PRINTED_TAGS,
    WORDED_DATE,
    YEAR_FIRST_DATE,
    as_categories,
    family,
)

SAMPLE_SIZE = 1000
# "id", "user_id", "Order ID", "userId", and what pandas calls a row number that was saved with the table.
IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])id|^index|^unnamed: 0)$|[a-z]I[dD]$")
LOCAL_DATE = r"[0-3]?\d[/.-][0-3]?\d[/.-](?:19|20)\d\d(?: .*)?|[0-3]?\d/[0-3]?\d/\d\d(?: .*)?"
FORMATTED_NUMBER = r"[-+]?[$€£]?\d+(?:[,.]\d+)*(?: ?[%€])?"


@dataclass(frozen=True)
class Survey:
    """A column's type families, and a sample of its distinct values with their exact counts.

    The sample is the values with the smallest hashes, so it is the same however the rows are split.
    """

    families: frozenset[str]
    counts: pd.Series

    @classmethod
    def of(cls, values: pa.Array) -> "Survey":
        if family(values) in ("list", "tags"):
            items = values.flatten()
            return cls(frozenset([family(values)] if len(items) > items.null_count else []), _sample([], []))
        distinct, counts = values.drop_null().value_counts().flatten()
        families = frozenset([family(values)] if len(distinct) else [])
        return cls(families, _sample(as_categories(distinct).to_numpy(zero_copy_only=False), counts))

    def __add__(self, other: "Survey") -> "Survey":
        both = pd.concat([self.counts, other.counts])
        return Survey(self.families | other.families, _sample(both.index, both))


def _sample(strings: Any, counts: Any) -> pd.Series:
    strings, counts = np.asarray(strings, object), np.asarray(counts, np.int64)
    hashes = pd.util.hash_array(strings, categorize=False)
    smallest = pd.Series(pd.unique(hashes)).nsmallest(SAMPLE_SIZE)
    chosen = (hashes <= smallest.to_numpy().max(initial=0)) & (strings != "")
    return pd.Series(counts[chosen], pd.Index(strings[chosen], object)).groupby(level=0).sum()


def kind_from_dtype(name: Hashable, dtype: Any) -> str | None:
    """The kind that a pandas dtype settles without a look at the values, if any."""
    if isinstance(dtype, pd.CategoricalDtype):
        return "categorical"
    if dtype.kind == "M":
        return "date"
    return "numeric" if dtype.kind in "biufm" and not IDENTIFIER_NAME.search(str(name)) else None


def kind_from_survey(name: Hashable, survey: Survey) -> str:
    if survey.families & {"list", "tags"}:
        return "categorical" if "tags" in survey.families else "list"
    if survey.families == {"numeric"} and not IDENTIFIER_NAME.search(str(name)):
        return "numeric"
    if survey.counts.empty:
        return "ignored"
    return _kind_of_notation(survey.counts) or _kind_of_strings(survey.counts)


def _kind_of_notation(counts: pd.Series) -> str | None:
    """Recognise numbers, dates and lists written as strings.

    Nine rows in ten suffice, so that a typo is reported rather than turning measurements into categories.
    """
    marked = counts.index.str.lower().isin(MISSING_MARKERS)
    counts = counts[~marked]

    def share(pattern: str) -> float:
        return counts[counts.index.str.fullmatch(pattern)].sum() / max(counts.sum(), 1)

    # Digits alone are strings because someone made them so: they are codes.
    is_measurement = share(r"[-+].*|\d*\.\d.*") > 0 or marked.any()
    if share("true|false") == 1 or (share(NUMBER) >= 0.9 and is_measurement and share(r"0\d.*") == 0):
        return "numeric"
    if share(YEAR_FIRST_DATE) + share(WORDED_DATE) >= 0.9:
        return "date"
    if share(PRINTED_TAGS) == 1:
        return "categorical"
    if share(PRINTED_NUMBERS) == 1:
        return "list"
    if len(counts) >= 20 and share(FORMATTED_NUMBER) >= 0.9 and share(".*[,$€£%].*") > 0:
        example = counts.index[counts.index.str.contains("[,$€£%]")][0]
        raise ValueError(
            f"it has formatted numbers such as {example!r}. Write them plainly, as in 1234.5; or name the "
            "column as categorical, or ignore it."
        )
    if share(LOCAL_DATE) >= 0.9:
        raise ValueError(
            f"in dates such as {counts.index[0]!r} the day and the month cannot be told apart. Write them as "
            "2024-12-31 or convert them with pandas.to_datetime; or name the column as categorical, or "
            "ignore it."
        )
    return None


def _kind_of_strings(counts: pd.Series) -> str:
    strings = counts.index.str
    # The share of rows whose value occurs once estimates how often a new row brings a new value.
    novelty = (counts == 1).sum() / counts.sum()
    if strings.contains(r"\s").mean() >= 0.25:
        return "text" if novelty > 0.05 or len(counts) > 100 else "categorical"
    if novelty < 0.9 or len(counts) < 20:
        return "categorical"
    is_identifier = strings.fullmatch(r"[-.:#\w]*", flags=re.ASCII) & strings.contains(r"\d")
    return "ignored" if is_identifier.mean() >= 0.9 else "text"
