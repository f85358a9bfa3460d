"""A few rows of the input, which show what its ordinary values are like."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .chunk import Chunk

SAMPLED_ROWS = 128
_SCRAMBLED = np.arange(SAMPLED_ROWS) * (5**0.5 - 1) / 2 % 1  # any first few are spread evenly


@dataclass
class RowSample:
    """The rows with the lowest keys, which are as dense in one chunk as in another."""

    keys: np.ndarray
    X: Any

    @staticmethod
    def of(chunk: Chunk) -> "RowSample":
        n, count = len(chunk), min(len(chunk), SAMPLED_ROWS)
        phase = (chunk.number * 2**0.5 + 0.5) % 1
        rows = ((_SCRAMBLED[:count] + phase) % 1 * n).astype(int)
        return RowSample(np.arange(phase, count)[:count] / max(n, 1), chunk.X[rows])

    def __add__(self, other: "RowSample") -> "RowSample":
        keys = np.append(self.keys, other.keys)
        kept = keys.argsort()[:SAMPLED_ROWS]
        return RowSample(keys[kept], (sp.vstack if sp.issparse(self.X) else np.vstack)([self.X, other.X])[kept])

    def dense(self, columns: np.ndarray | None) -> np.ndarray:
        """These columns, or all, in float64."""
        X = self.X if columns is None else self.X[:, columns]
        return (X.toarray() if sp.issparse(X) else X).astype(np.float64)
