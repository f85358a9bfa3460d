"""Refusing a model that cannot fit in memory, before anything large is allocated."""

from ..dataset.statistics import InputStatistics
from ..execution.executor import Executor
from ..execution.memory import gigabytes, require_memory
from .costs import SoftmaxShape, n_coef_rows
from .grid_plan import DRIVER_COPIES, WORKER_COPIES, plan_grid
from .settings import Settings

FLOAT64_BYTES = 8
HESSIAN_COPIES = 3
# Of the coefficients, which are held at once.
OVR_COPIES = 2.1
TREE_COPIES = 2.5
VECTORS_PER_FEATURE = 20  # Of float64, for statistics, the basis and the penalty.
TREE_COEFFICIENTS_PER_VALUE = 100  # A sparse node stores only the features of its rows, at each of a few levels.


def require_room_for_softmax(statistics: InputStatistics, settings: Settings, executor: Executor) -> None:
    shape = f"{statistics.n_classes} classes and {statistics.n_features} features"
    n_rows = n_coef_rows(statistics.n_classes)
    worker_limit = 2 * executor.scratch if executor.remote else None
    if settings.solver == "newton":
        what = f"The exact Hessian of {shape} needs {gigabytes(FLOAT64_BYTES * (n_rows * statistics.n_features) ** 2)}"
        needed = HESSIAN_COPIES * FLOAT64_BYTES * (n_rows * (statistics.n_features + 1)) ** 2
        cure = 'Use solver="newton-cg", which never forms it.'
        require_memory(needed, what, cure)
        require_memory(needed, what, cure, worker_limit)
    size = n_rows * statistics.n_features * statistics.dtype.itemsize
    what = f"A softmax of {shape} has {gigabytes(size)} of weights"
    cure = "Use fewer features, OvRClassifier(prune=...) or HierarchicalClassifier."
    if executor.remote and settings.solver != "newton" and _fits_in_shards(statistics, settings, executor):
        require_memory(0 if settings.prune else size, what, "Use fewer features, or prune= to keep the large weights.")
        return
    require_memory(DRIVER_COPIES * size, what, f"{cure} A cluster's workers can share the weights out.")
    require_memory(WORKER_COPIES * size, what, f"{cure} More workers could share the weights out.", worker_limit)


def _fits_in_shards(statistics: InputStatistics, settings: Settings, executor: Executor) -> bool:
    shape = SoftmaxShape(
        n_rows=statistics.n_rows,
        stored=statistics.block_values(settings.fit_intercept),
        sparse=statistics.stays_sparse,
        n_features=statistics.n_features,
        n_classes=statistics.n_classes,
        dtype=statistics.dtype,
        n_blocks=executor.slots,
        remote=True,
    )
    return plan_grid(shape, executor) is not None


def require_room_for_ovr(statistics: InputStatistics, settings: Settings) -> None:
    n_classes = statistics.n_classes
    n_features = statistics.n_features
    class_bytes = n_features * statistics.dtype.itemsize
    n_dense_rows = 1 if settings.prune else n_coef_rows(n_classes)
    needed = OVR_COPIES * n_dense_rows * class_bytes + VECTORS_PER_FEATURE * FLOAT64_BYTES * n_features
    size = gigabytes(n_classes * class_bytes)
    what = f"One-vs-rest with {n_classes} classes and {n_features} features has {size} of weights"
    require_memory(needed, what, "Use fewer features, or prune= to keep only the large weights.")


def require_room_for_hierarchy(statistics: InputStatistics) -> None:
    n_coefficients = statistics.n_classes * statistics.n_features
    if statistics.sparse:
        n_coefficients = min(n_coefficients, TREE_COEFFICIENTS_PER_VALUE * statistics.n_values)
    size = n_coefficients * statistics.dtype.itemsize
    shape = f"{statistics.n_classes} classes and {statistics.n_features} features"
    what = f"A tree of {shape} has up to {gigabytes(size)} of weights"
    require_memory(size if statistics.sparse else TREE_COPIES * size, what, "Use fewer features or classes.")


def require_room_for_label_tree(statistics: InputStatistics, n_trees: int) -> None:
    """Pruning leaves the model of sparse rows about as large as they are, so only that of dense rows is checked."""
    if not statistics.sparse:
        size = n_trees * statistics.n_classes * statistics.n_features * statistics.dtype.itemsize
        shape = f"{statistics.n_classes} classes and {statistics.n_features} features"
        what = f"{n_trees} label trees of {shape} have {gigabytes(size)} of weights"
        require_memory(TREE_COPIES * size, what, "Use fewer trees, features or classes.")
