"""Preconditioners for a Newton system over pairs, from cheap to strong:

1. the diagonal, with the features centred on each class's rows;
2. each class's own block of the Hessian;
3. for a softmax, also the Hessian of all classes over a few features. Groups of classes that only compete with each
   other can move together at little cost, which no class's own block shows.

A solve climbs this ladder once it has spent on products about what the next rung costs. So it never takes more than a
few times as long as the best choice in hindsight.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..kernels.arrays import aligned_empty, aligned_zeros
from ..kernels.cholesky import solve_blocks
from ..kernels.segments import eliminate_pivots, solve_with_pivots
from ..solvers.interfaces import Penalty
from .costs import EXACT_SOLVE_RATES, Costs, dense_product_cost, joint_cost
from .pairs import PairSample, with_end

BLOCK_BYTES = 250e6  # for the blocks of a softmax; one-vs-rest gives half of it to each task
LARGEST_JOINT = 5000  # coefficients in the third rung, whose matrix then takes 200 MB
JOINT_GROWTH = 2  # of its features, from one attempt to the next
WORN = 0.5  # new blocks are built at once if the last solve lost this share of their cost
PATIENCE = 2  # a solve climbs midway once its products have cost this many times the next rung
FAIR_RUN = 15  # products between two restarts, each of which loses what conjugate gradients have learnt
PRODUCTS_FOR_ALL_DIGITS = 25
CACHE_LINE = 64  # bytes


def padded_length(length: int, dtype: np.dtype) -> int:
    """Rounded up to whole cache lines."""
    line = CACHE_LINE // dtype.itemsize
    return math.ceil(length / line) * line


class Diagonal(NamedTuple):
    """One value for each entry of the system."""

    values: np.ndarray
    crossed: np.ndarray  # the Hessian's row for its class's last feature
    pivots: np.ndarray  # per class: the entry of that feature


@dataclass
class Factors:
    """The factorised blocks, which are kept from one iteration to the next while they still help."""

    slots: np.ndarray  # where each class's block is
    blocks: np.ndarray  # as `kernels.cholesky` lays them out
    features: np.ndarray  # (classes, m)
    products: float = 0.0  # that the last solve took
    fewest_products: float = np.inf  # that a solve took with these blocks
    joint_size: int = 0  # the features in the last solve's third rung
    joint: _Joint | None = None  # that rung itself, for the next solve, if `keeps_joint`
    keeps_joint: bool = False
    borrowed: bool = False  # whether others use the blocks too, so that they must not be overwritten

    @staticmethod
    def none(n_classes: int) -> Factors:
        return Factors(np.arange(n_classes), np.empty(0), np.empty((n_classes, 0), int))

    @staticmethod
    def for_exact_solves(pairs: PairSample, n_features: int) -> Factors:
        """For a solve to all digits, which starts on the top rung if that costs less than its products would."""
        factors = Factors.none(pairs.problems.n_classes)
        extent = pairs.extent
        # Class shards divide a product's arithmetic, but each then also does something for every row.
        product = dense_product_cost(extent.n_pairs, n_features, EXACT_SOLVE_RATES) + extent.exchange_cost
        affordable = pairs.coupled and n_features * extent.n_classes <= LARGEST_JOINT
        if affordable and joint_cost(pairs, n_features) < PRODUCTS_FOR_ALL_DIGITS * product:
            factors.joint_size = n_features
            factors.keeps_joint = True  # its later solves lack only a few pairs
        return factors

    def subset(self, classes: np.ndarray) -> Factors:
        return replace(self, slots=self.slots[classes], features=self.features[classes], borrowed=True)


class _Elimination(NamedTuple):
    """The first rung, as `solve_with_pivots` takes it."""

    pivots: np.ndarray
    inverses: np.ndarray
    means: np.ndarray


class Preconditionable(Protocol):
    """What the ladder asks of a Newton system."""

    pairs: PairSample
    penalty: Penalty
    offsets: np.ndarray
    shifts: np.ndarray  # what the ridge and the damping add to each entry's curvature
    costs: Costs

    def diagonal(self) -> Diagonal:
        """With the shifts added."""

    def locate(self, features: np.ndarray) -> np.ndarray:
        """The entries of each class's `features` (classes, m), with -1 for those that it lacks."""

    def covers(self, features: np.ndarray) -> bool:
        """Whether each class's `features` (classes, m) are all its entries."""

    def block_features(self, free: np.ndarray | None) -> np.ndarray:
        """The features of each class's block, (classes, m), padded with -1."""

    def factorise_blocks(self, features: np.ndarray, shifts: np.ndarray, factors: Factors) -> None:
        """Fill `factors.blocks`. `shifts` is shaped like `features`, and infinite for those to leave out."""


class Ladder:
    """A preconditioner that starts on the rung that the last solve earned, and climbs as this one drags on.

    It moves only the entries in the mask `free`, if there is one.
    """

    def __init__(self, system: Preconditionable, factors: Factors, free: np.ndarray | None) -> None:
        self.system = system
        self.factors = factors
        self.free = free
        self.pairs = system.pairs
        self.is_exact = False
        self.block_entries: np.ndarray | None = None  # (classes, m), once blocks are in use
        self.blocks_cover_all = False
        self.blocks_are_next = self._blocks_can_help()
        self.joint = factors.joint
        self.joint_is_stale = self.joint is not None  # whether it was built for an earlier solve

        last_cost = factors.products * system.costs.product
        self._start_blocks(last_cost)
        self._start_joint(last_cost)
        factors.products = 0
        self._plan_next_rung()

    def _blocks_can_help(self) -> bool:
        """Whether they fit in memory, and add something to the other rungs."""
        pairs = self.pairs
        block_size = self.system.costs.block_size
        extent = pairs.extent
        block_bytes = extent.share_in_process * extent.n_classes * block_size**2 * pairs.X.dtype.itemsize
        affordable = block_bytes <= BLOCK_BYTES / (1 if pairs.coupled else 2)
        # The diagonal already is the block of one feature.
        return affordable and block_size > 1 and self.factors.joint_size < pairs.X.shape[1]

    def _start_blocks(self, last_cost: float) -> None:
        """Take over earlier blocks, and build new ones if the last solve lost enough time for want of them."""
        factors = self.factors
        costs = self.system.costs
        if not factors.blocks.size:
            lost = last_cost * costs.saved_share
        elif self.free is not None or factors.blocks.dtype != self.pairs.X.dtype:
            lost = np.inf  # blocks were worth building, but these left out other entries or have too few digits
        else:
            self._adopt_blocks()
            factors.fewest_products = min(factors.fewest_products, factors.products)
            lost = last_cost - factors.fewest_products * costs.product / 2
        if self.blocks_are_next and lost > WORN * costs.blocks:
            self._build_blocks()

    def _start_joint(self, last_cost: float) -> None:
        """Build the last solve's third rung again, but smaller unless its products cost a fair share of that."""
        factors = self.factors
        was_cheap = 0 < last_cost < WORN * joint_cost(self.pairs, factors.joint_size) / PATIENCE
        if was_cheap and not factors.keeps_joint:
            factors.joint_size //= JOINT_GROWTH
        if factors.joint_size and not self.joint:
            self._build_joint()

    def apply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        """Parts that overlap are added up, which keeps the whole symmetric and positive definite."""
        if self.joint and self.joint.covers_all:
            out.fill(0)
        elif self.block_entries is None:
            self._solve_diagonal(vector, out)
        elif self.blocks_cover_all:
            self._solve_blocks(vector, wanted, out)
        else:
            self._solve_diagonal(vector, out)
            by_blocks = np.empty_like(out)
            self._solve_blocks(vector, wanted, by_blocks)
            out += by_blocks
        if self.joint:
            self.joint.add_solution(vector, out)

    def improve_if_due(self, wanted: np.ndarray) -> bool:
        # A product for few classes still has its overhead.
        share = 0.1 + 0.9 * np.count_nonzero(wanted) / len(wanted)
        self.factors.products += share
        self.patience -= share
        if self.patience > 0:
            return False
        if self.blocks_are_next:
            self._build_blocks()
        else:
            self.factors.joint_size = self._next_joint_size()
            self._build_joint()
        self._plan_next_rung()
        return True

    def _plan_next_rung(self) -> None:
        """Set `patience`: how many more products to make before climbing."""
        costs = self.system.costs
        if self.blocks_are_next:
            self.patience = PATIENCE * max(costs.blocks / costs.product / costs.saved_share, 1)
        elif self.joint_is_stale:
            self.patience = FAIR_RUN
        elif self._next_joint_size() > self.factors.joint_size:
            cost = joint_cost(self.pairs, self._next_joint_size()) / costs.product
            self.patience = max(PATIENCE * cost, FAIR_RUN)
        else:
            self.patience = math.inf

    def _next_joint_size(self) -> int:
        """At least one step up, and as many as the products so far would have paid for."""
        pairs = self.pairs
        most = min(pairs.X.shape[1], LARGEST_JOINT // pairs.extent.n_classes) if pairs.coupled else 0
        size = max(JOINT_GROWTH * self.factors.joint_size, 1)
        spent = self.factors.products * self.system.costs.product
        while size < most and joint_cost(pairs, min(JOINT_GROWTH * size, most)) < spent:
            size *= JOINT_GROWTH
        return min(size, most)

    @cached_property
    def _eliminated(self) -> _Elimination:
        values, crossed, pivots = self.system.diagonal()
        if self.free is not None:
            values = np.where(self.free, values, np.inf)
            crossed = crossed * self.free
        inverses, means = aligned_empty((2, len(values)), values.dtype)
        offsets = self.system.offsets
        self.pairs.threads.split(
            lambda some: eliminate_pivots(offsets[with_end(some)], pivots[some], values, crossed, inverses, means),
            len(pivots),
            len(values),
        )
        return _Elimination(pivots, inverses, means)

    def _solve_diagonal(self, vector: np.ndarray, out: np.ndarray) -> None:
        pivots, inverses, means = self._eliminated
        offsets = self.system.offsets
        self.pairs.threads.split(
            lambda some: solve_with_pivots(offsets[with_end(some)], pivots[some], inverses, means, vector, out),
            len(pivots),
            len(vector),
        )

    def _build_blocks(self) -> None:
        factors = self.factors
        dtype = self.pairs.X.dtype
        factors.features = self.system.block_features(self.free)
        n_classes, m = factors.features.shape
        shape = m + 1, padded_length(m, dtype)
        if factors.borrowed or factors.blocks.shape != (n_classes, *shape) or factors.blocks.dtype != dtype:
            factors.blocks = aligned_zeros((n_classes, *shape), dtype)
            factors.slots = np.arange(n_classes)
            factors.borrowed = False
        self._adopt_blocks()
        assert self.block_entries is not None
        shifts = np.where(self.block_entries >= 0, self.system.shifts[self.block_entries], np.inf).astype(dtype)
        self.system.factorise_blocks(factors.features, shifts, factors)
        factors.fewest_products = np.inf
        self.blocks_are_next = False
        self.is_exact = self.blocks_cover_all and not self.pairs.coupled

    def _build_joint(self) -> None:
        self.joint = _Joint(self.system, self.factors.joint_size, self.free)
        self.joint_is_stale = False
        self.factors.joint = self.joint if self.factors.keeps_joint else None
        self.is_exact = self.joint.covers_all and self.pairs.X.dtype == np.float64

    def _adopt_blocks(self) -> None:
        self.block_entries = _free_entries(self.system, self.factors.features, self.free)
        self.blocks_cover_all = self.system.covers(self.factors.features)

    def _solve_blocks(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        factors = self.factors
        entries = self.block_entries
        assert entries is not None
        out.fill(0)
        self.pairs.threads.split(
            lambda some: solve_blocks(factors.blocks, factors.slots[some], entries[some], wanted[some], vector, out),
            len(entries),
            entries.size * entries.shape[1],
        )


class _Joint:
    """The factorised Hessian of all the classes of a softmax, over its m least penalised features."""

    def __init__(self, system: Preconditionable, m: int, free: np.ndarray | None) -> None:
        pairs = system.pairs
        penalty = system.penalty
        n_classes = pairs.problems.n_classes
        strengths = (penalty.ridge + penalty.lasso.astype(float) ** 2) / penalty.mean_squares
        features = np.argsort(strengths[::-1], kind="stable")[:m]  # of equals, the last first: that is the intercept
        features = np.sort(len(strengths) - 1 - features)
        self.covers_all = m == len(strengths)

        entries = _free_entries(system, np.tile(features, (n_classes, 1)), free).ravel()
        self.entries = entries[entries >= 0]
        self.cholesky = pairs.factorise(features, system.shifts[entries], entries >= 0)

    def add_solution(self, vector: np.ndarray, out: np.ndarray) -> None:
        out[self.entries] += self.cholesky.solve(vector[self.entries])


def _free_entries(system: Preconditionable, features: np.ndarray, free: np.ndarray | None) -> np.ndarray:
    """The entries of each class's `features` (classes, m), with -1 for those that it lacks or that may not move."""
    entries = system.locate(features)
    return entries if free is None else np.where(free[entries], entries, -1)
