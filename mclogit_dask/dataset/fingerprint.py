"""A fingerprint of the training data that does not depend on its chunking."""

import hashlib
from typing import NamedTuple

import numpy as np

from ..execution.executor import Collection
from ..kernels.hashing import fold_rows
from ..kernels.rows import as_rows
from ..kernels.threads import tiles
from .chunk import Chunk
from .statistics import InputStatistics

ROWS_AT_A_TIME = 4096  # Hashing makes a float64 copy of the rows.


class _Numbering(NamedTuple):
    """What gives a chunk's rows and labels their numbers in the whole input."""

    first_rows: dict[int, int]
    classes: np.ndarray


def fingerprint(chunks: Collection[Chunk], statistics: InputStatistics) -> str:
    row_hashes = chunks.reduce(_sum_row_hashes, _Numbering(statistics.first_rows(), statistics.classes)) % 2**64
    return digest(row_hashes, statistics.n_rows, statistics.n_features, statistics.sparse, statistics.classes.tolist())


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _sum_row_hashes(chunks: list[Chunk], numbering: _Numbering) -> int:
    total = 0
    for chunk in chunks:
        class_numbers = np.searchsorted(numbering.classes, chunk.classes)
        for rows in tiles(len(chunk), ROWS_AT_A_TIME):
            tile = chunk.view(rows)
            hashes = as_rows(tile.X).hashes(0)
            weight_bits = np.ascontiguousarray(tile.row_weights()).view(np.uint64)
            first_row = numbering.first_rows[chunk.number] + rows.start
            total += int(fold_rows(hashes, weight_bits, tile.label_starts(), class_numbers[tile.labels], first_row))
    return total
