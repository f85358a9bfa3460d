"""Hessian products over sampled (row, column, value) pairs.

Independent columns have the Hessian sum(value * x x') each. Coupled ones (a softmax) also subtract, within
each row, the mean of the row's scores under its values.
"""

import numpy as np

from .jit import kernel, step
from .matmul import prefetch_run
from .simd import halves, lanes, load, prefetch, store, total, zeros

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, values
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
def merge_pairs(a: Triple, a_shares: np.ndarray, b: Triple, b_shares: np.ndarray) -> Triple:
    """The sum of two samples in row order, each column scaled by its share."""
    most = len(a[0]) + len(b[0])
    rows, columns, values = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most, a[2].dtype)
    places, i, j, n = np.zeros(len(a_shares), np.int64), 0, 0, 0
    while i + j < most:
        if j == len(b[0]) or (i < len(a[0]) and a[0][i] <= b[0][j]):
            row, column, value, i = a[0][i], a[1][i], a[2][i] * a_shares[a[1][i]], i + 1
        else:
            row, column, value, j = b[0][j], b[1][j], b[2][j] * b_shares[b[1][j]], j + 1
        place = places[column]
        if place < n and rows[place] == row and columns[place] == column:
            values[place] += value
        elif value > 1e-25:
            rows[n], columns[n], values[n], places[column] = row, column, value, n
            n += 1
    return rows[:n], columns[:n], values[:n]


@step
def _score(X: np.ndarray, at: int, V: np.ndarray, start: int) -> float:
    """A row of X times a padded row of V."""
    d, pair, one = X.shape[1], zeros(X, 2), zeros(X, 1)
    whole, sums, rest = d // lanes(pair) * lanes(pair), pair, one
    for j in range(0, whole, lanes(pair)):
        sums += load(X, at + j, lanes(pair), pair) * load(V, start + j, lanes(pair), pair)
    for j in range(whole, d, lanes(one)):
        rest += load(X, at + j, d - j, one) * load(V, start + j, lanes(one), one)
    return total(halves(sums) + rest)


@step
def _add_row(out: np.ndarray, start: int, scale: float, X: np.ndarray, at: int) -> None:
    """Add a multiple of a row of X to a padded row of `out`."""
    d, pair, one = X.shape[1], zeros(X, 2), zeros(X, 1)
    whole, n = d // lanes(pair) * lanes(pair), lanes(pair)
    for j in range(0, whole, n):
        store(out, start + j, n, load(out, start + j, n, pair) + load(X, at + j, n, pair) * scale)
    for j in range(whole, d, lanes(one)):
        store(out, start + j, n, load(out, start + j, n, one) + load(X, at + j, d - j, one) * scale)


@step
def _fetch_ahead(X: np.ndarray, rows: np.ndarray, pair: int) -> None:
    d, ahead = X.shape[1], np.intp(rows[np.uintp(min(pair + 3 * LOOKAHEAD, len(rows) - 1))])
    prefetch_run(X, ahead * d, d)


@kernel
def dense_product(
    X: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    coupled: bool,
    V: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += Hessian @ V for pairs in row order. Both are (width, d), with d padded to whole cache lines."""
    d, stride, scores, last = X.shape[1], V.shape[1], np.empty(len(rows), V.dtype), 0
    # Where V and `out` would not stay in cache together, all scores come first; otherwise the rows stay.
    batch = len(rows) if V.size * V.itemsize > 300_000 else 32
    while last < len(rows):
        start, last = last, min(last + batch, len(rows))
        while coupled and last < len(rows) and rows[last] == rows[last - 1]:
            last += 1
        for pair in range(np.uintp(start), np.uintp(last)):
            if not coupled:
                _fetch_ahead(X, rows, pair)
            scores[pair] = _score(X, np.intp(rows[pair]) * d, V, columns[pair] * stride)
        first = start
        while coupled and first < last:
            stop, mean, whole = first, 0.0, 0.0
            while stop < last and rows[stop] == rows[first]:
                mean, whole, stop = mean + values[stop] * scores[stop], whole + values[stop], stop + 1
            for pair in range(first, stop):
                scores[pair] -= mean / whole
            first = stop
        for pair in range(np.uintp(start), np.uintp(last)):
            _add_row(out, columns[pair] * stride, values[pair] * scores[pair], X, np.intp(rows[pair]) * d)


@kernel
def dense_diagonal(X: np.ndarray, rows: np.ndarray, columns: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    """Add each column's diagonal of the Hessian to `out[0]`, and its row for the last feature to `out[1]`."""
    d, zero, stride, half = X.shape[1], zeros(X, 1), out.shape[2], out[0].size
    n = lanes(zero)
    for pair in range(len(rows)):
        _fetch_ahead(X, rows, pair)
        row, at, scale = np.intp(rows[pair]), columns[pair] * stride, own[pair]
        pivot = X[row, d - 1]
        for j in range(0, d, n):
            x = load(X, row * d + j, d - j, zero)
            store(out, at + j, n, load(out, at + j, n, zero) + x * scale * x)
            store(out, half + at + j, n, load(out, half + at + j, n, zero) + x * scale * pivot)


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
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The features of each column's rows in turn, led by the last feature, and how many each column has.

    Also returns their diagonal of the Hessian, and its row for the last feature, which rows store last.
    Pairs are in column order, and pair i's row is stored at `runs[i, 0]:runs[i, 1]` of a CSR matrix.
    """
    sums, counts, n = np.zeros((n_features, 2), data.dtype), np.empty(len(starts) - 1, np.int64), 0
    for pair in range(starts[0], starts[-1]):
        n += runs[pair, 1] - runs[pair, 0]
    most, n, tiny = min(n + len(counts), n_features * len(counts)) + 1, 0, data.dtype.type(1e-37)
    features, diagonal, crossed = (
        np.empty(most, np.int32),
        np.empty(most, data.dtype),
        np.empty(most, data.dtype),
    )
    for column in range(len(counts)):
        first, features[n], sums[-1, 0], n = n, n_features - 1, tiny, n + 1
        for pair in range(starts[column], starts[column + 1]):
            ahead, (start, stop) = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0], runs[pair]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            pivot = data[stop - 1] if start < stop and indices[stop - 1] == n_features - 1 else tiny
            for at in range(np.uintp(start), np.uintp(stop)):
                feature = np.uint32(indices[at])
                features[np.uintp(n)] = feature
                n += sums[feature, 0] == 0
                sums[feature, 0] += max(own[pair] * data[at] * data[at], tiny)
                sums[feature, 1] += own[pair] * data[at] * pivot
        for entry in range(np.uintp(first), np.uintp(n)):
            feature = np.uint32(features[entry])
            diagonal[entry], crossed[entry] = sums[feature, 0], sums[feature, 1]
            sums[feature, 0] = sums[feature, 1] = 0
        counts[column] = n - first
    return features[:n], counts, diagonal[:n], crossed[:n]


@kernel
def sparse_scores(
    indices: np.ndarray,
    data: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    offsets: np.ndarray,
    n_features: int,
    wanted: np.ndarray,
    vector: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each pair's row times its column of `vector`, whose entries are `features[offsets[c]:offsets[c + 1]]`."""
    spread = np.empty(n_features, data.dtype)
    for column in range(len(starts) - 1):
        entries = range(np.uintp(offsets[column]), np.uintp(offsets[column + 1]))
        for entry in entries:
            spread[np.uint32(features[entry])] = vector[entry]
        for pair in range(starts[column], starts[column + wanted[column]]):
            ahead = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            score = data.dtype.type(0)
            for at in range(np.uintp(runs[pair, 0]), np.uintp(runs[pair, 1])):
                score += data[at] * spread[np.uint32(indices[at])]
            scores[pair] = score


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
    wanted: np.ndarray,
    scores: np.ndarray,
    shifts: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """The transpose of `sparse_scores`, plus `shifts` times `vector`."""
    spread = np.empty(n_features, data.dtype)
    for column in range(len(starts) - 1):
        entries = range(np.uintp(offsets[column]), np.uintp(offsets[column + 1]))
        for entry in entries:
            spread[np.uint32(features[entry])] = shifts[entry] * vector[entry]
        for pair in range(starts[column], starts[column + wanted[column]]):
            ahead = runs[min(pair + LOOKAHEAD, len(runs) - 1), 0]
            prefetch(indices, ahead)
            prefetch(data, ahead)
            for at in range(np.uintp(runs[pair, 0]), np.uintp(runs[pair, 1])):
                spread[np.uint32(indices[at])] += data[at] * scores[pair]
        for entry in entries:
            out[entry] = spread[np.uint32(features[entry])]
