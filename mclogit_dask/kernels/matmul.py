"""Dense matrix products that kernels can call, for tiles that already sit in cache."""

from typing import Any

import numpy as np

from .jit import kernel, step
from .simd import REGISTER_BYTES, lanes, load, prefetch, store, total, zeros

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
def _put(C: np.ndarray, row: int, column: int, sums: Any, add: bool, zero: Any) -> None:
    if row < C.shape[0]:
        at, count = row * C.shape[1] + column, C.shape[1] - column
        store(C, at, count, sums + load(C, at, count, zero) if add else sums)


@step
def _multiply_panel(
    A: np.ndarray,
    B: np.ndarray,
    C: np.ndarray,
    span: tuple[int, int, int, int],
    add: bool,
    panel: np.ndarray,
    zero: Any,
) -> None:
    """C[top:, column:column + lanes] (+)= A[top:, start:stop] @ B[start:stop, column:column + lanes]"""
    top, column, start, stop = span
    width, last = lanes(zero), C.shape[0] - 1
    for k in range(stop - start):
        store(panel, k * width, width, load(B, (start + k) * B.shape[1] + column, B.shape[1] - column, zero))
    for row in range(top, C.shape[0], 6):
        # Unsigned positions spare Numba's handling of negative ones. Rows past the end repeat the last.
        r0, r1, r2 = np.uintp(row), np.uintp(min(row + 1, last)), np.uintp(min(row + 2, last))
        r3, r4, r5 = np.uintp(min(row + 3, last)), np.uintp(min(row + 4, last)), np.uintp(min(row + 5, last))
        s0 = s1 = s2 = s3 = s4 = s5 = zero
        for k in range(stop - start):
            b, at = load(panel, k * width, width, zero), np.uintp(start + k)
            s0, s1, s2 = s0 + b * A[r0, at], s1 + b * A[r1, at], s2 + b * A[r2, at]
            s3, s4, s5 = s3 + b * A[r3, at], s4 + b * A[r4, at], s5 + b * A[r5, at]
        _put(C, row, column, s0, add, zero)
        _put(C, row + 1, column, s1, add, zero)
        _put(C, row + 2, column, s2, add, zero)
        _put(C, row + 3, column, s3, add, zero)
        _put(C, row + 4, column, s4, add, zero)
        _put(C, row + 5, column, s5, add, zero)


@kernel
def matmul(A: np.ndarray, B: np.ndarray, C: np.ndarray, add: bool, lower: bool) -> None:
    """C = A @ B, or C += A @ B. B and C are C-contiguous; `lower` may skip what is above C's diagonal.

    BLAS repacks both operands on every call, which tiles this small do not repay.
    """
    wide, narrow = zeros(C, PANEL_REGISTERS), zeros(C, 1)
    panel = aligned_buffer(PANEL_DEPTH * lanes(wide), C)
    depth = A.shape[1]
    slices = -(-depth // PANEL_DEPTH)
    for part in range(slices):
        start, stop = part * depth // slices, (part + 1) * depth // slices
        column = 0
        while column < C.shape[1]:
            span = (column if lower else 0, column, start, stop)
            if C.shape[1] - column > lanes(wide) // 2:
                _multiply_panel(A, B, C, span, add or part > 0, panel, wide)
                column += lanes(wide)
            else:
                _multiply_panel(A, B, C, span, add or part > 0, panel, narrow)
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
