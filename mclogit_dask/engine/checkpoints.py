"""Saving a fit's progress from the driver, so that running it again resumes."""

import io
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from uuid import uuid4

import fsspec
import numpy as np

from .. import __version__

Arrays = dict[str, Any]

# Chances to save the latest state are passed up, to keep saving to this share of the time.
TIME_SHARE = 0.05
CHECK_BYTES = 4


class Checkpoint:
    """Named parts in one folder, each written whole or not at all. Without a folder it does nothing."""

    def __init__(self, folder: Any = None, name: str = "") -> None:
        self.enabled = folder is not None
        self._writes: deque[Future[None]] = deque()
        self._began, self._spent = time.monotonic(), 0.0
        if self.enabled:
            self._files, root = fsspec.core.url_to_fs(str(folder))
            self._folder = f"{root.rstrip('/')}/{name}-{__version__}"
            self._files.makedirs(self._folder, exist_ok=True)
            self._writer = ThreadPoolExecutor(1, "mclogit-checkpoint")

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        if self.enabled:
            self._writer.shutdown(cancel_futures=failure is None)
            if failure is None:
                with suppress(OSError):  # an identical fit has removed the folder, or is still writing to it
                    self._files.rm(self._folder, recursive=True)

    def load(self, prefix: str) -> Iterator[Arrays]:
        """Every intact part whose name starts with `prefix`. The work of a torn one is simply done again."""
        for path in self._files.find(self._folder) if self.enabled else ():
            if path.rpartition("/")[2].startswith(prefix) and (body := self._read(path)):
                yield dict(np.load(io.BytesIO(body), allow_pickle=False))

    def add(self, prefix: str, arrays: Callable[[], Arrays]) -> None:
        """Save a finished piece of the fit."""
        if self.enabled:
            self._queue(f"{prefix}-{uuid4().hex}", arrays)

    def update(self, name: str, arrays: Callable[[], Arrays]) -> None:
        """Replace a part with a later state."""
        affordable = self._spent <= TIME_SHARE * (time.monotonic() - self._began)
        if self.enabled and affordable and all(write.done() for write in self._writes):
            self._queue(name, arrays)

    def _queue(self, name: str, arrays: Callable[[], Arrays]) -> None:
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()  # a checkpoint that cannot be written must not pass unnoticed
        began, state = time.thread_time(), arrays()
        self._spent += time.thread_time() - began
        self._writes.append(self._writer.submit(self._write, name, state))

    def _write(self, name: str, arrays: Arrays) -> None:
        began, temporary, body = time.thread_time(), f"{self._folder}/.{uuid4().hex}", io.BytesIO()
        np.savez(body, **arrays)
        body.write(_check(body.getbuffer()))
        with suppress(FileNotFoundError):  # an identical fit has just finished
            self._files.makedirs(self._folder, exist_ok=True)
            self._files.pipe_file(temporary, body.getvalue())
            self._files.mv(temporary, f"{self._folder}/{name}.npz")
        self._spent += time.thread_time() - began

    def _read(self, path: str) -> bytes | None:
        try:
            content = self._files.cat_file(path)
        except FileNotFoundError:
            return None
        body = content[:-CHECK_BYTES]
        return body if _check(body) == content[-CHECK_BYTES:] else None


def _check(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(CHECK_BYTES)
