"""The scores of one row at one decision of a tree, without a look at the rest of the model.

Dense rows meet coefficients (edges, features). CSR rows meet a `SparseEdges`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from .csr import Csr, RowArrays
from .jit import borrowing_step, kernel
from .matmul import dot
from .simd import prefetch

EMPTY = -1


class SparseEdges(NamedTuple):
    """Sparse coefficients, with a hash table for each feature that finds its entries at any decision.

    A common feature has entries at most decisions. A binary search through those would miss the cache at each step.
    """

    by_feature: Csr  # (features, edges), with sorted indices.
    table_starts: np.ndarray  # Feature j has the slots `table_starts[j]:table_starts[j + 1]`, and one is always empty.
    slots: np.ndarray  # (slots, 2) int32: a decision, and where its entries start among the feature's.


EdgeCoef: TypeAlias = np.ndarray | SparseEdges


class TreeArrays(NamedTuple):
    """As in `trees.decisions.Decisions`, with each edge's intercept."""

    bounds: np.ndarray
    targets: np.ndarray
    intercepts: np.ndarray


@borrowing_step
def _home_slot(table_starts: np.ndarray, feature: np.uint32, decision: int) -> np.uint64:
    size = np.uint64(table_starts[feature + 1] - table_starts[feature])
    scrambled = np.uint64(np.uint32(decision * 0x9E3779B1))
    return np.uint64(table_starts[feature]) + (scrambled * size >> np.uint64(32))


@borrowing_step
def _find_slot(table_starts: np.ndarray, slots: np.ndarray, feature: np.uint32, decision: int) -> np.uint64:
    """The slot that holds the decision, or else the empty one where it would go."""
    slot = _home_slot(table_starts, feature, decision)
    while slots[slot, 0] != decision and slots[slot, 0] != EMPTY:
        slot += np.uint64(1)
        if slot == np.uint64(table_starts[feature + 1]):
            slot = np.uint64(table_starts[feature])
    return slot


@kernel
def index_decisions(by_feature: Csr, decision_of_edge: np.ndarray) -> SparseEdges:
    indptr, edges, _ = by_feature
    n_features = len(indptr) - 1
    table_starts = np.zeros(n_features + 1, np.int64)
    for feature in range(n_features):
        n_decisions = 0
        previous = EMPTY
        for at in range(indptr[feature], indptr[feature + 1]):
            decision = decision_of_edge[np.uint32(edges[at])]
            n_decisions += decision != previous
            previous = decision
        table_starts[feature + 1] = table_starts[feature] + n_decisions + n_decisions // 2 + 1

    slots = np.full((table_starts[-1], 2), EMPTY, np.int32)
    for feature in range(n_features):
        previous = EMPTY
        for at in range(indptr[feature], indptr[feature + 1]):
            decision = decision_of_edge[np.uint32(edges[at])]
            if decision != previous:
                slot = _find_slot(table_starts, slots, np.uint32(feature), decision)
                slots[slot, 0] = decision
                slots[slot, 1] = at - indptr[feature]
            previous = decision
    return SparseEdges(by_feature, table_starts, slots)


def score_edges(
    X: RowArrays, row: int, coef: EdgeCoef, tree: TreeArrays, decisions: np.ndarray, scores: np.ndarray
) -> None:
    """Fill the start of `scores` with the row's, at the edges of each decision in turn. Only kernels can call this."""


@overload(score_edges)
def _choose_by_storage(
    X: types.Type, row: types.Type, coef: types.Type, tree: types.Type, decisions: types.Type, scores: types.Type
) -> Callable[..., None]:
    # Numba wants the same annotations here as above, although these functions get the values.
    def dense(
        X: types.Type, row: types.Type, coef: types.Type, tree: types.Type, decisions: types.Type, scores: types.Type
    ) -> None:
        _score_dense(X, row, coef, tree, decisions, scores)

    def sparse(
        X: types.Type, row: types.Type, coef: types.Type, tree: types.Type, decisions: types.Type, scores: types.Type
    ) -> None:
        _score_sparse(X, row, coef, tree, decisions, scores)

    return dense if isinstance(X, types.Array) else sparse


@borrowing_step
def _score_dense(
    X: np.ndarray, row: int, coef: np.ndarray, tree: TreeArrays, decisions: np.ndarray, scores: np.ndarray
) -> None:
    n_features = X.shape[1]
    place = 0
    for decision in decisions:
        for edge in range(tree.bounds[decision], tree.bounds[decision + 1]):
            scores[place] = tree.intercepts[edge] + dot(X, row * n_features, coef, edge * n_features, n_features)
            place += 1


@borrowing_step
def _score_sparse(
    X: Csr, row: int, coef: SparseEdges, tree: TreeArrays, decisions: np.ndarray, scores: np.ndarray
) -> None:
    indptr, edges, values = coef.by_feature
    entries = range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1]))
    # Each look-up misses the cache twice. Asking for all the slots, and then for all the entries, overlaps those waits.
    for at in entries:
        for decision in decisions:
            prefetch(coef.slots, 2 * _home_slot(coef.table_starts, np.uint32(X.indices[at]), decision))
    for at in entries:
        feature = np.uint32(X.indices[at])
        for decision in decisions:
            likely = indptr[feature] + coef.slots[_home_slot(coef.table_starts, feature, decision), 1]
            prefetch(edges, likely)
            prefetch(values, likely)

    place = 0
    for decision in decisions:
        first_edge = tree.bounds[decision]
        stop_edge = tree.bounds[decision + 1]
        for edge in range(first_edge, stop_edge):
            scores[np.uintp(place + edge - first_edge)] = tree.intercepts[np.uintp(edge)]
        for at in entries:
            feature = np.uint32(X.indices[at])
            slot = _find_slot(coef.table_starts, coef.slots, feature, decision)
            if coef.slots[slot, 0] == EMPTY:
                continue
            for entry in range(np.uintp(indptr[feature] + coef.slots[slot, 1]), np.uintp(indptr[feature + 1])):
                if edges[entry] >= stop_edge:
                    break
                scores[np.uintp(place + edges[entry] - first_edge)] += X.data[at] * values[entry]
        place += stop_edge - first_edge
