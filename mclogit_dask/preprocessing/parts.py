"""Learn the parts of an encoder. A part turns one column into a range of features.

A column has one part, except that text has one for words and one for character runs if both are wanted.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import pyarrow as pa

from .frames import ColumnFunction, Frame, sum_statistics
from .notation import Notation
from .numeric import NumericPart, NumericStatistics
from .terms import TermPart, TermStatistics
from .tokens import Tokeniser
from .vectors import VectorPart, VectorStatistics

# This many terms are counted for each feature wanted. Word frequencies fall as 1 / rank, so the most frequent
# twentieth of the terms held lie above the count under which `TermStatistics` may forget a term.
CAPACITY_FACTOR = 20
MIN_CAPACITY = 1_000_000

type EncoderPart = NumericPart | TermPart | VectorPart
type PartStatistics = NumericStatistics | TermStatistics | VectorStatistics


@dataclass(frozen=True)
class TermSettings:
    """How text is cut into terms, and which terms and categories become features. See `TableEncoder`."""

    text_tokenisers: list[Tokeniser]
    min_df: int
    max_features: int

    @property
    def capacity(self) -> int:
        """The most terms that are counted at once for one part."""
        return max(CAPACITY_FACTOR * self.max_features, MIN_CAPACITY)


class _Learner(Protocol):
    """Learns one part: it takes `statistics` of each chunk of its column, and `learn`s from their sum."""

    @property
    def column(self) -> Hashable: ...

    def statistics(self, values: pa.Array) -> PartStatistics: ...

    def learn(self, statistics: Any) -> EncoderPart:
        """`statistics` has the type that this learner's own method returns."""


def learn_parts(
    frame: Frame, kinds: Mapping[Hashable, str], notations: Mapping[Hashable, Notation], settings: TermSettings
) -> list[EncoderPart]:
    """The columns' parts, in the order of `kinds`.

    This takes one pass over the rows, and a second if some part has more terms than can be counted at once.
    """
    learners: list[_Learner] = []
    for column, kind in kinds.items():
        learners += _learners_of(column, kind, notations[column], settings)
    statistics = _take_statistics(frame, learners)

    overflowed = []
    for index, (learner, counted) in enumerate(zip(learners, statistics, strict=True)):
        if isinstance(learner, _TermLearner) and isinstance(counted, TermStatistics) and not counted.exact:
            learners[index] = replace(learner, candidates=counted.terms)
            overflowed.append(index)
    recounts = _take_statistics(frame, [learners[index] for index in overflowed])
    for index, recount in zip(overflowed, recounts, strict=True):
        statistics[index] = recount

    return [learner.learn(counted) for learner, counted in zip(learners, statistics, strict=True)]


def _learners_of(column: Hashable, kind: str, notation: Notation, settings: TermSettings) -> list[_Learner]:
    match kind:
        case "ignored":
            return []
        case "text":
            return [_TermLearner(column, tokeniser, settings) for tokeniser in settings.text_tokenisers]
        case "categorical":
            return [_TermLearner(column, Tokeniser("category"), settings)]
        case "vector":
            return [_VectorLearner(column)]
        case _:  # "numeric", "date" or "list"
            return [_NumericLearner(column, kind, notation)]


def _take_statistics(frame: Frame, learners: Sequence[_Learner]) -> list[PartStatistics]:
    return sum_statistics(frame, [ColumnFunction(learner.column, learner.statistics) for learner in learners])


@dataclass(frozen=True)
class _NumericLearner:
    column: Hashable
    kind: str
    notation: Notation

    def statistics(self, values: pa.Array) -> NumericStatistics:
        return NumericStatistics.of(self.kind, self.notation, values)

    def learn(self, statistics: NumericStatistics) -> NumericPart:
        return NumericPart.learn(self.column, self.kind, statistics)


@dataclass(frozen=True)
class _VectorLearner:
    column: Hashable

    def statistics(self, values: pa.Array) -> VectorStatistics:
        return VectorStatistics.of(values)

    def learn(self, statistics: VectorStatistics) -> VectorPart:
        return VectorPart.learn(self.column, statistics)


@dataclass(frozen=True)
class _TermLearner:
    """`candidates` is None in the first pass. In a recount it holds the only terms to count."""

    column: Hashable
    tokeniser: Tokeniser
    settings: TermSettings
    candidates: pa.Array | None = None

    def statistics(self, values: pa.Array) -> TermStatistics:
        return TermStatistics.of(self.tokeniser, self.settings.capacity, values, only=self.candidates)

    def learn(self, statistics: TermStatistics) -> TermPart:
        min_df = self.settings.min_df
        if self.candidates is not None:
            # Which of the rarer terms became candidates depends on how the rows were split.
            min_df = max(min_df, statistics.floor + 1)
        return TermPart.learn(self.column, self.tokeniser, statistics, min_df, self.settings.max_features)
