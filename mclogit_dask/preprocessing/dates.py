"""Dates as people write them. The order of day and month is never guessed.

Three forms are read as they stand: `YEAR_FIRST`, `WORDED` and `YEAR_LAST`. To accept another spelling, add a line
to `RESPELLINGS` that rewrites it as one of those. Recognising a column and parsing its cells both go by that list.
"""

from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .strings import OTHER_KINDS, count_true, matches, plain_characters, refuse_any, without_markers

TIME = r"(?:,?[ T]\d\d?:\d\d.*)?"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
DAY = r"[0-3]?\d(?:st|nd|rd|th|\.)?"
DAY_AND_MONTH = rf"{WEEKDAY}(?:{DAY}[-/ ]?{MONTH}|{MONTH}[- ]{DAY}),?[-/ ]?"

# These can be read in one way only: 2024-12-31 and 2024/12/31; 31 Dec 2024 and December 31, 2024.
YEAR_FIRST = rf"\d{{4}}[-/.][01]?\d[-/.][0-3]?\d{TIME}"
WORDED = rf"{DAY_AND_MONTH}\d{{4}}{TIME}"
UNAMBIGUOUS = f"{YEAR_FIRST}|{WORDED}"
# 31/12/2024 or 12/31/2024.
YEAR_LAST = rf"^(?P<first>[0-3]?\d)[-/.](?P<second>[0-3]?\d)[-/.](?P<year>(?:19|20)\d\d)(?P<time>{TIME})$"
# What comes before a year of two digits. Single digits between points or hyphens are a version or a code.
BEFORE_SHORT_YEAR = rf"(?:{DAY_AND_MONTH}[-/ ]|\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-)"
SHORT_FIELDS = r"^(?P<first>\d\d)[-/.](?P<second>\d\d)[-/.](?P<third>\d\d)(?:$|[, T])"


class Respelling(NamedTuple):
    """A regular expression for a date, and its replacement, both in RE2's syntax."""

    pattern: str
    replacement: str


# They are applied in this order, each to the result of the one before.
RESPELLINGS = [
    # 2024年12月31日 and 2024년 12월 31일.
    Respelling(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
    # The years 69 to 99 are of the twentieth century and the others of this one, as POSIX has it.
    # RE2 reads one digit after a backslash, so \119 is the first group and then "19".
    Respelling(rf"^({BEFORE_SHORT_YEAR})(69|[7-9]\d)({TIME})$", r"\119\2\3"),
    Respelling(rf"^({BEFORE_SHORT_YEAR})(\d\d)({TIME})$", r"\120\2\3"),
]


def count_dates(strings: pa.Array) -> int:
    """How many of the strings have the form of a date."""
    strings = _respell(strings)
    first, second = _leading_numbers(strings)
    smaller = pc.min_element_wise(first, second)
    has_a_month = pc.and_(pc.greater(smaller, 0), pc.less_equal(smaller, 12))
    return count_true(matches(strings, UNAMBIGUOUS)) + count_true(has_a_month)


def is_day_first(strings: pa.Array) -> bool | None:
    """Whether the day comes first in dates such as 31/12/2024, or None if the strings do not tell."""
    first, second = _leading_numbers(_respell(strings))
    n_day_first = count_true(pc.greater(first, 12))
    n_month_first = count_true(pc.greater(second, 12))
    if n_day_first == n_month_first:
        return None
    return n_day_first > n_month_first


def may_start_with_the_year(strings: pa.Array) -> bool:
    """Whether dates such as 24-01-31 all fit that order, and their last number varies as days do, not years."""
    fields = pc.extract_regex(strings, SHORT_FIELDS)
    if fields.null_count or not len(fields):
        return False
    years, months, days = (field.cast(pa.int8()) for field in fields.flatten())
    all_fit = pc.max(months).as_py() <= 12 and pc.max(days).as_py() <= 31
    return all_fit and len(days.unique()) > len(years.unique())


def to_timestamps(cells: pa.Array, day_first: bool | None) -> pa.Array:
    """Timestamps in UTC, with null where a value is missing. Without `day_first`, the cells must settle it."""
    strings = without_markers(cells)
    # Dates repeat, so each distinct one is parsed once.
    distinct = strings.dictionary_encode()
    dates = distinct.dictionary
    example = "2024-12-31"
    if not pc.all(matches(dates, UNAMBIGUOUS), min_count=0).as_py():
        if day_first is None:
            day_first = is_day_first(dates)
        dates = _respell(dates)
        if day_first is None:
            _refuse_unknown_order(strings, dates, distinct.indices)
        else:
            example = "31/12/2024" if day_first else "12/31/2024"
        dates = _with_year_first(dates, day_first)
    in_utc = pd.to_datetime(dates.to_pandas(), format="mixed", utc=True, errors="coerce")
    without_zone = in_utc.dt.tz_localize(None).dt.as_unit("us")
    timestamps = pa.array(without_zone).take(distinct.indices)
    refuse_any(strings, timestamps.is_null(), f"is not a date such as {example}. {OTHER_KINDS}")
    return timestamps


def _respell(strings: pa.Array) -> pa.Array:
    strings = plain_characters(strings)
    for respelling in RESPELLINGS:
        strings = pc.replace_substring_regex(strings, respelling.pattern, respelling.replacement)
    return strings


def _leading_numbers(dates: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The first and the second number of dates such as 31/12/2024. Both are null for any other form."""
    first, second, _year, _time = pc.extract_regex(dates, YEAR_LAST).flatten()
    return first.cast(pa.int8()), second.cast(pa.int8())


def _refuse_unknown_order(cells: pa.Array, dates: pa.Array, date_of_cell: pa.Array) -> None:
    """Raise if swapping day and month would change a cell. Cell i holds `dates[date_of_cell[i]]`."""
    first, second = _leading_numbers(dates)
    problem = (
        "may have the day or the month first, and the column's other dates do not settle which. "
        "Give --day-first or --month-first, or TableEncoder(day_first=True) or False."
    )
    refuse_any(cells, pc.not_equal(first, second).take(date_of_cell), problem)


def _with_year_first(dates: pa.Array, day_first: bool | None) -> pa.Array:
    """The dates in spellings that pandas cannot misread, and null for anything else."""
    first, second = _leading_numbers(dates)
    months = second if day_first else first
    # pandas would swap a month over 12 with the day, and so hide a date in the other order.
    has_no_month = pc.greater(months, 12).fill_null(False)
    year_month_day = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
    dates = pc.replace_substring_regex(dates, YEAR_LAST, year_month_day)
    is_readable = pc.and_not(matches(dates, UNAMBIGUOUS), has_no_month)
    return pc.if_else(is_readable, dates, None)
