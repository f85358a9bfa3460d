"""The header of a delimited file: where it is, what it names, and where it comes again."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..columns import folded

HEADER_WITHIN_LINES = 50
BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


def find_header_line(lines: list[str], wanted: Sequence[str], delimiters: str) -> int:
    """The first line that names the most wanted columns; if none names any, the first of the usual width."""
    separator = re.compile(f'[{re.escape(delimiters)}"]')
    # A name may itself contain a delimiter, so names are compared in pieces too.
    pieces = {folded(piece) for name in wanted for piece in separator.split(name)}
    n_named = []
    widths = []
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        cells = [folded(cell) for cell in separator.split(line) if cell.strip()]
        if pieces and pieces.issubset(cells):
            return number
        n_named.append(len(pieces.intersection(cells)))
        widths.append(len(cells))
    if max(n_named) > 0:
        return n_named.index(max(n_named))
    if not any(widths):
        return 0
    # A title has one cell, so in a table of several columns the header is the first line that has more.
    usual_width = statistics.mode(width for width in widths if width > 0)
    least_width = min(usual_width, 2)
    return next(number for number, width in enumerate(widths) if width >= least_width)


def column_names(header: list[str], source: str) -> list[str]:
    """The header's cells as distinct names. Blank ones at the end are dropped, and others named as pandas does."""
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise ValueError(f"{source} has no header. Put the columns' names on its first line, or give --no-header.")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"The header of {source} has {count} columns called {name!r}. Give each its own name; or, if that line "
            "is a row, give --no-header."
        )
    return names


def without_repeated_headers(rows: pa.Table, header: list[str], source: str) -> pa.Table:
    """The rows without those that repeat the header, as joining two exports leaves them.

    In a file of one column such a row may well be meant, so it stays.
    """
    if rows.num_columns < 2:
        return rows
    names = [_bare(name) for name in header[: rows.num_columns]]
    # The last column is never blank in a header, and a byte-order mark is never in front of it.
    last_cells = pc.utf8_lower(pc.utf8_trim_whitespace(rows.columns[-1]))
    suspects = pc.is_in(last_cells, pa.array([*names, *header]))
    if not pc.any(suspects).as_py():
        return rows
    for column in rows.columns:
        cells = pc.utf8_lower(pc.utf8_trim(column.fill_null(""), f' "{BYTE_ORDER_MARK}'))
        suspects = pc.and_(suspects, pc.is_in(cells, pa.array(names)))
    is_repeat = []
    for row in rows.filter(suspects).to_pylist():
        found = [_bare(cell or "") for cell in row.values()]
        if found != names and sorted(found) == sorted(names):
            raise ValueError(
                f"{source} repeats its header with the columns in another order: {', '.join(found)}. "
                "Give the exports that were joined as files of their own, in a folder or a glob."
            )
        is_repeat.append(found == names)
    # `is_repeat` has a flag for each suspect. This spreads them out to a flag for each row.
    repeats = pc.replace_with_mask(suspects, suspects.combine_chunks(), pa.array(is_repeat, "bool"))
    return rows.filter(pc.invert(repeats))


def _bare(cell: str) -> str:
    return cell.strip(f' "{BYTE_ORDER_MARK}').lower()
