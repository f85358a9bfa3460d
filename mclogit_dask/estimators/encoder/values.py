"""Read a column as strings, numbers, dates or vectors, whatever type it arrives in.

A column's type drifts between files and partitions: one missing value turns integers into floats, and
Dask turns Python objects into strings. These functions give equal values for all such forms.
"""

from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mclogit_dask.data.cells import MISSING_MARKERS, is_list

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Lists as a CSV export prints them, and dask.dataframe.from_pandas too.
PRINTED_NUMBERS = r"\[(?:[-+\d\s,.eE)]|nan|None|np\.\w+\()*\]"
PRINTED_TAGS = r"""\[(?:['"][\s\S]*['"])?\]"""
# Joins the items of a list. It counts as white space, so a list of words reads as text.
SEPARATOR = "\x1f"
# Dates that can be read in one way only: 2024-12-31 and 2024/12/31; 31 Dec 2024 and December 31, 2024.
_TIME = r"(?:,?[ T]\d\d?:\d\d.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
YEAR_FIRST_DATE = rf"\d{{4}}[-/][01]?\d[-/][0-3]?\d{_TIME}"
WORDED_DATE = rf"(?:[0-3]?\d[- ]{_MONTH}|{_MONTH} [0-3]?\d),?[- ]\d{{4}}{_TIME}"


def to_arrow(column: pd.Series) -> pa.Array:
    """The column as one plain Arrow array, with null for every kind of missing value."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Python objects of mixed types
        values = pa.array(column.astype("string"))
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.FixedShapeTensorType):
        values = values.storage
    elif isinstance(values.type, pa.BaseExtensionType):  # periods, intervals, UUIDs
        values = pa.array(column.astype(object).astype("string"))
    return pa.nulls(len(values), pa.large_string()) if values.null_count == len(values) else values


def family(values: pa.Array) -> str:
    """What the values' type alone says: "string", "numeric", "date", "list" (of numbers) or "tags"."""
    types, dtype = pa.types, values.type
    if is_list(dtype):
        return "list" if family(values.flatten()) == "numeric" else "tags"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    if types.is_primitive(dtype) or types.is_decimal(dtype):
        return "string" if types.is_null(dtype) else "numeric"
    if types.is_nested(dtype):
        raise ValueError(f"values of type {dtype} have no encoding. Split them into columns, or ignore them.")
    return "string"


def as_strings(values: pa.Array) -> pa.Array:
    """Strings, with "" where a value is missing."""
    if family(values) in ("list", "tags"):
        values = pc.binary_join(values.cast(pa.large_list(pa.large_string())), large(SEPARATOR))
    return values.cast(pa.large_string()).fill_null("")


def as_categories(values: pa.Array) -> pa.Array:
    """Strings in one spelling: trimmed, 1.0 as "1", and true in any letter case as "true"."""
    if pa.types.is_floating(values.type):
        # Arrow writes 10000000000.0 as 1e+10, which would not match the integer.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        return pc.if_else(whole, as_strings(values.cast(pa.int64(), safe=False)), as_strings(values)).fill_null("")
    strings = pc.utf8_trim_whitespace(as_strings(values))
    strings = pc.replace_substring_regex(strings, r"^(-?\d+)\.0$", r"\1")
    lower = pc.ascii_lower(strings)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, strings)


def as_tags(values: pa.Array) -> pa.Array:
    """Lists of categories: a value on its own, or the items of a list."""
    if family(values) not in ("list", "tags"):
        values = as_categories(values)
        printed = pc.match_substring_regex(values, f"^{PRINTED_TAGS}$")
        items = pc.replace_substring_regex(values.filter(printed), r"""^\[['"]?|['"]?\]$""", "")
        items = pc.replace_substring_regex(items, r"""['"],?\s*['"]""", SEPARATOR)
        values = pc.replace_with_mask(values, printed, items)
    lists = pc.split_pattern(as_strings(values), SEPARATOR)
    return pa.ListArray.from_arrays(lists.offsets, as_categories(lists.values))


def as_numbers(values: pa.Array) -> np.ndarray:
    """Float64 (n,), NaN where missing. Booleans are 0 and 1; durations and times of day are seconds."""
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_duration(values.type):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if family(values) != "numeric":
        values = pc.ascii_lower(_without_markers(values))
        values = pc.replace_substring(pc.replace_substring(values, "true", "1"), "false", "0")
        _refuse_any(values, pc.invert(pc.match_substring_regex(values, f"^{NUMBER}$")), "a number")
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_days(values: pa.Array) -> np.ndarray:
    """Days since 1970 in UTC, float64 (n,), NaN where missing."""
    if family(values) == "date":
        moments = values.to_numpy(zero_copy_only=False)
    else:
        distinct = _without_markers(values).dictionary_encode("encode")
        strings = distinct.dictionary
        dates = pc.if_else(pc.match_substring_regex(strings, f"^(?:{YEAR_FIRST_DATE}|{WORDED_DATE})$"), strings, None)
        parsed = pd.to_datetime(dates.to_pandas(), format="mixed", utc=True, errors="coerce")
        _refuse_any(strings, pa.array(parsed.isna()), "a date such as 2024-12-31")
        moments = parsed.dt.tz_localize(None).to_numpy()[distinct.indices.to_numpy()]
    return (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def as_vectors(values: pa.Array) -> np.ndarray:
    """Float32 (n, length), NaN where missing. The length is 0 if every list is missing or empty."""
    if family(values) == "string":
        strings = _without_markers(values)
        _refuse_any(strings, pc.match_substring(strings, "..."), "a whole list of numbers")
        if pc.any(pc.match_substring(strings, "np.")).as_py():
            strings = pc.replace_substring_regex(strings, r"np\.\w+\(|\)", "")
        strings = pc.utf8_trim(pc.replace_substring(strings, ",", " "), "[] \n")
        values = pc.utf8_split_whitespace(pc.if_else(pc.equal(strings, ""), None, strings))
    elif family(values) not in ("list", "tags"):
        _refuse_any(values, values.is_valid(), "a list of numbers")
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    present = lengths > 0
    length = lengths.max(initial=0)
    if (lengths[present] != length).any():
        refuse_lengths(lengths[present].min(), length)
    vectors = np.full((len(values), length), np.nan, np.float32)
    vectors[present] = as_numbers(values.flatten()).reshape(present.sum(), length)
    return vectors


def refuse_lengths(one: int, other: int) -> NoReturn:
    raise ValueError(
        f"it has lists of {one} and of {other} numbers. Give all one length, or name the column as "
        "categorical if the numbers are tags."
    )


def large(string: str) -> pa.Scalar:
    return pa.scalar(string, pa.large_string())


def _without_markers(values: pa.Array) -> pa.Array:
    strings = pc.utf8_trim_whitespace(as_strings(values))
    return pc.if_else(pc.is_in(pc.ascii_lower(strings), pa.array(MISSING_MARKERS)), None, strings)


def _refuse_any(values: pa.Array, wrong: pa.Array, expected: str) -> None:
    culprits = values.filter(wrong).drop_null()
    if len(culprits):
        raise ValueError(
            f"{culprits[0].as_py()!r:.60} is not {expected}. Correct it or leave it empty; or, when fitting, "
            "name the column as categorical or text, or ignore it."
        )
