"""Learning trees, in which classes with similar rows are near each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..dataset.dataset import Dataset
from ..kernels.clustering import split_points
from ..kernels.rows import SparseRows
from ..kernels.threads import stop_if_cancelled
from .class_means import class_directions
from .decisions import Decisions

KN = dict(slack=1.2, passes=8, settled=0.02, fill=0.8, even=0)


class TreeShape(NamedTuple):
    branching: int  # The most children of a node whose children are nodes.
    leaf_size: int  # The most children of a node whose children are classes.


@dataclass
class _Group:
    classes: np.ndarray
    seed: int
    children: list["_Group"] = field(default_factory=list)  # There are none if its children are its classes.


def learn_trees(
    dataset: Dataset, shape: TreeShape, seeds: Sequence[int], classes: np.ndarray | None = None
) -> list[Decisions]:
    """A balanced tree over the classes with rows for each seed."""
    classes = dataset.class_statistics.present if classes is None else classes
    roots = [_Group(classes.astype(np.int32), seed) for seed in seeds]
    if len(classes) > shape.leaf_size:
        points = class_directions(dataset)
        threads = dataset.executor.threads
        level = roots
        while level:
            n_threads = min(threads.count, len(level))
            threads.map(
                lambda some: [_split(group, points, shape) for group in some],
                [level[i::n_threads] for i in range(n_threads)],
            )
            level = [child for group in level for child in group.children if len(child.classes) > shape.leaf_size]
    return [_as_decisions(root) for root in roots]


def _split(group: _Group, points: SparseRows, shape: TreeShape) -> None:
    stop_if_cancelled()
    n_classes = len(group.classes)
    most_per_child = shape.leaf_size
    levels = 1
    while most_per_child * shape.branching < n_classes:
        most_per_child *= shape.branching
        levels += 1
    n_groups = min(shape.branching, math.ceil(n_classes / most_per_child / KN["fill"]))
    if KN["even"] == 1:
        n_groups = min(shape.branching, math.ceil((n_classes / shape.leaf_size / KN["fill"]) ** (1 / levels)))
    if KN["even"] == 2 and levels > 1:
        n_groups = shape.branching
    capacity = min(most_per_child, math.ceil(KN["slack"] * n_classes / n_groups), n_classes - 1)
    random = np.random.default_rng(group.seed)
    numbers = split_points(
        points.arrays,
        points.n_columns,
        group.classes,
        n_groups,
        capacity,
        int(random.integers(2**31)),
        KN["passes"],
        KN["settled"],
    )
    by_group = np.split(group.classes[numbers.argsort(kind="stable")], np.bincount(numbers).cumsum()[:-1])
    group.children = [_Group(classes, int(random.integers(2**31))) for classes in by_group if len(classes)]


def _as_decisions(root: _Group) -> Decisions:
    targets: list[np.ndarray] = []  # Those of each decision.

    def add(group: _Group) -> int:
        """Number the group's decision and those beneath it, depth first. Returns the target that leads to it."""
        if len(group.classes) == 1:
            return ~int(group.classes[0])
        decision = len(targets)
        targets.append(~group.classes)
        if group.children:
            targets[decision] = np.array([add(child) for child in group.children])
        return decision

    add(root)
    return Decisions(np.cumsum([0, *map(len, targets)]), np.concatenate(targets, dtype=np.int64))
