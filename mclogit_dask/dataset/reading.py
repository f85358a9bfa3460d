"""Reading X, y and sample_weight as validated chunks, wherever they are."""

from typing import Any, NamedTuple

from ..execution.context import execution
from ..execution.executor import Collection, Executor, Summer
from ..execution.local import LocalCollection
from ..kernels.threads import slices
from .chunk import Chunk
from .dask_input import chunk_graphs, in_memory, is_lazy
from .validation import LengthError, read_chunk


class LabelledRows(NamedTuple):
    """As the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None


def read_and_sum[Shared, Total](
    executor: Executor, rows: LabelledRows, function: Summer[Chunk, Shared, Total], shared: Shared, keep: bool = True
) -> tuple[Collection[Chunk], Total]:
    """The chunks, and the sum of `function(some chunks, shared)`, from one pass over the input.

    Input that is in memory stays in this process. Without `keep`, the chunks are not meant to be used again.
    """
    if rows.y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    if not is_lazy(rows.X):
        chunks = _views_for_threads(executor, rows)
        return chunks, chunks.reduce(function, shared)
    # Only reading them shows whether the chunks of X and y line up. If they do not, the next graph cuts y anew.
    for graph in chunk_graphs(*rows):
        chunks = executor.read(graph, keep)
        try:
            return chunks, chunks.reduce(function, shared)
        except LengthError as error:
            chunks.release()
            failure = error
    raise failure


def sum_over_input[Shared, Total](
    function: Summer[Chunk, Shared, Total], shared: Shared, rows: LabelledRows, n_jobs: int | None
) -> Total:
    """The sum of `function(some chunks, shared)`. Only lazy input goes to a cluster."""
    lazy = is_lazy(rows.X)
    with execution(n_jobs, lazy, local=not lazy) as executor:
        _, total = read_and_sum(executor, rows, function, shared, keep=False)
    return total


def _views_for_threads(executor: Executor, rows: LabelledRows) -> Collection[Chunk]:
    y, sample_weight = in_memory([rows.y, rows.sample_weight])
    whole = read_chunk(0, rows.X, y, sample_weight, allow_empty=False)
    runs = slices(len(whole), executor.threads.worth(whole.X.size / 2))
    return LocalCollection([whole.view(run, number) for number, run in enumerate(runs)], executor.threads)
