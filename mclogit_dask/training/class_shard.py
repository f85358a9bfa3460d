"""What a fit gives back: some classes or all, with their coefficients and with how their problems ended."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..execution.checkpoints import Arrays
from ..execution.memory import Measured
from ..kernels.rows import SparseRows

type Coef = np.ndarray | sp.csr_array | sp.csc_array  # (classes, features), for the user's X.

ABSENT = -1e6  # The intercept of a class that is left out of the solve: far below any score, yet finite.


class Coefficients(NamedTuple):
    """Where a warm start begins."""

    coef: Coef
    intercept: np.ndarray

    @staticmethod
    def from_model(coef: Coef, intercept: np.ndarray) -> Coefficients:
        """A class that was left out of the model's fit may take part in the next."""
        by_class = coef if isinstance(coef, np.ndarray) else coef.tocsr()
        return Coefficients(by_class, np.where(abs(intercept) < -ABSENT / 2, intercept, 0))

    def take(self, classes: np.ndarray) -> Coefficients:
        return Coefficients(self.coef[classes], self.intercept[classes])


@dataclass(kw_only=True)
class ClassShard(Measured):
    """In a tree, the classes are edges and the problems are decisions."""

    classes: np.ndarray  # Their rows in the model's `coef_`.
    coef: Coef
    intercept: np.ndarray
    problems: np.ndarray  # The next four have a value for each of these.
    objectives: np.ndarray
    gaps: np.ndarray
    iterations: np.ndarray
    statuses: np.ndarray
    passes: float  # Over the rows, as the mean over the classes.

    @staticmethod
    def join(shards: Sequence[ClassShard]) -> ClassShard:
        if len(shards) == 1:
            return shards[0]
        names = [field.name for field in fields(ClassShard) if field.name not in ("coef", "passes")]
        arrays = {name: np.concatenate([getattr(shard, name) for shard in shards]) for name in names}
        coefs = [shard.coef for shard in shards]
        coef = np.vstack(coefs) if isinstance(coefs[0], np.ndarray) else sp.vstack(coefs, format="csr")
        return ClassShard(coef=coef, passes=mean_passes(shards), **arrays)

    def take(self, classes: np.ndarray, problems: np.ndarray) -> ClassShard:
        """Those at these places in the shard."""
        return ClassShard(
            classes=self.classes[classes],
            coef=self.coef[classes],
            intercept=self.intercept[classes],
            problems=self.problems[problems],
            objectives=self.objectives[problems],
            gaps=self.gaps[problems],
            iterations=self.iterations[problems],
            statuses=self.statuses[problems],
            passes=self.passes,
        )

    def to_arrays(self) -> Arrays:
        """As a checkpoint keeps it."""
        arrays = dict(vars(self))
        if not isinstance(self.coef, np.ndarray):
            arrays.update(coef=self.coef.data, indices=self.coef.indices, indptr=self.coef.indptr)
        return arrays

    @staticmethod
    def from_arrays(arrays: Arrays, n_features: int) -> ClassShard:
        """A shard that an earlier run solved, so that it has cost this one no pass."""
        arrays = arrays | {"passes": 0.0}
        if "indptr" in arrays:
            parts = arrays["coef"], arrays.pop("indices"), arrays.pop("indptr")
            arrays["coef"] = sp.csr_array(parts, shape=(len(arrays["classes"]), n_features))
        return ClassShard(**arrays)


def mean_passes(shards: Sequence[ClassShard]) -> float:
    n_classes = sum(len(shard.classes) for shard in shards)
    return sum(shard.passes * len(shard.classes) for shard in shards) / max(n_classes, 1)


def pruned(coef: np.ndarray, prune: float) -> sp.csr_array:
    """Without the coefficients that are smaller than `prune`, or zero."""
    classes, features = np.nonzero(abs(coef) >= prune if prune else coef)
    indptr = classes.searchsorted(np.arange(len(coef) + 1))
    return SparseRows(indptr, features.astype(np.int32), coef[classes, features], coef.shape[1]).to_scipy()
