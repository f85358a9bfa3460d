"""Row blocks as an objective reads them."""

from dataclasses import dataclass

from ..execution.executor import Collection, Executor
from ..execution.local import LocalCollection
from ..kernels.threads import Threads
from .row_block import RowBlock


@dataclass
class TrainingRows:
    blocks: Collection[RowBlock]
    threads: Threads  # Of the process that runs the solver.
    n_rows: int
    stored: int  # Values of X.
    sparse: bool
    whole: RowBlock | None  # All the rows, if that process has them. A sample of the Hessian then need only name rows.
    executor: Executor | None = None  # That holds the blocks, unless a task has been given them.

    @staticmethod
    def in_task(blocks: list[RowBlock], threads: Threads, n_classes: int = 1) -> TrainingRows:
        """Blocks that a task has been given, for passes with this many classes."""
        n_rows = sum(len(block) for block in blocks)
        stored = sum(block.X.stored for block in blocks)
        whole = blocks[0] if len(blocks) == 1 and blocks[0].first_row == 0 else None
        if whole:
            blocks = whole.split(threads_for_a_pass(threads, stored, n_classes))
        return TrainingRows(LocalCollection(blocks, threads), threads, n_rows, stored, blocks[0].X.is_sparse, whole)


def threads_for_a_pass(threads: Threads, n_values: int, n_classes: int) -> int:
    """How many threads a pass repays. Four multiply-adds in vectors cost about as much as touching one value."""
    return threads.worth(n_values * max(n_classes, 2) / 4)
