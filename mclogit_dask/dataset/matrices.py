"""The user's validated X, which is a float array in any layout or a CSR matrix, with the same operations on both."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ..kernels.arrays import plain
from ..kernels.threads import tiles

type Matrix = np.ndarray | sp.csr_array | sp.csr_matrix

TILE_VALUES = 2**16  # This many values stay in the processor's cache.
FEWEST_TILE_ROWS = 1024  # With fewer, a matrix product on the tile would be slow.


def view_of_rows(X: Matrix, rows: slice) -> Matrix:
    """Consecutive rows. SciPy's own slicing would copy them."""
    if isinstance(X, np.ndarray):
        return X[rows]
    indptr = X.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    view = sp.csr_array((len(indptr) - 1, X.shape[1]), dtype=X.dtype)
    # The constructor would copy arrays that are a small part of their base.
    view.indptr = indptr - entries.start
    view.indices = X.indices[entries]
    view.data = X.data[entries]
    return view


def to_dense(X: Matrix) -> np.ndarray:
    """A C-contiguous array, which may be X itself."""
    return plain(X) if isinstance(X, np.ndarray) else X.toarray()


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    return np.vstack(matrices) if isinstance(matrices[0], np.ndarray) else sp.vstack(matrices)


def row_tiles(X: Matrix) -> list[slice]:
    """Runs of rows that are small enough to be made dense one at a time."""
    return tiles(X.shape[0], max(TILE_VALUES // X.shape[1], FEWEST_TILE_ROWS))


def spread_columns(X: sp.csr_array, columns: np.ndarray, n_columns: int) -> sp.csr_array:
    """The wider matrix that has those of X at `columns`."""
    indices = columns.take(X.indices).astype(X.indices.dtype)
    return sp.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], n_columns))
