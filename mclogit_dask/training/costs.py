"""Estimates of what a fit will cost, by which `plan` chooses. They were measured on one core."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.statistics import InputStatistics
from ..dataset.training_rows import TrainingRows
from ..execution.peers import THREAD_EXCHANGE_COST, WORKER_BYTE_COST, WORKER_EXCHANGE_COST
from ..execution.team import Grid
from ..objectives.sample_size import MOST_EXTRA_ROOM, PAIRS_PER_ROW, SAMPLE_BYTES, pairs_wanted
from ..trees.class_order import ClassOrder
from ..trees.decisions import Decisions

WHOLE_BYTES = 128e6  # Rows up to this size are kept as one block, so that a subsampled Hessian need not copy them.
# A subsampled Newton step takes as long as this many flops for each pair, and that many for its Python.
FLOPS_PER_PAIR = 5000
FLOPS_PER_STEP = 3e7
PRECISE_SAMPLE_FACTOR = 10  # A fit to full precision ends with samples that are about this much larger.
# In one-vs-rest on all rows, a row costs this share of a sampled pair, and a whole one for each so many classes.
ROW_COST_IN_PAIRS = 0.5
CLASSES_PER_PAIR = 40


def n_coef_rows(n_classes: int) -> int:
    """Two classes make one binary problem, with one row of coefficients."""
    return n_classes if n_classes > 2 else 1


def newton_flops(n_rows: float | np.ndarray, n_coefficients: float | np.ndarray) -> float:
    """Of forming and solving the exact Hessian of one problem, or of several in all."""
    size = np.asarray(n_coefficients, float)
    return float(np.sum(n_rows * size**2 + size**3 / 3))


def softmax_newton_flops(statistics: InputStatistics) -> float:
    return newton_flops(statistics.by_class.count, n_coef_rows(statistics.n_classes) * (statistics.n_features + 1))


def ovr_newton_flops(statistics: InputStatistics) -> float:
    return n_coef_rows(statistics.n_classes) * newton_flops(statistics.by_class.count, statistics.n_features + 1)


def label_tree_newton_flops(statistics: InputStatistics, n_trees: int) -> float:
    """At most: no tree has more to solve than a flat model, but for its few inner edges."""
    return n_trees * statistics.n_classes * newton_flops(statistics.by_class.count, statistics.n_features + 1)


def hierarchy_newton_flops(statistics: InputStatistics, tree: Decisions) -> float:
    rows = ClassOrder.of(tree, statistics.n_classes).rows_beneath(statistics.by_class)
    coef_rows = np.where(tree.widths == 2, 1, tree.widths)
    return newton_flops(rows, coef_rows * (statistics.n_features + 1))


def learned_hierarchy_newton_flops(statistics: InputStatistics, branching: int) -> float:
    """Before the tree is known. Each of its levels holds all the rows."""
    n_levels = math.ceil(math.log(statistics.n_classes, branching))
    coef_rows = min(n_coef_rows(statistics.n_classes), branching)
    return n_levels * newton_flops(statistics.by_class.count, coef_rows * (statistics.n_features + 1))


def expected_pairs(dataset: Dataset, classes: np.ndarray, precise: bool) -> float:
    """The size of a typical subsampled Hessian for one problem of these classes."""
    counts = dataset.class_statistics.class_counts[classes]
    pairs = pairs_wanted(dataset.sparse, dataset.basis.size, dataset.n_rows, counts, True).sum()
    if precise:
        pairs *= PRECISE_SAMPLE_FACTOR
    return min(pairs, dataset.n_rows * pairs_per_row(len(classes)))


def pairs_per_row(n_classes: int) -> int:
    return min(n_classes, PAIRS_PER_ROW + 1)


def exact_hessian_is_cheaper(dataset: Dataset, classes: np.ndarray, precise: bool) -> bool:
    """Than a subsampled one, for one problem of these classes."""
    n_rows = dataset.n_rows / 3  # The Hessian is symmetric, and not every step needs all the rows.
    n_coefficients = len(classes) * dataset.basis.size + 30  # A row has a fixed cost as well.
    subsampled_flops = FLOPS_PER_PAIR * expected_pairs(dataset, classes, precise) + FLOPS_PER_STEP
    return newton_flops(n_rows, n_coefficients) < subsampled_flops


def sampled_negatives_are_cheaper(n_pairs: float, n_rows: int, n_classes: int) -> bool:
    """Than all of them. A sampled (row, class) pair is a copy of its row, whereas classes can share one read of it."""
    return n_pairs < n_rows * (ROW_COST_IN_PAIRS + n_classes / CLASSES_PER_PAIR)


def whitening_is_cheaper(statistics: InputStatistics, p: int) -> bool:
    """Of `p` columns, than the ten passes and 150 Hessian products that it can save. All in nanoseconds."""
    n = statistics.n_rows
    n_classes = statistics.n_classes
    whitening = 0.016 * n * p * p + 0.1 * p**3
    one_pass = 0.017 * n * p * max(n_classes, 8)
    product = 0.25 * p * min(n * min(n_classes, 10), 10 * p * n_classes)
    unnoticed = 2e7
    return whitening < 10 * one_pass + 150 * product + unnoticed


# A softmax by map-reduce or in class shards. Times are nanoseconds, and include all that is said for one iteration.

ITERATIONS = 12  # Of a usual fit, over which its start is spread.
PRODUCTS = 5  # Of the Hessian with a vector, in a usual iteration.
SMALL_EXCHANGES = 20 + 3 * PRODUCTS  # In an iteration.
ROUND_COST = 2e7  # Of map-reduce on a cluster, to which each worker adds the next.
ROUND_COST_PER_WORKER = 5e6
TEAM_COST = 2e8  # To form a team on a cluster and hear its result, to which each worker adds the next.
TEAM_COST_PER_WORKER = 2e7
SHARD_ROW_COST = 60  # What every shard does for each row of a pass, however few its classes.
WAVE_SCORE_COST = 0.6  # For a score that leaves the cache, while it waits for the normalisers of other workers.
NORMALISER_VALUES = 3  # That shards exchange for each row of a pass.
PAIR_BYTES = 16  # As a pair travels.
# Of a shard's coefficients: what its solver holds at most, and what a pass adds for a whole column.
SHARD_COPIES = 7.5
COLUMN_COPIES = 4
SOLVED_PAIR_BYTES = 80  # With all that a shard keeps for it.


@dataclass(frozen=True)
class SoftmaxShape:
    """All that the cost of a softmax depends on."""

    n_rows: int
    stored: int  # Values of X.
    sparse: bool
    n_features: int
    n_classes: int
    dtype: np.dtype
    n_blocks: int
    remote: bool

    @staticmethod
    def of(rows: TrainingRows, n_features: int, n_classes: int, dtype: np.dtype) -> SoftmaxShape:
        remote = rows.executor is not None and rows.executor.remote
        return SoftmaxShape(
            rows.n_rows, rows.stored, rows.sparse, n_features, n_classes, dtype, len(rows.blocks), remote
        )

    @property
    def model_bytes(self) -> int:
        return self.n_features * self.n_classes * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        """Of all the row blocks."""
        return self.stored * (self.dtype.itemsize + 4 * self.sparse) + self.n_rows * (12 + 3 * self.dtype.itemsize)

    @cached_property
    def sampled_rows(self) -> float:
        counts = np.full(self.n_classes, self.n_rows / self.n_classes)
        wanted = pairs_wanted(self.sparse, self.n_features, self.n_rows, counts, True).sum()
        pairs = min(wanted, max(SAMPLE_BYTES, self.model_bytes) / (56 if self.sparse else 28))
        return min(pairs / pairs_per_row(self.n_classes), self.n_rows)

    @property
    def sample_bytes(self) -> float:
        """With a copy of its rows."""
        return self.pair_bytes + self.sampled_rows * self.row_bytes / self.n_rows

    @property
    def pair_bytes(self) -> float:
        return self.sampled_rows * pairs_per_row(self.n_classes) * PAIR_BYTES

    @property
    def pass_cost(self) -> float:
        per_value = 0.15 if self.sparse else 0.02
        return self.n_classes * (per_value * self.stored + 0.5 * self.n_rows) * self.dtype.itemsize / 4

    @property
    def solve_cost(self) -> float:
        per_pair = self.stored / self.n_rows * (15 if self.sparse else 1.2) + 30
        return self.sampled_rows * pairs_per_row(self.n_classes) * per_pair + 0.6 * self.model_bytes


def map_reduce_cost(shape: SoftmaxShape, n_workers: int, slots: int, driver_threads: int) -> float:
    """Of an iteration on a cluster. The driver sends and receives the model, and the workers add theirs in a tree."""
    n_bytes = shape.model_bytes * (2 + min(n_workers - 1, 3 * math.log2(n_workers)))
    with_rows_fetched = shape.pair_bytes + shape.row_bytes / ITERATIONS if shape.row_bytes <= WHOLE_BYTES else math.inf
    n_bytes += min(shape.sample_bytes, with_rows_fetched)
    talking = ROUND_COST + ROUND_COST_PER_WORKER * n_workers + WORKER_BYTE_COST * n_bytes
    return shape.pass_cost / slots + shape.solve_cost / math.sqrt(driver_threads) + talking


def shards_cost(shape: SoftmaxShape, grid: Grid) -> float:
    """Of an iteration."""
    rows_per_group = shape.n_rows / grid.row_groups
    computing = (shape.pass_cost + shape.solve_cost) / grid.size + SHARD_ROW_COST * rows_per_group
    if grid.processes == 1:
        starting = (TEAM_COST + WORKER_BYTE_COST * shape.model_bytes) * shape.remote
        return computing + SMALL_EXCHANGES * THREAD_EXCHANGE_COST * math.log2(grid.size) + starting / ITERATIONS
    if grid.processes_per_group > 1:
        computing += WAVE_SCORE_COST * shape.n_rows * shape.n_classes / grid.size
    # A member sends and receives each array, and as a host as much again.
    n_values = (2 + PRODUCTS) * shape.sampled_rows + NORMALISER_VALUES * rows_per_group * (grid.size > grid.row_groups)
    n_bytes = 4 * (1 - 1 / grid.processes) * n_values * shape.dtype.itemsize
    if grid.row_groups > 1:
        lent_bytes = 2 * shape.model_bytes / grid.processes_per_group  # Coefficients, and gradients.
        n_bytes += 2 * (1 - 1 / grid.row_groups) * (lent_bytes + _sample_bytes_per_process(shape, grid))
    exchanging = SMALL_EXCHANGES * WORKER_EXCHANGE_COST * (1 + grid.processes / 16)
    fetched_bytes = shape.row_bytes / grid.row_groups - shape.row_bytes / grid.processes
    starting = (
        TEAM_COST + TEAM_COST_PER_WORKER * grid.processes + WORKER_BYTE_COST * (fetched_bytes + shape.model_bytes)
    )
    return computing + exchanging + WORKER_BYTE_COST * n_bytes + starting / ITERATIONS


def _sample_bytes_per_process(shape: SoftmaxShape, grid: Grid) -> float:
    """Each shard has a copy of the sampled rows that are paired with one of its classes."""
    copies = min(pairs_per_row(shape.n_classes), grid.size)
    return (shape.pair_bytes + copies * (shape.sample_bytes - shape.pair_bytes)) / grid.processes


def shards_memory(shape: SoftmaxShape, grid: Grid) -> float:
    """The most bytes that one process needs."""
    most_pairs = MOST_EXTRA_ROOM * shape.pair_bytes / PAIR_BYTES
    solver_bytes = SHARD_COPIES * shape.model_bytes + SOLVED_PAIR_BYTES * most_pairs
    needed = solver_bytes / grid.processes + shape.row_bytes / grid.row_groups
    if grid.row_groups > 1:
        needed += COLUMN_COPIES * shape.model_bytes / grid.processes_per_group
        needed += _sample_bytes_per_process(shape, grid)
    return needed
