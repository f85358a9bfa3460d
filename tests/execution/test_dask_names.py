"""Dask may change its private modules and arguments in any release, so the package uses none."""

import ast
from pathlib import Path

import mclogit_dask


def private_names(node):
    if isinstance(node, ast.keyword):
        names = [node.arg or ""]
    elif isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        paths = [(prefix + alias.name).split(".") for alias in node.names]
        names = [name for path in paths if path[0] in ("dask", "distributed") for name in path]
    else:
        names = []
    return [name for name in names if name.startswith("_") and not name.endswith("__")]


def private_names_in(source):
    return [name for node in ast.walk(ast.parse(source)) for name in private_names(node)]


def test_the_package_uses_no_private_import_or_argument():
    assert private_names_in("from dask._task_spec import Task; Task(_hidden=True)") == ["_task_spec", "_hidden"]
    for file in Path(mclogit_dask.__file__).parent.rglob("*.py"):
        if file.parent.name != "kernels":  # They may not import Dask, so their arguments are Numba's.
            assert not private_names_in(file.read_bytes()), file
