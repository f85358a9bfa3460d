"""Searching label trees, level by level, along only the best few paths.

A path costs the sum over its edges of max(0, 1 - score)^3, and a class gets the mean over the trees of exp(-cost).
The cube is that of Yu, Zhong, Zhang, Chang and Dhillon, "PECOS: prediction for enormous and correlated output spaces".
"""

import math
from typing import NamedTuple

import numpy as np

from .csr import Csr, RowArrays, with_room
from .edge_scores import EdgeCoef, TreeArrays, score_edges
from .elementary import exp
from .jit import borrowing_step, kernel, step
from .renumbering import renumber
from .simd import lanes, load, maximum, store, zeros

# The exponential is taken relative to a row's cheapest class, whose cost counts only up to this. So the scores of a
# row that is far from every class keep their order, where they would all underflow.
MOST_LEAST_COST = 30.0


class BeamSettings(NamedTuple):
    roots: np.ndarray  # Each tree's first decision.
    width: int
    inner_weight: float  # Of the edges above the last, in a class's cost.


class Beam(NamedTuple):
    """The decisions that a row goes on to, cheapest first."""

    decisions: np.ndarray
    costs: np.ndarray


@borrowing_step
def _offer(beam: Beam, size: int, decision: int, cost: float) -> int:
    """Put a decision into a beam of this size if it belongs there, and return the new size."""
    if size == len(beam.costs):
        if not cost < beam.costs[size - 1]:
            return size
        size -= 1
    place = size
    while place > 0 and beam.costs[place - 1] > cost:
        beam.decisions[place] = beam.decisions[place - 1]
        beam.costs[place] = beam.costs[place - 1]
        place -= 1
    beam.decisions[place] = decision
    beam.costs[place] = cost
    return size + 1


@borrowing_step
def _scores_to_costs(values: np.ndarray, start: int, stop: int) -> None:
    zero = zeros(values, 1)
    for at in range(start, stop, lanes(zero)):
        shortfall = maximum(1.0 - load(values, at, stop - at, zero), 0.0)
        store(values, at, stop - at, shortfall * shortfall * shortfall)


@borrowing_step
def _costs_to_scores(values: np.ndarray, start: int, stop: int, n_trees: int) -> None:
    zero = zeros(values, 1)
    least = values[start]
    for at in range(np.uintp(start), np.uintp(stop)):
        least = min(least, values[at])
    factor = math.exp(-min(least, MOST_LEAST_COST)) / n_trees
    for at in range(start, stop, lanes(zero)):
        store(values, at, stop - at, exp(least - load(values, at, stop - at, zero + least)) * factor)


@step
def _add_up_by_class(classes: np.ndarray, values: np.ndarray, start: int, stop: int) -> int:
    """Leave each class once, and return where the list now stops."""
    numbers, distinct = renumber(classes[start:stop], stop - start)
    for i in range(len(numbers)):
        value = values[np.uintp(start + i)]
        values[np.uintp(start + i)] = 0
        values[np.uintp(start + numbers[i])] += value  # No class's number is beyond its first place.
    for i in range(len(distinct)):
        classes[start + i] = distinct[i]
    return start + len(distinct)


@kernel
def beam_search(X: RowArrays, n_rows: int, coef: EdgeCoef, tree: TreeArrays, search: BeamSettings) -> Csr:
    """The classes that each row reaches, in no order, with their scores."""
    roots, beam_width, _ = search
    dtype = tree.intercepts.dtype
    beam = Beam(np.empty(beam_width, np.int64), np.empty(beam_width, dtype))
    following = Beam(np.empty(beam_width, np.int64), np.empty(beam_width, dtype))
    costs = np.empty(1024, dtype)  # Of the edges of the beam's decisions.
    indptr = np.zeros(n_rows + 1, np.int64)
    classes = np.empty(1024 * len(roots) * n_rows, np.int32)
    values = np.empty(len(classes), dtype)
    end = 0
    for row in range(n_rows):
        for root in roots:
            size = _offer(beam, 0, root, 0.0)
            while size:
                n_edges = 0
                for decision in beam.decisions[:size]:
                    n_edges += tree.bounds[decision + 1] - tree.bounds[decision]
                costs = with_room(costs, n_edges)
                classes = with_room(classes, end + n_edges)
                values = with_room(values, end + n_edges)
                score_edges(X, row, coef, tree, beam.decisions[:size], costs)
                _scores_to_costs(costs, 0, n_edges)
                next_size = 0
                place = 0
                for i in range(size):
                    edges = range(tree.bounds[beam.decisions[i]], tree.bounds[beam.decisions[i] + 1])
                    for edge in edges:
                        target = tree.targets[np.uintp(edge)]
                        if target < 0:
                            classes[np.uintp(end)] = ~target
                            values[np.uintp(end)] = costs[np.uintp(place)] + search.inner_weight * beam.costs[i]
                            end += 1
                        else:
                            next_size = _offer(following, next_size, target, costs[np.uintp(place)] + beam.costs[i])
                        place += 1
                beam, following = following, beam
                size = next_size
        _costs_to_scores(values, indptr[row], end, len(roots))
        if len(roots) > 1:
            end = _add_up_by_class(classes, values, indptr[row], end)
        indptr[row + 1] = end
    return Csr(indptr, classes[:end], values[:end])
