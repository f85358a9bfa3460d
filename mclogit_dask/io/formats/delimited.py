"""CSV and TSV files, as tables in which every cell is still the text that was typed."""

import csv
import glob
import io
import itertools
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ..columns import find_column
from ..input_files import FileRows, InputFile, Note, ReadSettings, TableFiles
from .header import column_names, find_header_line, without_repeated_headers
from .quotes import quotes_enclose_cells

DELIMITERS = ",;\t|"
BATCH_ROWS = 4096
SAMPLE_CHARACTERS = 2**18
MAX_ROW_BYTES = 16 * 2**20
MAX_BLANK_LINES = 1_000_000
# A file of one column is read with a delimiter that text does not contain, so that its cells may hold commas.
NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class Dialect:
    """How a file is laid out.

    Attributes
    ----------
    skipped_lines : how many lines come before the table.
    header : the cells of the header as they are written, or None if there is none.
    columns : the columns' names, which are their numbers from 0 if there is no header.
    has_quotes : whether quotes enclose cells. None leaves it to the whole file.
    escape : what comes before a quote inside a quoted cell.
    """

    skipped_lines: int
    header: list[str] | None
    columns: list[str]
    delimiter: str
    has_quotes: bool | None
    escape: str


class _Punctuation(NamedTuple):
    delimiter: str
    escape: str


def read(files: TableFiles) -> Iterator[FileRows]:
    return read_as_delimited(files, files.settings, lambda source: source.text_blocks(files.settings.encoding))


def read_as_delimited(
    files: TableFiles, settings: ReadSettings, text_blocks: Callable[[InputFile], Generator[str]]
) -> Iterator[FileRows]:
    """Each file's rows, under the first file's column names. `text_blocks` gives a file's text in whole lines."""
    names: list[str] = []
    for source in files.sources:
        with closing(text_blocks(source)) as blocks:
            start = next(blocks)
            dialect = _sniff(start, source, settings, files.wanted)
            if not names:
                names = dialect.columns
                files.delimiter = dialect.delimiter
            own_names = [find_column(name, dialect.columns, source.name) for name in names]
            extra = set(dialect.columns) - set(own_names)
            if extra:
                raise ValueError(f"{source.name} has the column {min(extra)!r}, which the files before it lack.")
            for rows in _read_file(itertools.chain([start], blocks), dialect, source.name, files.note):
                yield FileRows(source, rows.select(own_names).rename_columns(names))


def _sniff(start: str, source: InputFile, settings: ReadSettings, wanted: Sequence[str]) -> Dialect:
    """How the file whose first lines are `start` is laid out. `wanted` are columns that it should have."""
    sample_end = start.find("\n", SAMPLE_CHARACTERS)
    lines = start[:sample_end].split("\n")
    has_header = settings.has_header is not False
    if has_header:
        skipped_lines = find_header_line(lines, wanted, settings.delimiter or DELIMITERS)
    else:
        skipped_lines = next(number for number, line in enumerate(lines) if line.strip())
    table = "\n".join(lines[skipped_lines:])

    delimiter = settings.delimiter or _evident_delimiter(lines[skipped_lines], source)
    escape = '"'
    may_escape_with_backslash = '\\"' in table
    if delimiter is None or may_escape_with_backslash:
        delimiter, escape = _ask_duckdb(table, delimiter, source)

    # Only tab-separated files are commonly written with quotes as ordinary characters. Elsewhere a quote
    # that never closes is damage.
    has_quotes = settings.has_quotes
    if has_quotes is None and delimiter != "\t":
        has_quotes = True

    first_row = _first_row(table, delimiter, has_quotes)
    numbers = [str(number) for number in range(len(first_row))]
    return Dialect(
        skipped_lines=skipped_lines,
        header=first_row if has_header else None,
        columns=column_names(first_row, source.name) if has_header else numbers,
        delimiter=delimiter if len(first_row) > 1 else NO_DELIMITER,
        has_quotes=has_quotes,
        escape=escape,
    )


def _evident_delimiter(first_line: str, source: InputFile) -> str | None:
    """The delimiter, if the first line and the file's name leave no choice."""
    found = [delimiter for delimiter in DELIMITERS if delimiter in first_line]
    if "\t" in found and source.extension == ".tsv":
        return "\t"
    if len(found) > 1:
        return None
    return found[0] if found else ","


def _ask_duckdb(table: str, delimiter: str | None, source: InputFile) -> _Punctuation:
    """What DuckDB makes of the sample `table`. A `delimiter` that is known already is kept."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        path = Path(folder, "sample.csv")
        path.write_text(table, encoding="utf-8")
        arguments = "$path, skip = 0, header = true, comment = '', all_varchar = true, ignore_errors = true"
        values = {"path": str(path)}
        if delimiter:
            arguments += ", delim = $delimiter"
            values["delimiter"] = delimiter
        try:
            answers = database.execute(f"SELECT Delimiter, Escape FROM sniff_csv({arguments})", values).fetchall()
        except duckdb.Error:
            if delimiter:
                # The quotes are irregular. Reading the whole file will settle them, or name the line.
                return _Punctuation(delimiter, escape='"')
            raise ValueError(
                f"Cannot tell how {source.name} separates its cells. Check its quotes, or give --delimiter."
            ) from None
    found = _Punctuation(*answers[0])
    return found if found.escape == "\\" else _Punctuation(found.delimiter, escape='"')


def _first_row(table: str, delimiter: str, has_quotes: bool | None) -> list[str]:
    """The first row's cells. If its quotes do not enclose cells, they are kept as characters."""
    if has_quotes is not False:
        rows = csv.reader(io.StringIO(table), delimiter=delimiter, skipinitialspace=True, strict=has_quotes is None)
        with suppress(csv.Error):
            return next(rows)
    return table.partition("\n")[0].split(delimiter)


def _read_file(blocks: Iterator[str], dialect: Dialect, source: str, note: Note) -> Iterator[pa.Table]:
    """The rows, without blank ones and repeated headers, a few thousand at a time and at least once."""
    if dialect.skipped_lines and dialect.header:
        note(f"The header of {source} is on line {dialect.skipped_lines + 1}; what is above it was skipped.")
    n_repeats = 0
    with tempfile.TemporaryDirectory(prefix="mclogit-dask-") as folder:
        # DuckDB is given a plain local copy, whatever the compression, encoding and line ends were.
        path = Path(folder, "rows.csv")
        start = next(blocks).split("\n", dialect.skipped_lines)[-1]
        with path.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(itertools.chain([start], blocks))
        if dialect.has_quotes is None:
            has_quotes = quotes_enclose_cells(path, dialect.escape, len(dialect.columns), source, dialect.skipped_lines)
            dialect = replace(dialect, has_quotes=has_quotes)
        for batch in _read_copy(path, dialect, source):
            rows = without_repeated_headers(batch, dialect.header, source) if dialect.header else batch
            n_repeats += len(batch) - len(rows)
            yield rows
    if n_repeats:
        note(f"{source} repeats its header in {n_repeats:,} of its rows, which were skipped.")


def _read_copy(path: Path, dialect: Dialect, source: str) -> Iterator[pa.Table]:
    """The rows in batches, of which the first is empty. A broken row is reported after the last."""
    with duckdb.connect(config={"temp_directory": str(path.parent)}) as database:
        database.execute("SET enable_progress_bar = false")
        reader = database.read_csv(
            glob.escape(str(path)),
            header=dialect.header is not None,
            auto_detect=False,
            hive_partitioning=False,
            columns={f"c{position}": "VARCHAR" for position in range(len(dialect.columns))},
            delimiter=dialect.delimiter,
            quotechar='"' if dialect.has_quotes else "",
            escapechar=dialect.escape if dialect.has_quotes else "",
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
    """The rows that have something besides spaces. In most tables the first column settles it."""
    blank = pa.repeat(True, len(rows))
    for column in rows.columns:
        blank = pc.and_(blank, pc.utf8_is_space(column).fill_null(True))
        if not pc.any(blank).as_py():
            return rows
    return rows.filter(pc.invert(blank))


def _raise_for_broken_rows(database: duckdb.DuckDBPyConnection, dialect: Dialect, source: str) -> None:
    """Raise for the first line that DuckDB rejected, unless it holds nothing but spaces and delimiters."""
    rejects = database.execute("SELECT line, error_type, csv_line FROM reject_errors ORDER BY line").fetchall()
    width = f"than the {'header' if dialect.header else 'first row'}'s {len(dialect.columns)}"
    causes = {
        "MISSING COLUMNS": f"has fewer cells {width}. Complete it or remove it",
        "TOO MANY COLUMNS": f"has more cells {width}. Quote the cells that contain {dialect.delimiter!r}",
        "UNQUOTED VALUE": "has a quote that does not enclose its cell. Close it, and double inner quotes",
        "LINE SIZE OVER MAXIMUM": f"is longer than {MAX_ROW_BYTES // 2**20} MB. Look for an unclosed quote",
    }
    for line, kind, content in rejects:
        if content.replace(dialect.delimiter, "").strip():
            cause = causes.get(kind, "cannot be read as CSV")
            raise ValueError(f"Line {line + dialect.skipped_lines} of {source} {cause}: {content.strip()[:80]!r}")
    if len(rejects) >= MAX_BLANK_LINES:
        raise ValueError(f"{source} has too many lines of nothing but spaces to check the rest. Remove them.")
