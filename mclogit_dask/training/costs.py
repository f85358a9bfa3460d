"""Estimates of what a fit will cost, by which `plan` chooses. They were measured on one core."""

import math

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.statistics import InputStatistics
from ..objectives.sample_size import PAIRS_PER_ROW, pairs_wanted
from ..trees.class_order import ClassOrder
from ..trees.decisions import Decisions

# A subsampled Newton step takes as long as this many flops for each pair, and that many for its Python.
FLOPS_PER_PAIR = 5000
FLOPS_PER_STEP = 3e7
PRECISE_SAMPLE_FACTOR = 10  # A fit to full precision ends with samples that are about this much larger.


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


def whitening_is_cheaper(statistics: InputStatistics) -> bool:
    """Than the ten passes and 150 Hessian products that it can save. All in nanoseconds."""
    n = statistics.n_rows
    p = statistics.n_features
    n_classes = statistics.n_classes
    whitening = 0.016 * n * p * p + 0.1 * p**3
    one_pass = 0.017 * n * p * max(n_classes, 8)
    product = 0.25 * p * min(n * min(n_classes, 10), 10 * p * n_classes)
    unnoticed = 2e7
    return whitening < 10 * one_pass + 150 * product + unnoticed
