"""Column statistics, and rewriting rows in the solver's coordinates."""

from typing import NamedTuple

import numpy as np

from .csr import Csr
from .jit import kernel


class Renumbering(NamedTuple):
    numbers: np.ndarray  # Each column's new number, or -1 to drop it.
    first_full: int  # The number of the first of the columns that are added to every row.


@kernel
def dense_moments(X: np.ndarray, counted: np.ndarray, sums: np.ndarray, squares: np.ndarray, shift: np.ndarray) -> None:
    """Add up (x - shift) and its square. Rows that are not `counted` add only their NaN or infinity."""
    for row in range(len(X)):
        for j in range(X.shape[1]):
            value = (X[row, j] - shift[j]) * counted[row]
            sums[j] += value
            squares[j] += value * value


@kernel
def csr_moments(X: Csr, counted: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    """The same over the non-zeros. `out` (columns, 3) gets the two sums, and how many terms they have."""
    indptr, indices, data = X
    for row in range(len(counted)):
        for at in range(indptr[row], indptr[row + 1]):
            column = indices[at]
            counts = counted[row] * (data[at] != 0)
            value = (data[at] - shift[column]) * counts
            out[column, 0] += value
            out[column, 1] += value * value
            out[column, 2] += counts


@kernel
def rescale(X: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray, squared_lengths: np.ndarray) -> None:
    """out = (X - mean) * scale, and then ones if `out` has a column to spare."""
    n_rows, n_columns = X.shape
    for row in range(n_rows):
        squared_length = 0.0
        for j in range(n_columns):
            value = (X[row, j] - mean[j]) * scale[j]
            out[row, j] = value
            squared_length += value * value
        if out.shape[1] > n_columns:
            out[row, n_columns] = 1
            squared_length += 1
        squared_lengths[row] = squared_length


@kernel
def count_kept(X: Csr, numbers: np.ndarray) -> int:
    """How many entries are in columns whose number is not -1."""
    indptr, indices, _ = X
    count = 0
    for at in range(indptr[0], indptr[-1]):
        count += numbers[indices[at]] >= 0
    return count


@kernel
def csr_rewrite(X: Csr, renumbering: Renumbering, full: np.ndarray, out: Csr, squared_lengths: np.ndarray) -> None:
    """Renumber the columns, and end each row with its row of `full`. `out` must say where its first row starts."""
    indptr, indices, data = X
    new_indptr, new_indices, new_data = out
    end = new_indptr[0]
    for row in range(len(squared_lengths)):
        start = end
        for at in range(indptr[row], indptr[row + 1]):
            number = renumbering.numbers[indices[at]]
            if number >= 0:
                new_indices[end] = number
                new_data[end] = data[at]
                end += 1
        for j in range(full.shape[1]):
            new_indices[end] = renumbering.first_full + j
            new_data[end] = full[row, j]
            end += 1
        new_indptr[row + 1] = end
        squared_length = 0.0
        for at in range(start, end):
            squared_length += np.float64(new_data[at]) ** 2
        squared_lengths[row] = squared_length
