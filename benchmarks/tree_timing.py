"""How both sides of the many-class cases are timed. It needs only NumPy, since the peers have another environment."""

import statistics
import time

import numpy as np

TOP = 5
SINGLE_ROWS = 300


def median_seconds(work, repeats=3):
    """The median time of `work()`, and its last result."""
    times = []
    for _ in range(repeats):
        result = None  # So only one is held at a time.
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


def prediction_figures(top_five, X, one_row=None):
    """Seconds per row, in a batch and alone. `one_row` is a quicker call for a single row, if the model has one."""
    first_seconds, _ = median_seconds(lambda: top_five(X[:1]), repeats=1)
    batch_seconds, _ = median_seconds(lambda: top_five(X))
    rows = [X[row : row + 1] for row in range(SINGLE_ROWS)]
    alone = [median_seconds(lambda row=row: (one_row or top_five)(row), repeats=1)[0] for row in rows]
    return {
        "first_call_seconds": first_seconds,
        "batch_row_seconds": batch_seconds / X.shape[0],
        "one_row_seconds": statistics.median(alone),
    }


def precisions(ranked, truth):
    """`ranked` (rows, 5) holds columns of the sparse 0/1 matrix `truth`, best first."""
    rows = np.arange(len(ranked)).repeat(TOP)
    hits = np.asarray(truth[rows, ranked.ravel()]).reshape(ranked.shape)
    return {f"precision_at_{k}": float(hits[:, :k].mean()) for k in (1, 3, 5)}
