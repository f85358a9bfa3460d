"""Arrays in the layout that kernels expect."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

HUGE_PAGE = 2**21  # NumPy asks for them when an array is twice as large


def plain(array: np.ndarray, dtype: DTypeLike | None = None, writable: bool = True) -> np.ndarray:
    """C-contiguous and aligned, copied only if need be. A read-only array makes Numba compile a kernel again."""
    flags = array.flags
    if (
        flags.c_contiguous
        and flags.aligned
        and (flags.writeable or not writable)
        and (dtype is None or dtype == array.dtype)
    ):
        return array
    return np.array(array, dtype, order="C")


def aligned_empty(
    shape: tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., np.ndarray] = np.empty
) -> np.ndarray:
    """An array that starts on a cache line, so that vectors do not straddle two. Small ones are not worth it.

    A larger one starts on a huge page. In small pages, which Dask's workers hand back at once, fresh memory
    costs more than a pass over it.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 16_384:
        return allocate(shape, dtype)
    unit = HUGE_PAGE if size > HUGE_PAGE // 8 else 64
    buffer = allocate((size // unit + 2) * unit, np.uint8)
    start = -buffer.ctypes.data % unit
    return buffer[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    if math.prod(shape) > 4 * HUGE_PAGE:  # always fresh memory, which comes zeroed
        return aligned_empty(shape, dtype, np.zeros)
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array
