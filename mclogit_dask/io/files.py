"""Finding input files and replacing output files, on any fsspec file system."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, NamedTuple

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from .folders import files_in_folder, files_matching


def find_files(url: str) -> tuple[AbstractFileSystem, list[str]]:
    """The file system, and the files that a file name, folder or glob stands for, in natural order."""
    if url != without_query(url):
        # A presigned address is one file, and its signature holds only if it is sent as it was typed.
        filesystem, path = fsspec.url_to_fs(url, encoded=url.isascii() and " " not in url)
        if not filesystem.exists(path):
            raise FileNotFoundError(f"Cannot fetch {without_query(url)}. Check the address, which may have expired.")
        return filesystem, [path]
    filesystem, path = fsspec.url_to_fs(url)
    if filesystem.isdir(path):
        paths = files_in_folder(filesystem, path)
    elif filesystem.isfile(path):
        paths = [path]
    elif filesystem.exists(path):
        raise OSError(f"{url} is a pipe or a device, which cannot be read twice. Save it as a file first.")
    else:
        paths = files_matching(filesystem, path)
    if not paths:
        raise FileNotFoundError(f"Found no file at {url}. Check the name and the working folder.")
    if len(paths) > 1:
        from dask.utils import natural_sort_key

        paths.sort(key=natural_sort_key)
    return filesystem, paths


def without_query(url: str) -> str:
    """`url` without the query of a web address, which is no part of the file's name and may hold a secret."""
    return url.partition("?")[0] if url.startswith(("http://", "https://")) else url


def extension(path: str) -> str:
    """The lower-case extension that tells the format: `.csv` for `JOBS.CSV.gz`."""
    name = PurePosixPath(without_query(path).lower())
    if infer_compression(name.name):
        name = name.with_suffix("")
    return name.suffix


def refuse_to_overwrite(output: str, *inputs: str | None) -> None:
    """Raise if writing `output` would replace one of `inputs`, or add a file to an input folder."""
    target = _identity(*fsspec.url_to_fs(output))
    for url in filter(None, inputs):
        filesystem, path = fsspec.url_to_fs(url)
        _, input_paths = find_files(url)
        if any(target == _identity(filesystem, input_path) for input_path in input_paths):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another output name.")
        if target.startswith(_identity(filesystem, path) + "/"):
            raise ValueError(f"{output} is inside the input folder {url}. Write it somewhere else.")


def _identity(filesystem: AbstractFileSystem, path: str) -> str:
    """A name that is the same for every way to spell the file's path."""
    if isinstance(filesystem, LocalFileSystem):
        return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")
    return filesystem.unstrip_protocol(path)


def check_writable(url: str) -> None:
    """Raise now if `url` could not be written later."""
    with _draft(url) as draft:
        draft.filesystem.touch(draft.path)


@contextmanager
def replacing(url: str | os.PathLike[str], compression: str | None = None) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `url` only once it is complete."""
    with _draft(os.fspath(url)) as draft:
        with fsspec.core.OpenFile(draft.filesystem, draft.path, "wb", compression=compression) as file:
            yield file
        _publish(draft.filesystem, draft.path, draft.final_path)


class _Draft(NamedTuple):
    filesystem: AbstractFileSystem
    path: str
    final_path: str


@contextmanager
def _draft(url: str) -> Iterator[_Draft]:
    """A hidden name beside `url`. Whatever was written under it is removed afterwards."""
    filesystem, path = fsspec.url_to_fs(url)
    folder, slash, name = path.rpartition("/")
    if not slash or (filesystem.exists(path) and not filesystem.isfile(path)):
        raise OSError(f"{url} is a folder or a device. Give the name of a file.")
    # An object store, whose paths start with a bucket rather than a slash, needs no folders. Asked for one, it
    # would create the bucket, and so turn a typing mistake into a new place for the user's data.
    bucket = "" if isinstance(filesystem, LocalFileSystem) else path.partition("/")[0]
    if not bucket:
        filesystem.makedirs(folder or "/", exist_ok=True)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}"
    try:
        yield _Draft(filesystem, draft, final_path=path)
    except FileNotFoundError:
        if bucket and not filesystem.exists(bucket):
            raise FileNotFoundError(f"Found no bucket {bucket!r} for {url}. Check its name, or create it.") from None
        raise
    finally:
        if filesystem.exists(draft):
            filesystem.rm_file(draft)


def _publish(filesystem: AbstractFileSystem, draft: str, path: str) -> None:
    """Put the content of `draft` under `path` in one step.

    fsspec's `mv` will not do everywhere: on Windows it copies over the old file, and on object stores it takes
    the brackets in a name for a glob.
    """
    if isinstance(filesystem, LocalFileSystem):
        os.replace(draft, path)
        return
    try:
        filesystem.cp_file(draft, path)
    except NotImplementedError:  # SFTP and FTP cannot copy, but they can rename.
        filesystem.mv(draft, path)
