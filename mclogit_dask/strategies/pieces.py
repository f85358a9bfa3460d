"""Independent groups of problems: solving one where its rows are, and assembling the model from all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..engine.basis import Basis
from ..engine.block import Block, join_blocks
from ..engine.dataset import Source
from ..engine.memory import Measured
from ..kernels.losses import LOGISTIC
from ..kernels.threads import Threads, tiles
from ..solvers.contract import Status
from .hinge import solve_margins
from .job import Previous
from .objective import Task
from .outcome import Monitor, Outcome
from .settings import Settings
from .solving import cold_start, solve, warm_start


@dataclass(frozen=True)
class Brief(Measured):
    """What every group of one fit shares."""

    settings: Settings
    basis: Basis
    work_dtype: np.dtype
    model_dtype: np.dtype
    prune: float = 0.0
    threads: int = 1  # for each task


@dataclass
class Piece(Measured):
    """Some columns of the model, and how their problems ended."""

    columns: np.ndarray
    coef: Any  # (columns, p): the transpose of a C-contiguous array, or CSR
    intercept: np.ndarray
    problems: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray
    iterations: np.ndarray
    statuses: np.ndarray
    columns_passed: int


def take_columns(previous: Previous, columns: np.ndarray) -> Previous:
    return previous and (previous[0][columns], previous[1][columns])


def solve_group(
    source: Source,
    brief: Brief,
    task: Task,
    problems: np.ndarray,
    previous: Previous,
    features: np.ndarray | None = None,
) -> Piece:
    """Solve `task`, whose basis covers only these `features` of the user's if they are given."""
    basis, penalty = brief.basis, brief.settings.penalty(brief.basis, brief.work_dtype)
    if previous:
        coef = previous[0] if features is None else previous[0][:, features]
        coef = coef.toarray() if sp.issparse(coef) else coef
        start = warm_start(task, basis.express(coef.T, previous[1], brief.work_dtype))
    else:
        start = cold_start(task, penalty)
    solved = (solve if task.kind == LOGISTIC else solve_margins)(source, task, start, penalty, brief.settings.stop)
    solution = solved.solution
    coef, intercept = basis.restore(solution.weights, brief.model_dtype)
    coef = coef.T
    if brief.prune or features is not None:
        columns, kept = np.nonzero(abs(coef) >= brief.prune if brief.prune else coef)
        indptr = columns.searchsorted(np.arange(len(coef) + 1))
        indices = (kept if features is None else features[kept]).astype(np.int32)
        coef = sp.csr_array(
            (coef[columns, kept], indices, indptr.astype(np.int32)),
            shape=(len(coef), indices.max(initial=0) + 1),
        )
    ends = solution.objectives, solution.gaps, solution.iterations, solution.statuses
    return Piece(task.classes, coef, intercept, problems, *ends, solved.columns_passed)


def solve_stacked(blocks: list[Block], brief: Brief, task: Task, problems: np.ndarray, previous: Previous) -> Piece:
    """Solve a group on rows of its own, and so only for the features that those rows use."""
    block = join_blocks(blocks)
    X, coordinates = block.X.without_empty_columns()
    basis, features = brief.basis.narrowed(coordinates)
    with Threads(brief.threads) as threads:
        source = Source.held([replace(block, X=X)], threads)
        return solve_group(source, replace(brief, basis=basis), task, problems, previous, features)


class Assembly:
    """Collects pieces as they arrive, saving each, into one model of `shape` (columns, p)."""

    def __init__(
        self,
        shape: tuple[int, int],
        n_problems: int,
        dtype: np.dtype,
        sparse: bool,
        monitor: Monitor,
        noun: str,
    ) -> None:
        self.shape, self.dtype, self.monitor, self.noun = shape, dtype, monitor, noun
        self.sparse, self.pieces = sparse, list[Piece]()
        self.intercept = np.zeros(shape[0], dtype)
        self.done, self.objectives = np.zeros(n_problems, bool), np.zeros(n_problems)
        self.iterations, self.statuses = np.zeros(n_problems, int), np.full(n_problems, Status.CONVERGED)
        self.columns_passed = 0
        for saved in monitor.checkpoint.load("piece"):
            if not self.done[saved["problems"]].any():
                self._insert(_from_arrays(saved))

    def add(self, piece: Piece) -> None:
        self.monitor.checkpoint.add("piece", lambda: _to_arrays(piece))
        self._insert(piece)
        self.columns_passed += piece.columns_passed
        done, total = np.count_nonzero(self.done), len(self.done)
        self.monitor.record(self.objectives.sum(), piece.gaps.max(), done / total, f"{done} of {total} {self.noun}")

    def _insert(self, piece: Piece) -> None:
        if sp.issparse(coef := piece.coef):  # it is only as wide as its last non-zero
            coef = sp.csr_array((coef.data, coef.indices, coef.indptr), shape=(len(piece.columns), self.shape[1]))
        self.pieces.append(replace(piece, coef=sp.csr_array(coef) if self.sparse else coef))
        self.intercept[piece.columns] = piece.intercept
        at = piece.problems
        self.done[at], self.objectives[at] = True, piece.objectives
        self.iterations[at], self.statuses[at] = piece.iterations, piece.statuses

    def finish(self, route: str, threads: Threads) -> Outcome:
        """Columns that never arrived have zero weights."""
        (n_columns, p), pieces = self.shape, self.pieces
        columns = np.concatenate([np.empty(0, int), *(piece.columns for piece in pieces)])
        position = np.full(n_columns, len(columns))
        position[columns] = np.arange(len(columns))
        if self.sparse or any(sp.issparse(piece.coef) for piece in pieces):
            parts = [*(sp.csr_array(piece.coef) for piece in pieces), sp.csr_array((1, p), dtype=self.dtype)]
            coef = sp.vstack(parts, format="csr")[position]
            coef = coef if self.sparse else coef.toarray(order="F")
        else:
            coef = np.empty((n_columns, p), self.dtype, order="F")
            parts = [*(piece.coef.T for piece in pieces), np.zeros((p, 1), self.dtype)]

            def fill(
                features: slice,
            ) -> None:  # in tiles, since scattered writes to the whole matrix are slow
                for tile in tiles(features.stop - features.start, 150_000 // n_columns + 1):
                    rows = slice(features.start + tile.start, features.start + tile.stop)
                    np.hstack([part[rows] for part in parts]).take(position, axis=1, out=coef.T[rows], mode="wrap")

            threads.split(fill, p, coef.size)
        passes = round(self.columns_passed / max(len(columns), 1))
        return Outcome(coef, self.intercept, self.objectives, self.iterations, self.statuses, passes, route)


def _to_arrays(piece: Piece) -> dict[str, Any]:
    arrays = dict(vars(piece))
    if sp.issparse(coef := piece.coef):
        arrays.update(coef=coef.data, indices=coef.indices, indptr=coef.indptr)
    return arrays


def _from_arrays(arrays: dict[str, Any]) -> Piece:
    if "indptr" in arrays:
        indices, indptr = arrays.pop("indices"), arrays.pop("indptr")
        arrays["coef"] = sp.csr_array(
            (arrays["coef"], indices, indptr), shape=(len(indptr) - 1, indices.max(initial=0) + 1)
        )
    return Piece(**arrays)
