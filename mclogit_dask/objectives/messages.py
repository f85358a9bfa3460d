"""What a pass over the rows is asked for, and what it sends back."""

from dataclasses import dataclass, field

import numpy as np

from ..execution.memory import Measured
from ..kernels.rows import Rows
from ..kernels.sampling import Drawn
from .losses import Loss


@dataclass(frozen=True)
class Sampling:
    thresholds: np.ndarray  # per class
    phases: np.ndarray  # per class; see `kernels.sampling`
    rarities: np.ndarray  # see `kernels.sampling.SoftmaxPlan`
    expected: float  # pairs, at most
    with_rows: bool  # whether the sample must carry its rows of X
    per_row: float = 1.0  # pairs, for a softmax's row of the mean misfit
    mean_misfit: float = 1.0


@dataclass(frozen=True)
class PassRequest(Measured):
    coef: np.ndarray  # (features, classes); the pass runs in its dtype
    loss: Loss
    column_of: np.ndarray  # each label's column of `coef`, or -1
    rivals: np.ndarray  # (classes, 2): the range of columns in each one's softmax
    sampling: Sampling | None  # None asks for the whole Hessian
    curvature_floor: float = 0.0
    intercepts_only: bool = False  # whether all other coefficients are zero
    hessian_stride: int = 1  # the whole Hessian is of every so many rows


@dataclass
class Sample:
    """One block's pairs. Their rows are numbered within `X` if it is given, else within the whole data."""

    first_row: int
    pairs: Drawn
    X: Rows | None = None
    row_weights: np.ndarray | None = None


@dataclass
class PassSums(Measured):
    """Sums, never means, so that chunking changes nothing but rounding."""

    losses: np.ndarray
    gradient: np.ndarray
    masses: np.ndarray  # each class's curvature, as the sampling weighs it
    hessian: np.ndarray  # empty unless it was asked for
    samples: list[Sample] = field(default_factory=list)

    def __iadd__(self, other: "PassSums") -> "PassSums":
        self.losses += other.losses
        self.gradient += other.gradient
        self.masses += other.masses
        self.hessian += other.hessian
        self.samples += other.samples
        return self
