"""Every choice of precision, route, grouping and size. `grid_plan` and `tree_plan` add to it.

The layout of the rows is chosen first, from the input's statistics. The rest is chosen once the row blocks exist,
since class weights and folds change which classes have rows.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..dataset.dataset import Dataset, Layout
from ..dataset.sparse_basis import MOST_HEAVY, heavy_columns
from ..dataset.statistics import InputStatistics
from ..dataset.training_rows import threads_for_a_pass
from ..dataset.validated_input import ValidatedInput
from ..execution.memory import available_memory
from ..execution.team import Grid
from ..kernels.threads import tiles
from ..objectives.losses import Hinge, Logistic
from ..objectives.subproblem import Method
from . import costs
from .costs import WHOLE_BYTES, SoftmaxShape
from .grid_plan import plan_grid
from .settings import Settings


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A problem is a softmax, a class of one-vs-rest or a decision of a tree. Groups hold their numbers."""

    layout: Layout
    coef_dtype: np.dtype
    method: Method
    map_reduces: list[np.ndarray] = field(default_factory=list)  # Groups that the driver solves, one after another.
    tasks: list[np.ndarray] = field(default_factory=list)  # Groups that are each solved inside a task.
    threads_per_task: int = 1
    gathers_rows: bool = False  # Whether rows that are on workers are brought together for the solver.
    negative_rates: np.ndarray | None = None  # One-vs-rest: the share of each class's negatives that is kept.
    waves: list[slice] = field(default_factory=list)  # Trees: runs of tasks whose rows are held at the same time.
    copies_rows: bool = False  # Trees: whether each task gets its own copy of its rows.
    names_solver: bool = False  # Whether the user has a choice of solver, which the route then names.
    grid: Grid | None = None  # Softmax: the team that first solves it in class shards, unless the driver does.

    @property
    def route(self) -> str:
        if self.grid:
            return "class shards, newton-cg"
        if self.names_solver:
            return "map-reduce, newton-cg" if self.method is Method.SUBSAMPLED else "map-reduce, newton"
        if self.map_reduces:
            return "map-reduce and tasks" if self.tasks else "map-reduce"
        return "tasks"

    def describe(self) -> dict[str, str | int | bool]:
        """The choices as `fit_report_.plan` shows them."""
        return {
            "route": self.route,
            "method": self.method.name.lower(),
            "dtype": self.layout.dtype.name,
            "whitened": self.layout.whiten,
            "row_blocks": self.layout.n_blocks,
            "map_reduces": len(self.map_reduces),
            "tasks": len(self.tasks),
            "most_problems_together": max(map(len, self.map_reduces + self.tasks), default=0),
            "threads_per_task": self.threads_per_task,
            "class_shards": self.grid.size if self.grid else 1,
            "row_groups": self.grid.row_groups if self.grid else 1,
        }


# Precision

SMALL_FLOPS = 2e9  # A fit is small if its exact Newton iteration costs less, and small fits are solved fully.
FLOAT32_TOL = 1e-5  # The least gap that float32 sums resolve. Coefficients in float32 can hold its square.
# An error e in the gradient moves the duality gap by C * e**2 / 2. With float32's e of ten units in the last place,
# that stays under a tenth of the default `tol` up to this stiffness.
TAME_STIFFNESS = 7e6
TAME_CORNER_STIFFNESS = 100  # At a corner, the error of a score counts in full and not squared.
FLOAT32_WEIGHTS = 1e12  # Beyond this factor from 1, squares of weighted sums would leave float32's range.


def is_small(newton_flops: float) -> bool:
    return newton_flops < SMALL_FLOPS


def _stiffness(statistics: InputStatistics, settings: Settings) -> float:
    """The ratio of the heaviest row's curvature to the penalty's, for a row of the mean length."""
    is_centred = settings.fit_intercept and not statistics.stays_sparse
    squares = statistics.columns.variances if is_centred else statistics.columns.mean_squares
    return settings.C * statistics.largest_weight * settings.largest_class_factor * max(squares.sum(), 1e-300)


def _suits_float32(statistics: InputStatistics, settings: Settings) -> bool:
    largest_weight = statistics.largest_weight * settings.largest_class_factor
    may_be_single = statistics.dtype == np.float32 or settings.rounds_input
    if not may_be_single or not 1 / FLOAT32_WEIGHTS < largest_weight < FLOAT32_WEIGHTS:
        return False
    if settings.has_corner:
        # Centring dense rows would round the intercept, on which whole classes of rows may sit.
        return statistics.stays_sparse and _stiffness(statistics, settings) <= TAME_CORNER_STIFFNESS
    return _stiffness(statistics, settings) <= TAME_STIFFNESS


def choose_coef_dtype(dataset: Dataset, settings: Settings) -> np.dtype:
    needs_digits = settings.tol < FLOAT32_TOL**2 or settings.needs_hessian or dataset.basis.fragile
    is_single = not needs_digits and _suits_float32(dataset.input_statistics, settings)
    return np.dtype(np.float32 if is_single else np.float64)


# The layout of the rows

WIDEST_WHITENED = 4096  # So many columns are whitened even at a loss of time, if the penalty leaves them untamed.
LEAST_SAMPLED_ROWS_PER_FEATURE = 20  # Of dense rows. With more classes, a Hessian wants about one for each coefficient.
BLOCK_BYTES = 32e6  # Small enough to spill and move, and large enough to dwarf a task's overhead.
BYTES_PER_WORK = 16  # Of row blocks, for each unit of the work by which `Threads` judges.
BLOCKS_PER_SLOT = 3  # On a cluster, so that a worker that joins can be given some.
FEWEST_BLOCK_OPERATIONS = 2e6  # A task costs the scheduler a millisecond, which is longer than so many take.
FEWEST_BLOCK_ROWS = 500  # Sending and adding a block's gradient takes as long as computing it from a few hundred rows.


def plan_layout(validated: ValidatedInput, settings: Settings) -> Layout:
    statistics = validated.statistics
    is_single = _suits_float32(statistics, settings) and settings.tol >= FLOAT32_TOL and not settings.precise
    dtype = np.dtype(np.float32 if is_single else np.float64)
    tamed = bool(_stiffness(statistics, settings) <= TAME_STIFFNESS)
    nbytes = sum(statistics.block_bytes(dtype).values())
    contiguous = validated.is_local and (nbytes <= WHOLE_BYTES or _samples_most_rows(statistics) or settings.by_node)
    return Layout(
        dtype=dtype,
        intercept=settings.fit_intercept,
        whiten=_whitens(statistics, settings, tamed),
        tamed=tamed,
        gathers_full_columns=_gathers_full_columns(settings),
        n_blocks=_count_blocks(validated, settings, nbytes, contiguous),
        contiguous=contiguous,
    )


def _samples_most_rows(statistics: InputStatistics) -> bool:
    """Whether each subsampled Hessian needs nearly all the rows, so that they are best kept as one block."""
    rows_per_feature = max(LEAST_SAMPLED_ROWS_PER_FEATURE, statistics.n_classes)
    return not statistics.stays_sparse and statistics.n_rows < rows_per_feature * statistics.n_features


def _whitens(statistics: InputStatistics, settings: Settings, tamed: bool) -> bool:
    if settings.l1_ratio > 0 and math.isfinite(settings.C):
        return False  # A rotation would mix up the L1 penalty.
    n_columns = statistics.n_features
    if statistics.stays_sparse:
        n_columns = len(heavy_columns(statistics.columns, _gathers_full_columns(settings)))
        if n_columns <= MOST_HEAVY:
            return True
    return costs.whitening_is_cheaper(statistics, n_columns) or (not tamed and n_columns <= WIDEST_WHITENED)


def _gathers_full_columns(settings: Settings) -> bool:
    """A tree keeps them as they are, since it clusters and prunes by the sizes of the user's values."""
    return not settings.by_node


def _count_blocks(validated: ValidatedInput, settings: Settings, nbytes: int, contiguous: bool) -> int:
    statistics = validated.statistics
    executor = validated.executor
    n_values = statistics.block_values(settings.fit_intercept)
    if executor.remote:
        by_work = n_values * statistics.n_classes / FEWEST_BLOCK_OPERATIONS
        repaid = int(min(by_work, statistics.n_rows / FEWEST_BLOCK_ROWS))
        side_by_side = max(1, min(BLOCKS_PER_SLOT * executor.slots, repaid))
    elif contiguous:
        side_by_side = threads_for_a_pass(executor.threads, n_values, statistics.n_classes)
    else:
        side_by_side = executor.threads.worth(nbytes / BYTES_PER_WORK)
    if contiguous:
        return side_by_side
    return side_by_side * int(nbytes / (side_by_side * BLOCK_BYTES) + 1)


def task_room(dataset: Dataset) -> float:
    """The bytes of rows that one task may depend on."""
    if dataset.blocks.streamed:
        return min(available_memory() / 8, dataset.nbytes / 2)
    return dataset.executor.room


# Softmax

FETCHED_SAMPLE_SHARE = 0.2  # If samples hold more of the rows, fetching them all once moves less over the rounds.


def plan_softmax(dataset: Dataset, settings: Settings, classes: np.ndarray) -> Plan:
    """`classes` have a column of coefficients each."""
    match settings.solver:
        case "newton":
            method = Method.EXACT
        case "auto" if costs.exact_hessian_is_cheaper(dataset, classes, settings.precise):
            method = Method.EXACT if settings.needs_hessian else Method.EXACT_AT_LAST
        case _:
            method = Method.SUBSAMPLED
    shape = SoftmaxShape.of(dataset.for_map_reduce(), dataset.basis.size, len(classes), dataset.dtype)
    may_shard = method is Method.SUBSAMPLED and not settings.needs_hessian and not dataset.blocks.streamed
    grid = plan_grid(shape, dataset.executor) if may_shard else None
    sampled_rows = costs.expected_pairs(dataset, classes, settings.precise) / costs.pairs_per_row(len(classes))
    samples_many_rows = method is Method.SUBSAMPLED and sampled_rows > FETCHED_SAMPLE_SHARE * dataset.n_rows
    fits_driver = dataset.nbytes <= WHOLE_BYTES and not dataset.blocks.streamed
    return Plan(
        layout=dataset.layout,
        coef_dtype=choose_coef_dtype(dataset, settings),
        method=method,
        map_reduces=[np.zeros(1, int)],
        gathers_rows=samples_many_rows and fits_driver and not grid,
        names_solver=True,
        grid=grid,
    )


# One-vs-rest

# Classes that share one read of X: whole vectors, and few enough for their coefficients to stay in cache.
DENSE_GROUP = 256
SPARSE_GROUP = 128
WIDE_SPARSE_GROUP = 32
WIDE_SPARSE_FEATURES = 100_000
MAP_REDUCE_GROUP = 256
VECTOR_CLASSES = 16
COEF_COPIES = 6  # That a solver holds at once.
STACKED_BYTES = 20e6  # Of a group's subsampled rows, which are a copy.
FEWEST_NEGATIVES = 50  # A rare class that drew none, or two, would claim every row.
# The dual of a hinge is quick if C times the mean weight and squared length of a row lies between these.
LEAST_DUAL_REACH = 0.25
MOST_DUAL_REACH = 1e5
SUPPORT_VECTORS_PER_POSITIVE = 5  # Set where the dual and Newton steps took equally long, on texts and tables.
MOST_DUAL_LABELS_PER_ROW = 4  # The dual keeps a copy of a row for each of its labels.


def plan_ovr(dataset: Dataset, settings: Settings, classes: np.ndarray) -> Plan:
    """`classes` need a solve. Groups hold their numbers."""
    executor = dataset.executor
    # Classes of similar frequency need similar numbers of iterations.
    classes = classes[np.argsort(-dataset.class_statistics.class_counts[classes], kind="stable")]
    rates = _negative_rates(dataset, classes, settings.negative_ratio) if settings.negative_ratio else None
    size = settings.classes_per_task or _group_size(dataset, len(classes), rates)
    by_map_reduce = _ovr_needs_map_reduce(dataset, settings, n_groups=math.ceil(len(classes) / size))
    if by_map_reduce and rates is None:
        size = max(size, min(MAP_REDUCE_GROUP, _affordable_group(dataset) // 2))
    groups = [classes[group] for group in tiles(len(classes), size)]
    plan = Plan(
        layout=dataset.layout,
        coef_dtype=choose_coef_dtype(dataset, settings),
        method=_ovr_method(dataset, settings, classes, by_map_reduce) if rates is None else Method.SUBSAMPLED,
        negative_rates=rates,
    )
    if by_map_reduce:
        return replace(plan, map_reduces=groups)
    repays_joining = dataset.nbytes <= WHOLE_BYTES or _samples_most_rows(dataset.input_statistics)
    return replace(
        plan,
        tasks=groups,
        threads_per_task=1 if executor.remote else max(1, executor.slots // max(len(groups), 1)),
        gathers_rows=repays_joining and dataset.nbytes <= executor.room / 2,
    )


def _ovr_needs_map_reduce(dataset: Dataset, settings: Settings, n_groups: int) -> bool:
    """A task needs all the rows. That rules tasks out for too many rows, and for many rows with few groups."""
    if dataset.nbytes > task_room(dataset):
        return True
    leaves_workers_idle = dataset.executor.remote and n_groups < dataset.executor.slots
    return leaves_workers_idle and dataset.nbytes > WHOLE_BYTES and not settings.classes_per_task


def _negative_rates(dataset: Dataset, classes: np.ndarray, negative_ratio: float) -> np.ndarray | None:
    """None if fitting these classes on all the negatives is the quicker."""
    n_positives = dataset.class_statistics.class_counts
    n_negatives = dataset.class_statistics.count - n_positives
    wanted = np.maximum(negative_ratio * n_positives, FEWEST_NEGATIVES)
    rates = np.minimum(1, wanted / np.maximum(n_negatives, 1))
    n_pairs = (n_positives + rates * n_negatives)[classes].sum()
    return rates if costs.sampled_negatives_are_cheaper(n_pairs, dataset.class_statistics.count, len(classes)) else None


def _group_size(dataset: Dataset, n_classes: int, negative_rates: np.ndarray | None) -> int:
    size = DENSE_GROUP
    if dataset.sparse:
        size = SPARSE_GROUP if dataset.basis.size < WIDE_SPARSE_FEATURES else WIDE_SPARSE_GROUP
    size = max(1, min(size, _affordable_group(dataset)))

    # Every thread gets equally many groups, in whole vectors.
    slots = dataset.executor.slots
    n_groups = slots * math.ceil(n_classes / (slots * size))
    even_size = n_classes / n_groups if n_groups else 1
    size = min(size, VECTOR_CLASSES * math.ceil(even_size / VECTOR_CLASSES))
    if size == VECTOR_CLASSES and n_classes:  # A pass costs the same for fewer classes than that, but a solve less.
        n_vectors = math.ceil(n_classes / VECTOR_CLASSES)
        size = math.ceil(n_classes / n_vectors)

    if negative_rates is not None:
        statistics = dataset.class_statistics
        row_share = (negative_rates + statistics.class_counts / statistics.count).mean()
        size = max(1, min(size, int(STACKED_BYTES / (row_share * dataset.nbytes))))
    return size


def _affordable_group(dataset: Dataset) -> int:
    class_bytes = dataset.basis.size * dataset.dtype.itemsize
    return int(dataset.executor.scratch / (COEF_COPIES * class_bytes + 1))


def _ovr_method(dataset: Dataset, settings: Settings, classes: np.ndarray, by_map_reduce: bool) -> Method:
    if not isinstance(settings.loss, Logistic):
        return Method.DUAL if not by_map_reduce and _suits_dual(dataset, settings, classes) else Method.SUBSAMPLED
    if len(classes) == 1 and costs.exact_hessian_is_cheaper(dataset, classes, settings.precise):
        return Method.EXACT_AT_LAST
    return Method.SUBSAMPLED


def _suits_dual(dataset: Dataset, settings: Settings, classes: np.ndarray) -> bool:
    statistics = dataset.class_statistics
    has_few_labels = statistics.class_counts.sum() < MOST_DUAL_LABELS_PER_ROW * dataset.n_rows
    # The dual needs a ridge, and is slow to give the last digits.
    if settings.l1_ratio or settings.precise or not (dataset.sparse and has_few_labels):
        return False
    if not isinstance(settings.loss, Hinge) and _has_more_support_vectors_than_features(dataset, classes):
        return False  # The dual then has nearly flat directions, and Newton steps are quicker.
    reach = dual_reach(dataset, settings)
    # Under a strong penalty nearly every row is inside the margin, and the squared hinge nearly a quadratic.
    # Under a weak one, as with measurements in large units, the dual crawls.
    return bool(reach < MOST_DUAL_REACH and (isinstance(settings.loss, Hinge) or reach > LEAST_DUAL_REACH))


def _has_more_support_vectors_than_features(dataset: Dataset, classes: np.ndarray) -> bool:
    """On average over these classes."""
    n_positives = dataset.class_statistics.class_counts[classes].sum()
    return SUPPORT_VECTORS_PER_POSITIVE * n_positives > len(classes) * dataset.basis.size


def dual_reach(dataset: Dataset, settings: Settings) -> float:
    basis = dataset.basis
    penalised = basis.unit > 0
    squared_length = (basis.mean_squares[penalised] / basis.unit[penalised] ** 2).sum()
    return settings.C * squared_length * dataset.class_statistics.weight / dataset.class_statistics.count
