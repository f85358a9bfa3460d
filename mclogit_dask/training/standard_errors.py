"""Standard errors of an unpenalised softmax, from its exact Hessian."""

import numpy as np
import scipy.linalg

from ..dataset.basis import Basis
from ..solvers.stopping import Status
from .softmax import JointOutcome

MOST_FREE_PARAMETERS = 2000
SINGULAR = 1e-11  # the smallest eigenvalue, at a unit diagonal, whose inverse still has five digits


def standard_errors(outcome: JointOutcome, basis: Basis, live: np.ndarray, reference: int) -> np.ndarray | str:
    """The errors (classes, features + 1) of coefficients and intercepts against `reference`, or why there are none."""
    collinear = (
        "some columns are collinear or constant, so their coefficients are not determined. Drop the redundant ones"
    )
    if outcome.statuses[0] == Status.SEPARATED:
        return "separation makes some coefficients infinite. Merge classes, or drop the separating column"
    if outcome.statuses[0] != Status.CONVERGED or outcome.hessian is None:
        return "the fit did not converge. Raise max_iter"
    d, p = basis.size, len(basis.mean)
    if d < p + basis.intercept or basis.least_share < SINGULAR:
        return collinear
    others = np.flatnonzero(live & (np.arange(len(live)) != reference))
    hessian = outcome.hessian
    if len(others) > 1:
        free = (np.flatnonzero(live) != reference).repeat(d)
        hessian = hessian[np.ix_(free, free)]
    scale = 1 / np.sqrt(hessian.diagonal() + 1e-300)
    values, vectors = scipy.linalg.eigh(hessian * scale * scale[:, None], lower=True)
    if values[0] < SINGULAR:
        return collinear
    root = vectors * scale[:, None] / np.sqrt(values)  # root @ root.T is the covariance
    errors = np.zeros((len(live), p + 1))
    for k, rows in zip(others, np.split(root, len(others)), strict=True):
        errors[k] = np.linalg.norm(np.vstack(basis.restore(rows, np.dtype(np.float64))), axis=1)
    return errors
