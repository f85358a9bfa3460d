"""Held-out text as an encoder that had not seen it would give it.

A new row loses its unknown words, and the rest are scaled to unit length. A held-out row has no unknown words, since
the encoder was fitted on it. Left so, it would score lower than a new row, and calibration would make up for that
with too much confidence.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..dataset.matrices import Matrix
from ..execution.memory import Measured
from ..preprocessing import TableEncoder
from ..preprocessing.terms import TermPart


@dataclass(frozen=True)
class FoldVocabulary(Measured):
    """Each array is (features,)."""

    parts: np.ndarray  # The number of the encoder's part that gives the feature.
    is_text: np.ndarray
    is_kept: np.ndarray

    @staticmethod
    def of(encoder: TableEncoder, training_counts: np.ndarray) -> FoldVocabulary:
        """`training_counts` says how many of the fold's training rows have each feature."""
        parts = np.arange(len(encoder.parts_)).repeat([part.width for part in encoder.parts_])
        is_text = np.array([isinstance(part, TermPart) and part.idf is not None for part in encoder.parts_])[parts]
        return FoldVocabulary(parts, is_text, ~is_text | (training_counts >= encoder.min_df))

    def encode_again(self, X: Matrix) -> sp.csr_array:
        X = sp.csr_array(X, copy=True)
        X.data *= self.is_kept[X.indices]
        X.eliminate_zeros()
        rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
        cells = rows * (self.parts[-1] + 1) + self.parts[X.indices]
        lengths = np.sqrt(np.bincount(cells, np.square(X.data, dtype=float)))
        X.data /= np.where(self.is_text[X.indices], lengths[cells], 1)
        return X
