"""Shortlists: for each row, some classes and their values. Spare places come last, and have the class -1."""

import numpy as np

from .csr import Csr, entries
from .jit import borrowing_kernel, kernel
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


@borrowing_kernel
def pad_lists(lists: Csr, listed: np.ndarray, values: np.ndarray) -> None:
    """Copy each row's list to the start of its row of `listed` and `values`."""
    for row in range(len(listed)):
        for column, at in enumerate(entries(lists, row)):
            listed[row, column] = lists.indices[at]
            values[row, column] = lists.data[at]


@borrowing_kernel
def rank_lists(lists: Csr, priority: np.ndarray, best: np.ndarray, values: np.ndarray) -> None:
    """Fill `best` and `values` (rows, k) from each row's list. Places that are left over get -1 and zero."""
    k = best.shape[1]
    for row in range(len(best)):
        for place in range(k):
            best[row, place] = -1
            values[row, place] = 0
        bar = -np.inf  # Only values that reach it can enter the ranking.
        for at in entries(lists, row):
            if lists.data[at] >= bar and lists.indices[at] >= 0:
                insert_ranked(best, values, row, lists.indices[at], lists.data[at], priority, np.uint64(0))
                if best[row, k - 1] >= 0:
                    bar = values[row, k - 1]
