"""Whether the quotes in a tab-separated file enclose cells, or are characters like any other.

Such files are written in both ways. Read in the wrong one, a cell that starts with a quote swallows the rows up to
the next quote, so the whole file is checked and not a sample.
"""

import mmap
import re
from pathlib import Path
from typing import NamedTuple


class _QuotedLines(NamedTuple):
    """Several lines between two quotes. `position` is the byte of the opening one."""

    position: int
    n_lines: int


def quotes_enclose_cells(path: Path, escape: str, n_columns: int, source: str, skipped_lines: int) -> bool:
    """`escape` comes before a quote inside a quoted cell. `path` is UTF-8, and ends in a line feed."""
    character = rb'[^"\\\n]++|\\.' if escape == "\\" else rb'[^"\n]++|""'
    opening = rb'(?<![^\t\n])"'
    closing = rb'" *+(?=[\t\n])'
    # Text without quotes, quotes that do not start a cell, and quoted cells that stay on their line.
    harmless = re.compile(rb'(?:[^"]++|(?<=[^\t\n])"|%b(?:%b)*+%b)*+' % (opening, character, closing))
    over_several_lines = re.compile(rb"%b(?:%b|\n)*+%b" % (opening, character, closing))
    doubtful = None
    is_proven = False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        position = _end_of_match(harmless, text, 0)
        while position < len(text):
            end = _end_of_match(over_several_lines, text, position)
            if end == position:
                # This quote starts a cell but does not enclose it.
                return False
            first_line_start = text.rfind(b"\n", 0, position) + 1
            last_line_end = text.find(b"\n", end)
            lines = text[first_line_start:last_line_end].split(b"\n")
            # A line that is no whole row proves that the quotes join lines. Whole rows could be meant either way.
            if any(line.count(b"\t") != n_columns - 1 for line in lines if line):
                is_proven = True
            elif doubtful is None:
                doubtful = _QuotedLines(position, len(lines))
            position = _end_of_match(harmless, text, end)
    if doubtful is None or is_proven:
        return True
    first = skipped_lines + _line_number(path, doubtful.position)
    last = first + doubtful.n_lines - 1
    raise ValueError(
        f"Line {first} of {source} opens a quote that line {last} closes, yet each of those lines is "
        "a whole row. Give --no-quotes if they are rows, or --quotes if they are one cell."
    )


def _end_of_match(pattern: re.Pattern[bytes], text: mmap.mmap, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _line_number(path: Path, position: int) -> int:
    with path.open("rb") as file:
        number = 0
        while file.tell() <= position:
            file.readline()
            number += 1
    return number
