"""Dates as people write them. The order of day and month is never guessed."""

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
# 31/12/2024 or 12/31/2024.
YEAR_LAST = rf"^(?P<first>[0-3]?\d)[-/.](?P<second>[0-3]?\d)[-/.](?P<year>(?:19|20)\d\d)(?P<time>{TIME})$"
EAST_ASIAN = r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]"
# What comes before a year of two digits. Single digits between points or hyphens are a version or a code.
BEFORE_SHORT_YEAR = rf"(?:{DAY_AND_MONTH}[-/ ]|\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-)"
SHORT_FIELDS = r"^(?P<first>\d\d)[-/.](?P<second>\d\d)[-/.](?P<third>\d\d)(?:$|[, T])"
# The years 69 to 99 are of the twentieth century and the others of this one, as POSIX has it.
CENTURIES = {"19": r"69|[7-9]\d", "20": r"\d\d"}


def count_dates(strings: pa.Array) -> int:
    """How many of the strings have the form of a date."""
    strings = _with_full_years(strings)
    first, second = _day_and_month(pc.extract_regex(strings, YEAR_LAST))
    smaller = pc.min_element_wise(first, second)
    is_possible = pc.and_(pc.greater(smaller, 0), pc.less_equal(smaller, 12))
    return count_true(matches(strings, f"{YEAR_FIRST}|{WORDED}")) + count_true(is_possible)


def is_day_first(strings: pa.Array) -> bool | None:
    """Whether the day comes first in dates such as 31/12/2024, or None if the strings do not tell."""
    first, second = _day_and_month(pc.extract_regex(_with_full_years(strings), YEAR_LAST))
    days_first = count_true(pc.greater(first, 12))
    days_second = count_true(pc.greater(second, 12))
    return None if days_first == days_second else days_first > days_second


def may_start_with_the_year(strings: pa.Array) -> bool:
    """Whether dates such as 24-01-31 all fit that order, and their last number varies as days do, not years."""
    fields = pc.extract_regex(strings, SHORT_FIELDS)
    if fields.null_count or not len(fields):
        return False
    first, second, third = (field.cast(pa.int8()) for field in fields.flatten())
    all_fit = pc.max(second).as_py() <= 12 and pc.max(third).as_py() <= 31
    return all_fit and len(third.unique()) > len(first.unique())


def to_timestamps(cells: pa.Array, day_first: bool | None) -> pa.Array:
    """Timestamps in UTC, with null where a value is missing. Without `day_first`, the cells must settle it."""
    strings = without_markers(cells)
    distinct = strings.dictionary_encode()
    dates = distinct.dictionary
    example = "2024-12-31"
    if not pc.all(matches(dates, f"{YEAR_FIRST}|{WORDED}"), min_count=0).as_py():
        day_first = is_day_first(dates) if day_first is None else day_first
        dates = _with_full_years(dates)
        if day_first is None:
            _refuse_unknown_order(strings, dates, distinct.indices)
        else:
            example = "31/12/2024" if day_first else "12/31/2024"
        dates = _with_year_first(dates, day_first)
    timestamps = pd.to_datetime(dates.to_pandas(), format="mixed", utc=True, errors="coerce")
    timestamps = pa.array(timestamps.dt.tz_localize(None).dt.as_unit("us")).take(distinct.indices)
    refuse_any(strings, timestamps.is_null(), f"is not a date such as {example}. {OTHER_KINDS}")
    return timestamps


def _with_full_years(strings: pa.Array) -> pa.Array:
    strings = pc.replace_substring_regex(plain_characters(strings), EAST_ASIAN, r"\1-\2-\3")
    for century, years in CENTURIES.items():
        strings = pc.replace_substring_regex(strings, f"^({BEFORE_SHORT_YEAR})({years})({TIME})$", rf"\1{century}\2\3")
    return strings


def _day_and_month(fields: pa.StructArray) -> tuple[pa.Array, pa.Array]:
    """The first two numbers of dates that end in their year."""
    first, second, *_ = fields.flatten()
    return first.cast(pa.int8()), second.cast(pa.int8())


def _refuse_unknown_order(cells: pa.Array, dates: pa.Array, places: pa.Array) -> None:
    first, second = _day_and_month(pc.extract_regex(dates, YEAR_LAST))
    problem = (
        "may have the day or the month first, and the column's other dates do not settle which. "
        "Give --day-first or --month-first, or TableEncoder(day_first=True) or False."
    )
    refuse_any(cells, pc.not_equal(first, second).take(places), problem)


def _with_year_first(dates: pa.Array, day_first: bool | None) -> pa.Array:
    """The dates in spellings that pandas cannot misread, and null for anything else."""
    first, second = _day_and_month(pc.extract_regex(dates, YEAR_LAST))
    # pandas would swap a month over 12 with the day, and so hide a date in the other order.
    has_no_month = pc.greater(second if day_first else first, 12).fill_null(False)
    dates = pc.replace_substring_regex(dates, YEAR_LAST, r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4")
    return pc.if_else(pc.and_not(matches(dates, f"{YEAR_FIRST}|{WORDED}"), has_no_month), dates, None)
