"""Walking a tree of softmaxes, scoring only the decisions that a row reaches.

`tree` is (bounds, targets, intercepts) as in `strategies.taxonomy.Tree`. X is a dense array with `W` of shape
(edges, p), or the three arrays of a CSR matrix with those of a CSR `W` of shape (p, edges), indices sorted.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .jit import kernel
from .matmul import dot
from .ranking import insert_ranked, normalise_run


def _add_edge_scores(X: Any, W: Any, row: int, first: int, last: int, scores: np.ndarray) -> None:
    """Compiled only: scores[first:last] += the row's products with those edges' weights."""


@overload(_add_edge_scores)
def _choose_edge_scores(X: Any, W: Any, row: Any, first: Any, last: Any, scores: Any) -> Any:
    def dense(X: Any, W: Any, row: Any, first: Any, last: Any, scores: Any) -> None:
        p = X.shape[1]
        for edge in range(first, last):
            scores[edge] += dot(X, row * p, W, edge * p, p)

    def sparse(X: Any, W: Any, row: Any, first: Any, last: Any, scores: Any) -> None:
        (indptr, indices, data), (starts, edges, weights) = X, W
        for at in range(indptr[row], indptr[row + 1]):
            low, stop = starts[indices[at]], starts[indices[at] + 1]
            high = stop
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if edges[middle] < first else (low, middle)
            while low < stop and edges[low] < last:
                scores[edges[low]] += data[at] * weights[low]
                low += 1

    return dense if isinstance(X, types.Array) else sparse


@kernel
def _decide(X: Any, W: Any, tree: Any, row: int, decision: int, scores: np.ndarray) -> range:
    """Leave the log-probabilities of a decision's edges in `scores`, and return those edges."""
    bounds, _, intercepts = tree
    first, last = bounds[decision], bounds[decision + 1]
    for edge in range(first, last):
        scores[edge] = intercepts[edge]
    _add_edge_scores(X, W, row, first, last, scores)
    normalise_run(scores, first, last)
    return range(first, last)


@kernel
def best_leaves(X: Any, W: Any, tree: Any, priority: np.ndarray, best: np.ndarray, values: np.ndarray) -> None:
    """Each row's k most probable classes and their log-probabilities, exactly.

    No class is likelier than a node above it, so nodes less likely than the k-th best class are skipped.
    """
    bounds, targets, intercepts = tree
    scores, k = np.empty_like(intercepts), best.shape[1]
    waiting, chances = np.empty(len(bounds), np.int64), np.empty(len(bounds), values.dtype)
    for row in range(len(best)):
        for place in range(k):
            best[row, place], values[row, place] = -1, -np.inf
        waiting[0], chances[0], n = 0, 0, 1
        while n:
            n -= 1
            decision, above, oldest = waiting[n], chances[n], n
            if above < values[row, k - 1]:
                continue
            for edge in _decide(X, W, tree, row, decision, scores):
                chance = above + scores[edge]
                if chance < values[row, k - 1]:
                    continue
                if targets[edge] < 0:
                    insert_ranked(best, values, row, ~targets[edge], chance, priority, np.uint64(0))
                    continue
                place, n = n, n + 1
                while place > oldest and chances[place - 1] > chance:  # the likeliest goes on top
                    waiting[place], chances[place] = waiting[place - 1], chances[place - 1]
                    place -= 1
                waiting[place], chances[place] = targets[edge], chance


@kernel
def confident_edges(X: Any, W: Any, tree: Any, edge_priority: np.ndarray, least: float, out: np.ndarray) -> None:
    """Follow the likeliest edges while their overall log-probability is at least `least`; record the last, or -1."""
    _, targets, intercepts = tree
    scores = np.empty_like(intercepts)
    for row in range(len(out)):
        out[row], decision, chance = -1, 0, 0.0
        while decision >= 0:
            top = -1
            for edge in _decide(X, W, tree, row, decision, scores):
                if top < 0 or (scores[edge], edge_priority[edge]) > (scores[top], edge_priority[top]):
                    top = edge
            chance += scores[top]
            if chance < least:
                break
            out[row], decision = top, targets[top]


@kernel
def path_log_proba(scores: np.ndarray, bounds: np.ndarray, parents: np.ndarray) -> None:
    """Turn scores (rows, edges) into the overall log-probability of each edge, in place."""
    width = scores.shape[1]
    for row in range(len(scores)):
        for decision in range(len(bounds) - 1):
            normalise_run(scores, row * width + bounds[decision], row * width + bounds[decision + 1])
        for edge in range(bounds[1], width):
            scores[row, edge] += scores[row, parents[edge]]
