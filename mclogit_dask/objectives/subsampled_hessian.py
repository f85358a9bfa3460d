"""A sample of the Hessian, as the solver sees it."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.rows import DenseRows
from ..kernels.segments import EntryIndex
from ..solvers.interfaces import Penalty
from ..solvers.problems import Problems
from .dense_system import DenseSystem
from .pair_system import PairSystem
from .pairs import PairSample
from .preconditioners import Factors
from .sparse_system import SparseSystem


@dataclass
class SubsampledHessian:
    pairs: PairSample
    masses: np.ndarray  # each class's curvature, which sets the next sample's thresholds
    factors: Factors  # of earlier Hessians, to precondition this one

    @property
    def problems(self) -> Problems:
        return self.pairs.problems

    def system(self, penalty: Penalty, damping: np.ndarray, working_set: EntryIndex | None = None) -> PairSystem:
        kind = DenseSystem if isinstance(self.pairs.X, DenseRows) else SparseSystem
        return kind(self.pairs, penalty, damping, self.factors, working_set)

    def subset(self, kept: np.ndarray) -> SubsampledHessian:
        classes = self.problems.spread(kept)
        return SubsampledHessian(self.pairs.subset(kept), self.masses[classes], self.factors.subset(classes))

    def replaced(self, replaced: np.ndarray, new: SubsampledHessian) -> SubsampledHessian:
        masses = self.masses.copy()
        masses[self.problems.spread(replaced)] = new.masses
        return replace(self, pairs=self.pairs.replaced(replaced, new.pairs), masses=masses)
