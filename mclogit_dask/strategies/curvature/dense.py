"""The Newton system of dense rows: products over the pairs, preconditioned by each class's own block."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.arrays import aligned_zeros
from ...kernels.cholesky import factorise_blocks, solve_blocks
from ...kernels.pairs import dense_diagonal, dense_product
from ...kernels.segments import eliminate_pivots, solve_with_pivots
from ...solvers.contract import Penalty
from .pairs import Pairs, with_end


@dataclass
class BlockStore:
    """The factorised blocks, kept from one iteration to the next while they still help."""

    budget: float  # bytes
    factors: np.ndarray | None = None
    products: float = 0  # that the last solve took
    best: float = np.inf  # products that a solve took when the factors were new

    def keep(self, columns: np.ndarray) -> None:
        if self.factors is not None:
            for place, column in enumerate(np.flatnonzero(columns)):  # in place, to stay aligned
                self.factors[place] = self.factors[column]
            self.factors = self.factors[: np.count_nonzero(columns)]


class DenseSystem:
    """Vectors are (width, stride) flattened, with the d features padded to whole cache lines."""

    def __init__(
        self, pairs: Pairs, descent: np.ndarray, penalty: Penalty, damping: np.ndarray, store: BlockStore
    ) -> None:
        (d, width), line, n = descent.shape, 64 // descent.itemsize, len(pairs) + 1
        self.pairs, self.store, self.d, self.shape = pairs, store, d, (width, -(-d // line) * line)
        self.threads = pairs.threads
        self.offsets = np.arange(width + 1) * self.shape[1]
        self.descent, self.shifts = (np.zeros(self.offsets[-1], descent.dtype), np.ones(self.shape, descent.dtype))
        self.descent.reshape(self.shape)[:, :d] = descent.T
        self.shifts[:, :d] = penalty.ridge + damping[:, None] * penalty.metric

        # Nanoseconds, as measured. Blocks solve independent columns outright; a softmax still needs about a
        # third of its products, each with a solve.
        product = n * (6 + d / (14 if pairs.coupled else 10)) + 30_000
        build = n * (15 + d / 4 + d * d / 250) + width * (d**3 / 100 + 50 * d)
        saved = product - pairs.coupled * (product + width * d * d / 6) / 3
        price = max(1, round(build / max(saved, product / 100)))
        # Go on with the preconditioner at hand until it has wasted about what a new one costs.
        if store.factors is not None:
            store.best = min(store.best, store.products)
        worn = (
            store.products > 0.7 * price
            if store.factors is None
            else (store.products - store.best / 2) * product > 0.4 * build
        )
        affordable = width * d * d * descent.itemsize <= store.budget
        self.patience = math.inf if not affordable else 0 if worn else 2 * price
        self.inverted, store.products = False, 0
        self.active, self.wanted = pairs, np.ones(width, bool)

    def scatter(self, step: np.ndarray, matrix: np.ndarray) -> None:
        matrix[:] = step.reshape(self.shape)[:, : self.d].T

    def product(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        if wanted.sum() < 0.7 * self.wanted.sum():
            self.wanted, self.active = wanted, self.active.where(wanted[self.active.columns])
        pairs, rows, V = self.active, self.active.rows, vector.reshape(self.shape)
        share = 0.1 + 0.9 * len(pairs) / max(len(self.pairs), 1)
        self.patience -= share
        self.store.products += share

        def of_some(some: slice) -> np.ndarray:
            sums = aligned_zeros(self.shape, V.dtype) if some.start else out.reshape(self.shape)
            # A row's pairs belong together.
            some = slice(*(rows.searchsorted(rows[at]) if at < len(rows) else at for at in (some.start, some.stop)))
            dense_product(pairs.X.arrays, rows[some], pairs.columns[some], pairs.values[some], pairs.coupled, V, sums)
            return sums

        np.multiply(self.shifts.ravel(), vector, out=out)
        for sums in pairs.threads.split(of_some, len(pairs), len(pairs) * self.d / 2)[1:]:
            out += sums.ravel()

    def precondition(self, vector: np.ndarray, out: np.ndarray) -> None:
        if (factors := self.store.factors) is not None:
            out[:], V = vector, out.reshape(self.shape)
            self.threads.split(lambda some: solve_blocks(factors[some], V[some]), len(V), factors.size)
        else:
            solve_with_pivots(self.offsets, self.d - 1, *self._pivots, vector, out)

    @cached_property
    def _pivots(self) -> tuple[np.ndarray, np.ndarray]:
        pairs = self.pairs
        own = pairs.own(pairs.rows, pairs.values)

        def of_some(some: slice) -> np.ndarray:
            out = aligned_zeros((2, *self.shape), own.dtype)
            dense_diagonal(pairs.X.arrays, pairs.rows[some], pairs.columns[some], own[some], out)
            return out

        sums = pairs.threads.split(of_some, len(pairs), len(pairs) * self.d / 2)
        diagonal, crossed = sum(sums[1:], sums[0]).reshape(2, -1)
        diagonal += self.shifts.ravel()
        eliminate_pivots(self.offsets, self.d - 1, diagonal, crossed)
        return diagonal, crossed

    def sharpen(self) -> None:
        pairs, store, (width, stride) = self.pairs, self.store, self.shape
        starts, rows, values = pairs.by_column()
        own = pairs.own(rows, values)
        factors = aligned_zeros((width, self.d + 1, stride), own.dtype) if store.factors is None else store.factors

        def build(some: slice) -> None:
            factorise_blocks(pairs.X.arrays, rows, own, starts[with_end(some)], self.shifts[some], factors[some])

        pairs.over_columns(build, starts, len(rows) * self.d**2 / 8)
        store.factors, store.products, store.best = factors, 0, np.inf
        self.patience, self.inverted = math.inf, not pairs.coupled
