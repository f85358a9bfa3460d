"""Saving a fit's progress from the driver, so that running it again resumes."""

import io
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np

Arrays = dict[str, Any]

# Where saving is slow, some chances to save the latest state are passed up, to keep it to this share of the time.
TIME_SHARE = 0.05


class Checkpoint:
    """Named parts in one folder, each written whole or not at all. Without a folder it does nothing."""

    def __init__(self, folder: Any = None, name: str = "") -> None:
        self.enabled = folder is not None
        self._writes: list[Future[None]] = []
        self._next_chance = 0.0
        if self.enabled:
            self._files, root = fsspec.core.url_to_fs(str(folder))
            self._folder = f"{root.rstrip('/')}/{name}"
            self._files.makedirs(self._folder, exist_ok=True)
            self._writer = ThreadPoolExecutor(1, "mclogit-checkpoint")

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        if self.enabled:
            self._writer.shutdown(cancel_futures=failure is None)
            if failure is None:
                with suppress(FileNotFoundError):  # an identical fit finished first
                    self._files.rm(self._folder, recursive=True)

    def load(self, prefix: str) -> Iterator[Arrays]:
        """Every readable part whose name starts with `prefix`."""
        for path in sorted(self._files.ls(self._folder, detail=False)) if self.enabled else ():
            name = path.rsplit("/", 1)[-1]
            if name.startswith(prefix) and name.endswith(".npz"):
                try:
                    yield dict(np.load(io.BytesIO(self._files.cat_file(path)), allow_pickle=False))
                except (zipfile.BadZipFile, ValueError, EOFError, OSError):
                    continue  # a torn part is simply done again

    def add(self, prefix: str, arrays: Callable[[], Arrays]) -> None:
        """Save a finished piece of the fit."""
        if self.enabled:
            self._queue(f"{prefix}-{uuid4().hex}", arrays())

    def update(self, name: str, arrays: Callable[[], Arrays]) -> None:
        """Replace a part with a later state."""
        if self.enabled and time.monotonic() >= self._next_chance and all(write.done() for write in self._writes):
            self._queue(name, arrays())

    def _queue(self, name: str, arrays: Arrays) -> None:
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()  # a checkpoint that cannot be written must not pass unnoticed
        self._writes.append(self._writer.submit(self._write, name, arrays))

    def _write(self, name: str, arrays: Arrays) -> None:
        began, temporary = time.thread_time(), f"{self._folder}/{uuid4().hex}.partial"
        self._files.makedirs(self._folder, exist_ok=True)
        with suppress(FileNotFoundError):
            with self._files.open(temporary, "wb") as file:
                np.savez(file, **arrays)
            self._files.mv(temporary, f"{self._folder}/{name}.npz")
        self._next_chance = time.monotonic() + (time.thread_time() - began) / TIME_SHARE
