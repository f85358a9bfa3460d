"""A fingerprint of the training data that does not depend on its chunking."""

import hashlib
from typing import Any

import numpy as np

from ..execution.executor import Shards
from ..kernels.hashing import fold_rows
from ..kernels.rows import as_rows
from ..kernels.threads import tiles
from .chunk import Part
from .statistics import Summary


def fingerprint(parts: Shards, summary: Summary) -> str:
    numbers = sorted(summary.lengths)
    first_rows = dict(zip(numbers, np.cumsum([0, *(summary.lengths[i] for i in numbers)]).tolist(), strict=False))
    rows = parts.reduce(_hash_parts, (first_rows, summary.classes)) % 2**64
    return digest(rows, summary.n_rows, summary.n_features, summary.sparse, summary.classes.tolist())


def digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _hash_parts(parts: list[Part], shared: tuple[dict[int, int], np.ndarray]) -> int:
    (first_rows, classes), total = shared, 0
    for whole in parts:
        numbers = np.searchsorted(classes, whole.classes)
        for rows in tiles(len(whole), 4096):
            part = whole.rows(rows)
            starts = np.arange(len(part) + 1) if part.starts is None else part.starts
            weight_bits = np.ascontiguousarray(part.row_weights()).view(np.uint64)
            first_row = first_rows[whole.number] + rows.start
            total += int(fold_rows(as_rows(part.X).hashes(0), weight_bits, starts, numbers[part.labels], first_row))
    return total
