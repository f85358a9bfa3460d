"""Columns whose variance comes from a few extreme values, such as 99999 for "missing".

On the scale of those values the ordinary ones all look alike, and a solver would stop without having used them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .parts import Part

SAMPLED_ROWS = 128
# In spreads of a column's ordinary values.
ORDINARY = 6  # how far those reach
EXTREME = 15  # a standard deviation that must come from others
UNRESOLVED = 1e11  # beyond this, float64 scores no longer tell the ordinary values apart
_SCRAMBLED = np.arange(SAMPLED_ROWS) * (5**0.5 - 1) / 2 % 1  # any first few are spread evenly


@dataclass
class RowSample:
    """The rows with the lowest keys, which are as dense in one part as in another."""

    keys: np.ndarray
    X: Any

    @staticmethod
    def of(part: Part) -> "RowSample":
        n, count = len(part), min(len(part), SAMPLED_ROWS)
        phase = (part.number * 2**0.5 + 0.5) % 1
        rows = ((_SCRAMBLED[:count] + phase) % 1 * n).astype(int)
        return RowSample(np.arange(phase, count)[:count] / max(n, 1), part.X[rows])

    def __add__(self, other: "RowSample") -> "RowSample":
        keys = np.append(self.keys, other.keys)
        kept = keys.argsort()[:SAMPLED_ROWS]
        return RowSample(keys[kept], (sp.vstack if sp.issparse(self.X) else np.vstack)([self.X, other.X])[kept])


@dataclass(frozen=True)
class Extremes:
    """Some columns, each with the centre and spread of its ordinary values."""

    columns: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray

    def __len__(self) -> int:
        return len(self.columns)

    @staticmethod
    def find(sample: RowSample, deviations: np.ndarray, finest: float) -> "Extremes":
        """Differences below `finest` do not matter. The spread is a median distance from the median, ties aside."""
        X, columns = sample.X, np.flatnonzero(deviations > EXTREME * finest)
        if sp.issparse(X):
            columns = np.intersect1d(columns, X.indices)
        values = np.sort(_dense(X, columns), axis=0)
        centres = values[len(values) // 2]
        distances = np.sort(abs(values - centres), axis=0)
        ties = (distances == 0).sum(axis=0)
        spreads = np.maximum(
            distances[np.minimum((ties + len(values)) // 2, len(values) - 1), np.arange(len(columns))], finest
        )
        found = (ties < len(values)) & (deviations[columns] > EXTREME * spreads)
        return Extremes(columns[found], centres[found], spreads[found])

    def require_resolved(self, deviations: np.ndarray, names: np.ndarray | None) -> None:
        if len(lost := self.columns[deviations[self.columns] > UNRESOLVED * self.spreads]):
            raise ValueError(
                f"Column {lost[0] if names is None else repr(names[lost[0]])} of X has values over {UNRESOLVED:.0e} "
                'times the spread of its ordinary ones, which rounding would erase. If they stand for "missing", '
                "fill them in and mark them in a column of their own; otherwise take logarithms."
            )


def clip_part(parts: list[Part], shared: tuple[Extremes, float], _: None) -> Part:
    """The part with no value more than `reach` spreads beyond the ordinary ones.

    A row's extreme values all shrink alike: their direction decides which weights the row allows.
    """
    (part,), (extremes, reach) = parts, shared
    distances = (_dense(part.X, extremes.columns) - extremes.centres) / extremes.spreads
    excess = distances - distances.clip(-ORDINARY, ORDINARY)
    lost = 1 - reach / abs(excess).max(axis=1, keepdims=True, initial=reach)
    cut = sp.csr_array(excess * lost * extremes.spreads)
    return replace(part, X=part.X - sp.csr_array((cut.data, extremes.columns[cut.indices], cut.indptr), part.X.shape))


def _dense(X: Any, columns: np.ndarray) -> np.ndarray:
    return (X[:, columns].toarray() if sp.issparse(X) else X.take(columns, axis=1)).astype(np.float64, copy=False)
