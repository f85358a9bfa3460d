"""A `{child: parent}` tree from a file of pairs or from a column of paths."""

from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from mclogit_dask.cli.labels import OneLabel
from mclogit_dask.data import cells
from mclogit_dask.data.partitions import Partitions
from mclogit_dask.data.tables import Part, Reading, Table

Tree = dict[str, str | None]
_STEP = "\x1f"


def tree_from_pairs(url: str, encoding: str) -> Tree:
    """A row without a parent names a top node."""
    tree: Tree = {}
    with Table(url, Reading(encoding=encoding), ["child", "parent"]) as table:
        columns = [table.find("child"), table.find("parent")]
        for part in table.stream():
            for child, parent in zip(*(cells.tidy(part.rows[name]).to_pylist() for name in columns), strict=True):
                if child is not None:
                    _attach(tree, child, parent)
    return tree


def tree_from_paths(table: Table, rows: Partitions, labels: OneLabel, column: str, separator: str | None) -> Tree:
    """A path may end with the label or above it. Inner nodes that share a name go by their paths."""
    if not separator and not cells.is_list(table.head.rows[column].type):
        raise ValueError(f"Say what separates the steps of the paths in {column!r}, as in --separator /")
    columns = list(dict.fromkeys([labels.column, column]))
    paths = sorted(set().union(*rows.map(columns, partial(_distinct_paths, labels, column, separator))))
    nodes = sorted({path[:depth] for path in paths for depth in range(1, len(path) + 1)})
    uses, labelled = Counter(node[-1] for node in nodes), set(paths)
    names = {
        node: node[-1] if uses[node[-1]] == 1 or node in labelled else (separator or "/").join(("", *node))
        for node in nodes
    }
    tree: Tree = {}
    for node, name in names.items():
        _attach(tree, name, names.get(node[:-1]))
    return tree


def _distinct_paths(labels: OneLabel, column: str, separator: str | None, part: Part) -> set[tuple[str, ...]]:
    steps = pc.binary_join(cells.to_name_lists(part.rows[column], separator), _STEP)
    pairs = pa.table({"steps": steps, "label": labels(part)}).group_by(["steps", "label"]).aggregate([])
    paths = set()
    for pair in pairs.to_pylist():
        path = tuple(filter(None, pair["steps"].split(_STEP)))
        paths.add(path if path[-1:] == (pair["label"],) else (*path, pair["label"]))
    return paths


def _attach(tree: Tree, child: str, parent: str | None) -> None:
    if tree.setdefault(child, parent) != parent:
        raise ValueError(f"{child!r} is under both {tree[child]!r} and {parent!r}. Give it one place, or two names.")
