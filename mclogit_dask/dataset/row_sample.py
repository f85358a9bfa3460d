"""A few rows of the input, which show what its ordinary values are like."""

from dataclasses import dataclass

import numpy as np

from .chunk import Chunk
from .matrices import Matrix, stack_rows, to_dense

SAMPLED_ROWS = 128
# Multiples of the golden ratio, modulo one. However few are taken from the start, they are spread evenly.
_SPREAD_OUT = np.arange(SAMPLED_ROWS) * (5**0.5 - 1) / 2 % 1


@dataclass
class RowSample:
    """The rows with the lowest keys. Keys grow more slowly in a longer chunk, so each chunk gets its share."""

    keys: np.ndarray  # (rows,)
    X: Matrix

    @staticmethod
    def of(chunk: Chunk) -> RowSample:
        n_sampled = min(len(chunk), SAMPLED_ROWS)
        phase = (chunk.number * 2**0.5 + 0.5) % 1  # Chunks of the same length then give different rows.
        places = (_SPREAD_OUT[:n_sampled] + phase) % 1
        rows = (places * len(chunk)).astype(int)
        keys = (np.arange(n_sampled) + phase) / max(len(chunk), 1)
        return RowSample(keys, chunk.X[rows])

    def __add__(self, other: RowSample) -> RowSample:
        keys = np.append(self.keys, other.keys)
        kept = keys.argsort()[:SAMPLED_ROWS]
        return RowSample(keys[kept], stack_rows([self.X, other.X])[kept])

    def dense(self, columns: np.ndarray | None) -> np.ndarray:
        """These columns, or all, in float64."""
        X = self.X if columns is None else self.X[:, columns]
        return to_dense(X).astype(np.float64)
