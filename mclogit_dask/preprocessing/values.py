"""Read a column as strings, numbers, dates or vectors, whatever type it arrives in.

A column's type drifts between files and partitions: one missing value turns integers into floats, and
Dask turns Python objects into strings. These functions give equal values for all such forms.
"""

from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..io.cells import is_list, is_text
from .lists import SEPARATOR, split_numbers
from .notation import Notation
from .strings import OTHER_KINDS, TRUTH_VALUES, large, refuse_any, without_markers

SPARK_VECTOR_FIELDS = {"type", "size", "indices", "values"}


def to_arrow(column: pd.Series) -> pa.Array:
    """The column as one plain Arrow array, with null for every kind of missing value."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        values = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # Python objects of mixed types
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
    """What the values' type alone says: "string", "numeric", "date", "list" (of numbers), "tags" or "vector"."""
    types = pa.types
    dtype = values.type
    if is_list(dtype) and not types.is_nested(dtype.value_type):
        return "list" if family(values.flatten()) == "numeric" else "tags"
    if types.is_struct(dtype) and set(dtype.names) == SPARK_VECTOR_FIELDS:
        return "vector"
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return "date"
    if types.is_null(dtype):
        return "string"
    if types.is_primitive(dtype) or types.is_decimal(dtype):
        return "numeric"
    if types.is_nested(dtype):
        raise ValueError(f"values of type {dtype!s:.80} have no encoding. Flatten them into columns, or ignore them.")
    return "string"


def as_strings(values: pa.Array) -> pa.Array:
    """Strings, with "" where a value is missing."""
    if family(values) == "vector":
        raise ValueError("it holds Spark's vectors, which are neither text nor categories. Leave its kind unnamed.")
    try:
        if family(values) in ("list", "tags"):
            values = pc.binary_join(values.cast(pa.large_list(pa.large_string())), large(SEPARATOR))
        return values.cast(pa.large_string()).fill_null("")
    except pa.ArrowInvalid:
        raise ValueError("it holds bytes that are not UTF-8 text. Decode them, or ignore the column.") from None


def as_categories(values: pa.Array) -> pa.Array:
    """Strings in one spelling: trimmed, 1.0 as "1", and true in any letter case as "true"."""
    if pa.types.is_floating(values.type):
        # Arrow writes 10000000000.0 as 1e+10, which would not match the integer.
        is_whole = pc.equal(pc.floor(values), values)
        fits_int64 = pc.less(pc.abs(values), 2.0**63)
        integers = as_strings(values.cast(pa.int64(), safe=False))
        return pc.if_else(pc.and_(is_whole, fits_int64), integers, as_strings(values)).fill_null("")
    strings = pc.utf8_trim_whitespace(as_strings(values))
    if pc.any(pc.ends_with(strings, ".0")).as_py():
        strings = pc.replace_substring_regex(strings, r"^(-?\d+)\.0$", r"\1")
    lower = pc.ascii_lower(strings)
    return pc.if_else(pc.is_in(lower, TRUTH_VALUES), lower, strings)


def as_numbers(values: pa.Array, notation: Notation) -> np.ndarray:
    """Float64 (n_rows,), NaN where missing. Booleans are 0 and 1; durations and times of day are seconds."""
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_duration(values.type):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if family(values) != "numeric":
        values = notation.parse(_as_cells(values), "numeric")
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_days(values: pa.Array, notation: Notation) -> np.ndarray:
    """Days since 1970 in UTC, float64 (n_rows,), NaN where missing."""
    if family(values) != "date":
        values = notation.parse(_as_cells(values), "date")
    moments = values.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def as_vectors(values: pa.Array) -> np.ndarray:
    """Float32 (n_rows, length), NaN where missing. The length is 0 if every list is missing or empty."""
    if family(values) == "string":
        strings = without_markers(_as_cells(values))
        # NumPy prints a long array with its middle left out.
        refuse_any(strings, pc.match_substring(strings, "..."), f"is not a whole list of numbers. {OTHER_KINDS}")
        values = split_numbers(strings)
    elif family(values) not in ("list", "tags"):
        refuse_any(values, values.is_valid(), f"is not a list of numbers. {OTHER_KINDS}")
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    present = lengths > 0
    length = lengths.max(initial=0)
    if (lengths[present] != length).any():
        refuse_lengths(lengths[present].min(), length)
    items = as_numbers(values.flatten(), Notation(decimal="."))
    vectors = np.full((len(values), length), np.nan, np.float32)
    vectors[present] = items.reshape(present.sum(), length)
    return vectors


def refuse_lengths(one: int, other: int) -> NoReturn:
    raise ValueError(
        f"it has lists of {one} and of {other} numbers. Give all one length, or name the column as "
        "categorical if the numbers are tags."
    )


def _as_cells(values: pa.Array) -> pa.Array:
    """Strings to parse. Those that are strings already are not copied."""
    return values if is_text(values.type) else as_strings(values)
