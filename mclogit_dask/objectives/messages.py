"""What a pass over the rows is asked for, and what it sends back."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..execution.memory import Measured
from ..execution.peers import Peers
from ..kernels.rows import Rows
from ..kernels.sampling import Drawn
from .losses import Loss


@dataclass(frozen=True)
class Sampling:
    thresholds: np.ndarray  # per class
    phases: np.ndarray  # per class; see `kernels.sampling`
    rarities: np.ndarray  # see `kernels.sampling.SoftmaxPlan`
    expected: float  # pairs, at most
    n_rows: int  # that they are drawn from
    n_labels: int  # of these classes, in those rows
    with_rows: bool  # whether the sample must carry its rows of X
    per_row: float = 1.0  # pairs, for a softmax's row of the mean misfit
    mass: float = 1.0  # the curvature that it is planned for, of all classes

    @property
    def mean_misfit(self) -> float:
        return self.mass / self.n_labels

    @staticmethod
    def nothing(n_classes: int, dtype: np.dtype) -> Sampling:
        never = np.full(n_classes, np.inf, dtype)
        return Sampling(never, np.zeros_like(never), never, expected=1, n_rows=1, n_labels=1, with_rows=False)

    def thinned(self, factor: float) -> Sampling:
        """As it would have been planned for so many times the curvature."""
        return replace(self, thresholds=self.thresholds * factor, mass=self.mass * factor)


@dataclass(frozen=True)
class PassShard:
    """Where the classes of a pass lie in a softmax, whose other classes are passed over the same rows by `peers`."""

    peers: Peers
    first: int  # class
    n_classes: int  # of the whole softmax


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
    shard: PassShard | None = None  # If given, `column_of` and `sampling` cover the whole softmax.


@dataclass
class Sample:
    """One block's pairs. Their rows are numbered within `X` if it is given, else within the whole data."""

    first_row: int
    pairs: Drawn
    X: Rows | None = None
    row_weights: np.ndarray | None = None

    def with_own_rows(self, X: Rows, row_weights: np.ndarray) -> Self:
        """With a copy of the rows that its pairs name, in order, among these."""
        starts_row = np.diff(self.pairs.rows, prepend=-1) > 0
        used = self.pairs.rows[starts_row]
        renumbered = self.pairs._replace(rows=starts_row.cumsum(dtype=np.int32) - 1)
        return replace(self, pairs=renumbered, X=X[used], row_weights=row_weights[used])


@dataclass(kw_only=True)
class ShardSample(Sample):
    """A class shard's part of a block's sample. All shards keep the same rows, and give each the same *slot*."""

    n_slots: int
    slots: np.ndarray  # per pair
    is_true: np.ndarray  # per pair: whether it has its row's true class

    def of_classes(self, classes: slice) -> ShardSample:
        """Of a sample that has its own rows. The classes are numbered from zero again."""
        assert self.X is not None and self.row_weights is not None
        kept = np.flatnonzero((self.pairs.classes >= classes.start) & (self.pairs.classes < classes.stop))
        pairs = Drawn(*(array.take(kept) for array in self.pairs))
        pairs = pairs._replace(classes=pairs.classes - np.int32(classes.start))
        some = replace(self, pairs=pairs, slots=self.slots.take(kept), is_true=self.is_true.take(kept))
        return some.with_own_rows(self.X, self.row_weights)


@dataclass
class PassSums(Measured):
    """Sums, never means, so that chunking changes nothing but rounding."""

    losses: np.ndarray
    gradient: np.ndarray
    masses: np.ndarray  # each class's curvature, as the sampling weighs it
    hessian: np.ndarray  # empty unless it was asked for
    samples: list[Sample] = field(default_factory=list)

    def __iadd__(self, other: PassSums) -> PassSums:
        self.losses += other.losses
        self.gradient += other.gradient
        self.masses += other.masses
        self.hessian += other.hessian
        self.samples += other.samples
        return self
