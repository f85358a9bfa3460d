"""Putting a model together from the pieces that independent tasks return."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..execution.memory import Measured
from ..kernels.threads import Threads, tiles
from ..solvers.stopping import Status
from .monitor import Monitor, Outcome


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


class Assembly:
    """Collects pieces as they arrive, saving each, into one model of `shape` (columns, p)."""

    def __init__(
        self, shape: tuple[int, int], n_problems: int, dtype: np.dtype, sparse: bool, monitor: Monitor, noun: str
    ) -> None:
        self.shape, self.dtype, self.monitor, self.noun = shape, dtype, monitor, noun
        self.sparse, self.pieces = sparse, list[Piece]()
        self.intercept = np.zeros(shape[0], dtype)
        self.done, self.objectives = np.zeros(n_problems, bool), np.zeros(n_problems)
        self.iterations, self.statuses = np.zeros(n_problems, int), np.full(n_problems, Status.CONVERGED)
        self.gaps = np.zeros(n_problems)
        self.columns_passed = 0
        for saved in monitor.checkpoint.load("piece"):
            if not self.done[saved["problems"]].any():
                self._insert(_from_arrays(saved, shape[1]))

    def add(self, piece: Piece) -> None:
        self.monitor.checkpoint.add("piece", lambda: _to_arrays(piece))
        self._insert(piece)
        self.columns_passed += piece.columns_passed
        done, total = np.count_nonzero(self.done), len(self.done)
        self.monitor.record(self.objectives.sum(), piece.gaps.max(), done / total, f"{done} of {total} {self.noun}")

    def _insert(self, piece: Piece) -> None:
        self.pieces.append(replace(piece, coef=sp.csr_array(piece.coef)) if self.sparse else piece)
        self.intercept[piece.columns] = piece.intercept
        at = piece.problems
        self.done[at], self.objectives[at] = True, piece.objectives
        self.iterations[at], self.statuses[at] = piece.iterations, piece.statuses
        self.gaps[at] = piece.gaps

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

            # In tiles, since scattered writes to the whole matrix are slow.
            def fill(features: slice) -> None:
                for tile in tiles(features.stop - features.start, 150_000 // n_columns + 1):
                    rows = slice(features.start + tile.start, features.start + tile.stop)
                    np.hstack([part[rows] for part in parts]).take(position, axis=1, out=coef.T[rows], mode="wrap")

            threads.split(fill, p, coef.size)
        passes = round(self.columns_passed / max(len(columns), 1))
        return Outcome(coef, self.intercept, self.objectives, self.gaps, self.iterations, self.statuses, passes, route)


def _to_arrays(piece: Piece) -> dict[str, Any]:
    arrays = dict(vars(piece))
    if sp.issparse(coef := piece.coef):
        arrays.update(coef=coef.data, indices=coef.indices, indptr=coef.indptr)
    return arrays


def _from_arrays(arrays: dict[str, Any], n_features: int) -> Piece:
    if "indptr" in arrays:
        indices, indptr = arrays.pop("indices"), arrays.pop("indptr")
        arrays["coef"] = sp.csr_array((arrays["coef"], indices, indptr), shape=(len(indptr) - 1, n_features))
    return Piece(**arrays)
