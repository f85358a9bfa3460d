"""Telling whether a row holds anything that the model has learnt about."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..dataset.matrices import Matrix, to_dense
from ..execution.memory import Measured
from ..kernels.rows import Rows
from ..preprocessing import TableEncoder
from ..training.class_shard import Coef


@dataclass(frozen=True)
class KnownFeatures(Measured):
    """A row has a known feature if one that the model uses is neither zero nor what an empty cell gives."""

    is_used: np.ndarray  # (features,): whether some coefficient of it is not zero.
    blank_row: np.ndarray  # (features,): those of a table's row whose cells are all missing.

    @staticmethod
    def of(coef: Coef, blank: Matrix | None) -> KnownFeatures:
        """`blank` (1, features) is an encoded `blank_table`, if the rows come from a table."""
        is_used = np.asarray(coef.any(axis=0) if isinstance(coef, np.ndarray) else coef.count_nonzero(axis=0), bool)
        return KnownFeatures(is_used, np.zeros(len(is_used), np.float32) if blank is None else to_dense(blank)[0])

    def in_rows(self, tile: Rows) -> np.ndarray:
        """(rows,): whether each has one."""
        X = tile.as_matrix()
        if isinstance(X, np.ndarray):
            return np.asarray(self._is_known(X, slice(None)).any(axis=1))
        n_known_before = np.append(0, self._is_known(X.data, X.indices).cumsum())
        return np.diff(n_known_before[X.indptr]) > 0

    def _is_known(self, values: np.ndarray, features: np.ndarray | slice) -> np.ndarray:
        return self.is_used[features] & (values != 0) & (values != self.blank_row[features].astype(values.dtype))


def blank_table(encoder: TableEncoder) -> pd.DataFrame:
    """One row in which every cell is missing."""
    return pd.DataFrame({column: [None] for column in encoder.kinds_})
