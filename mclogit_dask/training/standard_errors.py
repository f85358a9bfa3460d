"""Standard errors of an unpenalised softmax, from its exact Hessian."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..dataset.statistics import InputStatistics
from ..solvers.stopping import Status
from .settings import Settings
from .softmax import SoftmaxFit

MOST_FREE_PARAMETERS = 2000
SINGULAR = 1e-11  # The smallest eigenvalue, at a unit diagonal, whose inverse still has five digits.
COLLINEAR = "some columns are collinear or constant, so their coefficients are not determined. Drop the redundant ones"


class NoStandardErrors(ValueError):
    """Its message is the cause and the cure."""


class Covariances(NamedTuple):
    """If columns are collinear, these hold only for the combinations of coefficients that the data determine."""

    by_class: (
        np.ndarray
    )  # (classes, features + 1, features + 1), with the intercept last. Zero where none is estimated.
    n_parameters: int  # How many the data determine.


def require_estimable(statistics: InputStatistics, settings: Settings) -> None:
    """Raise if it is clear before the fit that there will be no standard errors."""
    if math.isfinite(settings.C):
        raise NoStandardErrors(f"the penalty of C={settings.C} biases the coefficients. Fit with C=numpy.inf")
    if settings.prune:
        raise NoStandardErrors("pruning changes the coefficients. Fit with prune=0")
    n_free = (statistics.n_classes - 1) * (statistics.n_features + int(settings.fit_intercept))
    if n_free > MOST_FREE_PARAMETERS:
        raise NoStandardErrors(
            f"the Hessian of {n_free:,} free parameters is too large. Use at most {MOST_FREE_PARAMETERS:,}"
        )


def covariances(fit: SoftmaxFit, status: Status, reference: int) -> Covariances:
    """Those of each class's coefficients and intercept against the class `reference`. `status` is how the fit ended."""
    basis = fit.dataset.basis
    require_estimable(fit.dataset.input_statistics, fit.settings)
    if status == Status.SEPARATED:
        raise NoStandardErrors(
            "separation makes some coefficients infinite. Merge classes, or drop the separating column"
        )
    if status != Status.CONVERGED or fit.hessian is None:
        raise NoStandardErrors("the fit did not converge. Raise max_iter")
    if basis.least_share < SINGULAR:
        raise NoStandardErrors(COLLINEAR)

    is_free = fit.present != reference
    hessian = fit.hessian
    if len(fit.present) > 2:  # A binary problem is already one class against the other.
        free_rows = is_free.repeat(basis.size)
        hessian = hessian[np.ix_(free_rows, free_rows)]
    root = _root_of_inverse(hessian)
    by_class = np.zeros((fit.dataset.class_statistics.n_classes, basis.n_features + 1, basis.n_features + 1))
    for k, own_rows in zip(fit.present[is_free], np.split(root, is_free.sum()), strict=True):
        in_users_units = np.vstack(basis.restore(own_rows, np.dtype(np.float64)))
        by_class[k] = in_users_units @ in_users_units.T
    return Covariances(by_class, n_parameters=root.shape[1])


def _root_of_inverse(lower_triangle: np.ndarray) -> np.ndarray:
    """A matrix R (size, rank) for which R @ R.T is a generalised inverse of the Hessian, and so the covariance."""
    scale = 1 / np.sqrt(lower_triangle.diagonal() + 1e-300)
    eigenvalues, eigenvectors = scipy.linalg.eigh(lower_triangle * scale * scale[:, None], lower=True)
    is_determined = eigenvalues >= SINGULAR
    scale[lower_triangle.diagonal() == 0] = 0
    return eigenvectors[:, is_determined] * scale[:, None] / np.sqrt(eigenvalues[is_determined])
