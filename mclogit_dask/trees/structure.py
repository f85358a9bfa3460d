"""A tree of named nodes, reduced to the decisions that need a model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..dataset.labels import Label
from .decisions import Decisions

Name = Hashable  # Of a node. None stands for the root, which is above the top nodes.


@dataclass
class Tree(Decisions):
    """A node with one child decides nothing. A node that is itself a label has an edge to that label."""

    nodes: np.ndarray  # The names of all nodes with rows, parents first.
    parents: np.ndarray  # Per node, and -1 for a top node.
    node_edges: np.ndarray  # The last edge on the way to each node, or -1 if the node is certain.
    class_nodes: np.ndarray  # Per class, and -1 if it has no weight.
    class_edges: np.ndarray  # Likewise.
    ends: np.ndarray  # Per edge: the deepest node that it makes certain.
    start: int  # The deepest node that is certain from the outset, or -1.

    def names(self, nodes: np.ndarray) -> np.ndarray:
        """The names of these nodes, and None for -1."""
        return np.where(nodes >= 0, self.nodes[nodes], np.array(None))

    def decision_nodes(self) -> np.ndarray:
        """The node at which each decision is made, or -1 for a choice among top nodes."""
        leading = self.leading_edges()
        return np.where(leading >= 0, self.ends[leading], self.start)

    def distances(self, classes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many links of the tree lie between each class and the other."""
        earlier = self.class_nodes[classes]
        later = self.class_nodes[others]
        distances = np.zeros(len(classes))
        # Parents come first, so the later of two nodes is never their common ancestor, and can move up.
        while (earlier != later).any():
            earlier, later = np.minimum(earlier, later), np.maximum(earlier, later)
            is_apart = earlier != later
            later = np.where(is_apart, self.parents[later], later)
            distances += is_apart
        return distances


def given_tree(
    hierarchy: Mapping[Name, Name] | None, separator: str | None, labels: list[Label], has_rows: np.ndarray
) -> Tree | None:
    """The tree that one of a classifier's two options gives, if either does."""
    parents = parents_from_paths(labels, separator) if separator else hierarchy
    return None if parents is None else build_tree(parents, labels, has_rows)


def named_tree(shape: Decisions, labels: list[Label]) -> Tree:
    """A learned tree, in which each edge leads to a node of its own: a label, or a group with a made-up name."""
    is_leaf = shape.targets < 0
    leaves = np.flatnonzero(is_leaf)
    taken = set(labels)
    group_names = (name for name in map("group {}".format, count(1)) if name not in taken)
    names = (labels[~target] if target < 0 else next(group_names) for target in shape.targets.tolist())
    class_edges = np.full(len(labels), -1)
    class_edges[~shape.targets[leaves]] = leaves
    return Tree(
        bounds=shape.bounds,
        targets=shape.targets,
        nodes=np.fromiter(names, np.dtype(object), shape.n_edges),
        parents=shape.edge_parents(),
        node_edges=np.arange(shape.n_edges),
        class_nodes=class_edges.copy(),
        class_edges=class_edges,
        ends=np.arange(shape.n_edges),
        start=-1,
    )


def parents_from_paths(labels: list[Label], separator: str) -> dict[Name, Name]:
    """Nodes are named by their whole path, so one name may occur under two parents."""
    parents: dict[Name, Name] = {}
    for label in labels:
        if not isinstance(label, str):
            raise ValueError(
                f"With separator={separator!r} labels must be text, but one is {label!r}. Pass hierarchy= instead."
            )
        names = label.split(separator)
        prefixes = [separator.join(names[: depth + 1]) for depth in range(len(names))]
        parents.update({child: parent for parent, child in pairwise([None, *prefixes])})
    return parents


class _Visit(NamedTuple):
    name: Name
    parent: int  # Its parent's number.
    edge: int  # The last edge on the way to it.


def build_tree(parents: Mapping[Name, Name], labels: list[Label], has_rows: np.ndarray) -> Tree:
    """The tree over `labels`, from {child: parent}. A top node has no entry, a missing parent, or itself."""
    parents = {child: _parent_name(child, parent) for child, parent in parents.items()}
    children = _children(parents, labels, has_rows)
    class_of = {label: k for k, label in enumerate(labels) if has_rows[k]}
    class_nodes = np.full(len(labels), -1)
    class_edges = np.full(len(labels), -1)
    bounds = [0]
    targets = {}  # By edge, as are the ends. The edge -1 leads into the tree.
    ends = {-1: -1}
    visited: list[_Visit] = []
    stack = [_Visit(None, -1, -1)]
    while stack:
        visit = stack.pop()
        node = -1
        if visit.name is not None:
            node = len(visited)
            visited.append(visit)
            ends[visit.edge] = node
        below = children.get(visit.name, [])
        own_class = class_of.get(visit.name)
        n_choices = len(below) if own_class is None else len(below) + 1

        edges = range(visit.edge, visit.edge + 1)  # An only choice needs no edge of its own.
        if n_choices > 1:
            targets[visit.edge] = len(bounds) - 1
            edges = range(bounds[-1], bounds[-1] + n_choices)
            bounds.append(edges.stop)
        if own_class is not None:
            class_nodes[own_class] = node
            class_edges[own_class] = edges[0]
            targets[edges[0]] = ~own_class
            ends[edges[0]] = node
        # The first child goes on top of the stack.
        stack += [_Visit(child, node, edge) for child, edge in zip(reversed(below), reversed(edges), strict=False)]
    return Tree(
        bounds=np.array(bounds),
        targets=np.array([targets[edge] for edge in range(bounds[-1])]),
        nodes=np.fromiter((visit.name for visit in visited), np.dtype(object), len(visited)),
        parents=np.array([visit.parent for visit in visited]),
        node_edges=np.array([visit.edge for visit in visited]),
        class_nodes=class_nodes,
        class_edges=class_edges,
        ends=np.array([ends[edge] for edge in range(bounds[-1])]),
        start=ends[-1],
    )


def _parent_name(child: Hashable, parent: object) -> Hashable:
    """The parent that one entry of the hierarchy gives, or None for a top node."""
    try:
        hash(parent)
    except TypeError:
        raise _several_names(child, parent) from None
    is_top = pd.isna(parent) is True or parent in {child}
    return None if is_top else parent


def _several_names(key: Hashable, value: object) -> ValueError:
    return ValueError(
        f"hierarchy must map each child to its one parent, but it maps {key!r} to the {type(value).__name__} "
        f"{value!r:.60}. To turn {{parent: [children]}} around, pass "
        "{child: parent for parent, children in tree.items() for child in children}."
    )


def _children(parents: Mapping[Name, Name], labels: list[Label], has_rows: np.ndarray) -> dict[Name, list[Name]]:
    """The children with rows beneath them, in the order of their first label."""
    _refuse_cycles(parents)
    known = {*parents, *parents.values()}
    missing = [label for label in labels if label not in known]
    if missing:
        # A tuple may be a node's name, so only a label inside it shows that it was meant as a list.
        for key, value in parents.items():
            if isinstance(value, tuple | frozenset) and missing[0] in value:
                raise _several_names(key, value)
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise ValueError(
            f"The label {missing[0]!r}{more} is missing from the hierarchy. "
            "Add it with its parent, or with None to make it a top node; names and labels must have the same type."
        )
    children: dict[Name, list[Name]] = {}
    placed: set[Name] = {None}
    for node in (label for label, counted in zip(labels, has_rows, strict=True) if counted):
        while node not in placed:
            placed.add(node)
            children.setdefault(parents.get(node), []).append(node)
            node = parents.get(node)
    return children


def _refuse_cycles(parents: Mapping[Name, Name]) -> None:
    sound: set[Name] = {None}  # Nodes whose ancestors are known to end.
    for node in parents:
        trail: dict[Name, None] = {}  # A set that keeps its order.
        while node not in sound:
            if node in trail:
                path = [*trail, node]
                cycle = " -> ".join(map(repr, path[path.index(node) :]))
                raise ValueError(f"The hierarchy has a cycle: {cycle}. A top node has no parent, or the parent None.")
            trail[node] = None
            node = parents.get(node)
        sound.update(trail)
