"""Applying a function of a tile to any X: on all cores if it is in memory, and lazily if it is a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..dataset.dask_input import is_lazy
from ..dataset.matrices import Matrix, stack_rows
from ..dataset.validation import as_matrix
from ..execution.context import local_threads
from ..kernels.rows import Rows
from ..kernels.threads import slices
from .lazy_prediction import map_rows
from .row_scorer import RowScorer

TileFunction = Callable[[Rows], Matrix]  # It gives a result for each row.

TILES_PER_THREAD = 2  # Fewer do not repay waking one.


def predict_tiles(
    scorer: RowScorer, function: TileFunction, X: Any, n_jobs: int | None, columns: np.ndarray | None = None
) -> Any:
    """`columns` name those of the result, if X is a Dask frame."""
    if not is_lazy(X):
        return _predict_matrix(scorer, function, as_matrix(X, allow_empty=False), None, n_jobs)
    dtype = scorer.dtype_for(X)
    of_chunk = partial(_predict_chunk, scorer, function, dtype)
    example = of_chunk(np.empty((0, scorer.traits.n_features), dtype))
    return map_rows(of_chunk, X, example, columns)


def _predict_chunk(scorer: RowScorer, function: TileFunction, dtype: np.dtype, chunk: Any) -> Matrix:
    return _predict_matrix(scorer, function, as_matrix(chunk), dtype, n_jobs=1)


def _predict_matrix(
    scorer: RowScorer, function: TileFunction, X: Matrix, dtype: np.dtype | None, n_jobs: int | None
) -> Matrix:
    runs, make_tile = scorer.tiling(X, dtype)
    first, *others = runs or [slice(0, 0)]
    head = function(make_tile(first))  # It shows the shape and dtype of the result.
    if not others:
        return head

    def in_threads(work: Callable[[list[slice]], list[Matrix]]) -> list[list[Matrix]]:
        with local_threads(n_jobs) as threads:
            n_threads = min(threads.count, len(others) // TILES_PER_THREAD)
            return threads.map(work, [others[some] for some in slices(len(others), n_threads)])

    if sp.issparse(head):
        groups = in_threads(lambda some: [function(make_tile(rows)) for rows in some])
        return stack_rows([head, *(result for group in groups for result in group)])

    out = np.empty((X.shape[0], *head.shape[1:]), head.dtype)
    out[first] = head

    def fill(some: list[slice]) -> list[Matrix]:
        for rows in some:
            out[rows] = function(make_tile(rows))
        return []

    in_threads(fill)
    return out
