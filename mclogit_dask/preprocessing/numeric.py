"""Encode numbers, dates and lists of numbers as dense features."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .notation import Notation
from .values import as_days, as_numbers, as_vectors, refuse_lengths

CYCLE_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}
DATE_FEATURES = ["time", *(f"{cycle} {wave}" for cycle in CYCLE_DAYS for wave in ("sin", "cos"))]


def coordinates(kind: str, values: pa.Array, notation: Notation) -> np.ndarray:
    """The column's raw features (n, width), NaN where missing."""
    if kind == "date":
        days = as_days(values, notation)
        angles = [(2 * np.pi * (days % length) / length).astype(np.float32) for length in CYCLE_DAYS.values()]
        return np.array([days, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]).T
    numbers = as_vectors(values) if kind == "list" else as_numbers(values, notation)[:, None]
    if np.isinf(numbers).any():
        raise ValueError("it has an infinite value. Replace that by a number, or leave it empty.")
    return numbers


@dataclass(frozen=True)
class NumericStatistics:
    """Per coordinate, over the values present: their count, mean, summed squared deviation and range."""

    n_rows: int
    count: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, kind: str, notation: Notation, values: pa.Array) -> "NumericStatistics":
        numbers = coordinates(kind, values, notation)
        present = ~np.isnan(numbers)
        count = present.sum(axis=0)
        mean = np.where(present, numbers, 0).sum(axis=0, dtype=np.float64) / np.maximum(count, 1)
        deviation = (np.where(present, numbers - mean, 0) ** 2).sum(axis=0)
        low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
        return cls(len(numbers), count, mean, deviation, low, high)

    def __add__(self, other: "NumericStatistics") -> "NumericStatistics":
        n_rows = self.n_rows + other.n_rows
        if len(self.mean) != len(other.mean):
            narrow, wide = sorted([self, other], key=lambda moments: len(moments.mean))
            if len(narrow.mean):
                refuse_lengths(len(narrow.mean), len(wide.mean))
            return NumericStatistics(n_rows, wide.count, wide.mean, wide.deviation, wide.low, wide.high)
        # Merging means and deviations, unlike raw sums of squares, stays exact far from zero.
        count = self.count + other.count
        shift, share = other.mean - self.mean, other.count / np.maximum(count, 1)
        deviation = self.deviation + other.deviation + shift**2 * self.count * share
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return NumericStatistics(n_rows, count, self.mean + shift * share, deviation, low, high)


@dataclass(frozen=True)
class NumericPart:
    """The features `(coordinates[:, kept] - offset) / scale`, then a missing-value flag if `flagged`."""

    column: Hashable
    kind: str
    kept: np.ndarray
    mean: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    flagged: bool

    @classmethod
    def learn(cls, column: Hashable, kind: str, moments: NumericStatistics) -> "NumericPart":
        offset, scale = np.zeros(len(moments.mean)), np.ones(len(moments.mean))
        kept = (moments.low < moments.high) | (kind == "list")
        # A list keeps its geometry, and a date's waves are bounded already.
        if kind != "list" and kept[0]:
            offset[0], scale[0] = moments.mean[0], np.sqrt(moments.deviation[0] / moments.count[0])
        flagged = bool(moments.count.any() and (moments.count < moments.n_rows).any())
        return cls(column, kind, kept, moments.mean[kept], offset[kept], scale[kept], flagged)

    @property
    def width(self) -> int:
        return len(self.mean) + self.flagged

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
        return [names[i] for i in np.flatnonzero(self.kept)] + [f"{self.column} is missing"] * self.flagged

    def encode(self, values: pa.Array, notation: Notation) -> np.ndarray:
        numbers = coordinates(self.kind, values, notation)
        if numbers.shape[1] == 0:
            numbers = np.full((len(values), len(self.kept)), np.nan)
        elif numbers.shape[1] != len(self.kept):
            refuse_lengths(len(self.kept), numbers.shape[1])
        missing = np.isnan(numbers)
        if not self.kept.all():
            numbers = numbers[:, self.kept]
        if missing.any():
            numbers = np.where(missing[:, self.kept], self.mean, numbers)
        features = np.empty((len(values), self.width), np.float32)
        features[:, : len(self.mean)] = numbers if self.kind == "list" else (numbers - self.offset) / self.scale
        if self.flagged:
            features[:, -1] = missing.any(axis=1)
        return features
