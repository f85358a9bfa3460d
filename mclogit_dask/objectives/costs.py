"""Estimated times of the parts of a solve, in nanoseconds as measured. Only their ratios matter."""

from typing import NamedTuple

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


def joint_cost(pairs: PairSample, n_features: int) -> float:
    """To build and factorise the Hessian of all the classes of a softmax, over this many features."""
    size = n_features * pairs.problems.n_classes
    n_rows = max(min(pairs.X.shape[0], len(pairs) / 2), 1)  # that have pairs, at most
    couplings = len(pairs) ** 2 / n_rows / 2  # of two pairs in one row
    summing = couplings * (4 + n_features * n_features / 5)
    return summing + size**3 / 100 + 15 * size**2 + 100_000
