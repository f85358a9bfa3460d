"""One fit as a strategy receives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dataset.dataset import Dataset
from .monitor import ABSENT, Monitor
from .settings import Settings

Previous = tuple[Any, np.ndarray] | None  # coefficients (columns, p), dense or CSR, and intercepts


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    settings: Settings
    dtype: np.dtype  # of the coefficients
    monitor: Monitor
    previous: Previous  # where to start


def starting_from(coef: Any, intercept: np.ndarray) -> Previous:
    """A class that was left out of that fit may take part in the next."""
    return coef, np.where(abs(intercept) < -ABSENT / 2, intercept, 0)
