"""The user's objective and tolerances, in the solver's terms.

Every strategy minimises, over weights W and intercepts b,

    sum_i weight_i * loss(y_i, W x_i + b) + (1 / C) * ((1 - l1_ratio) / 2 * |W|_2^2 + l1_ratio * |W|_1)

which has scikit-learn's minimiser for the same C and l1_ratio.
"""

from dataclasses import dataclass

import numpy as np

from ..dataset.basis import Basis
from ..dataset.dataset import Dataset
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import Layout
from ..objectives.penalties import ElasticNet
from ..objectives.sample_size import PAIRS_PER_ROW, pairs_wanted
from ..solvers.stopping import FULL_PRECISION, Stop

SMALL_FLOPS = 2e9  # an exact Newton iteration below this makes a fit small, and small fits are solved fully
FLOAT32_TOL = 1e-5  # the least gap that float32 sums resolve; float32 coefficients can hold its square
# An error e in the gradient moves the duality gap by C * e**2 / 2. With float32's e of ten units in the last place,
# that stays under a tenth of the default `tol` up to this stiffness.
TAME_STIFFNESS = 7e6
# At a corner, the error of a score counts in full and not squared.
TAME_CORNER_STIFFNESS = 100
FLOAT32_WEIGHTS = 1e12  # beyond this factor from 1, squares of weighted sums would leave float32's range
WIDEST_WHITENED = 4096  # columns, where that is not cheap but the penalty leaves their collinearity untamed


@dataclass(frozen=True)
class Settings:
    C: float
    l1_ratio: float
    fit_intercept: bool
    tol: float
    max_iter: int
    seed: int
    precise: bool = False  # go on past `tol` to full precision
    largest_class_factor: float = 1.0  # by which class weights multiply sample weights
    has_corner: bool = False  # whether the loss is the plain hinge

    @property
    def stop(self) -> Stop:
        return Stop(max(self.tol, FULL_PRECISION), self.max_iter, self.precise)

    def penalty(self, basis: Basis, dtype: np.dtype) -> ElasticNet:
        ridge = basis.unit**2 * (1 - self.l1_ratio) / self.C
        lasso = basis.unit * self.l1_ratio / self.C
        largest = np.finfo(dtype).max ** 0.8  # such a coefficient is zero to all digits anyway
        ridge, lasso, mean_squares = (
            np.minimum(values, largest).astype(dtype) for values in (ridge, lasso, basis.metric)
        )
        return ElasticNet(ridge, lasso, mean_squares, basis.intercept)

    def stiffness(self, statistics: InputStatistics) -> float:
        """The ratio of the heaviest row's curvature to the penalty's, for a row of the mean length."""
        centred = self.fit_intercept and not statistics.stays_sparse
        squared_length = statistics.variances.sum() + (0 if centred else statistics.mean @ statistics.mean)
        return self.C * statistics.largest_weight * self.largest_class_factor * max(squared_length, 1e-300)

    def suits_float32(self, statistics: InputStatistics) -> bool:
        if self.has_corner:  # centring dense rows would round the intercept, on which whole classes of rows may sit
            is_tame = statistics.stays_sparse and self.stiffness(statistics) <= TAME_CORNER_STIFFNESS
        else:
            is_tame = self.stiffness(statistics) <= TAME_STIFFNESS
        weights_fit = 1 / FLOAT32_WEIGHTS < statistics.largest_weight * self.largest_class_factor < FLOAT32_WEIGHTS
        return is_tame and weights_fit and statistics.dtype == np.float32

    def layout(self, statistics: InputStatistics) -> Layout:
        tamed = bool(self.stiffness(statistics) <= TAME_STIFFNESS)
        single = self.suits_float32(statistics) and self.tol >= FLOAT32_TOL and not self.precise
        n = statistics.n_rows
        p = statistics.n_features
        n_classes = len(statistics.classes)
        # Nanoseconds, roughly. Whitening can save some passes and many products.
        whitening = 0.016 * n * p * p + 0.1 * p**3
        one_pass = 0.017 * n * p * max(n_classes, 8)
        product = 0.25 * p * min(n * min(n_classes, 10), 10 * p * n_classes)
        cheap = statistics.stays_sparse or whitening < 10 * one_pass + 150 * product + 2e7
        has_lasso = self.l1_ratio > 0 and np.inf > self.C  # which a rotation would mix up
        whiten = (cheap or (not tamed and p <= WIDEST_WHITENED)) and not has_lasso
        return Layout(np.dtype(np.float32 if single else np.float64), self.fit_intercept, bool(whiten), tamed)

    def model_dtype(self, statistics: InputStatistics, basis: Basis) -> np.dtype:
        single = self.suits_float32(statistics) and self.tol >= FLOAT32_TOL**2 and not basis.fragile
        return np.dtype(np.float32 if single else np.float64)


def newton_flops(n_rows: float, n_weights: float) -> float:
    """The cost of forming and solving one problem's exact Hessian."""
    return float(n_rows) * float(n_weights) ** 2 + float(n_weights) ** 3 / 3


def expected_pairs(dataset: Dataset, classes: np.ndarray, precise: bool) -> float:
    """In a typical sample for one problem of these classes."""
    counts = dataset.class_statistics.class_counts[classes]
    pairs = pairs_wanted(dataset.sparse, dataset.basis.size, dataset.n_rows, counts, True).sum()
    return min(pairs * (10 if precise else 1), dataset.n_rows * min(len(classes), PAIRS_PER_ROW + 1))


def matrix_is_cheaper(dataset: Dataset, width: int, pairs: float) -> bool:
    """A sampled step costs about 5,000 flops' time per pair, and a third of a millisecond of Python."""
    rows = dataset.n_rows / 3  # by symmetry, and since not every step needs all of them
    return newton_flops(rows, width * dataset.basis.size + 30) < 5000 * pairs + 3e7
