"""Checking the indices of the user's sparse matrices.

SciPy's constructors do not check the indices of a compressed matrix, and any matrix can be edited afterwards.
Its conversions trust them as our kernels do, so a matrix is checked before anything else reads it.
"""

import copy
import weakref

import numpy as np
import scipy.sparse as sp

type Sparse = sp.sparray | sp.spmatrix

_passed: weakref.WeakValueDictionary[int, Sparse] = weakref.WeakValueDictionary()


def checked_sparse(matrix: Sparse, name: str) -> Sparse:
    """The same values, as a matrix whose indices are all valid. `matrix` is left as it is, and may share arrays."""
    try:
        return _checked(matrix)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} is not a valid sparse matrix of shape {matrix.shape}: {error}. "
            "Build it again with indices that count from zero, and a shape that holds the largest."
        ) from None


def checked_csr(matrix: Sparse, name: str) -> Sparse:
    """A sparse matrix of any format as CSR whose indices are all valid."""
    return checked_sparse(matrix, name).tocsr()


def check_once(matrix: Sparse, name: str) -> None:
    """Check a matrix unless it has passed before. Reading a large model takes far longer than predicting a row."""
    if id(matrix) not in _passed:
        checked_sparse(matrix, name)
        _passed[id(matrix)] = matrix


def _checked(matrix: Sparse) -> Sparse:
    match matrix.format:
        case "csr" | "csc" | "bsr":
            return _checked_compressed(matrix)
        case "coo":  # This constructor checks its arguments, as does the next.
            return type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
        case "dia":
            return type(matrix)((matrix.data, matrix.offsets), shape=matrix.shape)
        case "lil":
            _require_matching_lists(matrix)
    return _checked_compressed(matrix.tocsr())


def _checked_compressed(matrix: Sparse) -> Sparse:
    if matrix.indices.dtype.kind not in "iu" or matrix.indptr.dtype.kind not in "iu":
        raise ValueError("indices and indptr must be integers")
    # SciPy skips this check if indptr ends in zero, and its subtraction can overflow.
    if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):
        raise ValueError("indptr must not decrease")
    checked = copy.copy(matrix)  # The check replaces a matrix's arrays with trimmed ones.
    checked.check_format(full_check=True)
    return checked


def _require_matching_lists(matrix: Sparse) -> None:
    index_counts = [len(indices) for indices in matrix.rows]
    value_counts = [len(values) for values in matrix.data]
    if len(index_counts) != matrix.shape[0] or index_counts != value_counts:
        raise ValueError("each row must have a list of indices and an equally long list of values")
