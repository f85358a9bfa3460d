"""The sum of each class's rows, and its direction."""

import math

import numpy as np

from .csr import Csr, entries
from .jit import borrowing_step, kernel
from .simd import prefetch

SIZE_BINS = 256


@kernel
def sum_rows(X: Csr, n_features: int, rows: np.ndarray, factors: np.ndarray, bounds: np.ndarray) -> Csr:
    """Sum g is that of `factors[i] * X[rows[i]]` over i in `bounds[g]:bounds[g + 1]`, in float64.

    Only the first `n_features` columns count.
    """
    most = 0
    for i in range(bounds[0], bounds[-1]):
        most += X.indptr[rows[i] + 1] - X.indptr[rows[i]]
    most = min(most, (len(bounds) - 1) * n_features)
    sums = Csr(np.zeros(len(bounds), np.int64), np.empty(most, np.int32), np.empty(most))
    places = np.full(n_features, -1, np.int64)  # Of each feature's latest entry in the sums.
    end = 0
    for group in range(len(bounds) - 1):
        start = end
        for i in range(bounds[group], bounds[group + 1]):
            ahead = X.indptr[rows[min(i + 4, len(rows) - 1)]]
            prefetch(X.indices, ahead)
            prefetch(X.data, ahead)
            for at in entries(X, rows[i]):
                feature = np.uint32(X.indices[at])
                if feature >= n_features:
                    continue
                if places[feature] < start:
                    places[feature] = end
                    sums.indices[end] = feature
                    sums.data[end] = 0
                    end += 1
                sums.data[np.uintp(places[feature])] += np.float64(X.data[at]) * factors[i]
        sums.indptr[group + 1] = end
    return Csr(sums.indptr, sums.indices[:end], sums.data[:end])


@borrowing_step
def _least_kept(sums: Csr, row: int, most_entries: int, counts: np.ndarray) -> float:
    """A size that about `most_entries` of the row's values reach, as found in a histogram of their sizes."""
    if len(entries(sums, row)) <= most_entries:
        return 0.0
    largest = 1e-300
    for at in entries(sums, row):
        largest = max(largest, abs(sums.data[at]))
    counts[:] = 0
    for at in entries(sums, row):
        counts[np.uintp(abs(sums.data[at]) / largest * (len(counts) - 1))] += 1
    lowest_bin = len(counts)
    n_kept = 0
    while n_kept < most_entries:
        lowest_bin -= 1
        n_kept += counts[lowest_bin]
    return largest * lowest_bin / (len(counts) - 1) * (1 - 1e-9)


@kernel
def directions(sums: Csr, most_entries: int) -> Csr:
    """Each row at unit length in float32, with only about its `most_entries` largest values."""
    n_rows = len(sums.indptr) - 1
    indptr = np.zeros(n_rows + 1, np.int64)
    indices = np.empty(len(sums.data), np.int32)
    data = np.empty(len(sums.data), np.float32)
    counts = np.empty(SIZE_BINS, np.int32)
    end = 0
    for row in range(n_rows):
        least = _least_kept(sums, row, most_entries, counts)
        squared_length = 1e-300
        for at in entries(sums, row):
            squared_length += sums.data[at] ** 2 * (abs(sums.data[at]) >= least)
        scale = 1 / math.sqrt(squared_length)
        for at in entries(sums, row):
            indices[end] = sums.indices[at]
            data[end] = sums.data[at] * scale
            end += abs(sums.data[at]) >= least
        indptr[row + 1] = end
    return Csr(indptr, indices[:end].copy(), data[:end].copy())
