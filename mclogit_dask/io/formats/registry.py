"""The file formats that can be read, and how a file's format is recognised.

To add a format, write a module in this package and give it an entry in `FORMATS`. The module must have
`read(files: TableFiles) -> Iterator[FileRows]`. `Table` and the command's `--format` then know it.

`--help` lists the formats, so this module imports no library until a file is read.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..input_files import FileRows, InputFile, TableFiles


@dataclass(frozen=True)
class FileFormat:
    """How to recognise a format, and which module reads it.

    Attributes
    ----------
    module : the module of this package that reads it.
    extensions : the endings of its files' names, in lower case.
    signature : the bytes that its files start with, if there are any such.
    is_known_by_text : whether the module has `recognises(sample: str) -> bool`, for the start of a file.
    is_typed : whether it tells numbers from text. If not, every cell is text, and digits may well be numbers.
    is_read_in_place : whether `read` gives whole chunks that stay on disk, for workers to read on their own.
    """

    module: str
    extensions: tuple[str, ...] = ()
    signature: bytes = b""
    is_known_by_text: bool = False
    is_typed: bool = True
    is_read_in_place: bool = False

    def read(self, files: TableFiles) -> Iterator[FileRows]:
        """The rows of all files in order and in one schema. Each file gives at least one batch, if an empty one."""
        return self._import().read(files)

    def recognises(self, sample: str) -> bool:
        return self.is_known_by_text and self._import().recognises(sample)

    def _import(self) -> ModuleType:
        return import_module(f"mclogit_dask.io.formats.{self.module}")


# By the name that `--format` takes. Where several formats recognise a file, the first wins.
FORMATS = {
    "csv": FileFormat("delimited", (".csv", ".tsv"), is_typed=False),
    "parquet": FileFormat("parquet", (".parquet", ".pq"), signature=b"PAR1", is_read_in_place=True),
    "arrow": FileFormat("arrow", (".arrow", ".arrows", ".feather", ".ipc"), signature=b"ARROW1"),
    "excel": FileFormat("excel", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), is_typed=False),
    "json": FileFormat("json_lines", (".jsonl", ".ndjson", ".json"), is_known_by_text=True),
    "fasttext": FileFormat("fasttext", is_known_by_text=True),
    "svmlight": FileFormat("svmlight", (".svm", ".svmlight", ".libsvm"), is_known_by_text=True),
}
UNSUPPORTED_EXTENSIONS = (".npy", ".npz")


def detect_format(source: InputFile, encoding: str) -> str:
    """The name of the file's format: by its extension, else its first bytes, else its text. The last resort is CSV."""
    if source.extension in UNSUPPORTED_EXTENSIONS:
        raise ValueError(f"Cannot read {source.extension} files. Save {source.name} as CSV or Parquet.")
    for name, file_format in FORMATS.items():
        if source.extension in file_format.extensions:
            return name

    longest_signature = max(len(file_format.signature) for file_format in FORMATS.values())
    with source.open_raw() as file:
        start = file.read(longest_signature)
    for name, file_format in FORMATS.items():
        if file_format.signature and start.startswith(file_format.signature):
            return name

    with closing(source.text_blocks(encoding)) as blocks:
        sample = next(blocks)
    for name, file_format in FORMATS.items():
        if file_format.recognises(sample):
            return name
    return "csv"
