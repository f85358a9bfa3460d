"""Any model to and from the model file.

`archive` is the file, `values` turns objects into JSON and arrays, `classes` lists what it may build,
`migrations` brings older files up to date, and `checks` makes sure that what was built is safe.
"""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from . import archive
from .archive import ModelFileError
from .values import Reader, Writer

__all__ = ["ModelFileError", "load", "save"]


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, encoder or pipeline of them to a file or fsspec URL.

    A file already there is replaced only once the new one is complete.
    """
    check_is_fitted(obj)
    writer = Writer()
    archive.write(path, writer.describe(obj), writer.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run as code."""
    with archive.reading(path) as (description, arrays):
        obj = Reader(arrays).build(description)
        check_is_fitted(obj)
    return obj
