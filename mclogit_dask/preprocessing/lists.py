"""Lists that were printed into one cell, by Python, NumPy, JSON, Spark, R or a database."""

import ast
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from .strings import large, matches

# Joins the items of a list. It counts as white space, so a list of words reads as text.
SEPARATOR = "\x1f"

# A list of numbers: [1, 2.5], [1. 2.5] and [np.float64(1.0), nan].
NUMBERS = r"\[(?:[-+\d\s,.eE)]|nan|None|null|np\.\w+\()*\]"
_IN_SINGLE_QUOTES = r"(?:[^'\\]|\\.)*"
_IN_DOUBLE_QUOTES = r'(?:[^"\\]|\\.)*'
_QUOTED = rf"""(?:np\.str_\()?(?:'{_IN_SINGLE_QUOTES}'|"{_IN_DOUBLE_QUOTES}")\)?"""
_QUOTED_ITEMS = rf"\s*(?:(?:{_QUOTED}|None|null|nan),?\s*)*"
_BARE = r"""[^\s,'"\[\]{}][^,"\[\]{}]*"""
_ITEMS = rf"\s*(?:{_QUOTED}|{_BARE})(?:,\s*(?:{_QUOTED}|{_BARE}))*"
# Quoted names, which can hardly be anything but a list: ['a', 'b'], ['a' 'b'], ('a',), {'a'} and c("a").
QUOTED_NAMES = rf"\[{_QUOTED_ITEMS}\]|\{{{_QUOTED_ITEMS}\}}|c?\({_QUOTED_ITEMS}\)"
# Also names without quotes: [a, b] and {a,"b c"}.
ANY_LIST = rf"{QUOTED_NAMES}|{NUMBERS}|\[{_ITEMS}\]|\{{{_ITEMS}\}}"
# One item and its comma. A missing item captures nothing. Any other is in one of three groups: in single quotes,
# in double quotes, or bare.
_ITEM = (
    r"\s*(?:(?:None|null|NULL|nan)(?:\s*,|\s*$)"
    rf"""|(?:np\.\w+\()?(?:'({_IN_SINGLE_QUOTES})'|"({_IN_DOUBLE_QUOTES})")\)?\s*,?"""
    r"|([^,]+),?)"
)
# A run of the escapes that Python and JSON write.
_ESCAPES = re.compile(r"(?:\\(?:u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5}|x[0-9a-fA-F]{2}|[\\'\"nrt/]))+")


@dataclass(frozen=True)
class ListSyntax:
    """How printed lists of names are read. It is data, so a stored model keeps what it was trained with.

    The patterns are for RE2, whose time is linear in the text whatever a model file holds.

    Attributes
    ----------
    cell : matches a cell that is a list.
    rewrites : pairs of a pattern and its replacement, which in turn leave the items joined by `SEPARATOR`.
    has_escapes : whether a backslash in an item starts an escape.
    """

    cell: str = ANY_LIST
    rewrites: tuple[tuple[str, str], ...] = (
        # Drop the brackets, put a separator after each item, and drop the separators that divide nothing.
        (r"^c?[\[({]|\s*[\])}]$", ""),
        (_ITEM, rf"\1\2\3{SEPARATOR}"),
        (rf"^{SEPARATOR}+|{SEPARATOR}+$|({SEPARATOR}){SEPARATOR}+", r"\1"),
    )
    has_escapes: bool = True

    def split(self, cells: pa.Array, separator: str = SEPARATOR) -> pa.ListArray:
        """The items of each cell, which is a printed list or else is cut at `separator`."""
        cells = cells.cast(pa.large_string())
        is_printed = may_be_printed(cells)
        if pc.any(is_printed).as_py():
            is_printed = matches(cells, self.cell).fill_null(False)
        joined = cells
        if pc.any(is_printed).as_py():
            joined = pc.replace_with_mask(cells, is_printed, self._join_items(cells.filter(is_printed)))
        if separator != SEPARATOR:
            # Quotes protect a separator inside a name. Brackets alone, as in [a|b], do not.
            is_protected = pc.and_(is_printed, pc.match_substring_regex(cells, "[\"']"))
            joined = pc.if_else(is_protected, joined, pc.replace_substring(joined, separator, SEPARATOR))
        return pc.split_pattern(joined, SEPARATOR)

    def _join_items(self, lists: pa.Array) -> pa.Array:
        """Each printed list as one string, with `SEPARATOR` between its items."""
        items = lists
        for pattern, replacement in self.rewrites:
            items = pc.replace_substring_regex(items, pattern, replacement)
        is_escaped = pc.match_substring(items, "\\")
        if self.has_escapes and pc.any(is_escaped).as_py():
            unescaped = [_ESCAPES.sub(_unescape, text) for text in items.filter(is_escaped).to_pylist()]
            items = pc.replace_with_mask(items, is_escaped, pa.array(unescaped, items.type))
        # NumPy prints numbers without commas, which the rewrites would take for one item.
        is_numeric = matches(lists, NUMBERS)
        numbers = pc.binary_join(split_numbers(lists.filter(is_numeric)), large(SEPARATOR))
        return pc.replace_with_mask(items, is_numeric, numbers.fill_null(""))


def split_numbers(cells: pa.Array) -> pa.ListArray:
    """The items of printed lists of numbers, with commas between them or without. An empty list is null."""
    if pc.any(pc.match_substring(cells, "np.")).as_py():
        cells = pc.replace_substring_regex(cells, r"np\.\w+\(|\)", "")
    items = pc.utf8_trim(pc.replace_substring(cells, ",", " "), "[] \n")
    return pc.utf8_split_whitespace(pc.if_else(pc.equal(items, ""), None, items))


def may_be_printed(cells: pa.Array) -> pa.Array:
    """A quick test that spares most columns the long pattern."""
    return pc.match_substring_regex(cells, r"^c?[\[({]").fill_null(False)


def _unescape(escapes: re.Match[str]) -> str:
    """The characters that a run of escapes stands for. Python reads all of them but JSON's escaped slash."""
    text = ast.literal_eval('"' + escapes[0].replace("\\/", "/") + '"')
    # JSON writes a character beyond the first 65,536 as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
