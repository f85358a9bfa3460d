"""Shortlists: for each row, some classes and their values. Spare places come last, and have the class -1."""

import numpy as np

from .jit import kernel
from .ranking import insert_ranked


@kernel
def find_columns(listed: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The column of `listed` that holds each (row, class), or -1."""
    columns = np.full(len(rows), -1)
    for i in range(len(rows)):
        for column in range(listed.shape[1] if classes[i] >= 0 else 0):
            if listed[rows[i], column] == classes[i]:
                columns[i] = column
                break
    return columns


@kernel
def rank_listed(
    listed: np.ndarray, values: np.ndarray, priority: np.ndarray, best: np.ndarray, best_values: np.ndarray
) -> None:
    """Fill `best` and `best_values` (rows, k) from each row's list. Places that are left over get -1 and zero."""
    k = best.shape[1]
    for row in range(len(best)):
        for place in range(k):
            best[row, place] = -1
            best_values[row, place] = 0
        bar = -np.inf  # Only values that reach it can enter the ranking.
        for column in range(listed.shape[1]):
            if listed[row, column] < 0:
                break
            if values[row, column] >= bar:
                insert_ranked(best, best_values, row, listed[row, column], values[row, column], priority, np.uint64(0))
                if best[row, k - 1] >= 0:
                    bar = best_values[row, k - 1]
