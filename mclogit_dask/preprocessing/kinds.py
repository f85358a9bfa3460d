"""Decide what a column is, from its name, type and content. The command asks here too."""

import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionDtype

from . import lists
from .dates import count_dates
from .notation import commonest_unit
from .numbers import Amounts, as_plain_numbers, split_amounts
from .strings import TRUTH_VALUES, count_true, matches, without_markers
from .values import as_categories, family
from .words import WordRules

SAMPLE_SIZE = 1000
# "id", "user_id", "Order ID" and "userId".
IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])id|^index)$|[a-z]I[dD]$")
# What pandas and Dask call an index that was saved with the table, and any other column without a name.
INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__")
BLANK_NAME = re.compile(r"Unnamed: \d+")
# No number or date is longer, and text is spared their patterns.
LONGEST_VALUE_BYTES = 100
# Numbers may be codes, as in 1, 2, 3 and 4+, unless this share of the distinct values are alike.
ALIKE_SHARE = 0.9
# Sections, versions, network addresses and joined tags. Beside 1.2.3, 1.2 is likely a code too.
CHAINED_NUMBERS = r"\d+(?:[.,]\d+){2,}"
# With fewer distinct values than this, nothing is lost by reading a column as categories.
FEW_VALUES = 20
# Strings are phrases if this share of the distinct values have several words.
PHRASE_SHARE = 0.25
# Phrases are text, not categories, if over this share of rows bring a new one, or if there are over this many.
NEW_PHRASE_SHARE = 0.05
MANY_PHRASES = 100
# Single words are categories unless this share of rows bring a new one.
NEW_WORD_SHARE = 0.9
# Words that are too varied for categories are left out if this share of them look like identifiers.
IDENTIFIER_SHARE = 0.9


@dataclass(frozen=True)
class ColumnProfile:
    """A column's type families, and a sample of its distinct values with their exact counts.

    The sample is the values with the smallest hashes, so it is the same however the rows are split.

    Attributes
    ----------
    families : what `values.family` says of the chunks that hold any value.
    counts : the number of rows with each sampled value, indexed by the value as a string.
    """

    families: frozenset[str]
    counts: pd.Series

    @classmethod
    def of(cls, values: pa.Array) -> ColumnProfile:
        """The profile of one chunk. Lists and vectors are not sampled."""
        value_family = family(values)
        if value_family == "vector":
            has_values = True
            counts = _sample([], [])
        elif value_family in ("list", "tags"):
            items = values.flatten()
            has_values = len(items) > items.null_count
            counts = _sample([], [])
        else:
            distinct, occurrences = values.drop_null().value_counts().flatten()
            has_values = len(distinct) > 0
            counts = _sample(as_categories(distinct).to_numpy(zero_copy_only=False), occurrences)
        return cls(frozenset([value_family] if has_values else []), counts)

    @property
    def strings(self) -> pa.Array:
        """The sampled values."""
        return pa.array(self.counts.index.to_numpy(), pa.large_string())

    def __add__(self, other: ColumnProfile) -> ColumnProfile:
        both = pd.concat([self.counts, other.counts])
        return ColumnProfile(self.families | other.families, _sample(both.index, both))


def _sample(strings: ArrayLike, counts: ArrayLike) -> pd.Series:
    """The summed counts of the `SAMPLE_SIZE` distinct strings with the smallest hashes, without the empty one."""
    strings = np.asarray(strings, object)
    counts = np.asarray(counts, np.int64)
    hashes = pd.util.hash_array(strings, categorize=False)
    smallest = pd.Series(pd.unique(hashes)).nsmallest(SAMPLE_SIZE)
    largest_kept = smallest.to_numpy().max(initial=0)
    chosen = (hashes <= largest_kept) & (strings != "")
    return pd.Series(counts[chosen], pd.Index(strings[chosen], object)).groupby(level=0).sum()


def kind_from_dtype(name: Hashable, dtype: np.dtype | ExtensionDtype) -> str | None:
    """The kind that a column's name and pandas dtype settle without a look at the values, if any."""
    if INDEX_NAME.fullmatch(str(name)):
        return "ignored"
    if BLANK_NAME.fullmatch(str(name)):
        return None
    if isinstance(dtype, pd.CategoricalDtype):
        return "categorical"
    if dtype.kind == "M":
        return "date"
    is_quantity = dtype.kind in "biufm"  # booleans, numbers and durations
    return "numeric" if is_quantity and not _is_identifier_name(name) else None


def kind_from_profile(name: Hashable, profile: ColumnProfile) -> str:
    """The kind of a column that `kind_from_dtype` leaves open. It warns where the answer may surprise."""
    if BLANK_NAME.fullmatch(str(name)):
        if len(profile.counts) > 1:
            _warn(f"The column {name!r} is left out, as it has no name. To use it, give it one.")
        return "ignored"
    if "vector" in profile.families:
        return "vector"
    if "tags" in profile.families:
        return "categorical"
    if "list" in profile.families:
        return "list"
    if profile.families == {"numeric"} and not _is_identifier_name(name):
        return "numeric"
    if profile.counts.empty:
        return "ignored"
    kind = kind_from_notation(name, profile.strings, is_typed=True) or _kind_of_lists(profile.strings)
    if kind is not None:
        return kind
    kind = _kind_of_strings(profile.counts)
    if not _is_identifier_name(name):
        _warn_of_doubts(name, kind, profile.strings)
    return kind


def kind_from_notation(name: Hashable, strings: pa.Array, is_typed: bool) -> str | None:
    """Whether a sample of a column's strings is "numeric", a "date", or neither.

    Most of the distinct values suffice, so that a stray cell is reported rather than turning measurements into
    categories. `is_typed` says that the source could have held numbers as such, as a frame can and CSV cannot.
    """
    if INDEX_NAME.fullmatch(str(name)) or BLANK_NAME.fullmatch(str(name)):
        return None
    if not is_typed and not _is_identifier_name(name) and _are_plain_quantities(strings):
        return "numeric"
    cells = without_markers(strings)
    distinct = cells.drop_null().unique()
    if len(distinct) and pc.all(pc.is_in(pc.ascii_lower(distinct), TRUTH_VALUES)).as_py():
        return "numeric"
    candidates = _short_with_digits(distinct)
    if not _is_majority(len(candidates), len(distinct)):
        return None
    amounts = split_amounts(candidates)
    if not _is_majority(amounts.n_numbers, len(distinct)):
        return "date" if _is_majority(count_dates(candidates), len(distinct)) else None
    # Any reader would have made numbers of digits alone, so they are strings because someone meant codes.
    are_codes = is_typed and cells.null_count == 0 and pc.all(pc.ascii_is_decimal(distinct)).as_py()
    if not are_codes and _are_quantities(name, candidates, amounts, len(distinct)):
        return "numeric"
    return None


def _is_majority(count: int, total: int) -> bool:
    return 2 * count > total


def _are_plain_quantities(strings: pa.Array) -> bool:
    """The commonest case by far, settled in three steps since a table may have thousands of such columns."""
    numbers = as_plain_numbers(strings)
    return numbers is not None and pc.any(pc.is_finite(numbers)).as_py() and not _has_leading_zeros(strings)


def _short_with_digits(strings: pa.Array) -> pa.Array:
    """The strings that could be a number or a date. Full-width digits count too."""
    short = strings.filter(pc.less_equal(pc.binary_length(strings), LONGEST_VALUE_BYTES))
    return short.filter(pc.match_substring_regex(short, r"[\d\x{ff10}-\x{ff19}]"))


def _are_quantities(name: Hashable, strings: pa.Array, amounts: Amounts, n_distinct: int) -> bool:
    """Whether a column that is mostly numbers measures something, rather than holding codes.

    `amounts` are those of the `strings`, which are some of the column's `n_distinct` values.
    """
    if _has_leading_zeros(amounts.numbers):
        return False
    # A sign, a decimal mark or grouped digits make a number a measurement.
    n_measurements = count_true(pc.invert(pc.ascii_is_decimal(amounts.numbers)))
    if _is_majority(n_measurements, n_distinct):
        n_chains = count_true(matches(strings.filter(amounts.numbers.is_null()), CHAINED_NUMBERS))
        return n_chains <= (1 - ALIKE_SHARE) * n_distinct
    unit = commonest_unit(amounts.units)
    if n_distinct < FEW_VALUES and re.fullmatch("[a-z]", unit):  # 3G, 4G and 5G
        return False
    are_alike = count_true(pc.equal(amounts.units, unit)) >= ALIKE_SHARE * n_distinct
    return are_alike and not _is_identifier_name(name)


def _has_leading_zeros(numbers: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(numbers, r"^0\d")).as_py())


def _kind_of_lists(strings: pa.Array) -> str | None:
    """The kind of a column of printed lists, or None if some string is not one."""
    cells = without_markers(strings).drop_null()
    if not len(cells) or not pc.all(lists.may_be_printed(cells)).as_py():
        return None
    if pc.all(matches(cells, lists.NUMBERS)).as_py():
        return "list"
    return "categorical" if pc.all(matches(cells, lists.ANY_LIST)).as_py() else None


def _kind_of_strings(counts: pd.Series) -> str:
    """Whether strings with these sampled `counts` are "text", "categorical", or identifiers to be "ignored"."""
    # The share of rows whose value occurs once estimates how often a new row brings a new value.
    new_share = (counts == 1).sum() / counts.sum()
    phrase_share = np.mean(WordRules().have_several_words(counts.index))
    if phrase_share >= PHRASE_SHARE:
        is_varied = new_share > NEW_PHRASE_SHARE or len(counts) > MANY_PHRASES
        return "text" if is_varied else "categorical"
    if new_share < NEW_WORD_SHARE or len(counts) < FEW_VALUES:
        return "categorical"
    strings = counts.index.str
    is_identifier = strings.fullmatch(r"[-.:#\w]*", flags=re.ASCII) & strings.contains(r"\d")
    return "ignored" if is_identifier.mean() >= IDENTIFIER_SHARE else "text"


def _warn_of_doubts(name: Hashable, kind: str, strings: pa.Array) -> None:
    """Say so if a column is mostly numbers and yet not read as numbers, or is dropped."""
    stray = _stray_among_numbers(strings)
    if stray is not None:
        fate = "left out" if kind == "ignored" else f"read as {kind}"
        cure = "ignore it" if kind == "ignored" else f"name it as {kind}"
        _warn(
            f"The column {name!r} is mostly numbers, but is {fate} because of values such as {stray!r:.40}. "
            f"Correct those, or {cure}."
        )
    elif kind == "ignored":
        _warn(
            f"The column {name!r} is left out, as its values, such as {strings[0].as_py()!r:.40}, nearly all differ "
            "and look like identifiers. To use it, make numbers of it, or name it as text or categorical; "
            "to say that it is of no use, ignore it."
        )


def _stray_among_numbers(strings: pa.Array) -> str | None:
    """If most strings are numbers, one that is not or that has another unit."""
    cells = without_markers(strings).drop_null()
    if not _is_majority(len(_short_with_digits(cells)), len(cells)):
        return None
    amounts = split_amounts(cells)
    if not _is_majority(amounts.n_numbers, len(cells)) or _has_leading_zeros(amounts.numbers):
        return None
    is_alike = pc.equal(amounts.units, commonest_unit(amounts.units)).fill_null(False)
    strays = cells.filter(pc.invert(is_alike))
    return strays[0].as_py() if len(strays) else None


def _is_identifier_name(name: Hashable) -> bool:
    return IDENTIFIER_NAME.search(str(name)) is not None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
