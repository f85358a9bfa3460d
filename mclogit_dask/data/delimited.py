"""CSV and TSV files, as tables in which every cell is still the text that was typed."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from mclogit_dask.data.columns import folded

DELIMITERS = ",;\t|"
BATCH_ROWS = 4096
HEADER_WITHIN_LINES = 50
MAX_ROW_BYTES = 16 * 2**20
MAX_BLANK_LINES = 1_000_000
NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class Dialect:
    header_line: int  # counted from 0
    columns: list[str]
    delimiter: str
    quote: str
    escape: str


def sniff(sample: str, wanted: Sequence[str], source: str, delimiter: str | None = None) -> Dialect:
    """How the file that starts with `sample` is laid out. `wanted` are columns that it should have."""
    lines = sample.split("\n")
    start = _header_line(lines[:HEADER_WITHIN_LINES], wanted, delimiter or DELIMITERS)
    table = "\n".join(lines[start:])
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        path = Path(folder, "sample.csv")
        path.write_text(table, encoding="utf-8")
        given = {"delimiter": delimiter} if delimiter else {}
        query = (
            "SELECT Delimiter, Quote, Escape FROM sniff_csv($path, skip = 0, header = true, comment = '', "
            f"all_varchar = true, ignore_errors = true {', delim = $delimiter' if given else ''})"
        )
        try:
            ((delimiter, quote, escape),) = database.execute(query, {"path": str(path), **given}).fetchall()
        except duckdb.Error:
            raise ValueError(
                f"Cannot tell how {source} separates its cells. Check its quotes, or give --delimiter."
            ) from None
    header = next(csv.reader(io.StringIO(table), delimiter=delimiter, skipinitialspace=True))
    # Only tab-separated files are commonly written with quotes as ordinary characters. Elsewhere a quote
    # that never closes is damage, and an apostrophe is never a quote.
    plain_quotes = delimiter == "\t" and quote != '"' and '"' in table
    return Dialect(
        header_line=start,
        columns=_column_names(header, source),
        delimiter=delimiter if len(header) > 1 else NO_DELIMITER,
        quote="" if plain_quotes else '"',
        escape="" if plain_quotes else "\\" if escape == "\\" else '"',
    )


def _header_line(lines: list[str], wanted: Sequence[str], delimiters: str) -> int:
    """The first line that names the most wanted columns; if none names any, the first of the usual width."""
    separator = re.compile(f'[{re.escape(delimiters)}"]')
    cells = [[folded(cell) for cell in separator.split(line) if cell.strip()] for line in lines]
    # A name may itself contain a delimiter, so names are compared in pieces too.
    pieces = {folded(piece) for name in wanted for piece in separator.split(name)}
    named = [len(pieces.intersection(row)) for row in cells]
    if max(named):
        return named.index(max(named))
    widths = [len(row) for row in cells]
    usual = Counter(filter(None, widths)).most_common(1)
    return next((i for i, width in enumerate(widths) if usual and width >= min(usual[0][0], 2)), 0)


def _column_names(header: list[str], source: str) -> list[str]:
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise ValueError(f"{source} has no header. Put the columns' names on its first line.")
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The header of {source} has {count} columns called {name!r}. Give each its own name.")
    return names


def read_delimited(text: io.TextIOBase, dialect: Dialect, source: str) -> Iterator[pa.Table]:
    """The rows below the header, without the blank ones, a few thousand at a time and at least once."""
    with (
        tempfile.TemporaryDirectory(prefix="mclogit-dask-") as folder,
        duckdb.connect(config={"temp_directory": folder}) as database,
    ):
        # DuckDB is given a plain local copy, whatever the compression, encoding and line ends were.
        path = Path(folder, "rows.csv")
        for _ in range(dialect.header_line):
            text.readline()
        with path.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(iter(lambda: text.read(2**20), ""))
        database.execute("SET enable_progress_bar = false")
        reader = database.read_csv(
            str(path),
            header=True,
            auto_detect=False,
            columns={f"c{position}": "VARCHAR" for position in range(len(dialect.columns))},
            delimiter=dialect.delimiter,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            max_line_size=MAX_ROW_BYTES,
            buffer_size=2 * MAX_ROW_BYTES,
            store_rejects=True,
            rejects_limit=MAX_BLANK_LINES,
        ).to_arrow_reader(BATCH_ROWS)
        yield reader.schema.empty_table().rename_columns(dialect.columns)
        for batch in reader:
            yield _without_blank_rows(pa.table(batch).rename_columns(dialect.columns))
        _raise_for_broken_rows(database, dialect, source)


def _without_blank_rows(rows: pa.Table) -> pa.Table:
    blank = pa.repeat(True, len(rows))
    for column in rows.columns:
        blank = pc.and_(blank, pc.utf8_is_space(column).fill_null(True))
        if not pc.any(blank).as_py():
            return rows
    return rows.filter(pc.invert(blank))


def _raise_for_broken_rows(database: duckdb.DuckDBPyConnection, dialect: Dialect, source: str) -> None:
    rejects = database.execute("SELECT line, error_type, csv_line FROM reject_errors ORDER BY line").fetchall()
    width = f"than the header's {len(dialect.columns)}"
    causes = {
        "MISSING COLUMNS": f"has fewer cells {width}. Complete it or remove it",
        "TOO MANY COLUMNS": f"has more cells {width}. Quote the cells that contain {dialect.delimiter!r}",
        "UNQUOTED VALUE": "has a quote that does not enclose its cell. Close it, and double inner quotes",
        "LINE SIZE OVER MAXIMUM": f"is longer than {MAX_ROW_BYTES // 2**20} MB. Look for an unclosed quote",
    }
    for line, kind, content in rejects:
        if content.replace(dialect.delimiter, "").strip():
            cause = causes.get(kind, "cannot be read as CSV")
            raise ValueError(f"Line {line + dialect.header_line} of {source} {cause}: {content.strip()[:80]!r}")
    if len(rejects) >= MAX_BLANK_LINES:
        raise ValueError(f"{source} has too many lines of nothing but spaces to check the rest. Remove them.")
