"""The curves of accuracy against confidence, for Matplotlib's plots and for the report's."""

from typing import NamedTuple

import numpy as np

# The accuracy on a smaller share of the rows than this would only draw noise.
LEAST_COVERAGE = 0.01


class CoverageCurve(NamedTuple):
    """Rows are answered from the most confident down. Each array is (n_points,)."""

    coverage: np.ndarray  # The share of rows that are answered.
    accuracy: np.ndarray  # On those rows.


class OccupiedBins(NamedTuple):
    """Sums over the rows in each bin of confidence that has any, from low to high. Each array is (n_bins,)."""

    n_rows: np.ndarray
    summed_confidence: np.ndarray
    n_right: np.ndarray

    @classmethod
    def of(cls, bins: np.ndarray) -> OccupiedBins:
        """`bins` holds the three sums for all bins, (3, n_bins)."""
        n_rows, summed_confidence, n_right = bins
        occupied = n_rows > 0
        return cls(n_rows[occupied], summed_confidence[occupied], n_right[occupied])

    def coverage_curve(self) -> CoverageCurve:
        n_answered = np.cumsum(self.n_rows[::-1])
        n_right = np.cumsum(self.n_right[::-1])
        coverage = n_answered / n_answered[-1]
        shown = coverage >= LEAST_COVERAGE
        return CoverageCurve(coverage[shown], (n_right / n_answered)[shown])
