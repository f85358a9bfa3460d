"""A `{child: parent}` tree from a file of pairs or from a column of paths."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

from ..io import cells
from ..io.chunks import TableChunk
from ..io.input_files import ReadSettings
from ..io.stored import StoredTable
from ..io.tables import Table
from ..trees.structure import Name, parents_from_paths
from . import terminal
from .label_spelling import beside_nearest, has_dotted_codes, respell_whole_numbers, whole_ending
from .labels import OneLabel, to_name_lists
from .options import TREE_SOURCES, given

Tree = dict[Name, Name]
# The names on the way from the top of a tree down to a node.
NodePath = tuple[str, ...]
# Arrow cannot group by lists, so a path's steps are joined with a character that text does not contain.
_STEP = "\x1f"


def tree_from_pairs(url: str, encoding: str, labels: list[str]) -> Tree:
    """A row without a parent, or that is its own parent, names a top node."""
    with Table(url, ReadSettings(encoding=encoding), ["child", "parent"], terminal.note) as table:
        columns = [table.find("child"), table.find("parent")]
        rows = pa.concat_tables(chunk.rows.select(columns) for chunk in table.stream())
    children, parents = map(cells.tidy, rows.columns)
    children, parents = _in_one_spelling(children, parents, pa.array(labels, pa.string()))
    tree: Tree = {}
    for child, parent in zip(children, parents, strict=True):
        if child not in (None, parent):
            _attach(tree, child, parent)
    # Some taxonomies repeat a code at the next level, so a node may be its own parent and have another as well.
    tree |= {child: None for child in children if child is not None and child not in tree}
    if not tree:
        raise ValueError(f"{table.name} names no child. Give it a row for each label and each node above one.")
    missing = set(labels).difference(tree, tree.values())
    if missing:
        known = filter(None, {*tree, *tree.values()})
        raise ValueError(
            f"These labels are missing from the hierarchy in {table.name}, and need a row there: "
            + beside_nearest(missing, known)
        )
    return tree


def _in_one_spelling(
    children: pa.ChunkedArray, parents: pa.ChunkedArray, labels: pa.Array
) -> tuple[list[str], list[str]]:
    """Children and parents with whole numbers as the labels have them, where a column has 11.0 for 11."""
    ending = None if has_dotted_codes(children) else whole_ending(labels)
    children = respell_whole_numbers(children, ending)
    parents = respell_whole_numbers(parents, ending)
    # Where the labels do not settle it, a parent is still the node that it would be without its ".0".
    nodes = pa.chunked_array([*children.chunks, labels])
    without_point = respell_whole_numbers(parents, "")
    is_misspelt = pc.and_not(pc.is_in(without_point, nodes), pc.is_in(parents, nodes))
    return children.to_pylist(), pc.if_else(is_misspelt, without_point, parents).to_pylist()


def tree_from_paths(table: Table, rows: StoredTable, labels: OneLabel, column: str, separator: str | None) -> Tree:
    """A path may end with the label or above it. Inner nodes that share a name go by their paths."""
    if not separator and not cells.is_list(table.head.rows[column].type):
        raise ValueError(f"Say what separates the steps of the paths in {column!r}, as in --separator /")
    columns = list(dict.fromkeys([labels.column, column]))
    paths_by_chunk = rows.map(columns, partial(_distinct_paths, labels, column, separator))
    paths = set().union(*paths_by_chunk)
    nodes = sorted({path[:depth] for path in paths for depth in range(1, len(path) + 1)})
    n_nodes_called = Counter(node[-1] for node in nodes)
    names: dict[NodePath, str] = {}
    for node in nodes:
        is_label = node in paths
        if is_label or n_nodes_called[node[-1]] == 1:
            names[node] = node[-1]
        else:
            names[node] = (separator or "/").join(("", *node))
    tree: Tree = {}
    for node, name in names.items():
        _attach(tree, name, names.get(node[:-1]))
    return tree


def _distinct_paths(labels: OneLabel, column: str, separator: str | None, chunk: TableChunk) -> set[NodePath]:
    """The chunk's paths, each ending with its label."""
    steps = pc.binary_join(to_name_lists(chunk.rows[column], separator), _STEP)
    pairs = pa.table({"steps": steps, "label": labels(chunk)}).group_by(["steps", "label"]).aggregate([])
    paths = set()
    for pair in pairs.to_pylist():
        path = tuple(filter(None, pair["steps"].split(_STEP)))
        if not path or path[-1] != pair["label"]:
            path = (*path, pair["label"])
        paths.add(path)
    return paths


def tree_from_prefixes(labels: Iterable[str], lengths: list[int]) -> Tree:
    """Above each code are those of its prefixes of these ascending lengths that are shorter than it."""
    tree: Tree = {}
    for label in labels:
        path = [None, *(label[:length] for length in lengths if length < len(label)), label]
        tree |= {child: parent for parent, child in pairwise(path)}
    if not any(tree.values()):
        raise ValueError(f"No label is longer than {lengths[0]} characters. Give shorter --prefixes.")
    return tree


def tree_from_names(options: SimpleNamespace, labels: list[str]) -> Tree | None:
    """The tree that --hierarchy, --prefixes or --separator gives to these labels."""
    if isinstance(options.hierarchy, Mapping):  # From the model of --like.
        return dict(options.hierarchy)
    if options.hierarchy:
        return tree_from_pairs(options.hierarchy, options.encoding, labels)
    if options.prefixes:
        return tree_from_prefixes(labels, options.prefixes)
    return parents_from_paths(labels, options.separator) if options.separator else None


def refuse_two_trees(options: SimpleNamespace) -> None:
    sources = list(given(options, TREE_SOURCES))
    if len(sources) > 1 and sources != ["path", "separator"]:
        raise click.UsageError(f"Give the tree with --{sources[0]} or with --{sources[1]}, not both.")


def renamed(tree: Mapping[Name, Name], names: Mapping[Any, Name]) -> Tree:
    """The tree with new names for some of its nodes."""
    return {names.get(child, child): names.get(parent, parent) for child, parent in tree.items()}


def _attach(tree: Tree, child: str, parent: str | None) -> None:
    if tree.setdefault(child, parent) != parent:
        raise ValueError(f"{child!r} is under both {tree[child]!r} and {parent!r}. Give it one place, or two names.")
