"""A tree of labels, reduced to the decisions that need a model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Tree:
    """Decision d chooses among edges `bounds[d]:bounds[d + 1]`; decision 0 is the first, and parents come first.

    A node with one child decides nothing. A node that is itself a label has an edge to that label.
    """

    nodes: np.ndarray  # the names of all nodes with rows, parents first
    parents: np.ndarray  # per node; -1 for a top node
    node_edges: np.ndarray  # the last edge on the way to each node; -1 if it is certain
    class_nodes: np.ndarray  # per class; -1 if it has no weight
    class_edges: np.ndarray  # likewise
    bounds: np.ndarray
    targets: np.ndarray  # per edge: the next decision, or ~class
    ends: np.ndarray  # per edge: the deepest node that it makes certain
    start: int  # the deepest node that is certain from the outset, or -1

    def names(self, nodes: np.ndarray) -> np.ndarray:
        """The names of these nodes, and None for -1."""
        return np.where(nodes >= 0, self.nodes[nodes], np.array(None))

    def edge_parents(self) -> np.ndarray:
        """The edge that leads to each edge's decision, or -1."""
        leading = np.full(len(self.bounds) - 1, -1)
        leading[self.targets[self.targets >= 0]] = np.flatnonzero(self.targets >= 0)
        return leading.repeat(np.diff(self.bounds))

    def memberships(self) -> tuple[np.ndarray, np.ndarray]:
        """(edges, classes): every edge, in order, with each class beneath it."""
        parents, edges, classes = self.edge_parents(), [], []
        below = np.flatnonzero(self.class_edges >= 0)
        above = self.class_edges[below]
        while len(below):
            edges.append(above)
            classes.append(below)
            below, above = below[parents[above] >= 0], parents[above][parents[above] >= 0]
        order = np.argsort(np.concatenate(edges), kind="stable")
        return np.concatenate(edges)[order], np.concatenate(classes)[order]

    def decision_nodes(self) -> np.ndarray:
        """The node at which each decision is made; -1 for a choice among top nodes."""
        leading = self.edge_parents()[self.bounds[:-1]]
        return np.where(leading >= 0, self.ends[leading], self.start)


def parents_from_paths(labels: list[Any], separator: str) -> dict[Any, Any]:
    """Nodes are named by their whole path, so one name may occur under two parents."""
    parents: dict[Any, Any] = {}
    for label in labels:
        if not isinstance(label, str):
            raise ValueError(
                f"With separator={separator!r} labels must be text, but one is {label!r}. Pass hierarchy= instead."
            )
        names = label.split(separator)
        prefixes = [separator.join(names[: depth + 1]) for depth in range(len(names))]
        parents.update({child: parent for parent, child in pairwise([None, *prefixes])})
    return parents


def build_tree(parents: Mapping[Any, Any], labels: list[Any], has_rows: np.ndarray) -> Tree:
    """The tree over `labels`, from {child: parent}. A top node has no entry, a missing parent, or itself."""
    parents = {child: _parent_name(child, parent) for child, parent in parents.items()}
    children = _children(parents, labels, has_rows)
    class_of = {label: k for k, label in enumerate(labels) if has_rows[k]}
    visited: list[tuple[Any, int, int]] = []
    bounds = [0]
    targets, ends = {}, {-1: -1}
    class_nodes, class_edges = np.full((2, len(labels)), -1)
    stack = [(None, -1, -1)]  # (name, parent node, last edge); None is the root above the top nodes
    while stack:
        name, node, edge = stack.pop()
        if name is not None:
            visited.append((name, node, edge))
            node = ends[edge] = len(visited) - 1
        below, own = children.get(name, []), class_of.get(name)
        edges = [edge]
        if (choices := len(below) + (own is not None)) > 1:
            targets[edge] = len(bounds) - 1
            edges = list(range(bounds[-1], bounds[-1] + choices))
            bounds.append(edges[-1] + 1)
        if own is not None:
            class_nodes[own], class_edges[own], targets[edges[0]], ends[edges[0]] = node, edges[0], ~own, node
        stack += [(child, node, edge) for child, edge in zip(below[::-1], edges[::-1], strict=False)]
    names, node_parents, node_edges = zip(*visited, strict=True)
    return Tree(
        nodes=np.fromiter(names, np.dtype(object), len(names)),
        parents=np.array(node_parents),
        node_edges=np.array(node_edges),
        class_nodes=class_nodes,
        class_edges=class_edges,
        bounds=np.array(bounds),
        targets=np.array([targets[edge] for edge in range(bounds[-1])]),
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


def _children(parents: Mapping[Any, Any], labels: list[Any], has_rows: np.ndarray) -> dict[Any, list[Any]]:
    """The children with rows beneath them, in the order of their first label."""
    _refuse_cycles(parents)
    known = {*parents, *parents.values()}
    if missing := [label for label in labels if label not in known]:
        # A tuple may be a node's name, so only a label inside it shows that it was meant as a list.
        for key, value in parents.items():
            if isinstance(value, tuple | frozenset) and missing[0] in value:
                raise _several_names(key, value)
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise ValueError(
            f"The label {missing[0]!r}{more} is missing from the hierarchy. "
            "Add it with its parent, or with None to make it a top node; names and labels must have the same type."
        )
    children: dict[Any, list[Any]] = {}
    placed = {None}
    for node in (label for label, counted in zip(labels, has_rows, strict=True) if counted):
        while node not in placed:
            placed.add(node)
            children.setdefault(parents.get(node), []).append(node)
            node = parents.get(node)
    return children


def _refuse_cycles(parents: Mapping[Any, Any]) -> None:
    sound = {None}
    for node in parents:
        trail: dict[Any, None] = {}
        while node not in sound:
            if node in trail:
                cycle = " -> ".join(map(repr, [*list(trail)[list(trail).index(node) :], node]))
                raise ValueError(f"The hierarchy has a cycle: {cycle}. A top node has no parent, or the parent None.")
            trail[node] = None
            node = parents.get(node)
        sound.update(trail)
