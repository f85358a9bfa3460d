"""What calibration learns from."""

from typing import NamedTuple

from ..dataset.chunk import Chunk
from ..estimators.row_scorer import RowScorer
from ..execution.executor import Collection
from ..training.class_shard import Coef


class Trial(NamedTuple):
    """A model, and rows that it was not fitted on."""

    scorer: RowScorer
    coef: Coef
    chunks: Collection[Chunk]


def count_rows(chunks: list[Chunk], _: None) -> int:
    return sum(map(len, chunks))
