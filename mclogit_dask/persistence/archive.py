"""The model file: an uncompressed ZIP archive of `model.json` and the arrays `0.npy`, `1.npy`, ..."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import fsspec
import numpy as np
from numpy.lib import format as npy

from .. import __version__
from ..io.files import replacing
from .migrations import VERSION, migrate

FORMAT = "mclogit-dask model"
DOCUMENT = "model.json"
ZIP_SIGNATURE = b"PK"
FOREIGN = "it is not an mclogit-dask model file. Give a file written by save() or `mclogit-dask fit`."

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None


class ModelFileError(ValueError):
    """The file is damaged, is no model file, or comes from a later release."""


class ArchiveContents(NamedTuple):
    """The model's description, in the current format, and the arrays that it refers to by number."""

    description: Json
    arrays: list[np.ndarray]


def write(path: str | os.PathLike[str], description: Json, arrays: list[np.ndarray]) -> None:
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": description}
    # A bare ZipInfo has a fixed date, so equal models give equal files.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[ArchiveContents]:
    """Read the file. An error in the `with` block, which builds the model, is reported as damage to the file."""
    filesystem, name = fsspec.url_to_fs(os.fspath(path))
    with filesystem.open(name, "rb") as file:
        try:
            yield _read(file)
        except ModelFileError as error:
            raise ModelFileError(f"Cannot load {name}: {error}") from None
        except OSError, MemoryError, ImportError:  # these say nothing about the file's content
            raise
        except Exception as error:  # zipfile, json, NumPy and the constructors each have their own
            raise ModelFileError(
                f"Cannot load {name}: it is truncated or damaged ({error!s:.200}). Copy or save it again; "
                "or, if a newer release wrote it, upgrade mclogit-dask."
            ) from error


def _read(file: IO[bytes]) -> ArchiveContents:
    # A file that ends within the signature passes this test, and is then reported as truncated.
    first_bytes = file.read(len(ZIP_SIGNATURE))
    if not ZIP_SIGNATURE.startswith(first_bytes):
        raise ModelFileError(FOREIGN)
    file_size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        description = _read_description(archive, file_size)
        arrays = [_read_array(archive, member) for member in _array_members(archive, file_size)]
    return ArchiveContents(description, arrays)


def _read_description(archive: zipfile.ZipFile, file_size: int) -> Json:
    """The model's description, brought up to the current format version."""
    if DOCUMENT not in archive.namelist():
        raise ModelFileError(FOREIGN)
    _check_extent(archive.getinfo(DOCUMENT), file_size)
    document = json.loads(archive.read(DOCUMENT))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(FOREIGN)
    if document["version"] > VERSION:
        raise ModelFileError(
            f"it has the newer format version {document['version']}, and this release reads up to "
            f"version {VERSION}. Upgrade mclogit-dask."
        )
    migrate(document["model"], document["version"])
    return document["model"]


def _array_members(archive: zipfile.ZipFile, file_size: int) -> list[zipfile.ZipInfo]:
    """The arrays' members in order of number, once it is sure that they fit in the file."""
    n_arrays = len(archive.namelist()) - 1  # all but the document
    members = [archive.getinfo(f"{number}.npy") for number in range(n_arrays)]
    if sum(member.file_size for member in members) > file_size:
        raise ValueError(f"its arrays declare more than its size of {file_size} bytes")
    for member in members:
        _check_extent(member, file_size)
    return members


def _check_extent(member: zipfile.ZipInfo, file_size: int) -> None:
    """Refuse a member that is compressed or lies outside the file, so that the file's size bounds the memory used."""
    if member.compress_type != zipfile.ZIP_STORED:
        raise ModelFileError(f"its {DOCUMENT} or arrays are compressed, which save() never does. Use the original.")
    end = member.header_offset + max(member.file_size, member.compress_size)
    if member.header_offset < 0 or end > file_size:
        raise ValueError(f"{member.filename} declares a size or place beyond the file's {file_size} bytes")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """The array in this machine's byte order. Its header is checked first, as NumPy allocates what that declares."""
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        declared_size = stream.tell() + math.prod(shape) * dtype.itemsize
        if dtype.itemsize == 0 or declared_size != member.file_size:
            raise ValueError(f"{member.filename} declares the shape {shape} but has {member.file_size} bytes")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
