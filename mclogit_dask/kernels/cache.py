"""Machine code on disk, which is used only with the source that it was compiled from.

Numba checks a kernel's own file, but the machine code also holds the steps and constants of other files, and an
upgrade leaves it on disk. So the names of the cached files begin with a digest of this whole package.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from pickle import UnpicklingError

from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler import CompileResult


def _sources(folder: Traversable) -> Iterator[bytes]:
    """The name and the text of each Python file in and beneath `folder`."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)
        elif entry.is_file() and entry.name.endswith(".py"):
            yield entry.name.encode()
            yield entry.read_bytes()


SOURCE_DIGEST = hashlib.sha256(b"\0".join(_sources(resources.files(__package__)))).hexdigest()[:16]


class _NamedBySource(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{SOURCE_DIGEST}-{super().get_filename_base(fullname, abiflags)}"


class KernelCache(FunctionCache):
    """One kernel's cached machine code. A fault of the disk costs a compilation and nothing else."""

    _impl_class = _NamedBySource

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(sig, target_context)
        except OSError, EOFError, UnpicklingError:
            with suppress(OSError):
                self.flush()  # An empty index lets the next compilation replace the damaged files.
            return None

    def save_overload(self, sig: object, data: CompileResult) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            self._remove_outdated_files()
            super().save_overload(sig, data)

    def _remove_outdated_files(self) -> None:
        for file in Path(self.cache_path).glob("*.nb[ic]"):
            if not file.name.startswith(SOURCE_DIGEST):
                with suppress(OSError):  # Another process got there first, or another user owns it.
                    file.unlink()
