"""A class shard's part of a softmax's sample of pairs.

A row with the values v has the Hessian diag(v) - v v' / sum(v). So a product needs one number from the other shards
for each row: the mean of its scores, weighted by v.

If the true class has nearly all of sum(v), its score and that mean are the same but for rounding, and their difference
would be noise. Such a *confident* row takes two numbers: the true class's term of the mean, and that of the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...execution.peers import Peers
from ...kernels.arrays import plain
from ...kernels.pairs import PairValues, dense_scores, dense_sums, order_by_class, sum_by
from ...kernels.shards import add_at_places, subtract_means
from ..exact_hessian import Cholesky
from ..pairs import Extent, PairSample, hessian_of_pairs

CONFIDENT = 1e-3  # the other classes' share of a row's values, under which float32 would keep only four digits


class _Coupling(NamedTuple):
    """The numbers that a product exchanges are one for each slot, and then one more for each confident row."""

    totals: np.ndarray  # per slot: sum(v)
    confident: np.ndarray  # the slots of the confident rows
    places: np.ndarray  # per pair: the number that it adds to
    own_values: np.ndarray  # per pair: what multiplies its own score
    diagonal: np.ndarray  # per pair: its entry on the diagonal of its row's Hessian


@dataclass
class ShardPairs(PairSample):
    """Every shard must call the same methods in the same order, since most of them exchange values."""

    slots: np.ndarray  # per pair: its row's number among those that any shard has sampled
    is_true: np.ndarray  # per pair: whether it has its row's true class
    first_class: int  # the shard's, within the softmax
    whole: Extent
    peers: Peers

    def __post_init__(self) -> None:
        # Now, and not on first use, which need not come at the same point in every shard.
        self._coupling = self._couple()

    def _couple(self) -> _Coupling:
        n_slots = self.whole.n_rows
        dtype = self.values.dtype
        true_pairs = np.flatnonzero(self.is_true)
        true_slots = self.slots.take(true_pairs)
        places = self.slots.copy()
        places[true_pairs] += n_slots
        sums = sum_by(places, self.values, 2 * n_slots).astype(dtype).reshape(2, n_slots)
        others, true_values = self.peers.reduce(sums)
        totals = others + true_values + np.finfo(dtype).tiny

        diagonal = self.values * (1 - self.values / totals.take(self.slots))
        diagonal[true_pairs] = self.values.take(true_pairs) * (others / totals).take(true_slots)

        is_confident = others < CONFIDENT * totals
        confident = np.flatnonzero(is_confident)
        places[true_pairs] = true_slots
        apart = true_pairs[is_confident.take(true_slots)]
        places[apart] = n_slots + confident.searchsorted(self.slots.take(apart))
        own_values = self.values.copy()
        own_values[apart] = diagonal.take(apart)
        return _Coupling(totals, confident, places, own_values, diagonal)

    @cached_property
    def own(self) -> np.ndarray:
        return self._coupling.diagonal

    @property
    def extent(self) -> Extent:
        return self.whole

    def row_totals(self) -> np.ndarray:
        totals = np.ones(self.X.shape[0])
        totals[self.rows] = self._coupling.totals.take(self.slots)
        return totals

    def row_ratios(self, numerators: np.ndarray, denominators: np.ndarray, marked: np.ndarray) -> np.ndarray:
        n_slots = self.whole.n_rows
        is_marked = np.zeros(n_slots, bool)
        is_marked[self.slots[marked]] = True
        slots = np.flatnonzero(np.unpackbits(self.peers.reduce(np.packbits(is_marked), np.bitwise_or)))
        sums = np.stack([sum_by(self.slots, terms, n_slots).take(slots) for terms in (numerators, denominators)])
        numerators, denominators = self.peers.reduce(sums)
        ratios = np.zeros(n_slots)
        ratios[slots] = numerators / (denominators + 1e-300)
        return ratios.take(self.slots)

    def fill_residuals(self, fill_scores: Callable[[slice], None], out: np.ndarray, work: float) -> None:
        fill_scores(slice(None))
        self._scores_to_residuals(out)

    def add_dense_product(self, V: np.ndarray, out: np.ndarray) -> None:
        scores = np.empty(len(self), V.dtype)
        dense_scores(self.X.arrays, self.rows, self.classes, V, scores)
        self._scores_to_residuals(scores)
        dense_sums(self.X.arrays, self.rows, self.classes, scores, out)

    def _scores_to_residuals(self, scores: np.ndarray) -> None:
        totals, confident, places, own_values, _ = self._coupling
        n_slots = len(totals)
        sums = np.zeros(n_slots + len(confident), scores.dtype)
        add_at_places(places, self.values, scores, sums)
        means = self.peers.reduce(sums)
        means[:n_slots] /= totals
        # A confident row's other classes get the whole mean. Its true class gets only their term of it.
        of_others = means.take(confident)
        means[confident] += means[n_slots:] / totals.take(confident)
        means[n_slots:] = of_others
        subtract_means(places, own_values, self.values, means, scores)

    def factorise(self, features: np.ndarray, shifts: np.ndarray, kept: np.ndarray) -> _SharedCholesky:
        true_rows = self.rows[self.is_true]  # Each row is in one shard's, so it travels once.
        part = _JointPart(
            keys=2 * self.slots + self.is_true,
            classes=self.classes + np.int32(self.first_class),
            values=self.values,
            true_slots=self.slots[self.is_true],
            X=self.X.of_features(features)[true_rows].dense_tile(slice(0, len(true_rows))),
            shifts=shifts,
            kept=kept,
        )
        return _SharedCholesky(part, self.whole, self.peers)


class _JointPart(NamedTuple):
    """What one shard gives to the Hessian of all classes over a few features."""

    keys: np.ndarray  # per pair. In their order a row's pairs are consecutive, and end on its true class.
    classes: np.ndarray
    values: np.ndarray
    true_slots: np.ndarray
    X: np.ndarray  # the rows of those slots
    shifts: np.ndarray
    kept: np.ndarray


class _SharedCholesky:
    """The first shard factorises the matrix, and solves for all."""

    def __init__(self, part: _JointPart, extent: Extent, peers: Peers) -> None:
        self.extent = extent
        self.peers = peers
        peers.meet(part, self._factorise, host=0)

    def _factorise(self, parts: list[_JointPart]) -> list[None]:
        whole = _JointPart(*map(np.concatenate, zip(*parts, strict=True)))
        order, _ = order_by_class(whole.keys, 2 * self.extent.n_rows)
        pairs = PairValues(whole.keys.take(order) // 2, whole.classes.take(order), whole.values.take(order))
        X = np.empty_like(whole.X)
        X[whole.true_slots] = whole.X
        lower = hessian_of_pairs(plain(X), pairs, self.extent.n_classes)
        self.cholesky = Cholesky(lower, whole.shifts, whole.kept, X.dtype)
        return [None] * len(parts)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        def solve_all(parts: list[np.ndarray]) -> list[np.ndarray]:
            cuts = np.cumsum([len(part) for part in parts[:-1]], dtype=int)
            return np.split(self.cholesky.solve(np.concatenate(parts)), cuts)

        return self.peers.meet(vector, solve_all, host=0)
