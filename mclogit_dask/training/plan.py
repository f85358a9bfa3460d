"""Planning one-vs-rest: which classes go together, where they are solved, and by which method."""

import math
from dataclasses import dataclass

import numpy as np

from ..dataset.dataset import WHOLE_BYTES, Dataset
from ..kernels.threads import tiles
from ..objectives.losses import BinaryLoss, Hinge, Logistic
from ..objectives.subproblem import Method
from .job import Job
from .settings import expected_pairs, matrix_is_cheaper

# Classes that share one read of X: whole vectors, and few enough for their weights to stay in cache.
DENSE_GROUP, SPARSE_GROUP, MAP_REDUCE_GROUP = 256, 128, 256
STACKED_BYTES = 20e6  # of a group's subsampled rows, which are a copy
FEWEST_NEGATIVES = 50  # a rare class that drew none, or two, would claim every row
# C times the mean weight and squared length of a row, between which the dual of a hinge is quick.
LEAST_DUAL_REACH, MOST_DUAL_REACH = 0.25, 1e5
WEIGHT_COPIES = 6  # that a solver holds at once


@dataclass(frozen=True)
class Options:
    loss: BinaryLoss
    classes_per_task: int | None
    negative_ratio: float | None
    prune: float


@dataclass(frozen=True)
class Grouping:
    groups: list[np.ndarray]  # of classes
    by_map_reduce: bool  # one group after another, rather than each in a task
    threads: int  # for each task
    method: Method
    rates: np.ndarray | None  # the share of each class's negatives that is kept


def group_classes(job: Job, options: Options, classes: np.ndarray) -> Grouping:
    dataset = job.dataset
    class_statistics, executor = dataset.class_statistics, dataset.executor
    # Classes of similar frequency need similar numbers of iterations.
    classes = classes[np.argsort(-class_statistics.class_counts[classes], kind="stable")]
    rates = None
    if options.negative_ratio:
        wanted = np.maximum(options.negative_ratio * class_statistics.class_counts, FEWEST_NEGATIVES)
        rates = np.minimum(1, wanted / np.maximum(class_statistics.count - class_statistics.class_counts, 1))
    size = options.classes_per_task or _group_size(dataset, len(classes))
    if rates is not None and not options.classes_per_task:
        share = (rates + class_statistics.class_counts / class_statistics.count).mean()
        size = max(1, min(size, int(STACKED_BYTES / (share * dataset.nbytes))))
    idle = math.ceil(len(classes) / size) < executor.slots and not options.classes_per_task
    by_map_reduce = not dataset.fits_in_a_task or (executor.remote and idle and dataset.nbytes > WHOLE_BYTES)
    if by_map_reduce and rates is None:
        size = max(size, min(MAP_REDUCE_GROUP, _affordable_group(dataset) // 2))
    groups = [classes[group] for group in tiles(len(classes), size)]
    threads = 1 if executor.remote else max(1, executor.slots // max(len(groups), 1))
    method = Method.SUBSAMPLED if rates is not None else _method(job, options.loss, classes, by_map_reduce)
    return Grouping(groups, by_map_reduce, threads, method, rates)


def _method(job: Job, loss: BinaryLoss, classes: np.ndarray, by_map_reduce: bool) -> Method:
    dataset, settings = job.dataset, job.settings
    if isinstance(loss, Logistic):
        alone = len(classes) == 1 and matrix_is_cheaper(dataset, 1, expected_pairs(dataset, classes, settings.precise))
        return Method.EXACT_AT_LAST if alone else Method.SUBSAMPLED
    return Method.DUAL if not by_map_reduce and _suits_dual(job, loss) else Method.SUBSAMPLED


def _suits_dual(job: Job, loss: BinaryLoss) -> bool:
    dataset = job.dataset
    settings = job.settings
    # The dual needs a ridge, is slow to give the last digits, and keeps a copy of a row for each of its labels.
    few_labels = dataset.class_statistics.class_counts.sum() < 4 * dataset.n_rows
    if settings.l1_ratio or settings.precise or not (dataset.sparse and few_labels):
        return False
    basis = dataset.basis
    penalised = basis.unit > 0
    squared_length = (basis.metric[penalised] / basis.unit[penalised] ** 2).sum()
    reach = settings.C * squared_length * dataset.class_statistics.weight / dataset.class_statistics.count
    # Under a strong penalty nearly every row is inside the margin, and the squared hinge nearly a quadratic.
    # Under a weak one, as with measurements in large units, the dual crawls.
    return bool(reach < MOST_DUAL_REACH and (isinstance(loss, Hinge) or reach > LEAST_DUAL_REACH))


def _group_size(dataset: Dataset, n_classes: int) -> int:
    size = SPARSE_GROUP // (1 if dataset.basis.size < 100_000 else 4) if dataset.sparse else DENSE_GROUP
    size, slots = max(1, min(size, _affordable_group(dataset))), dataset.executor.slots
    # Every thread gets equally many groups, in whole vectors.
    even = n_classes / (slots * math.ceil(n_classes / (slots * size))) if n_classes else 1
    return min(size, 16 * math.ceil(even / 16))


def _affordable_group(dataset: Dataset) -> int:
    return int(dataset.executor.scratch / (WEIGHT_COPIES * dataset.basis.size * dataset.dtype.itemsize + 1))
