"""A file, folder or glob of any supported format, as one table that is read a part at a time."""

import codecs
import gzip
import io
import itertools
import lzma
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.utils import infer_compression

from mclogit_dask.data import svmlight
from mclogit_dask.data.columns import find_column
from mclogit_dask.data.files import extension, find_files
from mclogit_dask.data.parquet import RowGroups, split_parquet

PART_BYTES = 8 * 2**20
IN_MEMORY_BYTES = 64 * 2**20
SAMPLE_CHARACTERS = 2**18

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv"}
_FORMATS |= dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight")
_UNSUPPORTED = {".xls", ".xlsx", ".ods", ".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".npy", ".npz"}


@dataclass(frozen=True)
class Reading:
    """What a user may say about how files are written. `None` leaves it to the file."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class Part:
    """Consecutive rows of one file, in memory or on disk."""

    rows: Any  # an Arrow table, or `RowGroups`
    source: str
    start_in_source: int = 0
    start: int = 0

    def select(self, columns: list[str]) -> "Part":
        """These columns, in memory."""
        return replace(self, rows=self.rows.select(columns))

    def locate(self, position: int) -> str:
        return f"row {self.start_in_source + position + 1} of {self.source}"


class Table:
    """The rows at `url`. Use it as a context manager, and call either `stream` or `store`, once.

    `wanted` are columns that the table should have; they tell a CSV file's header from a title above it.
    """

    def __init__(self, url: str, reading: Reading | None = None, wanted: Sequence[str] = ()) -> None:
        self.url, self.reading, self._wanted = url, reading or Reading(), wanted
        self.delimiter: str | None = None
        self.title_lines = 0
        self.columns: list[str] = []
        self._filesystem, self._paths = find_files(url)
        self.format = self.reading.format or self._detect_format(self._paths[0])
        self._cleanup = ExitStack()
        self._parts = self._cleanup.enter_context(closing(self._numbered_parts()))
        self._first = next(self._parts)
        if not len(self._first.rows):  # Spark, for one, leaves files without rows
            self._first = next((part for part in self._parts if len(part.rows)), self._first)
        self.columns = self._first.rows.schema.names
        self.head = self._first.select(self.columns)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def find(self, name: str) -> str:
        return find_column(name, self.columns, self.url)

    def stream(self) -> Iterator[Part]:
        """Every part in order, in memory. There is at least one, though it may have no rows."""
        yield self.head
        for part in self._parts:
            yield part.select(self.columns)

    def store(self, scratch: str | None = None) -> tuple[list[Part], bool]:
        """Parts that can be read many times, and whether they are in memory.

        A large text file cannot be entered in the middle, so it is parsed once, into Parquet under `scratch`.
        """
        parts, size = [], 0
        rest = (part for part in itertools.chain([self._first], self._parts) if len(part.rows))
        for part in rest:
            parts.append(part)
            size += part.rows.size if isinstance(part.rows, RowGroups) else part.rows.nbytes
            if size > IN_MEMORY_BYTES:
                everything = itertools.chain(parts, rest)
                return list(everything if self.format == "parquet" else self._spool(everything, scratch)), False
        if not parts:
            raise ValueError(f"{self.url} has no rows.")
        return [part.select(self.columns) for part in parts], True

    def _spool(self, parts: Iterator[Part], scratch: str | None) -> Iterator[Part]:
        scratch = scratch or self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mclogit-dask-"))
        filesystem, folder = fsspec.url_to_fs(f"{scratch}/{uuid.uuid4().hex}")
        filesystem.makedirs(folder)
        self._cleanup.callback(filesystem.rm, folder, recursive=True)
        for part in parts:
            path = f"{folder}/{part.start}.parquet"
            with filesystem.open(path, "wb") as file:
                pq.write_table(part.rows, file, row_group_size=len(part.rows))
            yield replace(part, rows=RowGroups(filesystem, path, part.rows.schema, {}, (0,), len(part.rows)))

    def _numbered_parts(self) -> Generator[Part, None, None]:
        if self.format == "parquet":
            folder = fsspec.url_to_fs(self.url)[1]
            groups = split_parquet(self._filesystem, self._paths, folder, PART_BYTES)
            pieces: Iterator[tuple[str, Any]] = ((rows.path, rows) for rows in groups)
        else:
            pieces = ((path, rows) for path in self._paths for rows in _regrouped(self._read_text(path)))
        start, rows_read = 0, dict.fromkeys(self._paths, 0)
        for path, rows in pieces:
            yield Part(rows, self._name(path), rows_read[path], start)
            rows_read[path] += len(rows)
            start += len(rows)

    def _read_text(self, path: str) -> Iterator[pa.Table]:
        source, sample = self._name(path), self._sample(path)
        with self._open_text(path) as text:
            if self.format == "svmlight":
                yield from svmlight.read_svmlight(text, source)
                return
            from mclogit_dask.data.delimited import read_delimited, sniff

            dialect = sniff(sample, self._wanted, source, self.reading.delimiter)
            self.delimiter, self.title_lines = dialect.delimiter, dialect.header_line
            names = self.columns = self.columns or dialect.columns
            own_names = [find_column(name, dialect.columns, source) for name in names]
            if extra := set(dialect.columns) - set(own_names):
                raise ValueError(f"{source} has the column {min(extra)!r}, which the files before it lack.")
            for rows in read_delimited(text, dialect, source):
                yield rows.select(own_names).rename_columns(names)

    def _detect_format(self, path: str) -> str:
        if extension(path) in _UNSUPPORTED:
            raise ValueError(f"Cannot read {extension(path)} files. Save {self._name(path)} as CSV or Parquet.")
        if extension(path) in _FORMATS:
            return _FORMATS[extension(path)]
        if self._filesystem.cat_file(path, 0, 4) == b"PAR1":
            return "parquet"
        return "svmlight" if svmlight.looks_like_svmlight(self._sample(path)) else "csv"

    def _sample(self, path: str) -> str:
        with self._open_text(path) as text:
            sample = text.read(SAMPLE_CHARACTERS) + text.readline()
            if "\0" in sample[:2]:  # UTF-16 without a byte-order mark is valid UTF-8 too
                raise UnicodeError
        if not sample.strip():
            raise ValueError(f"{self._name(path)} is empty.")
        return sample

    @contextmanager
    def _open_text(self, path: str) -> Iterator[Any]:
        encoding = self.reading.encoding
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        try:
            if infer_compression(path) == "zip":
                self._require_one_member(path)
            with self._filesystem.open(path, "rb", compression=infer_compression(path)) as file:
                yield io.TextIOWrapper(file, codec)
        except UnicodeError:
            raise ValueError(
                f"{self._name(path)} is not {encoding} text. Name its encoding, as in --encoding cp1252 "
                "or --encoding utf-16."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self._name(path)} is damaged or cut short ({error}). Copy it again.") from None

    def _require_one_member(self, path: str) -> None:
        with self._filesystem.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"{self._name(path)} holds {len(names)} entries, not one table. Unpack it first.")

    def _name(self, path: str) -> str:
        return self.url if len(self._paths) == 1 else path


def _regrouped(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    size = 0
    for batch in batches:
        if size >= PART_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size = [], 0
        waiting.append(batch)
        size += batch.nbytes
    yield pa.concat_tables(waiting).combine_chunks()
