"""What a pass over the rows is asked for, and what it sends back."""

from dataclasses import dataclass, field

import numpy as np

from ..engine.memory import Measured
from ..kernels.rows import Rows


@dataclass(frozen=True)
class Loss:
    """Softmax within each range of `rivals`, or else a binary loss of `kind` in every column."""

    column_of: np.ndarray  # each class's column, or -1
    rivals: np.ndarray | None  # (width, 2)
    kind: int
    smoothing: float
    caution: float

    @property
    def binary(self) -> tuple[int, float, float]:
        return self.kind, self.smoothing, self.caution


@dataclass(frozen=True)
class Sampling:
    thresholds: np.ndarray  # per column
    phases: np.ndarray
    expected: float  # pairs, at most
    with_rows: bool  # whether the sample must carry its rows of X
    per_row: float = 1.0  # pairs, for a softmax's row of the mean misfit
    mean_misfit: float = 1.0


@dataclass(frozen=True)
class Request(Measured):
    weights: np.ndarray
    loss: Loss
    sampling: Sampling | None  # None asks for the whole Hessian
    intercepts_only: bool = False  # whether all other weights are zero
    hessian_stride: int = 1  # the Hessian is of every so many rows; 0 for none


@dataclass
class Sample:
    """Pairs in row order. Rows are numbered within `X` if it is given, else within the whole data."""

    first_row: int
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    X: Rows | None


@dataclass
class Sums(Measured):
    """Sums, never means, so that chunking changes nothing but rounding."""

    losses: np.ndarray
    gradient: np.ndarray
    masses: np.ndarray
    hessian: np.ndarray  # empty unless it was asked for
    samples: list[Sample] = field(default_factory=list)

    def __iadd__(self, other: "Sums") -> "Sums":
        self.losses += other.losses
        self.gradient += other.gradient
        self.masses += other.masses
        self.hessian += other.hessian
        self.samples += other.samples
        return self
