"""Hessian products over (row, class) pairs, each with a value v.

Independent classes have the Hessian sum(v x x') each. In a softmax the classes of a row are coupled: its scores
have the Hessian diag(v) - v v' / sum(v). A row's pairs are then consecutive, and its true class comes last.
That class often has all of sum(v) but for rounding, so the formulas here never subtract from it.
"""

from typing import NamedTuple

import numpy as np

from .jit import kernel, step
from .matmul import prefetch_run
from .sampling import Drawn
from .simd import halves, lanes, load, store, total, zeros

LOOKAHEAD = 6  # pairs between asking for a row of X and using it
CACHED_BYTES = 300_000  # of a vector that stays in the second-level cache together with its image
BATCH_PAIRS = 32  # whose rows stay in the first-level cache between their two uses


class PairValues(NamedTuple):
    """One value for each pair."""

    rows: np.ndarray
    classes: np.ndarray
    values: np.ndarray


@kernel
def order_by_class(classes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: class k is at the positions `order[starts[k]:starts[k + 1]]`."""
    # Counts are kept two places up. Summed, `starts[k + 1]` is class k's next free place, and at last its end.
    starts = np.zeros(n_classes + 2, np.int64)
    for k in classes:
        starts[k + 2] += 1
    for k in range(n_classes):
        starts[k + 2] += starts[k + 1]
    order = np.empty(len(classes), np.int64)
    for position, k in enumerate(classes):
        order[np.uintp(starts[k + 1])] = position
        starts[k + 1] += 1
    return order, starts[:-1]


@kernel
def sum_by(keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """As `numpy.bincount`, which would first copy both arrays to wider types."""
    sums = np.zeros(size)
    for at in range(len(keys)):
        sums[np.uint32(keys[at])] += values[at]
    return sums


@kernel
def copy_pairs(pairs: Drawn, kept: np.ndarray, out: Drawn) -> None:
    """Copy the pairs in the mask `kept`. `out` needs room for one more."""
    n = 0
    for pair in range(len(kept)):
        out.rows[np.uintp(n)] = pairs.rows[pair]
        out.classes[np.uintp(n)] = pairs.classes[pair]
        out.values[np.uintp(n)] = pairs.values[pair]
        out.duals[np.uintp(n)] = pairs.duals[pair]
        n += kept[pair]  # otherwise the next pair overwrites it, which spares a branch


@step
def _last_of_row(rows: np.ndarray, first: int) -> int:
    """The last pair that has the same row as the pair `first`."""
    last = first
    while last + 1 < len(rows) and rows[np.uintp(last + 1)] == rows[np.uintp(first)]:
        last += 1
    return last


@kernel
def softmax_diagonal(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each pair's entry on the diagonal of its row's diag(v) - v v' / sum(v)."""
    diagonal = np.empty_like(values)
    first = 0
    while first < len(rows):
        last = _last_of_row(rows, first)
        others = 0.0
        for pair in range(np.uintp(first), np.uintp(last)):
            others += values[pair]
        whole = others + values[last] + 1e-300
        for pair in range(np.uintp(first), np.uintp(last)):
            diagonal[pair] = values[pair] * ((whole - values[pair]) / whole)
        diagonal[last] = values[last] * (others / whole)
        first = last + 1
    return diagonal


@step
def _scores_to_residuals(rows: np.ndarray, values: np.ndarray, coupled: bool, scores: np.ndarray) -> None:
    """Multiply each row's scores by its Hessian. In a softmax they are first taken relative to the true class's."""
    if not coupled:
        for pair in range(len(rows)):
            scores[pair] *= values[pair]
        return
    first = 0
    while first < len(rows):
        last = _last_of_row(rows, first)
        reference = scores[last]
        weighted = 0.0
        whole = values[last] + 1e-300
        for pair in range(np.uintp(first), np.uintp(last)):
            weighted += values[pair] * (scores[pair] - reference)
            whole += values[pair]
        mean = weighted / whole
        for pair in range(np.uintp(first), np.uintp(last + 1)):
            scores[pair] = values[pair] * (scores[pair] - reference - mean)
        first = last + 1


@kernel
def scores_to_residuals(rows: np.ndarray, values: np.ndarray, coupled: bool, scores: np.ndarray) -> None:
    """Overwrite changes of the pairs' scores with the changes of their residuals, to first order."""
    _scores_to_residuals(rows, values, coupled, scores)


@kernel
def gather(values: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """As `numpy.take`, which would first copy the positions to a wider type."""
    for at in range(len(positions)):
        out[at] = values[np.uintp(positions[at])]


@step
def _score(X: np.ndarray, at: int, V: np.ndarray, start: int) -> float:
    """The row of X at the flat position `at`, times the padded row of V at `start`."""
    d = X.shape[1]
    wide_sums = wide = zeros(X, 2)
    narrow_sums = narrow = zeros(X, 1)
    whole = d // lanes(wide) * lanes(wide)
    for j in range(0, whole, lanes(wide)):
        wide_sums += load(X, at + j, lanes(wide), wide) * load(V, start + j, lanes(wide), wide)
    for j in range(whole, d, lanes(narrow)):
        narrow_sums += load(X, at + j, d - j, narrow) * load(V, start + j, lanes(narrow), narrow)
    return total(halves(wide_sums) + narrow_sums)


@step
def _add_row(out: np.ndarray, start: int, scale: float, X: np.ndarray, at: int) -> None:
    """Add a multiple of the row of X at the flat position `at` to the padded row of `out` at `start`."""
    d = X.shape[1]
    wide = zeros(X, 2)
    narrow = zeros(X, 1)
    n = lanes(wide)
    whole = d // n * n
    for j in range(0, whole, n):
        store(out, start + j, n, load(out, start + j, n, wide) + load(X, at + j, n, wide) * scale)
    for j in range(whole, d, lanes(narrow)):
        store(out, start + j, n, load(out, start + j, n, narrow) + load(X, at + j, d - j, narrow) * scale)


@step
def _fetch_ahead(X: np.ndarray, rows: np.ndarray, pair: int) -> None:
    """Ask the processor for the row of a later pair."""
    d = X.shape[1]
    ahead = np.intp(rows[np.uintp(min(pair + 3 * LOOKAHEAD, len(rows) - 1))])
    prefetch_run(X, ahead * d, d)


@kernel
def dense_product(X: np.ndarray, pairs: PairValues, coupled: bool, V: np.ndarray, out: np.ndarray) -> None:
    """out += Hessian @ V. Both are (classes, d), with d padded to whole cache lines."""
    rows, classes, values = pairs
    d = X.shape[1]
    stride = V.shape[1]
    scores = np.empty(len(rows), V.dtype)
    # Where V and `out` would not stay in cache together, all scores come first; otherwise the rows stay.
    batch = len(rows) if V.size * V.itemsize > CACHED_BYTES else BATCH_PAIRS
    stop = 0
    while stop < len(rows):
        start = stop
        stop = min(start + batch, len(rows))
        if coupled:
            stop = _last_of_row(rows, stop - 1) + 1
        for pair in range(np.uintp(start), np.uintp(stop)):
            if not coupled:
                _fetch_ahead(X, rows, pair)
            scores[pair] = _score(X, np.intp(rows[pair]) * d, V, classes[pair] * stride)
        _scores_to_residuals(rows[start:stop], values[start:stop], coupled, scores[start:stop])
        for pair in range(np.uintp(start), np.uintp(stop)):
            _add_row(out, classes[pair] * stride, scores[pair], X, np.intp(rows[pair]) * d)


@kernel
def dense_scores(X: np.ndarray, rows: np.ndarray, classes: np.ndarray, V: np.ndarray, scores: np.ndarray) -> None:
    """The first half of `dense_product`, for a class shard: each pair's row times its class's row of V."""
    d = X.shape[1]
    for pair in range(len(rows)):
        _fetch_ahead(X, rows, pair)
        scores[pair] = _score(X, np.intp(rows[pair]) * d, V, classes[pair] * V.shape[1])


@kernel
def dense_sums(X: np.ndarray, rows: np.ndarray, classes: np.ndarray, residuals: np.ndarray, out: np.ndarray) -> None:
    """The second half: add each pair's row, times its residual, to its class's row of `out`."""
    d = X.shape[1]
    for pair in range(len(rows)):
        _fetch_ahead(X, rows, pair)
        _add_row(out, classes[pair] * out.shape[1], residuals[pair], X, np.intp(rows[pair]) * d)


@kernel
def dense_diagonal(X: np.ndarray, rows: np.ndarray, classes: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    """Add each class's diagonal of the Hessian to `out[0]`, and its row for the last feature to `out[1]`.

    `out` is (2, classes, padded d), and `own` is each pair's curvature within its class.
    """
    d = X.shape[1]
    zero = zeros(X, 1)
    n = lanes(zero)
    half = out[0].size
    for pair in range(len(rows)):
        _fetch_ahead(X, rows, pair)
        row = np.intp(rows[pair])
        at = classes[pair] * out.shape[2]
        last_feature = X[row, d - 1]
        for j in range(0, d, n):
            x = load(X, row * d + j, d - j, zero)
            weighted = x * own[pair]
            store(out, at + j, n, load(out, at + j, n, zero) + weighted * x)
            store(out, half + at + j, n, load(out, half + at + j, n, zero) + weighted * last_feature)


@kernel
def add_pairs_hessian(
    X: np.ndarray, rows: np.ndarray, classes: np.ndarray, values: np.ndarray, packed: np.ndarray
) -> None:
    """Add one softmax's Hessian to `packed`, which is laid out as `hessian.add_softmax_hessian` describes."""
    d = X.shape[1]
    products = np.empty(packed.shape[1])  # x[i] * x[j] of one row, for j <= i
    first = 0
    while first < len(rows):
        last = _last_of_row(rows, first)
        x = X[rows[first]]
        for i in range(d):
            for j in range(i + 1):
                products[np.uintp(i * (i + 1) // 2 + j)] = np.float64(x[i]) * x[j]
        whole = 1e-300
        for pair in range(first, last + 1):
            whole += values[pair]
        for pair in range(first, last + 1):
            for other in range(first, pair):
                high = max(classes[pair], classes[other])
                low = min(classes[pair], classes[other])
                sums = packed[high * (high - 1) // 2 + low]
                share = values[pair] / whole * values[other]
                for at in range(len(products)):
                    sums[at] += share * products[at]
        first = last + 1
