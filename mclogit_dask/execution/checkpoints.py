"""Saving a fit's progress from the driver, so that running it again resumes."""

import io
import os
import posixpath
import time
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self
from uuid import uuid4

import fsspec
import numpy as np

from .. import __version__
from ..io.files import check_writable, replacing

Arrays = dict[str, Any]  # The values are whatever NumPy can store without pickle.

# `update` skips a save while saving has taken more than this share of the fit's time.
TIME_SHARE = 0.05
# An identical fit that finishes removes the folder, perhaps in the middle of a write. The next attempt makes it again.
WRITE_ATTEMPTS = 5
# The array that lists a file's other arrays. A ZIP archive has checksums for its members, but none for their list.
CONTENTS = "_contents"


class Checkpoint:
    """Named files of arrays in one folder, each written whole or not at all. Without a folder it does nothing."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, name: str = "") -> None:
        self.enabled = folder is not None
        self._writes: deque[Future[None]] = deque()
        self._began = time.monotonic()
        self._seconds_saving = 0.0
        if self.enabled:
            self._url = f"{str(folder).rstrip('/')}/{name}-{__version__}"
            self._files, self._folder = fsspec.url_to_fs(self._url)
            _despite_removal(lambda: check_writable(f"{self._url}/trial"))
            self._writer = ThreadPoolExecutor(1, "mclogit-checkpoint")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """After a failure, finish the writes so that the fit can resume. After success, remove everything."""
        if not self.enabled:
            return
        if failure is None:
            self._writer.shutdown(cancel_futures=True)
            self._remove_folder()
        else:
            self._writer.shutdown()

    def load(self, prefix: str) -> Iterator[Arrays]:
        """The arrays of every intact file whose name starts with `prefix`. The work of a torn one is done again."""
        if not self.enabled:
            return
        for path in self._files.find(self._folder):
            if not posixpath.basename(path).startswith(prefix):
                continue
            arrays = self._read(path)
            if arrays:
                yield arrays

    def add(self, prefix: str, arrays: Callable[[], Arrays]) -> None:
        """Save a finished result, such as a class shard, in a new file. `arrays` is called only if it is saved."""
        if self.enabled:
            self._queue(f"{prefix}-{uuid4().hex}", arrays)

    def update(self, name: str, arrays: Callable[[], Arrays]) -> None:
        """Replace a file with a later state, unless a write is under way or saving has taken too much time."""
        affordable = self._seconds_saving <= TIME_SHARE * (time.monotonic() - self._began)
        if self.enabled and affordable and all(write.done() for write in self._writes):
            self._queue(name, arrays)

    def _queue(self, name: str, arrays: Callable[[], Arrays]) -> None:
        """Take the arrays now, and write them in the background."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()  # A checkpoint that cannot be written must not pass unnoticed.
        began = time.thread_time()
        state = arrays()
        self._seconds_saving += time.thread_time() - began
        self._writes.append(self._writer.submit(_despite_removal, lambda: self._write(name, state)))

    def _write(self, name: str, arrays: Arrays) -> None:
        began = time.thread_time()
        members: Arrays = arrays | {CONTENTS: list(arrays)}
        with replacing(f"{self._url}/{name}.npz") as file:
            np.savez(file, **members)
        self._seconds_saving += time.thread_time() - began

    def _read(self, path: str) -> Arrays | None:
        try:
            content = self._files.cat_file(path)
        except FileNotFoundError:  # An identical fit has just finished.
            return None
        return _intact_arrays(io.BytesIO(content))

    def _remove_folder(self) -> None:
        # One file at a time, because `rm` would take brackets in the folder's name for a pattern.
        with suppress(OSError):  # An identical fit is removing the folder too, or is still writing to it.
            for path in self._files.find(self._folder):
                with suppress(FileNotFoundError):
                    self._files.rm_file(path)
            self._files.rmdir(self._folder)


def _despite_removal(write: Callable[[], None]) -> None:
    """Call `write`, and again if an identical fit removes or makes the folder just then."""
    for _ in range(WRITE_ATTEMPTS - 1):
        with suppress(FileNotFoundError, FileExistsError):
            return write()
    return write()


def _intact_arrays(file: io.BytesIO) -> Arrays | None:
    """The arrays of an .npz file, or None if it is damaged."""
    try:
        if zipfile.ZipFile(file).testzip() is not None:
            return None
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive[CONTENTS].tolist()}
    except Exception:  # zipfile raises a different error for each kind of damage.
        return None
