"""Text cells as the names and numbers that they spell, with no guess where one could be wrong."""

from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

# Only where a number or a date is expected: as a label or category, "NA" may well be Namibia.
MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", ".")
SAMPLE_ROWS = 2_000

_GROUPING = {".": r"[,' \x{a0}\x{202f}]", ",": r"[.' \x{a0}\x{202f}]"}
_NUMBER = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, grouping in _GROUPING.items()
}
_DIGITS = "|".join(pattern[1:-1] for pattern in _NUMBER.values())
_QUANTITY = rf"^([$€£¥] ?)?({_DIGITS})( ?[%$€£¥]| [A-Za-z]{{1,3}})?$"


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


def to_name_lists(column: pa.ChunkedArray, separator: str | None) -> pa.ListArray:
    """Lists of tidy names, from lists or from cells such as `a|b`. Empty names are left out."""
    if not is_list(column.type):
        text = column.cast(pa.string())
        # As pandas and JSON print a list: ['a', 'b'].
        bare = pc.replace_substring_regex(text, r"""^\[['"]?|['"]?\]$|['"]?(,) ?['"]""", r"\1")
        text = pc.if_else(pc.match_substring_regex(text, r"^\[.*\]$"), bare, text)
        column = pc.split_pattern(text, separator)
    lists = column.cast(pa.list_(pa.string())).fill_null([]).combine_chunks()
    names = tidy(lists.flatten())
    kept_before = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(names.is_valid().cast("int32"))])
    offsets = kept_before.take(pc.subtract(lists.offsets, lists.offsets[0]))
    return pa.ListArray.from_arrays(offsets, names.drop_null())


def looks_numeric(column: pa.ChunkedArray) -> bool:
    """Whether most cells are quantities, and none is a code such as 007.

    Most is enough, so that a stray cell is reported rather than turning measurements into categories.
    """
    sample = _sample(column)
    return 2 * _count(sample, _QUANTITY) > len(sample) and not _count(sample, r"^0\d+$")


def decimal_mark(columns: Iterable[pa.ChunkedArray], delimiter: str | None) -> str | None:
    """The mark that more cells can be read with; `None` where 1,234 or 1.234 could mean either."""
    cells = pa.chunked_array([_sample(column) for column in columns], pa.string())
    if delimiter != ";" and not pc.any(pc.match_substring(cells, ",")).as_py():
        return "."
    points, commas = (_count(cells, _NUMBER[mark]) for mark in ".,")
    return "." if points > commas else "," if commas > points else None


def to_numbers(column: pa.ChunkedArray, name: str, locate: Callable[[int], str], mark: str | None) -> pa.ChunkedArray:
    """Float64, null or NaN where missing. `locate` says where in the file a position is."""

    def require(pattern: str, what: str) -> None:
        position = pc.index(pc.match_substring_regex(text, pattern), False).as_py()
        if position >= 0:
            raise ValueError(f"{text[position].as_py()!r:.60} in column {name!r}, {locate(position)}, {what}.")

    if mark == ".":
        try:
            return column.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    text = _present(column)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    for word, digit in [("true", "1"), ("false", "0")]:
        text = pc.if_else(pc.equal(pc.ascii_lower(text), word), digit, text)
    mark = mark or decimal_mark([text], ";")
    require(
        _NUMBER[mark or "."],
        f"is not a number such as 12{mark or '.'}5. Correct or empty the cell; or, when fitting, name the "
        "column with --categorical, --text or --ignore",
    )
    if mark is None:
        require("^[^.,]*$", "may have decimals or thousands. Give --decimal . or --decimal ,")
    text = pc.replace_substring_regex(text, _GROUPING[mark or "."], "")
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def _present(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS)), None, text)


def _sample(column: pa.ChunkedArray) -> pa.Array:
    """Cells that hold a value, from all over the column."""
    cells = column.drop_null()
    return _present(cells[:: len(cells) // SAMPLE_ROWS + 1]).drop_null().combine_chunks()


def _count(text: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(text, pattern), min_count=0).as_py()
