"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from .cache import KernelCache

njit: Any = numba.njit  # its type stubs lack the options used here

# No flag that assumes finite values: kernels compare with infinities.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def kernel(function: Callable[..., Any], nogil: bool = True, **options: bool) -> Any:
    """Compile on first use, release the GIL while running, and keep the machine code on disk."""
    dispatcher = njit(nogil=nogil, **_OPTIONS, **options)(function)
    # This is what `cache=True` does, with our class. It raises RuntimeError if no folder can be written.
    with suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def brief_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that keeps the GIL, because getting it back from another thread would take longer than it runs."""
    return kernel(function, nogil=False)


def step(function: Callable[..., Any], **options: bool) -> Any:
    """A part of a kernel: only kernels call it, and it disappears into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)


def borrowing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes and returns no array, and so need not count references.

    Numba otherwise counts each array of a record whenever a step gets that record, which can triple a row's cost.
    """
    return kernel(function, _nrt=False)


def borrowing_step(function: Callable[..., Any]) -> Any:
    """The same for a step."""
    return step(function, _nrt=False)
