"""Finding input files and replacing output files, on any fsspec file system."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression


def find_files(url: str) -> tuple[Any, list[str]]:
    """The file system, and the files that a file name, folder or glob stands for, in natural order."""
    filesystem, path = fsspec.url_to_fs(url)
    if filesystem.isdir(path):
        # Names such as _SUCCESS and .part-0.crc are the bookkeeping of whatever wrote the folder.
        paths = [
            found
            for found in filesystem.find(path)
            if not any(part[0] in "._" for part in PurePosixPath(found).relative_to(path).parts)
        ]
    elif filesystem.isfile(path):
        paths = [path]
    elif filesystem.exists(path):
        raise OSError(f"{url} is a pipe or a device, which cannot be read twice. Save it as a file first.")
    else:
        paths = [found for found in filesystem.glob(path) if filesystem.isfile(found)]
    if not paths:
        raise FileNotFoundError(f"Found no file at {url}. Check the name and the working folder.")
    if len(paths) > 1:
        from dask.utils import natural_sort_key

        paths.sort(key=natural_sort_key)
    return filesystem, paths


def extension(path: str) -> str:
    """The lower-case extension that tells the format: `.csv` for `JOBS.CSV.gz`."""
    name = PurePosixPath(path.lower())
    return (name.with_suffix("") if infer_compression(path) else name).suffix


def refuse_to_overwrite(output: str, *inputs: str | None) -> None:
    """Raise if writing `output` would replace one of `inputs`, or add a file to an input folder."""
    target = _identity(*fsspec.url_to_fs(output))
    for url in filter(None, inputs):
        filesystem, path = fsspec.url_to_fs(url)
        if any(target == _identity(filesystem, found) for found in find_files(url)[1]):
            raise ValueError(f"{output} is also an input, and would be lost. Choose another output name.")
        if target.startswith(_identity(filesystem, path) + "/"):
            raise ValueError(f"{output} is inside the input folder {url}. Write it somewhere else.")


def _identity(filesystem: Any, path: str) -> str:
    if isinstance(filesystem, LocalFileSystem):
        return os.path.normcase(os.path.realpath(path)).replace(os.sep, "/")
    return filesystem.unstrip_protocol(path)


def check_writable(url: str) -> None:
    """Raise now if `url` could not be written later."""
    with _draft(url) as (filesystem, draft, _):
        filesystem.touch(draft)


@contextmanager
def replacing(url: str | os.PathLike[str], compression: str | None = None) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `url` only once it is complete."""
    with _draft(os.fspath(url)) as (filesystem, draft, path):
        with fsspec.core.OpenFile(filesystem, draft, "wb", compression=compression) as file:
            yield file
        filesystem.mv(draft, path)


@contextmanager
def _draft(url: str) -> Iterator[tuple[Any, str, str]]:
    """The file system, a hidden name beside `url` that is cleared afterwards, and the path of `url`."""
    filesystem, path = fsspec.url_to_fs(url)
    if filesystem.exists(path) and not filesystem.isfile(path):
        raise OSError(f"{url} is a folder or a device. Give the name of a file.")
    folder, _, name = path.rpartition("/")
    draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}"
    try:
        filesystem.makedirs(folder or "/", exist_ok=True)
        yield filesystem, draft, path
    finally:
        if filesystem.exists(draft):
            filesystem.rm_file(draft)
