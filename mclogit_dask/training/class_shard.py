"""Solving an independent group of problems where its rows are."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..dataset.basis import Basis
from ..dataset.dataset import TrainingRows
from ..dataset.row_block import RowBlock, join_blocks
from ..execution.memory import Measured
from ..kernels.arrays import HUGE_PAGE
from ..kernels.threads import Threads
from ..objectives.losses import Hinge, SquaredHinge
from ..objectives.subproblem import Subproblem
from .assembly import Piece
from .hinge import solve_margins
from .job import Job, Previous
from .settings import Settings
from .starting_points import cold_start, solve, warm_start


@dataclass(frozen=True)
class Brief(Measured):
    """What every group of one fit shares."""

    settings: Settings
    basis: Basis
    n_features: int
    work_dtype: np.dtype
    model_dtype: np.dtype
    prune: float
    threads: int  # for each task

    @staticmethod
    def of(job: Job, prune: float = 0.0, threads: int = 1) -> "Brief":
        basis = job.dataset.basis
        return Brief(job.settings, basis, len(basis.mean), job.dataset.dtype, job.dtype, prune, threads)


def take_columns(previous: Previous, columns: np.ndarray) -> Previous:
    return previous and (previous[0][columns], previous[1][columns])


def solve_group(
    training_rows: TrainingRows,
    brief: Brief,
    subproblem: Subproblem,
    problems: np.ndarray,
    previous: Previous,
    features: np.ndarray | None = None,
) -> Piece:
    """Solve `subproblem`, whose basis covers only these `features` of the user's if they are given."""
    basis, penalty = brief.basis, brief.settings.penalty(brief.basis, brief.work_dtype)
    if previous:
        coef = previous[0] if features is None else previous[0][:, features]
        coef = coef.toarray() if sp.issparse(coef) else coef
        start = warm_start(subproblem, basis.express(coef.T, previous[1], brief.work_dtype))
    else:
        start = cold_start(subproblem, penalty)
    solver = solve_margins if isinstance(subproblem.loss, Hinge | SquaredHinge) else solve
    solved = solver(training_rows, subproblem, start, penalty, brief.settings.stop)
    solution = solved.solution
    coef, intercept = basis.restore(solution.coef, brief.model_dtype)
    coef = coef.T
    if brief.prune or features is not None:
        columns, kept = np.nonzero(abs(coef) >= brief.prune if brief.prune else coef)
        indptr = columns.searchsorted(np.arange(len(coef) + 1))
        indices = (kept if features is None else features[kept]).astype(np.int32)
        coef = sp.csr_array(
            (coef[columns, kept], indices, indptr.astype(np.int32)), shape=(len(coef), brief.n_features)
        )
    elif coef.nbytes < HUGE_PAGE:
        coef = coef.copy("F")  # or each piece would hold on to a whole page
    ends = solution.objectives, solution.gaps, solution.iterations, solution.statuses
    return Piece(subproblem.classes, coef, intercept, problems, *ends, solved.columns_passed)


def solve_stacked(
    blocks: list[RowBlock], brief: Brief, subproblem: Subproblem, problems: np.ndarray, previous: Previous
) -> Piece:
    """Solve a group on rows of its own, and so only for the features that those rows use."""
    block = join_blocks(blocks)
    X, coordinates = block.X.without_empty_columns()
    basis, features = brief.basis.narrowed(coordinates)
    with Threads(brief.threads) as threads:
        training_rows = TrainingRows.held([replace(block, X=X)], threads)
        return solve_group(training_rows, replace(brief, basis=basis), subproblem, problems, previous, features)
