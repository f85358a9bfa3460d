"""Hessian products over sampled (row, column, value) pairs.

Independent columns have the Hessian sum(value * x x') each. Coupled ones (a softmax) also subtract, within
each row, the mean of the row's scores under its values.
"""

import numpy as np

from .jit import kernel
from .matmul import add_scaled, dot
from .simd import prefetch

LOOKAHEAD = 6  # pairs between asking for a row of X and using it


@kernel
def order_by_column(columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: column c's pairs are `order[starts[c]:starts[c + 1]]`."""
    starts = np.zeros(width + 2, np.int64)
    for column in columns:
        starts[column + 2] += 1
    for column in range(width):
        starts[column + 2] += starts[column + 1]
    order = np.empty(len(columns), np.int64)
    for pair, column in enumerate(columns):
        order[starts[column + 1]] = pair
        starts[column + 1] += 1
    return order, starts[:-1]


@kernel
def own_curvatures(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The diagonal of each row's diag(v) - v v' / sum(v). Pairs are in row order."""
    own, first = np.empty_like(values), 0
    while first < len(rows):
        last, whole = first, 0.0
        while last < len(rows) and rows[last] == rows[first]:
            whole += values[last]
            last += 1
        for pair in range(first, last):
            own[pair] = values[pair] * max(1 - values[pair] / whole, 0.0)
        first = last
    return own


@kernel
def dense_product(
    X: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, coupled: bool, V: np.ndarray, out: np.ndarray
) -> None:
    """out += Hessian @ V, both (width, d), for pairs in row order."""
    d, scores, first = X.shape[1], np.empty(len(V), V.dtype), 0
    while first < len(rows):
        at, last, mean, whole = np.intp(rows[first]) * d, first, 0.0, 0.0
        ahead = np.intp(rows[min(first + 2 * LOOKAHEAD, len(rows) - 1)]) * d
        for offset in range(0, d, 64 // X.itemsize):
            prefetch(X, ahead + offset)
        while last < len(rows) and rows[last] == rows[first]:
            scores[last - first] = score = dot(X, at, V, columns[last] * d, d)
            mean += values[last] * score
            whole += values[last]
            last += 1
        mean = mean / whole if coupled else 0.0
        for pair in range(first, last):
            add_scaled(out, columns[pair] * d, values[pair] * (scores[pair - first] - mean), X, at, d)
        first = last


@kernel
def runs_in_order(indptr: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where each row starts and stops in a CSR matrix, side by side so that products read them in sequence."""
    runs = np.empty((len(rows), 2), np.int64)
    for pair, row in enumerate(rows):
        runs[pair, 0], runs[pair, 1] = indptr[row], indptr[row + 1]
    return runs


@kernel
def touched_entries(
    indices: np.ndarray,
    data: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    own: np.ndarray,
    n_features: int,
    features: np.ndarray,
    diagonal: np.ndarray,
) -> np.ndarray:
    """List, column by column, the features of the column's rows and their diagonal; return the counts.

    Pairs are in column order, and pair i's row is stored at `runs[i, 0]:runs[i, 1]` of a CSR matrix.
    """
    sums, counts, n = np.zeros(n_features, data.dtype), np.empty(len(starts) - 1, np.int64), 0
    for column in range(len(counts)):
        first = n
        for pair in range(starts[column], starts[column + 1]):
            ahead = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            for at in range(np.uintp(runs[pair, 0]), np.uintp(runs[pair, 1])):
                feature = np.uint32(indices[at])
                features[np.uintp(n)] = feature
                n += sums[feature] == 0
                sums[feature] += own[pair] * data[at] * data[at] + data.dtype.type(1e-37)
        for entry in range(first, n):
            diagonal[entry], sums[features[entry]] = sums[features[entry]], 0
        counts[column] = n - first
    return counts


@kernel
def sparse_scores(
    indices: np.ndarray,
    data: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
    n_features: int,
    vector: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each pair's row times its column of `vector`, whose entries are `features[offsets[c]:offsets[c + 1]]`."""
    spread = np.zeros(n_features, data.dtype)
    for column in range(len(starts) - 1):
        entries = range(np.uintp(offsets[column]), np.uintp(offsets[column + 1]))
        for entry in entries:
            spread[np.uint32(features[entry])] = vector[entry]
        for pair in range(starts[column], starts[column + 1]):
            ahead = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            score = data.dtype.type(0)
            for at in range(np.uintp(runs[pair, 0]), np.uintp(runs[pair, 1])):
                score += data[at] * spread[np.uint32(indices[at])]
            scores[pair] = score
        for entry in entries:
            spread[np.uint32(features[entry])] = 0


@kernel
def weigh_scores(rows: np.ndarray, values: np.ndarray, totals: np.ndarray, scores: np.ndarray) -> None:
    """Apply the rows' curvature to the pairs' scores. `totals` sums each row's values; empty if uncoupled."""
    means = np.zeros(len(totals), scores.dtype)
    if len(totals):
        for pair in range(len(rows)):
            means[np.uint32(rows[pair])] += values[pair] * scores[pair]
        for row in range(len(totals)):
            means[row] /= totals[row]
        for pair in range(len(rows)):
            scores[pair] -= means[np.uint32(rows[pair])]
    for pair in range(len(rows)):
        scores[pair] *= values[pair]


@kernel
def sparse_sums(
    indices: np.ndarray,
    data: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
    n_features: int,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    """The transpose of `sparse_scores`, added to `out`."""
    spread = np.zeros(n_features, data.dtype)
    for column in range(len(starts) - 1):
        entries = range(np.uintp(offsets[column]), np.uintp(offsets[column + 1]))
        for entry in entries:
            spread[np.uint32(features[entry])] = out[entry]
        for pair in range(starts[column], starts[column + 1]):
            ahead = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            for at in range(np.uintp(runs[pair, 0]), np.uintp(runs[pair, 1])):
                spread[np.uint32(indices[at])] += data[at] * scores[pair]
        for entry in entries:
            out[entry] = spread[np.uint32(features[entry])]
