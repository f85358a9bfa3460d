"""What the user asks of a fit.

Every strategy minimises, over coefficients W and intercepts b,

    sum_i sample_weight_i * loss(y_i, W x_i + b) + (1 / C) * ((1 - l1_ratio) / 2 * |W|_2^2 + l1_ratio * |W|_1)

which has scikit-learn's minimiser for the same C and l1_ratio.
"""

from dataclasses import dataclass, field

import numpy as np

from ..dataset.basis import Basis
from ..objectives.losses import Hinge, Loss, Softmax
from ..objectives.penalties import ElasticNet
from ..solvers.stopping import FULL_PRECISION, Stop


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The classifiers' options of the same names, where nothing else is said."""

    C: float
    l1_ratio: float
    fit_intercept: bool
    tol: float
    max_iter: int
    seed: int
    loss: Loss = field(default_factory=Softmax)
    solver: str = "auto"
    prune: float = 0.0
    classes_per_task: int | None = None
    negative_ratio: float | None = None
    needs_hessian: bool = False  # Whether standard errors are to be taken at the end.
    by_node: bool = False  # Whether the rows are to be sorted into the nodes of a tree.
    rounds_input: bool = False  # Whether float64 rows may be fitted in float32, where that is precise enough.
    precise: bool = False  # Whether to go on past `tol`, to full precision.
    largest_class_factor: float = 1.0  # By which class weights multiply sample weights.

    @property
    def has_corner(self) -> bool:
        return isinstance(self.loss, Hinge)

    @property
    def stop(self) -> Stop:
        return Stop(max(self.tol, FULL_PRECISION), self.max_iter, self.precise)

    def penalty(self, basis: Basis, dtype: np.dtype) -> ElasticNet:
        """The user's penalty, in the solver's coordinates."""
        strongest = np.finfo(dtype).max ** 0.8  # Under so strong a penalty, a coefficient is zero to all digits.
        ridge = basis.unit**2 * (1 - self.l1_ratio) / self.C
        lasso = basis.unit * self.l1_ratio / self.C
        return ElasticNet(
            ridge=np.minimum(ridge, strongest).astype(dtype),
            lasso=np.minimum(lasso, strongest).astype(dtype),
            mean_squares=np.minimum(basis.mean_squares, strongest).astype(dtype),
            intercept=basis.intercept,
        )
