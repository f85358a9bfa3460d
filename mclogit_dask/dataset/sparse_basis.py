"""The basis of sparse rows: the user's columns, but for measurements that fill much of their column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..kernels.moments import csr_rewrite
from ..kernels.rows import SparseRows, as_rows
from .basis import Basis, DenseBasis
from .statistics import InputStatistics

MOST_HEAVY = 512
HUGE_SQUARE = 1e12
MOST_HUGE = 16  # columns that become dense for their size alone, however empty


def heavy_columns(statistics: InputStatistics) -> np.ndarray:
    """Columns to treat as dense: they may be far from zero or nearly collinear, which sparse solves cannot see.

    Indicators and TF-IDF are not among them. On their scale the penalty keeps the problem well conditioned.
    """
    mean_squares = statistics.variances + statistics.mean**2
    is_heavy = (mean_squares > 0.9) & (statistics.filled > 0.2 * statistics.count)
    # Huge values, such as a code that two columns share, hide more than any solve could find again.
    is_heavy[np.argsort(-mean_squares)[: min(MOST_HUGE, np.count_nonzero(mean_squares > HUGE_SQUARE))]] = True
    heavy = np.flatnonzero(is_heavy)
    return np.sort(heavy[np.argsort(-statistics.filled[heavy], kind="stable")[:MOST_HEAVY]])


@dataclass
class SparseBasis(Basis):
    """The coordinates are the `light` columns as they are, and then those of `inner`, which covers `heavy`."""

    light: np.ndarray
    heavy: np.ndarray
    inner: DenseBasis

    @staticmethod
    def of(statistics: InputStatistics, heavy: np.ndarray, inner: DenseBasis) -> "SparseBasis":
        mean, squares = np.zeros(statistics.n_features), statistics.variances + statistics.mean**2
        mean[heavy] = inner.mean
        # Leaving out unused columns means a copy of the coefficients, which only many of them repay.
        light = squares > 0 if 0 < np.mean(squares > 0) < 0.5 else np.ones(len(squares), bool)
        light[heavy] = False
        metric = np.append(np.where(squares > 0, squares, 1 / statistics.count)[light], inner.metric)
        unit = np.append(np.ones(light.sum()), inner.unit)
        shared = inner.intercept, mean, unit, metric, inner.far_from_zero
        own = np.flatnonzero(light), heavy, inner
        return SparseBasis(*shared, *own, least_share=inner.least_share)

    def rewrite(self, X: Any, dtype: np.dtype) -> tuple[SparseRows, np.ndarray]:
        n, renumbered = X.shape[0], np.full(len(self.mean), -1, np.int32)
        renumbered[self.light] = np.arange(len(self.light))
        full = self.inner.rewrite(X[:, self.heavy].toarray(), dtype)[0].values if len(self.heavy) else None
        full = np.ones((n, self.inner.size), dtype) if full is None else full
        indptr, indices, data = as_rows(X).arrays
        most, norms = len(data) + full.size, np.empty(n)
        out = np.empty(n + 1, np.int64), np.empty(most, np.int32), np.empty(most, dtype)
        csr_rewrite(indptr, indices, data, renumbered, len(self.light), full, out, norms)
        return SparseRows(out[0], out[1][: out[0][-1]], out[2][: out[0][-1]], self.size), norms

    def narrowed(self, coordinates: np.ndarray) -> tuple["SparseBasis", np.ndarray]:
        light = self.light[coordinates[: len(coordinates) - self.inner.size]]
        features = np.append(light, self.heavy)
        new_light, new_heavy = np.split(np.arange(len(features)), [len(light)])
        unit, metric, mean = self.unit[coordinates], self.metric[coordinates], self.mean[features]
        return replace(self, mean=mean, unit=unit, metric=metric, light=new_light, heavy=new_heavy), features

    def _coefficients(self, W: np.ndarray) -> np.ndarray:
        if len(self.light) == len(self.mean):
            return W
        coef = np.zeros((len(self.mean), W.shape[1]), np.float64 if self.fragile else W.dtype)
        coef[self.light], coef[self.heavy] = W[: len(self.light)], self.inner._coefficients(W[len(self.light) :])
        return coef

    def _weights(self, coef: np.ndarray) -> np.ndarray:
        if len(self.light) == len(self.mean):
            return coef
        return np.vstack([coef[self.light], self.inner._weights(coef[self.heavy])])
