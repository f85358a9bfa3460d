"""Learning trees, in which classes with similar rows are near each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ..dataset.dataset import Dataset
from ..kernels.k_means import SplitSettings, split_points, workspace_for
from ..kernels.rows import SparseRows
from ..kernels.threads import stop_if_cancelled
from .class_means import class_directions
from .decisions import Decisions

# Groups of exactly equal size part classes that belong together, which cost a label tree up to a point of precision.
# So a node has enough children for them to be this full on average, and one may hold this many times its share.
FILL = 0.8
SLACK = 1.3


class TreeShape(NamedTuple):
    branching: int  # The most children of a node whose children are nodes.
    leaf_size: int  # The most children of a node whose children are classes.


@dataclass
class _Cluster:
    classes: np.ndarray
    seed: int
    children: list[_Cluster] = field(default_factory=list)  # There are none if its children are its classes.


def learn_trees(dataset: Dataset, classes: np.ndarray, shape: TreeShape, seeds: Sequence[int]) -> list[Decisions]:
    """For each seed, a tree of the least depth over these classes."""
    roots = [_Cluster(classes.astype(np.int32), seed) for seed in seeds]
    if len(classes) > shape.leaf_size:
        split_all = partial(_split_all, class_directions(dataset), shape)
        threads = dataset.executor.threads
        level = roots
        while level:
            n_threads = min(threads.count, len(level))
            threads.map(split_all, [level[thread::n_threads] for thread in range(n_threads)])
            level = [child for group in level for child in group.children if len(child.classes) > shape.leaf_size]
    return [_as_decisions(root) for root in roots]


def _split_all(points: SparseRows, shape: TreeShape, groups: list[_Cluster]) -> None:
    most_children = max(_children_for(len(group.classes), shape)[0] for group in groups)
    workspace = workspace_for(points.n_columns, most_children)
    for group in groups:
        stop_if_cancelled()
        random = np.random.default_rng(group.seed)
        n_children, capacity = _children_for(len(group.classes), shape)
        split = SplitSettings(n_children, capacity, _draw_seed(random))
        child_of = split_points(points.arrays, points.n_columns, group.classes, split, workspace)
        by_child = np.split(group.classes[child_of.argsort(kind="stable")], np.bincount(child_of).cumsum()[:-1])
        group.children = [_Cluster(classes, _draw_seed(random)) for classes in by_child if len(classes)]


def _children_for(n_classes: int, shape: TreeShape) -> tuple[int, int]:
    """How many children a node gets, and the most classes beneath any of them."""
    full_child = shape.leaf_size
    while full_child * shape.branching < n_classes:
        full_child *= shape.branching
    n_children = min(shape.branching, math.ceil(n_classes / (FILL * full_child)))
    return n_children, min(full_child, math.ceil(SLACK * n_classes / n_children))


def _draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))


def _as_decisions(root: _Cluster) -> Decisions:
    targets: list[np.ndarray] = []  # Those of each decision.

    def add(group: _Cluster) -> int:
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
