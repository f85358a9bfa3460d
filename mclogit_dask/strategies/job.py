"""One fit as a strategy receives it, and the way to its minimum through milder versions of its data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..engine.dataset import Dataset
from .outcome import ABSENT, Monitor, Outcome
from .settings import Settings

Previous = tuple[Any, np.ndarray] | None  # coefficients (columns, p), dense or CSR, and intercepts
Result = TypeVar("Result", bound=Outcome)


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    settings: Settings
    dtype: np.dtype  # of the coefficients
    monitor: Monitor
    previous: Previous  # where to start
    milder: Iterable[Dataset] = ()  # the same rows with their extreme values clipped, less and less

    def run(self, strategy: Callable[["Job"], Result]) -> Result:
        """Fit each milder data set from the solution of the one before, and then the real one."""
        previous, passes = self.previous, 0
        rough, quiet = replace(self.settings, precise=False), Monitor(self.monitor.show)
        for dataset in self.milder:
            stage = strategy(Job(dataset, rough, self.dtype, quiet, previous))
            previous, passes = starting_from(stage.coef, stage.intercept), passes + stage.passes
        outcome = strategy(replace(self, previous=previous))
        outcome.passes += passes
        return outcome


def starting_from(coef: Any, intercept: np.ndarray) -> Previous:
    """A class that was left out of that fit may take part in the next."""
    return coef, np.where(abs(intercept) < -ABSENT / 2, intercept, 0)
