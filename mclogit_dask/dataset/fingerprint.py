"""A fingerprint of the training data that does not depend on its chunking."""

import hashlib
from typing import Any

import numpy as np

from ..execution.executor import Collection
from ..kernels.hashing import fold_rows
from ..kernels.rows import as_rows
from ..kernels.threads import tiles
from .chunk import Chunk
from .statistics import InputStatistics


def fingerprint(chunks: Collection, statistics: InputStatistics) -> str:
    numbers = sorted(statistics.lengths)
    first_rows = dict(zip(numbers, np.cumsum([0, *(statistics.lengths[i] for i in numbers)]).tolist(), strict=False))
    rows = chunks.reduce(_hash_parts, (first_rows, statistics.classes)) % 2**64
    return digest(rows, statistics.n_rows, statistics.n_features, statistics.sparse, statistics.classes.tolist())


def digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _hash_parts(chunks: list[Chunk], shared: tuple[dict[int, int], np.ndarray]) -> int:
    (first_rows, classes), total = shared, 0
    for whole in chunks:
        numbers = np.searchsorted(classes, whole.classes)
        for rows in tiles(len(whole), 4096):
            chunk = whole.rows(rows)
            starts = np.arange(len(chunk) + 1) if chunk.starts is None else chunk.starts
            weight_bits = np.ascontiguousarray(chunk.row_weights()).view(np.uint64)
            first_row = first_rows[whole.number] + rows.start
            total += int(fold_rows(as_rows(chunk.X).hashes(0), weight_bits, starts, numbers[chunk.labels], first_row))
    return total
