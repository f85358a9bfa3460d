"""Encode numbers, dates and lists of numbers as dense features."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from .notation import Notation
from .values import as_days, as_numbers, as_vectors, refuse_lengths

CYCLE_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}
DATE_FEATURES = ["time", *(f"{cycle} {wave}" for cycle in CYCLE_DAYS for wave in ("sin", "cos"))]


def coordinates(kind: str, values: pa.Array, notation: Notation) -> np.ndarray:
    """The column's raw features (n_rows, n_coordinates), NaN where missing.

    A number has one coordinate, a list one for each item, and a date those of `DATE_FEATURES`.
    """
    if kind == "date":
        return _date_coordinates(as_days(values, notation))
    numbers = as_vectors(values) if kind == "list" else as_numbers(values, notation)[:, None]
    if np.isinf(numbers).any():
        raise ValueError("it has an infinite value. Replace that by a number, or leave it empty.")
    return numbers


def _date_coordinates(days: np.ndarray) -> np.ndarray:
    """The `DATE_FEATURES` (n_rows, 7) of days since 1970 (n_rows,)."""
    features = [days]
    for cycle_days in CYCLE_DAYS.values():
        angle = (2 * np.pi * (days % cycle_days) / cycle_days).astype(np.float32)
        features += [np.sin(angle), np.cos(angle)]
    return np.array(features).T


@dataclass(frozen=True)
class NumericStatistics:
    """Statistics of each coordinate, over the values that are present. Each array is (n_coordinates,).

    Attributes
    ----------
    n_rows : the number of rows, with a value or without.
    count, mean : the number of values, and their mean.
    squared_deviations : the sum of their squared distances from the mean.
    low, high : the least and the greatest.
    """

    n_rows: int
    count: np.ndarray
    mean: np.ndarray
    squared_deviations: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, kind: str, notation: Notation, values: pa.Array) -> NumericStatistics:
        numbers = coordinates(kind, values, notation)
        present = ~np.isnan(numbers)
        count = present.sum(axis=0)
        mean = np.where(present, numbers, 0).sum(axis=0, dtype=np.float64) / np.maximum(count, 1)
        return cls(
            n_rows=len(numbers),
            count=count,
            mean=mean,
            squared_deviations=(np.where(present, numbers - mean, 0) ** 2).sum(axis=0),
            low=np.fmin.reduce(numbers, initial=np.inf),
            high=np.fmax.reduce(numbers, initial=-np.inf),
        )

    @property
    def n_coordinates(self) -> int:
        return len(self.mean)

    def __add__(self, other: NumericStatistics) -> NumericStatistics:
        n_rows = self.n_rows + other.n_rows
        # A chunk in which every list is missing has no coordinates.
        if other.n_coordinates == 0:
            return replace(self, n_rows=n_rows)
        if self.n_coordinates == 0:
            return replace(other, n_rows=n_rows)
        if self.n_coordinates != other.n_coordinates:
            refuse_lengths(*sorted([self.n_coordinates, other.n_coordinates]))
        # Merging means and deviations, unlike raw sums of squares, stays exact far from zero.
        count = self.count + other.count
        shift = other.mean - self.mean
        other_share = other.count / np.maximum(count, 1)
        between_chunks = shift**2 * self.count * other_share
        return NumericStatistics(
            n_rows=n_rows,
            count=count,
            mean=self.mean + shift * other_share,
            squared_deviations=self.squared_deviations + other.squared_deviations + between_chunks,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
        )


@dataclass(frozen=True)
class NumericPart:
    """The features `(coordinates[:, kept] - offset) / scale`, then a missing-value flag if `flagged`.

    Attributes
    ----------
    column : the column's name.
    kind : "numeric", "date" or "list".
    kept : boolean (n_coordinates,), false for a coordinate that is left out because it was constant.
    mean : (n_kept,), which stands in for a missing value.
    offset, scale : (n_kept,).
    flagged : whether some training rows had a value and some did not.
    """

    column: Hashable
    kind: str
    kept: np.ndarray
    mean: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    flagged: bool

    @classmethod
    def learn(cls, column: Hashable, kind: str, statistics: NumericStatistics) -> NumericPart:
        offset = np.zeros(statistics.n_coordinates)
        scale = np.ones(statistics.n_coordinates)
        if kind == "list":
            # A list keeps its geometry: no coordinate is dropped or rescaled.
            kept = np.ones(statistics.n_coordinates, bool)
        else:
            kept = statistics.low < statistics.high
            # The first coordinate is the number, or the date's trend. A date's waves are bounded already.
            if kept[0]:
                offset[0] = statistics.mean[0]
                scale[0] = np.sqrt(statistics.squared_deviations[0] / statistics.count[0])
        some_present = statistics.count.any()
        some_missing = (statistics.count < statistics.n_rows).any()
        flagged = bool(some_present and some_missing)
        return cls(column, kind, kept, statistics.mean[kept], offset[kept], scale[kept], flagged)

    def in_own_units(self) -> NumericPart:
        return replace(self, offset=np.zeros_like(self.offset), scale=np.ones_like(self.scale))

    @property
    def width(self) -> int:
        """The number of features."""
        n_kept = len(self.mean)
        return n_kept + 1 if self.flagged else n_kept

    @property
    def filled(self) -> float:
        """How many of a row's features are not zero, roughly."""
        return self.width

    def feature_names(self) -> list[str]:
        if self.kind == "list":
            names = [f"{self.column}[{i}]" for i in range(len(self.kept))]
        elif self.kind == "date":
            names = [f"{self.column} ({feature})" for feature in DATE_FEATURES]
        else:
            names = [str(self.column)]
        kept_names = [names[i] for i in np.flatnonzero(self.kept)]
        if self.flagged:
            kept_names.append(f"{self.column} is missing")
        return kept_names

    def encode(self, values: pa.Array, notation: Notation) -> np.ndarray:
        """The features, float32 (n_rows, width)."""
        numbers = coordinates(self.kind, values, notation)
        if numbers.shape[1] == 0:  # every list is missing
            numbers = np.full((len(values), len(self.kept)), np.nan)
        elif numbers.shape[1] != len(self.kept):
            refuse_lengths(len(self.kept), numbers.shape[1])
        missing = np.isnan(numbers)
        if not self.kept.all():
            numbers = numbers[:, self.kept]
        if missing.any():
            numbers = np.where(missing[:, self.kept], self.mean, numbers)
        if self.kind != "list":
            numbers = (numbers - self.offset) / self.scale
        features = np.empty((len(values), self.width), np.float32)
        features[:, : len(self.mean)] = numbers
        if self.flagged:
            features[:, -1] = missing.any(axis=1)
        return features
