"""Hessian products over sampled (row, column, value) pairs.

Independent columns have the Hessian sum(value * x x') each. Coupled ones (a softmax) also subtract, within
each row, the mean of the row's scores under its values.
"""

import numpy as np

from .jit import kernel, step
from .matmul import prefetch_run
from .simd import halves, lanes, load, store, total, zeros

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
def sum_by(keys: np.ndarray, values: np.ndarray | None, size: int) -> np.ndarray:
    """As `numpy.bincount`, which would first copy both arrays to wider types."""
    sums = np.zeros(size)
    for at in range(len(keys)):
        sums[np.uint32(keys[at])] += 1 if values is None else values[at]
    return sums


@kernel
def deal_pairs(pairs: Triple, places: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Write each pair's row and value at its column's place, which then moves on."""
    for pair, column in enumerate(pairs[1]):
        place = np.uintp(places[np.uint32(column)])
        rows[place], values[place] = pairs[0][pair], pairs[2][pair]
        places[np.uint32(column)] += 1


@step
def own_curvature(rows: np.ndarray, values: np.ndarray, totals: np.ndarray, pair: int) -> float:
    """A pair's entry on the diagonal of its row's diag(v) - v v' / sum(v); its value, if there are no totals."""
    value = values[np.uintp(pair)]
    return values.dtype.type(value * (1 - value / totals[np.uint32(rows[np.uintp(pair)])])) if len(totals) else value


@kernel
def own_curvatures(rows: np.ndarray, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    own = np.empty_like(values)
    for pair in range(len(own)):
        own[pair] = own_curvature(rows, values, totals, pair)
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
