"""Arrays in the layout that kernels expect."""

import math
from typing import Any

import numpy as np


def plain(array: np.ndarray, dtype: Any = None, writable: bool = True) -> np.ndarray:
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


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, so that vectors do not straddle two. Small arrays are not worth it."""
    size = math.prod(shape)
    if size < 4096:
        return np.zeros(shape, dtype)
    buffer = np.zeros(size + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)
