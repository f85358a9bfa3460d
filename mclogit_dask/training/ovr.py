"""One-vs-rest: independent binary problems, a group of classes per task."""

from dataclasses import dataclass, replace

import numpy as np

from ..dataset.dataset import ClassStatistics, Dataset, TrainingRows
from ..dataset.row_block import RowBlock
from ..dataset.statistics import InputStatistics
from ..execution.memory import Measured, gigabytes, require_memory
from ..kernels.hashing import draw_rows
from ..kernels.threads import Threads
from ..objectives.losses import BinaryLoss, Logistic
from ..objectives.subproblem import Method, Subproblem
from .assembly import Assembly, Piece
from .class_shard import Brief, solve_group, solve_stacked, take_columns
from .job import Job, Previous
from .monitor import ABSENT, Outcome
from .plan import Options, group_classes

Order = tuple[np.ndarray, Previous]  # a group's classes, and where they start


@dataclass(frozen=True)
class _Shared(Measured):
    brief: Brief
    class_statistics: ClassStatistics
    loss: BinaryLoss
    method: Method
    rates: np.ndarray | None  # the share of each class's negatives that is kept


def require_room(statistics: InputStatistics, options: Options) -> None:
    K, p = len(statistics.classes), statistics.n_features
    size = (1 if options.prune or K == 2 else K) * p * statistics.dtype.itemsize
    what = (
        f"One-vs-rest with {K} classes and {p} features has {gigabytes(K * p * statistics.dtype.itemsize)} of weights"
    )
    require_memory(2.1 * size + 20 * 8 * p, what, "Use fewer features, or prune= to keep only the large weights.")


def fit_per_class(job: Job, options: Options, multilabel: bool) -> Outcome:
    """One problem per class; two exclusive classes make one problem, which is the second's."""
    dataset, settings, dtype = job.dataset, job.settings, job.dtype
    class_statistics, executor = dataset.class_statistics, dataset.executor
    K = len(class_statistics.class_counts)
    first = int(K == 2 and not multilabel)
    shape = K - first, len(dataset.basis.mean)
    assembly = Assembly(shape, K - first, dtype, options.prune > 0, job.monitor, "classes")
    if settings.fit_intercept or not multilabel:
        # With nothing on one side the intercept would run to infinity.
        never, always = (
            class_statistics.class_weights[first:] == 0,
            class_statistics.class_counts[first:] == class_statistics.count,
        )
        assembly.intercept[never], assembly.intercept[always] = ABSENT, -ABSENT
        assembly.done |= never | always
    plan = group_classes(job, options, np.flatnonzero(~assembly.done) + first)
    shared = _Shared(
        Brief.of(job, options.prune, plan.threads), class_statistics, options.loss, plan.method, plan.rates
    )
    # What each intercept needs added to undo the subsampling.
    shifts = (
        np.log(plan.rates[first:]) if plan.rates is not None and _corrects_intercept(shared) else np.zeros(K - first)
    )
    previous = job.previous and (job.previous[0], job.previous[1] - shifts)
    orders = [(group, take_columns(previous, group - first)) for group in plan.groups]

    def deliver(piece: Piece) -> None:
        columns = piece.columns - first
        assembly.add(replace(piece, columns=columns, problems=columns, intercept=piece.intercept + shifts[columns]))

    if plan.by_map_reduce:
        for order in orders:
            deliver(_fit_by_map_reduce(dataset, shared, order))
    elif orders:
        executor.run(_fit_in_task, dataset.for_tasks(), shared, orders, deliver)
    return assembly.finish("map-reduce" if plan.by_map_reduce else "tasks", executor.threads)


def _fit_in_task(blocks: list[RowBlock], shared: _Shared, order: Order) -> Piece:
    classes, previous = order
    if shared.rates is None:
        with Threads(shared.brief.threads) as threads:
            training_rows = TrainingRows.held(blocks, threads, len(classes))
            return solve_group(training_rows, shared.brief, _subproblem(shared, classes), classes, previous)
    sampled = [_sample_negatives([block], (shared, classes)) for block in blocks]
    return solve_stacked(sampled, shared.brief, _subproblem(shared, classes), classes, previous)


def _fit_by_map_reduce(dataset: Dataset, shared: _Shared, order: Order) -> Piece:
    classes, previous = order
    if shared.rates is not None:
        share = (shared.class_statistics.class_counts[classes] / dataset.n_rows + shared.rates[classes]).sum()
        dataset = dataset.selection(_sample_negatives, (shared, classes), share)
    return solve_group(dataset.for_map_reduce(0), shared.brief, _subproblem(shared, classes), classes, previous)


def _subproblem(shared: _Shared, classes: np.ndarray) -> Subproblem:
    subproblem = Subproblem(classes, np.ones(len(classes), int), shared.class_statistics, shared.loss, shared.method)
    if shared.rates is None or not _corrects_intercept(shared):
        return subproblem
    return replace(subproblem, against=subproblem.sides[1] * shared.rates[classes])


def _corrects_intercept(shared: _Shared) -> bool:
    """A margin has no log-odds to shift, so there the kept negatives stand in for the others by weight."""
    return isinstance(shared.loss, Logistic) and shared.brief.settings.fit_intercept


def _sample_negatives(blocks: list[RowBlock], chosen: tuple[_Shared, np.ndarray], _: None = None) -> RowBlock:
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
        stacked.sample_weight[len(positives) :] /= shared.rates[~stacked.labels[len(positives) :]]
    return stacked
