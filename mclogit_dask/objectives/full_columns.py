"""The part of a sparse Newton system that lies in columns which every row stores, as those of an embedding.

A product takes the other columns a class at a time, and so jumps between rows. These are too long for that. They are
read in order of row, against V, a dense (classes, columns) copy of their part of the vector.
"""

import numpy as np

from ..kernels.arrays import aligned_zeros
from ..kernels.rows import SparseRows
from ..kernels.sparse_pairs import FullRows, WantedPairs, add_full_scores, add_full_sums
from .pairs import PairSample
from .preconditioners import padded_length


class FullColumns:
    """`entries` (classes, full columns) are their places in the system's vectors, with -1 for those that it lacks."""

    def __init__(self, pairs: PairSample, entries: np.ndarray) -> None:
        X = pairs.X
        assert isinstance(X, SparseRows)
        self.pairs = pairs
        self.rows = FullRows(X.indptr, X.data, X.n_full)
        self.shape = len(entries), padded_length(X.n_full, X.dtype)
        classes, columns = np.nonzero(entries >= 0)
        self.entries = entries[classes, columns]
        self.places = classes * self.shape[1] + columns  # of those entries, in V
        self.V = aligned_zeros(self.shape, X.dtype)

    def adopt(self, vector: np.ndarray) -> None:
        """For the next product."""
        self.V.put(self.places, vector.take(self.entries))

    def add_scores(self, some: slice, wanted: np.ndarray, scores: np.ndarray) -> None:
        """To those of this range of pairs."""
        add_full_scores(self.rows, self._of(some, wanted), self.V, scores)

    def add_sums(self, residuals: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        """Add each pair's row, times its residual, to its class's entries."""

        def of_some(some: slice) -> np.ndarray:
            sums = aligned_zeros(self.shape, out.dtype)
            add_full_sums(self.rows, self._of(some, wanted), residuals[some], sums)
            return sums

        first, *others = self.pairs.over_rows(of_some, len(self.pairs) * self.rows.n_full / 2)
        out[self.entries] += sum(others, first).take(self.places)

    def _of(self, some: slice, wanted: np.ndarray) -> WantedPairs:
        return WantedPairs(self.pairs.rows[some], self.pairs.classes[some], wanted)
