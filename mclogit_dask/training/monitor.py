"""What a strategy is lent while it runs, and what it hands back."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..execution.checkpoints import Checkpoint
from ..execution.progress import Show

# The intercept of a class that is left out of the solve: far below any score, yet finite.
ABSENT = -1e6


@dataclass(frozen=True)
class Moment:
    """One entry of a fit's history: an iteration of a softmax, or else a finished task."""

    seconds: float
    objective: float  # of the classes or nodes finished so far, if the fit has many
    gap: float  # the relative duality gap, or between two of those an estimate


@dataclass
class Monitor:
    show: Show = lambda share, words: None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    history: list[Moment] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def record(self, objective: float, gap: float, share: float, words: str) -> None:
        self.history.append(Moment(time.perf_counter() - self.began, float(objective), float(gap)))
        self.show(share, words)


@dataclass
class Outcome:
    """A linear model in the user's coordinates; `objectives`, `gaps`, `iterations` and `statuses` are per problem."""

    coef: Any  # (columns, p): an array that is the transpose of a C-contiguous one, or a SciPy matrix
    intercept: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    iterations: np.ndarray
    statuses: np.ndarray
    passes: int
    route: str
