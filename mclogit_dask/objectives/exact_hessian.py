"""The exact Hessian of one problem, as a matrix in float64. Class k has its rows k * features:(k + 1) * features."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dpotrf, dpotrs

from ..kernels.coordinate import descend_matrix
from ..kernels.hessian import unpack_hessian
from ..kernels.segments import EntryIndex
from ..kernels.threads import Threads
from ..solvers.interfaces import Penalty
from ..solvers.problems import Problems

# Rounding can leave a flat direction just negative, such as a softmax's shift of all classes. So the diagonal is
# raised by this many units in its last place, and by more and more while the factorisation fails.
FIRST_MARGIN = 32
MARGIN_GROWTH = 1000


def lower_triangle(summed: np.ndarray, n_features: int, n_classes: int) -> np.ndarray:
    """The Hessian's lower triangle, from the packed form in which a pass sums a softmax's."""
    if n_classes == 1:
        return summed
    lower = np.zeros((n_features * n_classes, n_features * n_classes))
    unpack_hessian(summed, n_classes, n_features, lower)
    return lower


class Cholesky:
    """Solves with lower + diag(shifts), over the rows in the mask `kept`, for vectors as precise as `dtype`."""

    def __init__(self, lower: np.ndarray, shifts: np.ndarray, kept: np.ndarray, dtype: np.dtype) -> None:
        if not kept.all():
            lower = lower[np.ix_(kept, kept)]
        H = np.empty_like(lower)
        margin = FIRST_MARGIN * float(np.finfo(dtype).eps)
        while len(H):
            H[:] = lower
            H.flat[:: len(H) + 1] = lower.diagonal() * (1 + margin) + shifts[kept]
            failed = dpotrf(H.T, lower=False, clean=False, overwrite_a=True)[1]
            if not failed:
                break
            if margin > len(H):  # the diagonal dominates by now
                raise FloatingPointError("The Hessian is not finite. Scale down the largest columns or weights.")
            margin *= MARGIN_GROWTH
        self.upper = H.T

    def solve(self, vector: np.ndarray) -> np.ndarray:
        return dpotrs(self.upper, vector, lower=False)[0] if len(vector) else vector


@dataclass
class ExactHessian:
    lower: np.ndarray
    problems: Problems

    def system(self, penalty: Penalty, damping: np.ndarray, working_set: EntryIndex | None = None) -> ExactSystem:
        return ExactSystem(self, penalty, damping)

    def masses(self) -> np.ndarray:
        """Each class's curvature, as that of its last feature, which is mostly the intercept."""
        return self.lower.diagonal().reshape(self.problems.n_classes, -1)[:, -1]

    def subset(self, kept: np.ndarray) -> ExactHessian:
        return self

    def replaced(self, replaced: np.ndarray, new: ExactHessian) -> ExactHessian:
        return new


class ExactSystem:
    dtype = np.dtype(np.float64)

    def __init__(self, hessian: ExactHessian, penalty: Penalty, damping: np.ndarray) -> None:
        self.lower = hessian.lower
        self.problems = hessian.problems
        self.threads = Threads()
        self.gradient_dtype = penalty.ridge.dtype
        n_features = len(penalty.ridge)
        self.offsets = np.arange(len(damping) + 1) * n_features
        self.features = np.tile(np.arange(n_features), len(damping))
        self.shifts = (penalty.ridge + damping[:, None] * penalty.mean_squares).ravel()

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.T.astype(float, order="C").ravel()

    def scatter(self, step: np.ndarray, descent: np.ndarray) -> None:
        descent[:] = step.reshape(descent.shape[::-1]).T

    def multiply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        out[:] = dsymv(1.0, self.lower.T, vector, lower=False) + self.shifts * vector

    def preconditioner(self, free: np.ndarray | None = None) -> _Inverse:
        free = np.ones(len(self.shifts), bool) if free is None else free
        return _Inverse(Cholesky(self.lower, self.shifts, free, self.gradient_dtype), free)

    def descend_coordinates(
        self, start: np.ndarray, pull: np.ndarray, lasso: np.ndarray, precision: float
    ) -> np.ndarray:
        H = np.tril(self.lower) + np.tril(self.lower, -1).T + np.diag(self.shifts)
        values = start.copy()
        descend_matrix(H, lasso, pull.copy(), values)
        return values


@dataclass
class _Inverse:
    cholesky: Cholesky
    free: np.ndarray
    is_exact: bool = True

    def apply(self, vector: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        out.fill(0)
        out[self.free] = self.cholesky.solve(vector[self.free])

    def improve_if_due(self, wanted: np.ndarray) -> bool:
        return False
