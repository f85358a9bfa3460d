"""One-vs-rest: independent binary problems, a group of classes per task."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..engine.block import Block
from ..engine.dataset import WHOLE_BYTES, Dataset, Source, Totals
from ..engine.memory import Measured, gigabytes, require_memory
from ..engine.summary import Summary
from ..kernels.hashing import draw_rows
from ..kernels.losses import LOGISTIC, SMOOTHED_HINGE
from ..kernels.threads import Threads, tiles
from .assembly import Assembly, Piece
from .curvature.plan import expected_pairs, matrix_is_cheaper
from .job import Job, Previous
from .objective import Hessian, Task
from .outcome import ABSENT, Outcome
from .pieces import Brief, solve_group, solve_stacked, take_columns

# Classes that share one read of X: whole vectors, and few enough for their weights to stay in cache.
DENSE_GROUP, SPARSE_GROUP, MAP_REDUCE_GROUP = 256, 64, 256
STACKED_BYTES = 20e6  # of a group's subsampled rows, which are a copy
FEWEST_NEGATIVES = 50  # a rare class that drew none, or two, would claim every row
WEIGHT_COPIES = 6  # that a solver holds at once

Order = tuple[np.ndarray, Previous]  # a group's classes, and where they start


@dataclass(frozen=True)
class Options:
    kind: int
    classes_per_task: int | None
    negative_ratio: float | None
    prune: float


@dataclass(frozen=True)
class _Shared(Measured):
    brief: Brief
    totals: Totals
    kind: int
    hessian: Hessian
    rates: np.ndarray | None  # the share of each class's negatives that is kept


def require_room(summary: Summary, options: Options) -> None:
    K, p = len(summary.classes), summary.n_features
    size = (1 if options.prune or K == 2 else K) * p * summary.dtype.itemsize
    what = f"One-vs-rest with {K} classes and {p} features has {gigabytes(K * p * summary.dtype.itemsize)} of weights"
    require_memory(2.1 * size + 20 * 8 * p, what, "Use fewer features, or prune= to keep only the large weights.")


def fit_per_class(job: Job, options: Options, multilabel: bool) -> Outcome:
    """One problem per class; two exclusive classes make one problem, which is the second's."""
    dataset, settings, dtype = job.dataset, job.settings, job.dtype
    totals, executor = dataset.totals, dataset.executor
    K = len(totals.class_counts)
    first = int(K == 2 and not multilabel)
    shape = K - first, len(dataset.basis.mean)
    assembly = Assembly(shape, K - first, dtype, options.prune > 0, job.monitor, "classes")
    if settings.fit_intercept or not multilabel:
        # With nothing on one side the intercept would run to infinity.
        never, always = totals.class_weights[first:] == 0, totals.class_counts[first:] == totals.count
        assembly.intercept[never], assembly.intercept[always] = ABSENT, -ABSENT
        assembly.done |= never | always
    # Classes of similar frequency need similar numbers of iterations.
    waiting = np.flatnonzero(~assembly.done)
    waiting = waiting[np.argsort(-totals.class_counts[first:][waiting], kind="stable")]

    rates = None
    if options.negative_ratio:
        wanted = np.maximum(options.negative_ratio * totals.class_counts, FEWEST_NEGATIVES)
        rates = np.minimum(1, wanted / np.maximum(totals.count - totals.class_counts, 1))
    size = options.classes_per_task or _group_size(dataset, len(waiting))
    if rates is not None and not options.classes_per_task:
        share = (rates + totals.class_counts / totals.count).mean()
        size = max(1, min(size, int(STACKED_BYTES / (share * dataset.nbytes))))
    idle = math.ceil(len(waiting) / size) < executor.slots and not options.classes_per_task
    by_map_reduce = not dataset.fits_in_a_task or (executor.remote and idle and dataset.nbytes > WHOLE_BYTES)
    if by_map_reduce and rates is None:
        size = max(size, min(MAP_REDUCE_GROUP, _affordable_group(dataset) // 2))
    groups = [waiting[group] for group in tiles(len(waiting), size)]
    threads = 1 if executor.remote else max(1, executor.slots // max(len(groups), 1))
    hessian = Hessian.SAMPLED if rates is not None else _hessian(job, options.kind, waiting + first, by_map_reduce)
    shared = _Shared(Brief.of(job, options.prune, threads), totals, options.kind, hessian, rates)
    # What each intercept needs added to undo the subsampling.
    shifts = np.log(rates[first:]) if rates is not None and _corrects_intercept(shared) else np.zeros(K - first)
    previous = job.previous and (job.previous[0], job.previous[1] - shifts)
    orders = [(group + first, take_columns(previous, group)) for group in groups]

    def deliver(piece: Piece) -> None:
        columns = piece.columns - first
        assembly.add(replace(piece, columns=columns, problems=columns, intercept=piece.intercept + shifts[columns]))

    if by_map_reduce:
        for order in orders:
            deliver(_fit_by_map_reduce(dataset, shared, order))
    elif orders:
        executor.run(_fit_in_task, dataset.for_tasks(), shared, orders, deliver)
    return assembly.finish("map-reduce" if by_map_reduce else "tasks", executor.threads)


def _hessian(job: Job, kind: int, classes: np.ndarray, by_map_reduce: bool) -> Hessian:
    dataset, settings = job.dataset, job.settings
    if kind == LOGISTIC:
        alone = len(classes) == 1 and matrix_is_cheaper(dataset, 1, expected_pairs(dataset, classes, settings.precise))
        return Hessian.THRIFTY if alone else Hessian.SAMPLED
    # The dual needs a ridge, is slow to give the last digits, and keeps a copy of a row for each of its labels.
    suits = dataset.sparse and not (settings.l1_ratio or settings.precise or by_map_reduce) and np.inf > settings.C
    few_labels = dataset.totals.class_counts.sum() < 4 * dataset.n_rows
    # Under a strong penalty nearly every row is inside the margin, and the squared hinge nearly a quadratic.
    squares = dataset.basis.metric.sum() - settings.fit_intercept
    reach = settings.C * squares * dataset.totals.weight / dataset.totals.count
    return Hessian.NONE if suits and few_labels and (kind == SMOOTHED_HINGE or reach > 0.25) else Hessian.SAMPLED


def _group_size(dataset: Dataset, n_classes: int) -> int:
    size = SPARSE_GROUP // (1 if dataset.basis.size < 100_000 else 2) if dataset.sparse else DENSE_GROUP
    size, slots = max(1, min(size, _affordable_group(dataset))), dataset.executor.slots
    # Every thread gets equally many groups, in whole vectors.
    even = n_classes / (slots * math.ceil(n_classes / (slots * size))) if n_classes else 1
    return min(size, 16 * math.ceil(even / 16))


def _affordable_group(dataset: Dataset) -> int:
    return int(dataset.executor.scratch / (WEIGHT_COPIES * dataset.basis.size * dataset.dtype.itemsize + 1))


def _fit_in_task(blocks: list[Block], shared: _Shared, order: Order) -> Piece:
    classes, previous = order
    if shared.rates is None:
        with Threads(shared.brief.threads) as threads:
            source = Source.held(blocks, threads, len(classes))
            return solve_group(source, shared.brief, _task(shared, classes), classes, previous)
    sampled = [_sample_negatives([block], (shared, classes)) for block in blocks]
    return solve_stacked(sampled, shared.brief, _task(shared, classes), classes, previous)


def _fit_by_map_reduce(dataset: Dataset, shared: _Shared, order: Order) -> Piece:
    classes, previous = order
    if shared.rates is not None:
        share = (shared.totals.class_counts[classes] / dataset.n_rows + shared.rates[classes]).sum()
        dataset = dataset.selection(_sample_negatives, (shared, classes), share)
    return solve_group(dataset.for_map_reduce(0), shared.brief, _task(shared, classes), classes, previous)


def _task(shared: _Shared, classes: np.ndarray) -> Task:
    task = Task(classes, np.ones(len(classes), int), shared.totals, shared.kind, hessian=shared.hessian)
    if shared.rates is None or not _corrects_intercept(shared):
        return task
    return replace(task, against=task.sides[1] * shared.rates[classes])


def _corrects_intercept(shared: _Shared) -> bool:
    """A margin has no log-odds to shift, so there the kept negatives stand in for the others by weight."""
    return shared.kind == LOGISTIC and shared.brief.settings.fit_intercept


def _sample_negatives(blocks: list[Block], chosen: tuple[_Shared, np.ndarray], _: None = None) -> Block:
    """Each class's positives and its own draw of negatives, stacked."""
    (block,), (shared, classes) = blocks, chosen
    assert shared.rates is not None
    positives, counts = block.rows_of(classes, len(shared.rates))
    rows, labels = [positives], [classes.repeat(counts)]
    for k, own in zip(classes, np.split(positives, counts.cumsum()[:-1]), strict=True):
        drawn = draw_rows(block.first_row, len(block), shared.brief.settings.seed, k, shared.rates[k])
        rows.append(drawn[own.searchsorted(drawn) == own.searchsorted(drawn, "right")])
        labels.append(np.full(len(rows[-1]), ~k))
    stacked = block.stacked(np.concatenate(rows), np.concatenate(labels))
    if not _corrects_intercept(shared):
        stacked.weights[len(positives) :] /= shared.rates[~stacked.labels[len(positives) :]]
    return stacked
