"""The Newton system of dense rows. Vectors are (classes, stride) flattened: features padded to whole cache lines."""

import numpy as np

from ..kernels.arrays import aligned_zeros
from ..kernels.cholesky import DensePairsByClass, factorise_dense_blocks
from ..kernels.pairs import dense_diagonal
from ..kernels.segments import EntryIndex
from ..solvers.interfaces import Penalty
from .costs import COUPLED_RATES, INDEPENDENT_RATES, Costs, dense_product_cost, of_slowest_shard
from .pair_system import PairSystem
from .pairs import PairSample, with_end
from .preconditioners import Diagonal, Factors, padded_length

NARROWING = 0.7  # when only this share of the classes is still wanted, it pays to leave out the others' pairs


def _costs(pairs: PairSample) -> Costs:
    d = pairs.X.shape[1]
    n_classes = pairs.problems.n_classes
    product = dense_product_cost(len(pairs), d, COUPLED_RATES if pairs.coupled else INDEPENDENT_RATES)
    summing = len(pairs) * (15 + d / 4 + d * d / 250)
    factorising = n_classes * (d**3 / 100 + 50 * d)
    # Blocks solve independent classes outright. A softmax still needs a third of its products, each with a solve.
    solve = n_classes * d * d / 6
    remaining = (product + solve) / 3 if pairs.coupled else 0
    saved_share = max((product - remaining) / product, 0.01)
    return Costs(product, summing + factorising + 30_000, saved_share, d)


class DenseSystem(PairSystem):
    def __init__(
        self, pairs: PairSample, penalty: Penalty, damping: np.ndarray, factors: Factors, working_set: EntryIndex | None
    ) -> None:
        super().__init__(pairs, penalty, factors)
        self.working_set = working_set
        d = pairs.X.shape[1]
        self.n_features = d
        n_classes = self.problems.n_classes
        stride = padded_length(d, self.dtype)
        self.shape = n_classes, stride
        self.offsets = np.arange(n_classes + 1) * stride
        self.features = np.tile(np.arange(stride, dtype=np.int32).clip(max=d - 1), n_classes)
        shifts = np.ones(self.shape, self.dtype)
        shifts[:, :d] = penalty.ridge + damping[:, None] * penalty.mean_squares
        self.shifts = shifts.ravel()
        self._narrowed = pairs  # those of the classes in the mask `_narrowed_to`
        self._narrowed_to = np.ones(n_classes, bool)
        self.costs = of_slowest_shard(_costs(pairs), pairs)

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        vector = aligned_zeros(self.shape, self.dtype)
        vector[:, : self.n_features] = matrix.T
        return vector.ravel()

    def scatter(self, step: np.ndarray, descent: np.ndarray) -> None:
        descent[:] = step.reshape(self.shape)[:, : self.n_features].T

    def multiply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        if (wanted & ~self._narrowed_to).any():
            self._narrowed = self.pairs
            self._narrowed_to = np.ones(len(wanted), bool)
        if wanted.sum() < NARROWING * self._narrowed_to.sum():
            self._narrowed = self._narrowed.of_classes(wanted)
            self._narrowed_to = wanted
        np.multiply(self.shifts, vector, out=out)
        self._narrowed.add_dense_product(vector.reshape(self.shape), out.reshape(self.shape))

    def diagonal(self) -> Diagonal:
        pairs = self.pairs
        own = pairs.own

        def of_some(some: slice) -> np.ndarray:
            out = aligned_zeros((2, *self.shape), self.dtype)
            dense_diagonal(pairs.X.arrays, pairs.rows[some], pairs.classes[some], own[some], out)
            return out

        first, *others = pairs.over_rows(of_some, pairs.work / 2)
        diagonal, crossed = sum(others, first).reshape(2, -1)
        return Diagonal(diagonal + self.shifts, crossed, self.offsets[:-1] + self.n_features - 1)

    def locate(self, features: np.ndarray) -> np.ndarray:
        return self.offsets[:-1, None] + features

    def block_features(self, free: np.ndarray | None) -> np.ndarray:
        return np.tile(np.arange(self.n_features), (self.shape[0], 1))

    def factorise_blocks(self, features: np.ndarray, shifts: np.ndarray, factors: Factors) -> None:
        pairs = self.pairs
        own = pairs.own
        order, starts = pairs.by_class()

        def factorise(classes: slice) -> None:
            their_pairs = DensePairsByClass(starts[with_end(classes)], order, pairs.rows, own)
            factorise_dense_blocks(pairs.X.arrays, their_pairs, shifts[classes], factors.slots[classes], factors.blocks)

        pairs.over_classes(factorise, starts, pairs.work * self.n_features / 8)

    def covers(self, features: np.ndarray) -> bool:
        return True

    def _movable(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.working_set
        features, offsets = self.working_set
        return features + self.offsets[:-1].repeat(np.diff(offsets)), offsets
