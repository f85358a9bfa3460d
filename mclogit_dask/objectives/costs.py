"""Estimated times of the parts of a solve, in nanoseconds as measured. Only their ratios matter."""

from typing import NamedTuple

import numpy as np

from .pairs import PairSample


class Costs(NamedTuple):
    """Those of one Newton system."""

    product: float  # of the Hessian with a vector
    blocks: float  # to build and factorise each class's block
    saved_share: float  # of the products, by blocks
    block_size: int  # features


class ProductRates(NamedTuple):
    per_pair: float  # nanoseconds, however short the row
    features_per_nanosecond: float


COUPLED_RATES = ProductRates(6, 14)
INDEPENDENT_RATES = ProductRates(6, 10)
EXACT_SOLVE_RATES = ProductRates(8, 7)  # for the duality gap's solves in float64


def dense_product_cost(n_pairs: int, n_features: int, rates: ProductRates) -> float:
    """One product of the Hessian with a vector, over dense rows."""
    return n_pairs * (rates.per_pair + n_features / rates.features_per_nanosecond) + 30_000


def of_slowest_shard(costs: Costs, pairs: PairSample) -> Costs:
    """The shards of a softmax wait for each other, and must all choose the same preconditioner."""
    product, blocks, saved_share, block_size = pairs.problems.over_shards(np.array(costs), np.maximum).tolist()
    return Costs(product + pairs.extent.exchange_cost, blocks, saved_share, int(block_size))


def joint_cost(pairs: PairSample, n_features: int) -> float:
    """To build and factorise the Hessian of all the classes of a softmax, over this many features."""
    extent = pairs.extent
    size = n_features * extent.n_classes
    n_rows = max(min(extent.n_rows, extent.n_pairs / 2), 1)  # that have pairs, at most
    couplings = extent.n_pairs**2 / n_rows / 2  # of two pairs in one row
    summing = couplings * (4 + n_features * n_features / 5)
    return summing + size**3 / 100 + 15 * size**2 + 100_000
