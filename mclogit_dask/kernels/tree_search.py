"""Walking a tree of softmaxes, scoring only the decisions that a row reaches."""

import numpy as np

from .csr import RowArrays
from .edge_scores import EdgeCoef, TreeArrays, score_edges
from .jit import kernel
from .ranking import insert_ranked, normalise_run


@kernel
def _decide(X: RowArrays, row: int, coef: EdgeCoef, tree: TreeArrays, decision: np.ndarray, out: np.ndarray) -> range:
    """Fill the start of `out` with the log-probabilities of the edges of `decision[0]`, and return those edges."""
    edges = range(tree.bounds[decision[0]], tree.bounds[decision[0] + 1])
    score_edges(X, row, coef, tree, decision, out)
    normalise_run(out, 0, len(edges))
    return edges


@kernel
def best_leaves(
    X: RowArrays, coef: EdgeCoef, tree: TreeArrays, priority: np.ndarray, best: np.ndarray, values: np.ndarray
) -> None:
    """Fill `best` and `values` (rows, k) with each row's most probable classes and their log-probabilities, exactly.

    No class is likelier than a node above it, so nodes that are less likely than the k-th best class are skipped.
    """
    log_proba = np.empty_like(tree.intercepts)
    # A stack of the decisions that are still to be made, with the log-probability of reaching each.
    waiting = np.empty(len(tree.bounds), np.int64)
    chances = np.empty(len(tree.bounds), values.dtype)
    for row in range(len(best)):
        for place in range(best.shape[1]):
            best[row, place] = -1
            values[row, place] = -np.inf
        waiting[0] = 0
        chances[0] = 0
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            above = chances[n_waiting]
            if above < values[row, -1]:
                continue
            first_child = n_waiting
            for i, edge in enumerate(_decide(X, row, coef, tree, waiting[n_waiting : n_waiting + 1], log_proba)):
                chance = above + log_proba[i]
                if chance < values[row, -1]:
                    continue
                if tree.targets[edge] < 0:
                    insert_ranked(best, values, row, ~tree.targets[edge], chance, priority, np.uint64(0))
                    continue
                place = n_waiting
                while place > first_child and chances[place - 1] > chance:  # The likeliest child goes on top.
                    waiting[place] = waiting[place - 1]
                    chances[place] = chances[place - 1]
                    place -= 1
                waiting[place] = tree.targets[edge]
                chances[place] = chance
                n_waiting += 1


@kernel
def confident_edges(
    X: RowArrays, coef: EdgeCoef, tree: TreeArrays, edge_priority: np.ndarray, least: float, out: np.ndarray
) -> None:
    """Follow each row's likeliest edges while their overall log-probability is at least `least`.

    `out` (rows,) gets the last edge that was taken, or -1.
    """
    log_proba = np.empty_like(tree.intercepts)
    decision = np.empty(1, np.int64)
    for row in range(len(out)):
        out[row] = -1
        decision[0] = 0
        chance = 0.0
        while decision[0] >= 0:
            edges = _decide(X, row, coef, tree, decision, log_proba)
            top = 0
            for i, edge in enumerate(edges):
                if (log_proba[i], edge_priority[edge]) > (log_proba[top], edge_priority[edges.start + top]):
                    top = i
            chance += log_proba[top]
            if chance < least:
                break
            out[row] = edges.start + top
            decision[0] = tree.targets[edges.start + top]


@kernel
def path_log_proba(scores: np.ndarray, bounds: np.ndarray, parents: np.ndarray) -> None:
    """Turn scores (rows, edges) into the overall log-probability of each edge, in place."""
    width = scores.shape[1]
    for row in range(len(scores)):
        for decision in range(len(bounds) - 1):
            normalise_run(scores, row * width + bounds[decision], row * width + bounds[decision + 1])
        for edge in range(bounds[1], width):
            scores[row, edge] += scores[row, parents[edge]]
