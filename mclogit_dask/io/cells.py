"""Columns of text cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def tidy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Any plain column as text without surrounding space, accents in one form, and null where empty."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(pc.replace_substring(text, "\xa0", " "), "NFC")
    return pc.if_else(pc.equal(text, ""), None, text)


def sample_cells(column: pa.ChunkedArray, size: int) -> pa.Array:
    """At most `size` cells that are not null, from all over the column and the same every time."""
    cells = column.drop_null()
    if len(cells) > size:
        cells = cells.take(np.random.default_rng(0).choice(len(cells), size, replace=False))
    return cells.combine_chunks()


def filter_items(lists: pa.ListArray, keep: pa.Array) -> pa.ListArray:
    """The lists without some of their items. `keep` has a flag for each item of `lists.flatten()`."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    kept_before = np.r_[0, np.cumsum(keep.to_numpy(zero_copy_only=False))]
    old_offsets = np.r_[0, np.cumsum(lengths)]
    offsets = kept_before[old_offsets].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, lists.flatten().filter(keep))
