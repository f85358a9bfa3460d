"""The scores of one row at one decision of a tree, without a look at the rest of the model.

Dense rows meet coefficients (edges, features). CSR rows meet a `SparseEdges`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from .csr import Csr, RowArrays, entries
from .jit import borrowing_kernel, borrowing_step, kernel
from .matmul import dot
from .simd import prefetch

EMPTY = -1
LOOK_UPS_AHEAD = 16


class SparseEdges(NamedTuple):
    """Sparse coefficients, with a hash table for each feature that finds its entries at any decision.

    A common feature has entries at most decisions. A binary search through those would miss the cache at each step.
    """

    by_feature: Csr  # (features, edges), with sorted indices.
    table_starts: np.ndarray  # Feature j has the slots `table_starts[j]:table_starts[j + 1]`, and one is always empty.
    slots: np.ndarray  # (slots, 2) int32: a decision, and where its entries start among the feature's.


type EdgeCoef = np.ndarray | SparseEdges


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


def index_decisions(by_feature: Csr, decision_of_edge: np.ndarray) -> SparseEdges:
    n_decisions = _count_decisions(by_feature, decision_of_edge)
    table_starts = np.append(0, (n_decisions + n_decisions // 2 + 1).cumsum())
    # Unlike Numba, NumPy asks for huge pages, which make random reads of a large table much cheaper.
    index = SparseEdges(by_feature, table_starts, np.full((table_starts[-1], 2), EMPTY, np.int32))
    _fill_slots(index, decision_of_edge)
    return index


@kernel
def _count_decisions(by_feature: Csr, decision_of_edge: np.ndarray) -> np.ndarray:
    """At how many decisions each feature has entries."""
    counts = np.zeros(len(by_feature.indptr) - 1, np.int64)
    for feature in range(len(counts)):
        previous = EMPTY
        for at in entries(by_feature, feature):
            decision = decision_of_edge[np.uint32(by_feature.indices[at])]
            counts[feature] += decision != previous
            previous = decision
    return counts


@borrowing_kernel
def _fill_slots(index: SparseEdges, decision_of_edge: np.ndarray) -> None:
    by_feature = index.by_feature
    for feature in range(len(by_feature.indptr) - 1):
        previous = EMPTY
        for offset, at in enumerate(entries(by_feature, feature)):
            decision = decision_of_edge[np.uint32(by_feature.indices[at])]
            if decision != previous:
                slot = _find_slot(index.table_starts, index.slots, np.uint32(feature), decision)
                index.slots[slot, 0] = decision
                index.slots[slot, 1] = offset
            previous = decision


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
    place = 0
    for decision in decisions:
        for edge in range(tree.bounds[decision], tree.bounds[decision + 1]):
            scores[np.uintp(place)] = tree.intercepts[np.uintp(edge)]
            place += 1
    # A look-up misses the cache for its slot, and again for its entries. So both are asked for some features ahead.
    start = X.indptr[row]
    stop = X.indptr[row + 1]
    lead = 1 + LOOK_UPS_AHEAD // len(decisions)
    for at in range(start - 2 * lead, stop):
        if at + 2 * lead < stop:
            _prefetch_slots(coef, np.uint32(X.indices[at + 2 * lead]), decisions)
        if start <= at + lead < stop:
            _prefetch_entries(coef, np.uint32(X.indices[at + lead]), decisions)
        if start <= at:
            _add_feature(coef, np.uint32(X.indices[at]), X.data[at], tree.bounds, decisions, scores)


@borrowing_step
def _prefetch_slots(coef: SparseEdges, feature: np.uint32, decisions: np.ndarray) -> None:
    for decision in decisions:
        prefetch(coef.slots, 2 * _home_slot(coef.table_starts, feature, decision))


@borrowing_step
def _prefetch_entries(coef: SparseEdges, feature: np.uint32, decisions: np.ndarray) -> None:
    indptr, edges, values = coef.by_feature
    for decision in decisions:
        place = indptr[feature] + coef.slots[_find_slot(coef.table_starts, coef.slots, feature, decision), 1]
        prefetch(edges, place)
        prefetch(values, place)


@borrowing_step
def _add_feature(
    coef: SparseEdges, feature: np.uint32, value: float, bounds: np.ndarray, decisions: np.ndarray, scores: np.ndarray
) -> None:
    indptr, edges, values = coef.by_feature
    place = 0
    for decision in decisions:
        first_edge = bounds[np.uintp(decision)]
        stop_edge = bounds[np.uintp(decision + 1)]
        slot = _find_slot(coef.table_starts, coef.slots, feature, decision)
        if coef.slots[slot, 0] != EMPTY:
            for entry in range(np.uintp(indptr[feature] + coef.slots[slot, 1]), np.uintp(indptr[feature + 1])):
                if edges[entry] >= stop_edge:
                    break
                scores[np.uintp(place + edges[entry] - first_edge)] += value * values[entry]
        place += stop_edge - first_edge
