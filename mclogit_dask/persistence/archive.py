"""The model file: an uncompressed ZIP archive of `model.json` and the arrays `0.npy`, `1.npy`, ..."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec
import numpy as np
from numpy.lib import format as npy

from .. import __version__
from ..io.files import replacing
from .migrations import VERSION, migrate

FORMAT = "mclogit-dask model"
DOCUMENT = "model.json"
FOREIGN = "it is not an mclogit-dask model file. Give a file written by save() or `mclogit-dask fit`."


class ModelFileError(ValueError):
    """The file is damaged, is no model file, or comes from a later release."""


def write(path: str | os.PathLike[str], description: Any, arrays: list[np.ndarray]) -> None:
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": description}
    # A bare ZipInfo has a fixed date, so equal models give equal files.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[tuple[Any, list[np.ndarray]]]:
    """The file's description and arrays. Whatever the block cannot build from them is the file's fault."""
    filesystem, name = fsspec.url_to_fs(os.fspath(path))
    with filesystem.open(name, "rb") as file:
        try:
            yield _read(file)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {name}: {error}") from None
        except (OSError, MemoryError, ImportError):
            raise
        except Exception as error:  # zipfile, json, NumPy and the constructors each have their own
            raise ModelFileError(
                f"Cannot load {name}: it is truncated or damaged ({error!s:.200}). Copy or save it again; "
                "or, if a newer release wrote it, upgrade mclogit-dask."
            ) from error


def _read(file: IO[bytes]) -> tuple[Any, list[np.ndarray]]:
    if not b"PK".startswith(file.read(2)):
        raise ModelFileError(FOREIGN)
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if DOCUMENT not in archive.namelist():
            raise ModelFileError(FOREIGN)
        _check_extent(archive.getinfo(DOCUMENT), size)
        document = json.loads(archive.read(DOCUMENT))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ModelFileError(FOREIGN)
        if document["version"] > VERSION:
            raise ModelFileError(
                f"it has the newer format version {document['version']}, and this release reads up to "
                f"version {VERSION}. Upgrade mclogit-dask."
            )
        members = [archive.getinfo(f"{number}.npy") for number in range(len(archive.namelist()) - 1)]
        if sum(member.file_size for member in members) > size:
            raise ValueError(f"its arrays declare more than its size of {size} bytes")
        for member in members:
            _check_extent(member, size)
        migrate(document["model"], document["version"])
        return document["model"], [_read_array(archive, member) for member in members]


def _check_extent(member: zipfile.ZipInfo, size: int) -> None:
    """Members lie in the file as they are, so its size bounds the memory that they take."""
    if member.compress_type != zipfile.ZIP_STORED:
        raise ModelFileError(f"its {DOCUMENT} or arrays are compressed, which save() never does. Use the original.")
    if not 0 <= member.header_offset <= size - max(member.file_size, member.compress_size):
        raise ValueError(f"{member.filename} declares a size or place beyond the file's {size} bytes")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if not dtype.itemsize or stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} declares the shape {shape} but has {member.file_size} bytes")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
