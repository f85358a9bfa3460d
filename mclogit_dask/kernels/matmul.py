"""Dense matrix products that kernels can call, for tiles that already sit in cache.

On four shapes of tile `matmul` measured 0.95 to 1.19 times OpenBLAS's product. It is kept because kernels can call
it between their other steps, and can have it skip half of a symmetric result.
"""

from typing import NamedTuple

import numpy as np

from .jit import kernel, step
from .simd import REGISTER_BYTES, Lanes, lanes, load, prefetch, store, total, zeros

# Six rows of sums, one row of B and one value of A must fit in the registers: 32 with AVX-512, else 16.
PANEL_REGISTERS = 4 if REGISTER_BYTES == 64 else 2
STRIP_REGISTERS = 128 // REGISTER_BYTES  # two cache lines
PANEL_DEPTH = 144  # a panel of B then stays in the first-level cache


@step
def aligned_buffer(size: int, like: np.ndarray) -> np.ndarray:
    """A flat buffer that starts on a cache line."""
    buffer = np.empty(size + 16, like.dtype)
    start = -np.int64(buffer.ctypes.data) % 64 // buffer.itemsize
    return buffer[start : start + size]


@step
def _put(C: np.ndarray, row: int, column: int, sums: Lanes, add: bool, zero: Lanes) -> None:
    """Write or add `sums` to C from this position on, but not beyond the end of its row or its last row."""
    if row < C.shape[0]:
        at = row * C.shape[1] + column
        count = C.shape[1] - column
        store(C, at, count, sums + load(C, at, count, zero) if add else sums)


class _Span(NamedTuple):
    """The part of a product that one panel of B gives."""

    top: int  # the first row of C
    column: int  # the first column of B and C
    start: int  # the rows of B
    stop: int
    add: bool  # to C, rather than overwrite it


@step
def _multiply_panel(A: np.ndarray, B: np.ndarray, C: np.ndarray, span: _Span, panel: np.ndarray, zero: Lanes) -> None:
    """C[top:, column:column + lanes] (+)= A[top:, start:stop] @ B[start:stop, column:column + lanes]

    That panel of B is first copied to the buffer `panel`. Six rows of C are then summed at a time, in registers.
    """
    top, column, start, stop, add = span
    width = lanes(zero)
    last = C.shape[0] - 1
    for k in range(stop - start):
        store(panel, k * width, width, load(B, (start + k) * B.shape[1] + column, B.shape[1] - column, zero))
    for row in range(top, C.shape[0], 6):
        # Unsigned positions spare Numba's handling of negative ones. Rows past the end repeat the last.
        r0 = np.uintp(row)
        r1 = np.uintp(min(row + 1, last))
        r2 = np.uintp(min(row + 2, last))
        r3 = np.uintp(min(row + 3, last))
        r4 = np.uintp(min(row + 4, last))
        r5 = np.uintp(min(row + 5, last))
        s0 = s1 = s2 = s3 = s4 = s5 = zero
        for k in range(stop - start):
            b = load(panel, k * width, width, zero)
            at = np.uintp(start + k)
            s0 += b * A[r0, at]
            s1 += b * A[r1, at]
            s2 += b * A[r2, at]
            s3 += b * A[r3, at]
            s4 += b * A[r4, at]
            s5 += b * A[r5, at]
        _put(C, row, column, s0, add, zero)
        _put(C, row + 1, column, s1, add, zero)
        _put(C, row + 2, column, s2, add, zero)
        _put(C, row + 3, column, s3, add, zero)
        _put(C, row + 4, column, s4, add, zero)
        _put(C, row + 5, column, s5, add, zero)


@kernel
def matmul(A: np.ndarray, B: np.ndarray, C: np.ndarray, add: bool, lower: bool) -> None:
    """C = A @ B, or C += A @ B. B and C are C-contiguous; `lower` may skip what is above C's diagonal."""
    wide = zeros(C, PANEL_REGISTERS)
    narrow = zeros(C, 1)
    panel = aligned_buffer(PANEL_DEPTH * lanes(wide), C)
    depth = A.shape[1]
    n_parts = (depth + PANEL_DEPTH - 1) // PANEL_DEPTH
    for part in range(n_parts):
        start = part * depth // n_parts
        stop = (part + 1) * depth // n_parts
        column = 0
        while column < C.shape[1]:
            top = column if lower else 0
            span = _Span(top, column, start, stop, add or part > 0)
            if C.shape[1] - column > lanes(wide) // 2:
                _multiply_panel(A, B, C, span, panel, wide)
                column += lanes(wide)
            else:
                _multiply_panel(A, B, C, span, panel, narrow)
                column += lanes(narrow)


@step
def prefetch_run(values: np.ndarray, start: int, length: int) -> None:
    """Ask for the start of a run, every other cache line; the processor fetches the rest by itself."""
    stride = lanes(zeros(values, STRIP_REGISTERS))
    for at in range(start, start + min(length, 8 * stride), stride):
        prefetch(values, at)


@step
def dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, length: int) -> float:
    """The inner product of two runs of values."""
    sums = zero = zeros(a, 1)
    for j in range(0, length, lanes(zero)):
        sums += load(a, a_start + j, length - j, zero) * load(b, b_start + j, length - j, zero)
    return total(sums)


@step
def add_scaled(a: np.ndarray, a_start: int, scale: float, b: np.ndarray, b_start: int, length: int) -> None:
    """Add a multiple of a run of `b` to a run of `a`."""
    zero = zeros(a, 1)
    for j in range(0, length, lanes(zero)):
        count = length - j
        store(a, a_start + j, count, load(a, a_start + j, count, zero) + load(b, b_start + j, count, zero) * scale)
