"""Random numbers that depend on a row's number or content, never on how rows are chunked."""

import math

import numpy as np

from .jit import kernel, step

_PAGE = 8192  # rows

Integer = int | np.integer


@step
def mix(state: Integer, value: Integer) -> np.uint64:
    """Fold an integer into a 64-bit hash (the SplitMix64 finaliser)."""
    x = np.uint64(state) + (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@step
def uniform(state: Integer, value: Integer) -> float:
    """A number in [0, 1) that float32 holds exactly."""
    return np.int64(mix(state, value) >> np.uint64(40)) / 2.0**24


@kernel
def row_draws(first_row: int, seed: int, out: np.ndarray) -> None:
    """Fill `out` (rows,) with a number in [0, 1) for each row from `first_row` on."""
    state = mix(0, seed)
    for row in range(len(out)):
        out[row] = uniform(state, first_row + row)


@kernel
def hash_csr_rows(indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray, seed: int) -> np.ndarray:
    """One hash per row, from its non-zeros' columns and the bits of their float64 values."""
    hashes = np.empty(len(indptr) - 1, np.uint64)
    for row in range(len(hashes)):
        state = mix(0, seed)
        for at in range(indptr[row], indptr[row + 1]):
            if bits[at] << np.uint64(1):  # without its sign bit, so that -0.0 is a zero too
                state += mix(mix(seed, indices[at]), bits[at])
        hashes[row] = mix(state, 0)
    return hashes


@kernel
def fold_rows(
    hashes: np.ndarray, weight_bits: np.ndarray, starts: np.ndarray, labels: np.ndarray, first_row: int
) -> np.uint64:
    """A sum, modulo 2 ** 64, over each row's hash combined with its number, weight and labels."""
    total = np.uint64(0)
    for row in range(len(hashes)):
        state = mix(mix(hashes[row], weight_bits[row]), first_row + row)
        for at in range(starts[row], starts[row + 1]):
            state = mix(state, labels[at])
        total += state
    return total


@kernel
def draw_rows(first_row: int, n_rows: int, seed: int, stream: int, rate: float) -> np.ndarray:
    """The positions of about `rate` of the rows; each stream draws independently."""
    chosen = np.empty(n_rows, np.int64)
    n = 0
    gap_scale = -1 / math.log1p(-min(rate, 1 - 1e-15))  # makes an exponential variate a geometric gap
    # The gaps between chosen rows are drawn, which costs nothing for the others. They start afresh on each
    # page of rows, so that a block need not know what came before it.
    for page in range(first_row // _PAGE, (first_row + n_rows) // _PAGE + 1):
        state = mix(mix(mix(0, seed), stream), page)
        row = page * _PAGE - 1
        while True:
            exponential = -math.log1p(-uniform(state, row + 1))
            row += 1 + int(min(exponential * gap_scale, _PAGE))
            if row >= min((page + 1) * _PAGE, first_row + n_rows):
                break
            if row >= first_row:
                chosen[n] = row - first_row
                n = n + 1
    return chosen[:n].copy()
