"""The part of the plan that is about class shards: whether to use them, on what grid, and how to deal the classes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..execution.executor import Executor
from ..execution.memory import available_memory
from ..execution.team import Grid, Host
from ..objectives.linear import most_threads_in_a_pass
from . import costs
from .costs import SoftmaxShape

FEWEST_COLUMN_CLASSES = 16  # That a member passes over its rows: one vector.
FEWEST_SHARD_CLASSES = 4  # That it solves for.
LEAST_SHARD_SAVING = 4e7  # Nanoseconds of an iteration on a cluster. Less is within the error of the estimates.
THREAD_SHARD_CLASSES = 64  # With fewer in a shard, what each does for every row costs as much as its classes.
SHARD_MEMORY_SHARE = 0.8  # Of a worker's limit, at which Dask pauses it.
PROCESS_BYTES = 4e8  # That a worker takes with Python, the libraries and the kernels.
INPUT_COPIES = 2  # Of its part of the rows, which a worker holds beside those of its row group.
SHARD_ROWS_SHARE = 0.3  # Of that limit, for the rows alone. Dask must hold them all at once, and spills from 0.6.
# Of the coefficients, which map-reduce holds at once.
DRIVER_COPIES = 7
WORKER_COPIES = 3
ADDED_COPIES = 2  # More on a worker that adds up the gradients of others.
DEALT_TOGETHER = 16  # Classes that share a cache line of the model.
SAVE_BYTES_PER_SECOND = 1e8
SAVE_SECONDS_PER_WORKER = 0.01
SAVE_SHARE = 0.05  # Of the time.


def plan_grid(shape: SoftmaxShape, executor: Executor) -> Grid | None:
    """The team for a softmax with a subsampled Hessian, or None if the driver does better to solve it."""
    if shape.n_classes < FEWEST_COLUMN_CLASSES:
        return None
    hosts = executor.hosts
    grid = best_grid(shape, hosts)
    if grid is None:
        return None
    if not executor.remote:
        return grid if _suits_threads(shape, grid) else None
    slots = sum(host.threads for host in hosts)
    by_map_reduce = costs.map_reduce_cost(shape, len(hosts), slots, executor.threads.count)
    is_cheaper = costs.shards_cost(shape, grid) + LEAST_SHARD_SAVING < by_map_reduce
    return grid if is_cheaper or not _fits_map_reduce(shape, executor) else None


def _suits_threads(shape: SoftmaxShape, grid: Grid) -> bool:
    """Shards spare each thread its own gradient. Where those are affordable, shards measured no faster."""
    is_wide = shape.n_classes >= THREAD_SHARD_CLASSES * grid.size
    return grid.size > most_threads_in_a_pass(shape.model_bytes) * (1 if is_wide else 2)


def _fits_map_reduce(shape: SoftmaxShape, executor: Executor) -> bool:
    fits_workers = (WORKER_COPIES + ADDED_COPIES) * shape.model_bytes <= 2 * executor.scratch
    return fits_workers and DRIVER_COPIES * shape.model_bytes <= available_memory()


def best_grid(shape: SoftmaxShape, hosts: Sequence[Host]) -> Grid | None:
    """The cheapest on the first so many hosts, among those for which they have the memory."""
    grids = []
    for n_processes in range(1, len(hosts) + 1):
        chosen = hosts[:n_processes]
        memory = min(host.memory for host in chosen)
        grids += [grid for grid in _grids_on(chosen, shape) if _has_room(shape, grid, memory)]
    return min(grids, key=lambda grid: costs.shards_cost(shape, grid), default=None)


def _grids_on(hosts: Sequence[Host], shape: SoftmaxShape) -> Iterator[Grid]:
    """For each number of row groups, the grid on all these hosts with the most threads that the classes can occupy."""
    most_columns = max(1, shape.n_classes // FEWEST_COLUMN_CLASSES)
    most_shards = max(1, shape.n_classes // FEWEST_SHARD_CLASSES)
    most_threads = min(host.threads for host in hosts)
    for row_groups in range(1, min(len(hosts), shape.n_blocks) + 1):
        most_members = min(most_columns * row_groups, most_shards)
        threads = min(most_threads, most_members // len(hosts))
        if threads and len(hosts) % row_groups == 0:
            yield Grid(len(hosts), threads, row_groups)


def _has_room(shape: SoftmaxShape, grid: Grid, memory: float) -> bool:
    holds_rows = shape.row_bytes / grid.row_groups <= SHARD_ROWS_SHARE * memory
    beside_shards = PROCESS_BYTES + INPUT_COPIES * shape.row_bytes / grid.processes
    return holds_rows and beside_shards + costs.shards_memory(shape, grid) <= SHARD_MEMORY_SHARE * memory


def joins_rows(shape: SoftmaxShape, grid: Grid, memory: float) -> bool:
    """Whether each process copies all the rows into one block. Otherwise every sample copies some of them."""
    if not shape.remote:
        return shape.row_bytes <= available_memory() / 4
    return grid.row_groups == 1 and shape.row_bytes <= SHARD_ROWS_SHARE * memory / 2


def deal_classes(n_classes: int, n_shards: int) -> list[np.ndarray]:
    """Each shard's classes. They are dealt out in turn, since neighbours are often alike in frequency and cost."""
    run = DEALT_TOGETHER if n_classes >= 8 * DEALT_TOGETHER * n_shards else 1
    shard_of = np.arange(n_classes) // run % n_shards
    return [np.flatnonzero(shard_of == shard) for shard in range(n_shards)]


def seconds_between_saves(shape: SoftmaxShape, grid: Grid, has_checkpoint: bool) -> float:
    """How often a team sends its state to the driver, which is where the next would start after a loss."""
    if not (shape.remote or has_checkpoint):
        return math.inf
    return (shape.model_bytes / SAVE_BYTES_PER_SECOND + SAVE_SECONDS_PER_WORKER * grid.processes) / SAVE_SHARE
