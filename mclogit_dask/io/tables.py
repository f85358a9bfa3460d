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
from .formats.parquet import RowGroups
from .formats.registry import FORMATS, detect_format
from .input_files import FileRows, InputFile, Note, ReadSettings, TableFiles
from .schemas import index_columns
from .stored import StoredTable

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
    format : its name in `formats.registry.FORMATS`.
    """

    def __init__(
        self, url: str, settings: ReadSettings | None = None, wanted: Sequence[str] = (), note: Note = logger.info
    ) -> None:
        self.name = without_query(url)
        self.settings = settings or ReadSettings()
        filesystem, paths = find_files(url)
        _, root = fsspec.url_to_fs(url)
        sources = [InputFile(filesystem, path, self.name if len(paths) == 1 else path) for path in paths]
        self._files = TableFiles(sources, root, self.settings, wanted, note, CHUNK_BYTES)
        self.format = self.settings.format or detect_format(sources[0], self.settings.encoding)

        self._cleanup = ExitStack()
        self._chunks = self._cleanup.enter_context(closing(self._numbered_chunks()))
        self._first = next(self._chunks)
        if len(self._first) == 0:  # Spark, for one, leaves files without rows.
            with_rows = (chunk for chunk in self._chunks if len(chunk) > 0)
            self._first = next(with_rows, self._first)
        self.columns: list[str] = self._first.stored.schema.names
        self.index_columns = index_columns(self._first.stored.schema)
        self.head = self._first.select(self.columns)

    def __enter__(self) -> Table:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def is_typed(self) -> bool:
        """Whether the format tells numbers from text."""
        return FORMATS[self.format].is_typed

    @property
    def delimiter(self) -> str | None:
        """What separates the cells, if this is a CSV file."""
        return self._files.delimiter

    @property
    def declared_counts(self) -> svmlight.Counts | None:
        """What the first line declares, if this is a file of the Extreme Classification Repository."""
        return self._files.declared_counts

    def find(self, name: str) -> str:
        """The table's own spelling of the column `name`."""
        try:
            return find_column(name, self.columns, self.name)
        except ValueError as error:
            if self.is_typed or self.settings.has_header is not None:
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

    def store(self, scratch: str | None = None) -> StoredTable:
        """Chunks that can be read many times: in memory if the table is small, and on disk if not.

        Only Parquet can be entered in the middle, so a large file of another format is parsed once, into Parquet
        under `scratch`.
        """
        chunks = []
        size = 0
        unread = (chunk for chunk in itertools.chain([self._first], self._chunks) if len(chunk) > 0)
        for chunk in unread:
            chunks.append(chunk)
            size += chunk.stored.nbytes
            if size > IN_MEMORY_BYTES:
                everything: Iterator[TableChunk] = itertools.chain(chunks, unread)
                if not FORMATS[self.format].is_read_in_place:
                    everything = self._spool(everything, scratch)
                return StoredTable(list(everything), in_memory=False)
        if not chunks:
            raise ValueError(f"{self.name} has no rows.")
        after_head = [chunk.select(self.columns) for chunk in chunks[1:]]
        return StoredTable([self.head, *after_head], in_memory=True)

    def _spool(self, chunks: Iterator[TableChunk], scratch: str | None) -> Iterator[TableChunk]:
        """Write each chunk to a Parquet file that lasts until the table is closed, and give it as stored there."""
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
            stored = RowGroups(source, chunk.rows.schema, folder_columns={}, numbers=(0,), n_rows=len(chunk))
            yield replace(chunk, stored=stored)

    def _numbered_chunks(self) -> Generator[TableChunk]:
        file_format = FORMATS[self.format]
        batches = file_format.read(self._files)
        if not file_format.is_read_in_place:
            batches = _regrouped(batches)
        start = 0
        rows_read = {source.name: 0 for source in self._files.sources}
        for source, rows in batches:
            yield TableChunk(rows, source.name, rows_read[source.name], start)
            rows_read[source.name] += len(rows)
            start += len(rows)


def _regrouped(batches: Iterator[FileRows]) -> Iterator[FileRows]:
    """Each file's batches joined into chunks of about `CHUNK_BYTES`."""
    for source, group in itertools.groupby(batches, key=lambda batch: batch.source):
        waiting: list[pa.Table] = []
        size = 0
        for _, rows in group:
            if size >= CHUNK_BYTES:
                yield FileRows(source, pa.concat_tables(waiting).combine_chunks())
                waiting = []
                size = 0
            waiting.append(rows)
            size += rows.nbytes
        yield FileRows(source, pa.concat_tables(waiting).combine_chunks())


def _remove_folder(filesystem: fsspec.AbstractFileSystem, folder: str) -> None:
    """One file at a time, since fsspec's `rm` takes the brackets in a name for a glob."""
    for path in filesystem.find(folder):
        filesystem.rm_file(path)
    # An object store has no folder to remove.
    with suppress(OSError, ValueError):
        filesystem.rmdir(folder)
