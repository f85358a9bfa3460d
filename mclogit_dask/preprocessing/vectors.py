"""Encode a column of Spark's vectors, dense or sparse, as the features that it holds already."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from .strings import refuse_any
from .values import family, refuse_lengths

# Spark's code for a vector that lists every value. A sparse one, with the code 0, has a size and indices too.
DENSE = 1


@dataclass(frozen=True)
class VectorStatistics:
    """The vectors' length, which is 0 until one is met, and the counts of rows and stored values."""

    length: int
    n_rows: int
    n_values: int

    @classmethod
    def of(cls, values: pa.Array) -> VectorStatistics:
        matrix = _as_matrix(values)
        return cls(length=matrix.shape[1], n_rows=len(values), n_values=matrix.nnz)

    def __add__(self, other: VectorStatistics) -> VectorStatistics:
        if self.length and other.length and self.length != other.length:
            refuse_lengths(*sorted([self.length, other.length]))
        length = max(self.length, other.length)
        return VectorStatistics(length, self.n_rows + other.n_rows, self.n_values + other.n_values)


@dataclass(frozen=True)
class VectorPart:
    """One feature per coordinate, not rescaled. A missing vector is all zeros.

    `filled` is how many of a row's features are not zero, on average.
    """

    column: Hashable
    width: int
    filled: float

    @classmethod
    def learn(cls, column: Hashable, statistics: VectorStatistics) -> VectorPart:
        return cls(column, width=statistics.length, filled=statistics.n_values / statistics.n_rows)

    def feature_names(self) -> list[str]:
        return [f"{self.column}[{i}]" for i in range(self.width)]

    def encode(self, values: pa.Array) -> sparse.csr_array:
        """The features, float32 (n_rows, width)."""
        matrix = _as_matrix(values)
        if matrix.shape[1] == 0:
            return sparse.csr_array((len(values), self.width), dtype=np.float32)
        if matrix.shape[1] != self.width:
            refuse_lengths(self.width, matrix.shape[1])
        return matrix


def _as_matrix(vectors: pa.Array) -> sparse.csr_array:
    """Float32 CSR (n_rows, length), with checked indices. The length is 0 if every vector is missing."""
    if family(vectors) != "vector":
        refuse_any(vectors, vectors.is_valid(), "is not one of Spark's vectors, as the column was when fitting.")
        return sparse.csr_array((len(vectors), 0), dtype=np.float32)
    is_dense = pc.equal(pc.struct_field(vectors, "type"), DENSE)
    values = pc.struct_field(vectors, "values").cast(pa.large_list(pa.float64()))
    indices = pc.struct_field(vectors, "indices").cast(pa.large_list(pa.int64()))
    n_values = pc.list_value_length(values).fill_null(0)
    n_indices = pc.list_value_length(indices).fill_null(0)
    has_wrong_indices = pc.not_equal(n_indices, pc.if_else(is_dense, 0, n_values))
    refuse_any(vectors, has_wrong_indices, "does not have one index for each value. Write the column again.")
    sizes = pc.struct_field(vectors, "size").cast(pa.int64())
    length = _common_length(pc.if_else(is_dense, n_values, sizes))

    counts = n_values.to_numpy()
    indptr = np.r_[0, np.cumsum(counts)]
    # Number each row's values from 0, which is right for dense vectors, and then put in the sparse ones' indices.
    columns = np.arange(indptr[-1]) - np.repeat(indptr[:-1], counts)
    is_sparse = ~is_dense.fill_null(True).to_numpy(zero_copy_only=False)
    columns[np.repeat(is_sparse, counts)] = indices.flatten().fill_null(-1).to_numpy()
    if ((columns < 0) | (columns >= length)).any():
        raise ValueError(f"it has a vector with an index outside its size of {length}. Write the column again.")
    data = values.flatten().to_numpy(zero_copy_only=False).astype(np.float32)
    if not np.isfinite(data).all():
        raise ValueError("it has a vector with a missing or infinite value. Replace that by a number.")
    matrix = sparse.csr_array((data, columns.astype(np.int32), indptr.astype(np.int32)), (len(vectors), length))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _common_length(lengths: pa.Array) -> int:
    """The one length of all vectors that are not missing, or 0 if there are none."""
    shortest = pc.min(lengths).as_py() or 0
    longest = pc.max(lengths).as_py() or 0
    if shortest != longest:
        refuse_lengths(shortest, longest)
    return longest
