"""Finding columns by the names that people type."""

import difflib
import unicodedata
from collections.abc import Sequence

SHOWN_COLUMNS = 20
SHOWN_CHARACTERS = 40


def folded(name: str) -> str:
    """`name` without the differences that a reader of the header would not see or mind."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(name: str, columns: Sequence[str], source: str) -> str:
    """The column called `name`, or else the only one that differs from it in letter case or spacing."""
    if name in columns:
        return name
    matches = [column for column in columns if folded(column) == folded(name)]
    if len(matches) == 1:
        return matches[0]
    by_folded_name = {folded(column): column for column in columns}
    close = matches or [by_folded_name[key] for key in difflib.get_close_matches(folded(name), by_folded_name, n=1)]
    if close:
        raise ValueError(f"{source} has no column {name!r}. Did you mean {' or '.join(map(repr, close))}?")
    listed = ", ".join(repr(column[:SHOWN_CHARACTERS]) for column in columns[:SHOWN_COLUMNS])
    if len(columns) > SHOWN_COLUMNS:
        listed += ", ..."
    raise ValueError(f"{source} has no column {name!r}. Its header has {listed}.")
