"""Which files of a folder or glob hold its rows."""

import posixpath
from contextlib import suppress
from glob import has_magic
from pathlib import PurePosixPath
from typing import NamedTuple

from fsspec import AbstractFileSystem


class LoggedTable(NamedTuple):
    """A kind of table that keeps deleted and overwritten rows on disk, so that only its log says which files count."""

    log_folder: str
    kind: str
    reader: str


LOGGED_TABLES = [
    LoggedTable("_delta_log", "a Delta Lake table", "the deltalake package or Spark"),
    LoggedTable(".hoodie", "an Apache Hudi table", "the hudi package or Spark"),
    LoggedTable("metadata", "an Apache Iceberg table", "the pyiceberg package or Spark"),
]


def files_in_folder(filesystem: AbstractFileSystem, folder: str) -> list[str]:
    """The files at any depth, without bookkeeping such as `_SUCCESS`, `.part-0.crc` and `_temporary/`."""
    paths = [path for path in filesystem.find(folder) if not _marks_a_folder(path)]
    _refuse_logged_tables(filesystem, paths)
    return [path for path in paths if not any(map(_is_bookkeeping, PurePosixPath(path).relative_to(folder).parts))]


def files_matching(filesystem: AbstractFileSystem, pattern: str) -> list[str]:
    """The files that a glob matches, without the bookkeeping that only a wildcard let in."""
    matches = filesystem.glob(pattern)
    paths = [path for path in matches if not _marks_a_folder(path) and filesystem.isfile(path)]
    paths = [path for path in paths if not _is_stray_match(PurePosixPath(path), PurePosixPath(pattern))]
    _refuse_logged_tables(filesystem, paths)
    return paths


def _is_stray_match(path: PurePosixPath, pattern: PurePosixPath) -> bool:
    """Whether `path` is bookkeeping that the pattern does not ask for, by name or as `_*` does."""
    if any(_is_bookkeeping(step) and has_magic(step) for step in pattern.parts):
        return False
    # With `*.csv` the user has asked for every CSV file, and `_old.csv` is one.
    is_asked_for = path.name.startswith("_") and pattern.suffix != "" and path.suffix == pattern.suffix
    steps = path.parent.parts if is_asked_for else path.parts
    return any(_is_bookkeeping(step) and step not in pattern.parts for step in steps)


def _is_bookkeeping(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _marks_a_folder(path: str) -> bool:
    """Whether this is an empty object that stands for a folder, as Arrow and Hadoop leave in object stores."""
    return path.endswith(("/", "_$folder$"))


def _refuse_logged_tables(filesystem: AbstractFileSystem, paths: list[str]) -> None:
    # A web server has no folders to look into.
    if not paths or "://" in paths[0]:
        return
    shared_folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    # A table's files lie in `key=value` folders beneath it, and Iceberg's in a folder called data.
    while "=" in PurePosixPath(shared_folder).name:
        shared_folder = shared_folder.rpartition("/")[0]
    roots = [shared_folder, shared_folder.removesuffix("/data")] if shared_folder else []
    for root in dict.fromkeys(roots):
        for table in LOGGED_TABLES:
            if _holds_a_log(filesystem, f"{root}/{table.log_folder}"):
                raise ValueError(
                    f"{root} is {table.kind}, whose files may hold rows that were deleted or overwritten. "
                    f"Read it with {table.reader}, and write its current rows to a new Parquet file or folder."
                )


def _holds_a_log(filesystem: AbstractFileSystem, folder: str) -> bool:
    with suppress(PermissionError):
        if filesystem.isdir(folder):
            # Anyone may call a folder "metadata", so its files must show that it is Iceberg's.
            is_log_by_name = _is_bookkeeping(PurePosixPath(folder).name)
            return is_log_by_name or any(path.endswith(".metadata.json") for path in filesystem.find(folder))
    return False
