"""Whether the quotes in a tab-separated file enclose cells, or are characters like any other.

Such files are written in both ways. Read in the wrong one, a cell that starts with a quote swallows the rows up to
the next quote, so the whole file is checked and not a sample.
"""

import mmap
import re
from pathlib import Path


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
        position = 0
        while (position := _end_of_match(harmless, text, position)) < len(text):
            end = _end_of_match(over_several_lines, text, position)
            if end == position:
                return False
            lines = text[text.rfind(b"\n", 0, position) + 1 : text.find(b"\n", end)].split(b"\n")
            if any(line.count(b"\t") != n_columns - 1 for line in lines if line):
                is_proven = True
            elif doubtful is None:
                doubtful = position, len(lines)
            position = end
    if doubtful is None or is_proven:
        return True
    position, n_lines = doubtful
    first = skipped_lines + _line_number(path, position)
    raise ValueError(
        f"Line {first} of {source} opens a quote that line {first + n_lines - 1} closes, yet each of those lines is "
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
