"""Numbering the few rows or features that a node uses, at a cost that does not depend on how many there are in all."""

import numpy as np

from .jit import kernel, step

_FIBONACCI = 0x9E3779B97F4A7C15  # 2 ** 64 over the golden ratio. Its multiples spread any run of keys evenly.


@step
def table_bits(n_keys: int) -> int:
    """The logarithm of the size of a hash table that so many keys leave at least half empty."""
    n_bits = 1
    while (1 << n_bits) < 2 * n_keys:
        n_bits += 1
    return n_bits


@step
def home_slot(key: int, n_bits: int) -> np.uint64:
    """Where the search for a key starts, in a table of 2 ** `n_bits` slots."""
    return (np.uint64(key) * np.uint64(_FIBONACCI)) >> np.uint64(64 - n_bits)


@step
def next_slot(slot: np.uint64, n_bits: int) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64((1 << n_bits) - 1)


@kernel
def renumber(keys: np.ndarray, n_possible: int) -> tuple[np.ndarray, np.ndarray]:
    """`(numbers, distinct)`, so that `keys == distinct[numbers]`. The distinct keys are in order of appearance.

    Keys are int32, and at most `n_possible` of them differ.
    """
    most = min(len(keys), n_possible)
    n_bits = table_bits(most)
    table = np.full(1 << n_bits, -1, np.int32)
    numbers = np.empty(len(keys), np.int32)
    distinct = np.empty(most, np.int32)
    n_distinct = 0
    for at in range(len(keys)):
        key = keys[at]
        slot = home_slot(key, n_bits)
        while table[slot] >= 0 and distinct[np.uint32(table[slot])] != key:
            slot = next_slot(slot, n_bits)
        if table[slot] < 0:
            table[slot] = n_distinct
            distinct[n_distinct] = key
            n_distinct += 1
        numbers[at] = table[slot]
    return numbers, distinct[:n_distinct]
