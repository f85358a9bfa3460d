"""A file, folder or glob of any supported format, as one table that is read a chunk at a time."""

import itertools
import logging
import tempfile
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from .chunks import TableChunk
from .columns import find_column
from .files import check_writable, find_files, without_query
from .formats import fasttext, svmlight
from .formats.arrow import read_arrow
from .formats.json_lines import read_json
from .formats.parquet import RowGroups, split_parquet
from .formats.registry import UNTYPED, detect_format
from .input_files import InputFile, Note, ReadSettings
from .schemas import index_columns

CHUNK_BYTES = 8 * 2**20
IN_MEMORY_BYTES = 64 * 2**20

logger = logging.getLogger(__name__)


class Table:
    """The rows at `url`. Use it as a context manager, and call either `stream` or `store`, once.

    `wanted` are columns that the table should have. They tell a header from a title above it, and a sheet from
    the others. `note` is told what was skipped or chosen.

    Attributes
    ----------
    name : what messages call the table.
    head : its first chunk, in memory.
    index_columns : the columns that hold the index of a frame that was saved.
    delimiter : of a CSV file.
    declared_counts : of a file of the Extreme Classification Repository.
    """

    def __init__(
        self, url: str, reading: ReadSettings | None = None, wanted: Sequence[str] = (), note: Note = logger.info
    ) -> None:
        self.name = without_query(url)
        self.reading = reading or ReadSettings()
        self.columns: list[str] = []
        self.delimiter: str | None = None
        self.declared_counts: svmlight.Counts | None = None
        self._wanted = wanted
        self._note = note
        filesystem, paths = find_files(url)
        self._root = fsspec.url_to_fs(url)[1]
        self._sources = [InputFile(filesystem, path, self.name if len(paths) == 1 else path) for path in paths]
        self.format = self.reading.format or detect_format(self._sources[0], self.reading.encoding)
        self._cleanup = ExitStack()
        self._chunks = self._cleanup.enter_context(closing(self._numbered_chunks()))
        self._first = next(self._chunks)
        if not len(self._first):  # Spark, for one, leaves files without rows.
            self._first = next(filter(len, self._chunks), self._first)
        self.columns = self._first.stored.schema.names
        self.index_columns = index_columns(self._first.stored.schema)
        self.head = self._first.select(self.columns)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def is_typed(self) -> bool:
        """Whether the format tells numbers from text."""
        return self.format not in UNTYPED

    def find(self, name: str) -> str:
        try:
            return find_column(name, self.columns, self.name)
        except ValueError as error:
            if self.is_typed or self.reading.has_header is not None:
                raise
            if name.isdecimal():
                raise ValueError(f"{error} If that line is a row, give --no-header.") from None
            if name == fasttext.TEXT:
                raise ValueError(f"{error} If each line is one text, give --format fasttext.") from None
            raise

    def stream(self) -> Iterator[TableChunk]:
        """Every chunk in order, in memory. There is at least one, though it may have no rows."""
        yield self.head
        for chunk in self._chunks:
            yield chunk.select(self.columns)

    def store(self, scratch: str | None = None) -> tuple[list[TableChunk], bool]:
        """Parts that can be read many times, and whether they are in memory.

        Only Parquet can be entered in the middle, so a large file of another format is parsed once, into Parquet
        under `scratch`.
        """
        chunks = []
        size = 0
        rest = filter(len, itertools.chain([self._first], self._chunks))
        for chunk in rest:
            chunks.append(chunk)
            size += chunk.stored.nbytes
            if size > IN_MEMORY_BYTES:
                everything = itertools.chain(chunks, rest)
                return list(everything if self.format == "parquet" else self._spool(everything, scratch)), False
        if not chunks:
            raise ValueError(f"{self.name} has no rows.")
        return [self.head, *(chunk.select(self.columns) for chunk in chunks[1:])], True

    def _spool(self, chunks: Iterator[TableChunk], scratch: str | None) -> Iterator[TableChunk]:
        scratch = scratch or self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mclogit-dask-"))
        url = f"{scratch.rstrip('/')}/{uuid.uuid4().hex}"
        check_writable(f"{url}/0.parquet")
        filesystem, folder = fsspec.url_to_fs(url)
        self._cleanup.callback(_remove_folder, filesystem, folder)
        for chunk in chunks:
            path = f"{folder}/{chunk.start}.parquet"
            with filesystem.open(path, "wb") as file:
                pq.write_table(chunk.rows, file, row_group_size=len(chunk))
            source = InputFile(filesystem, path, path)
            yield replace(chunk, stored=RowGroups(source, chunk.rows.schema, {}, (0,), len(chunk)))

    def _numbered_chunks(self) -> Generator[TableChunk, None, None]:
        start = 0
        rows_read = {source.name: 0 for source in self._sources}
        for source, rows in self._read():
            yield TableChunk(rows, source.name, rows_read[source.name], start)
            rows_read[source.name] += len(rows)
            start += len(rows)

    def _read(self) -> Iterator[tuple[InputFile, pa.Table | RowGroups]]:
        if self.format == "parquet":
            return ((rows.source, rows) for rows in split_parquet(self._sources, self._root, CHUNK_BYTES))
        if self.format == "arrow":
            return _regrouped(read_arrow(self._sources))
        if self.format == "json":
            return _regrouped(read_json(self._sources, self.reading.encoding))
        return _regrouped((source, rows) for source in self._sources for rows in self._read_text(source))

    def _read_text(self, source: InputFile) -> Iterator[pa.Table]:
        if self.format == "excel":
            from .formats import excel

            text = excel.sheet_as_csv(source, self.reading.sheet, self._wanted, self._note)
            reading = replace(self.reading, delimiter=excel.DELIMITER, has_quotes=True)
            yield from self._read_delimited(text, iter([text]), source, reading)
            return
        with closing(source.text_blocks(self.reading.encoding)) as rest:
            start = next(rest)
            blocks = itertools.chain([start], rest)
            if self.format == "svmlight":
                self.declared_counts = svmlight.declared_counts(start)
                yield from svmlight.read_svmlight(blocks, source.name)
            elif self.format == "fasttext":
                yield from fasttext.read_fasttext(blocks)
            else:
                yield from self._read_delimited(start, blocks, source, self.reading)

    def _read_delimited(
        self, start: str, blocks: Iterator[str], source: InputFile, reading: ReadSettings
    ) -> Iterator[pa.Table]:
        from .formats.delimited import read_delimited, sniff

        dialect = sniff(start, source, reading, self._wanted)
        self.delimiter = self.delimiter or dialect.delimiter
        names = self.columns = self.columns or dialect.columns
        own_names = [find_column(name, dialect.columns, source.name) for name in names]
        if extra := set(dialect.columns) - set(own_names):
            raise ValueError(f"{source.name} has the column {min(extra)!r}, which the files before it lack.")
        for rows in read_delimited(blocks, dialect, source.name, self._note):
            yield rows.select(own_names).rename_columns(names)


def _regrouped(batches: Iterator[tuple[InputFile, pa.Table]]) -> Iterator[tuple[InputFile, pa.Table]]:
    """Each file's batches joined into chunks of about `CHUNK_BYTES`."""
    for source, group in itertools.groupby(batches, key=lambda batch: batch[0]):
        waiting: list[pa.Table] = []
        size = 0
        for _, rows in group:
            if size >= CHUNK_BYTES:
                yield source, pa.concat_tables(waiting).combine_chunks()
                waiting = []
                size = 0
            waiting.append(rows)
            size += rows.nbytes
        yield source, pa.concat_tables(waiting).combine_chunks()


def _remove_folder(filesystem: fsspec.AbstractFileSystem, folder: str) -> None:
    """One file at a time, since fsspec's `rm` takes the brackets in a name for a glob."""
    for path in filesystem.find(folder):
        filesystem.rm_file(path)
    # An object store has no folder to remove.
    with suppress(OSError, ValueError):
        filesystem.rmdir(folder)
