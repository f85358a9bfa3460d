"""The exact Hessian of one problem, solved by Cholesky.

Damping makes a softmax's flat direction, the same shift of every class, definite; the solver then removes it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ...kernels.coordinate import SHIFT
from ...kernels.hessian import unpack_hessian
from ...kernels.rows import DenseRows
from ...kernels.threads import Threads
from ...solvers.contract import ActiveSet, Goal, Penalty, Problems, Sweep
from .dense import BlockStore
from .pairs import Pairs
from .sampled import SampledCurvature


@dataclass
class ExactCurvature:
    lower: np.ndarray  # the Hessian's lower triangle; column c of the weights has rows c * d:(c + 1) * d

    def step(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray, goal: Goal) -> None:
        factor = _factorise(self.lower, (penalty.ridge + damping[:, None] * penalty.metric).ravel())
        descent[:] = dpotrs(factor, descent.T.ravel(), lower=False)[0].reshape(descent.shape[::-1]).T

    def sweeper(self, active: ActiveSet) -> Sweep:
        """The rows of the active set's Cholesky factor are a sample that has exactly its curvature."""
        entries, width, n = active.entries, len(active.offsets) - 1, len(active.features)
        at = active.features + (np.arange(width) * (len(self.lower) // width)).repeat(np.diff(active.offsets))
        entries[:, SHIFT] /= 2
        U = np.triu(_factorise(self.lower[np.ix_(at, at)], entries[:, SHIFT])).astype(entries.dtype, order="C")
        rows = np.arange(n, dtype=np.int32)
        pairs = Pairs(DenseRows(U), rows, 0 * rows, np.ones(n, U.dtype), Problems(np.ones(1, int)), Threads())
        sweep = SampledCurvature(pairs, BlockStore(0)).sweeper(replace(active, features=rows, offsets=np.array([0, n])))
        return lambda precision, negligible: sweep(precision, negligible.sum(keepdims=True)).repeat(width) / width

    def keep(self, columns: np.ndarray, problems: Problems) -> "ExactCurvature":
        return self

    def blend(self, share: np.ndarray, earlier: "ExactCurvature", earlier_share: np.ndarray) -> "ExactCurvature":
        if earlier.lower is self.lower:
            return self
        earlier.lower *= earlier_share[0] / share[0]  # in place, since these can be gigabytes
        earlier.lower += self.lower
        earlier.lower *= share[0]
        return earlier


def lower_triangle(summed: np.ndarray, d: int, width: int) -> np.ndarray:
    """From the Hessian as a pass sums it."""
    if width == 1:
        return summed
    unpack_hessian(summed, width, d, lower := np.zeros((d * width, d * width)))
    return lower


def _factorise(lower: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The upper triangle of U, with U'U = lower + diag(shifts)."""
    H = np.empty_like(lower)
    for margin in (1e-14, 1e-10, 1e-6, 1e-2):  # rounding can leave a flat direction just negative
        H[:] = lower
        H.flat[:: len(H) + 1] = lower.diagonal() * (1 + margin) + shifts
        if not len(H) or not dpotrf(H.T, lower=False, clean=False, overwrite_a=True)[1]:
            break
    return H.T
