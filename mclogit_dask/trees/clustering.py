"""Learning a tree: balanced clustering of the class means."""

import math
from itertools import count
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..dataset.dataset import Dataset
from ..dataset.row_block import RowBlock

ROUNDS = 8  # of two-means per split


def learn_parents(dataset: Dataset, labels: list[Any], branching: int, seed: int) -> dict[Any, Any]:
    """{child: parent} over `labels`, in which no node has more than `branching` children."""
    parents: dict[Any, Any] = dict.fromkeys(labels)
    live = np.flatnonzero(dataset.class_statistics.class_weights > 0)
    if len(live) <= branching:
        return parents
    sums = dataset.blocks.reduce(_class_sums, len(labels))[:, : dataset.basis.size - dataset.basis.intercept]
    directions = sp.diags_array(1 / np.sqrt((sums * sums).sum(axis=1) + 1e-300)) @ sums
    random = np.random.default_rng(seed)
    names = (name for name in map("group {}".format, count(1)) if name not in parents)
    waiting: list[tuple[Any, np.ndarray]] = [(None, live)]
    while waiting:
        parent, classes = waiting.pop(0)
        if len(classes) <= branching:
            parents.update({labels[k]: parent for k in classes})
            continue
        capacity = branching
        while capacity * branching < len(classes):
            capacity *= branching
        for group in _split(directions, classes, math.ceil(len(classes) / capacity), random):
            name = next(names)
            parents[name] = parent
            waiting.append((name, group))
    return parents


def _class_sums(blocks: list[RowBlock], n_classes: int) -> Any:
    total: Any = 0
    for block in blocks:
        members = sp.csc_array(
            (block.sample_weight, block.labels, np.arange(len(block) + 1)), shape=(n_classes, len(block))
        ).tocsr()
        sums = members @ block.X.as_matrix()
        total = total + sums.astype(float)
    return total


def _split(directions: Any, classes: np.ndarray, n_groups: int, random: np.random.Generator) -> list[np.ndarray]:
    """Groups of nearly equal size, by repeated two-means on the unit sphere."""
    if n_groups == 1:
        return [classes]
    points, n_first = directions[classes], len(classes) * (n_groups // 2) // n_groups
    order = random.permutation(len(classes))
    for _ in range(ROUNDS):
        first = np.isin(np.arange(len(classes)), order[:n_first])
        a, b = (points.T @ side.astype(float) for side in (first, ~first))
        affinity = points @ (a / (np.linalg.norm(a) + 1e-300) - b / (np.linalg.norm(b) + 1e-300))
        # Rounded, so that sums taken in another order give the same tree.
        order = np.argsort(-affinity.round(4), kind="stable")
    halves = (
        (np.sort(classes[order[:n_first]]), n_groups // 2),
        (np.sort(classes[order[n_first:]]), n_groups - n_groups // 2),
    )
    return [group for half, n in halves for group in _split(directions, half, n, random)]
