"""A softmax over a class shard, in stages between which the shards exchange a few numbers for each row.

Tiles are (rows, the shard's classes) and C-contiguous.
"""

import math
from typing import NamedTuple

import numpy as np

from .elementary import exp
from .jit import kernel
from .losses import run_maximum
from .simd import lanes, largest, load, maximum, store, total, zeros


class Truth(NamedTuple):
    """The true classes of a tile's rows."""

    classes: np.ndarray  # numbered among those of all shards; negative to skip the row
    first: int  # the number of this shard's first class
    misfits: np.ndarray  # each row's weight times the other classes' probability, in float64


class Normalisers(NamedTuple):
    """One value for each row, over the classes of one shard or of several."""

    tops: np.ndarray  # the largest score
    others: np.ndarray  # the sum of exp(score - top), without the true class
    true_scores: np.ndarray  # minus infinity if the true class is elsewhere


class Terms(NamedTuple):
    """What the first stage leaves for the second."""

    values: np.ndarray  # exp(score - top), as a tile
    tops: np.ndarray  # of this shard alone


@kernel
def softmax_terms(scores: np.ndarray, truth: Truth, out: Normalisers) -> None:
    """The first stage: overwrite the scores with exp(score - top), and fill `out` for this shard."""
    n_rows, width = scores.shape
    zero = zeros(scores, 1)
    lowest = zero - np.inf
    for row in range(n_rows):
        start = row * width
        stop = start + width
        top = run_maximum(scores, start, stop)
        true = truth.classes[row] - truth.first
        out.tops[row] = top
        out.true_scores[row] = -np.inf
        if 0 <= true < width:
            out.true_scores[row] = scores[row, true]
            scores[row, true] = -np.inf
        sums = zero
        for at in range(start, stop, lanes(zero)):
            term = exp(load(scores, at, stop - at, lowest) - top)
            store(scores, at, stop - at, term)
            sums += term
        out.others[row] = total(sums)


@kernel
def softmax_residuals(
    terms: Terms, whole: Normalisers, truth: Truth, sample_weight: np.ndarray, losses: np.ndarray, out: np.ndarray
) -> None:
    """The second stage, given the normalisers over all shards: fill `out` with residuals, and `truth.misfits`.

    A row's loss is added to `losses` by the shard that has its class.
    """
    n_rows, width = out.shape
    zero = zeros(out, 1)
    least_term = np.float64(largest(exp(zero - np.inf)))  # as in one shard; smaller ones would be denormal
    for row in range(n_rows):
        if truth.classes[row] < 0:
            out[row] = 0
            truth.misfits[row] = 0
            continue
        top = np.float64(whole.tops[row])
        others = np.float64(whole.others[row])
        shortfall = top - whole.true_scores[row]
        own = math.exp(-shortfall)
        scale = sample_weight[row] / (others + own)
        shrinkage = max(math.exp(terms.tops[row] - top), least_term)
        least = zero + least_term / shrinkage
        factor = zero + shrinkage * scale
        stop = (row + 1) * width
        for at in range(row * width, stop, lanes(zero)):
            store(out, at, stop - at, maximum(load(terms.values, at, stop - at, zero), least) * factor)
        truth.misfits[row] = others * scale
        true = truth.classes[row] - truth.first
        if 0 <= true < width:
            out[row, true] = -others * scale
            losses[true] += sample_weight[row] * (shortfall + math.log1p(others + (own - 1)))


@kernel
def add_at_places(places: np.ndarray, values: np.ndarray, scores: np.ndarray, sums: np.ndarray) -> None:
    """sums[places] += values * scores, where places may repeat."""
    for pair in range(len(places)):
        sums[np.uint32(places[pair])] += values[pair] * scores[pair]


@kernel
def subtract_means(
    places: np.ndarray, own_values: np.ndarray, values: np.ndarray, means: np.ndarray, scores: np.ndarray
) -> None:
    """scores = own_values * scores - values * means[places]"""
    for pair in range(len(places)):
        scores[pair] = own_values[pair] * scores[pair] - values[pair] * means[np.uint32(places[pair])]
