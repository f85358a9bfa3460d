"""What a format's reader is given and gives back: files as bytes or text, the user's settings, and rows."""

from __future__ import annotations

import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, NamedTuple

import webencodings
from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from .files import extension, without_query

if TYPE_CHECKING:
    import pyarrow as pa

    from .formats.parquet import RowGroups
    from .formats.svmlight import Counts

BLOCK_BYTES = 2**20
COMMON_ENCODINGS = ("utf-8", "cp1252", "mac-roman", "utf-16-le")

# Tells the user of something that was skipped or chosen.
Note = Callable[[str], None]


@dataclass(frozen=True)
class ReadSettings:
    """What a user may say about how files are written. `None` leaves it to the file."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    has_header: bool | None = None
    has_quotes: bool | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class InputFile:
    """A file, and the `name` that messages call it by."""

    filesystem: AbstractFileSystem
    path: str
    name: str

    @property
    def extension(self) -> str:
        return extension(self.path)

    def open_raw(self) -> IO[bytes]:
        """The bytes as they are. A name such as `rows.parquet.gz` means compression inside the file."""
        return self.filesystem.open(self.path, "rb")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, unpacked if the extension says that it is compressed."""
        compression = infer_compression(without_query(self.path))
        try:
            if compression == "zip":
                self._require_one_member()
            with self.filesystem.open(self.path, "rb", compression=compression) as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.name} is damaged or cut short ({error}). Copy it again.") from None

    def text_blocks(self, encoding: str) -> Generator[str]:
        """The text in blocks of whole lines, which all end in a plain line feed. The first is not blank."""
        waiting = ""
        has_started = False
        for text in self._decoded(encoding):
            waiting += text
            end = waiting.rfind("\n") + 1
            if end and (has_started or not waiting[:end].isspace()):
                has_started = True
                yield waiting[:end]
                waiting = waiting[end:]
        if not (has_started or waiting.strip()):
            raise ValueError(f"{self.name} is empty.")
        if waiting:
            yield waiting + "\n"

    def _decoded(self, encoding: str) -> Iterator[str]:
        """A byte-order mark overrules `encoding`."""
        codec = codecs.lookup(encoding)
        decoder = webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), "strict")
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        with self.open() as file:
            try:
                start = lines.decode(file.read(BLOCK_BYTES))
                if "\0" in start[:2]:
                    # UTF-16 without its mark is valid in most encodings, with a zero beside each letter.
                    raise UnicodeError("it starts with zero bytes")
                yield start
                for content in iter(lambda: file.read(BLOCK_BYTES), b""):
                    yield lines.decode(content)
                yield lines.decode(b"", final=True)
            except UnicodeError as error:
                raise ValueError(self._wrong_encoding(decoder.encoding.name, error)) from None

    def _wrong_encoding(self, encoding: str, error: UnicodeError) -> str:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):
            cause = f"it has the bytes {error.object[max(error.start - 10, 0) : error.end + 10]!r}"
        others = [name for name in COMMON_ENCODINGS if codecs.lookup(name).name != encoding]
        return (
            f"{self.name} is not {encoding} text: {cause}. Save it as UTF-8, or give the --encoding that it has, "
            f"such as {' or '.join(others)}."
        )

    def _require_one_member(self) -> None:
        with self.open_raw() as file, zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"{self.name} holds {len(names)} entries, not one table. Unpack it first.")


@dataclass
class TableFiles:
    """The files of one table, and all else that a format's `read` needs.

    Attributes
    ----------
    root : the path that the user gave, of a file, a folder or a glob.
    wanted : columns that the table should have.
    chunk_bytes : about how large a chunk should be in memory.
    delimiter, declared_counts : left here by the readers of CSV and of svmlight, once they have seen a file.
    """

    sources: list[InputFile]
    root: str
    settings: ReadSettings
    wanted: Sequence[str]
    note: Note
    chunk_bytes: int
    delimiter: str | None = None
    declared_counts: Counts | None = None


class FileRows(NamedTuple):
    """Consecutive rows, and the file that they come from."""

    source: InputFile
    rows: pa.Table | RowGroups
