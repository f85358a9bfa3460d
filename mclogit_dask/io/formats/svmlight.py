"""svmlight (LIBSVM) files, as tables with a list of labels, of indices and of values in each row.

The Extreme Classification Repository's files are the same, below a line of three counts.
"""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from ..input_files import FileRows, TableFiles

LABEL = "label"
INDICES = "indices"
VALUES = "values"

# Labels separated by commas, perhaps a query's number, and index:value pairs.
_ROW = re.compile(r"[-+.,\deE]*(\s+qid:\d+)?(\s*\b\d+:[-+.\w]+(?=\s|$))*\s*")
_COUNTS = re.compile(r"\s*(\d+) +(\d+) +(\d+) *\n")


class Counts(NamedTuple):
    n_rows: int
    n_features: int
    n_labels: int


class IndexRange(NamedTuple):
    smallest: int
    largest: int


def declared_counts(start: str) -> Counts | None:
    """What the first line declares, if the file has one of three counts."""
    found = _COUNTS.match(start)
    return Counts(*map(int, found.groups())) if found else None


def recognises(sample: str) -> bool:
    """Whether the first row starts as svmlight does, and one of the first 20 has an index:value pair."""
    without_comments = [line.partition("#")[0] for line in _without_counts(sample).splitlines()]
    rows = [row for row in without_comments if row.strip()][:20]
    starts = [" ".join(row.split()[:5]) for row in rows]
    return any(":" in start for start in starts) and bool(_ROW.fullmatch(starts[0]))


def read(files: TableFiles) -> Iterator[FileRows]:
    for source in files.sources:
        with closing(source.text_blocks(files.settings.encoding)) as blocks:
            start = next(blocks)
            files.declared_counts = declared_counts(start)
            for rows in _read_file(itertools.chain([start], blocks), source.name):
                yield FileRows(source, rows)


def _read_file(blocks: Iterable[str], source: str) -> Iterator[pa.Table]:
    """The rows of each block of whole lines, with their indices as they are written."""
    first_line = 1
    n_rows = 0
    counts = None
    for block in blocks:
        if first_line == 1:
            counts = declared_counts(block)
            block = _without_counts(block)
        try:
            X, labels = _parse(block)
        except ValueError, OverflowError:
            _raise_for_broken_line(block.split("\n"), first_line, source)
            raise
        first_line += block.count("\n")
        n_rows += len(labels)
        offsets = X.indptr.astype(np.int32)
        yield pa.table(
            {
                LABEL: pa.array(labels, pa.list_(pa.float64())),
                INDICES: pa.ListArray.from_arrays(offsets, X.indices.astype(np.int32)),
                VALUES: pa.ListArray.from_arrays(offsets, X.data),
            }
        )
    # A row with neither labels nor features is a blank line, which counts here though it is skipped.
    n_lines = first_line - 1
    n_lines_below_counts = n_lines - 1
    if counts and not n_rows <= counts.n_rows <= n_lines_below_counts:
        raise ValueError(
            f"The first line of {source} declares {counts.n_rows:,} rows, but it has {n_rows:,}. "
            "Copy it again, or correct that line."
        )


def _without_counts(start: str) -> str:
    """The text with a blank line in place of the counts, so that lines keep their numbers."""
    found = _COUNTS.match(start)
    if not found:
        return start
    blank_lines = "\n" * found.group().count("\n")
    return blank_lines + start[found.end() :]


def _parse(text: str) -> tuple[sp.csr_matrix, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(text.encode()), dtype=np.float32, multilabel=True, zero_based=True)


def _raise_for_broken_line(lines: list[str], first_line: int, source: str) -> None:
    """Find the first line that does not parse by halving, since scikit-learn's error does not name it."""
    if len(lines) == 1:
        raise ValueError(
            f"Line {first_line} of {source} is not svmlight: {lines[0].strip()[:80]!r}. "
            "Write a numeric label, then index:value pairs with rising indices."
        ) from None
    half = len(lines) // 2
    try:
        _parse("\n".join(lines[:half]))
    except ValueError, OverflowError:
        _raise_for_broken_line(lines[:half], first_line, source)
    _raise_for_broken_line(lines[half:], first_line + half, source)


def index_range(rows: pa.Table) -> IndexRange | None:
    """The smallest and the largest index, or None if the rows have none."""
    extremes = pc.min_max(pc.list_flatten(rows[INDICES])).as_py()
    return None if extremes["min"] is None else IndexRange(extremes["min"], extremes["max"])


def count_features(rows: pa.Table) -> int:
    """How many features the rows need if index j is feature j."""
    indices = index_range(rows)
    return 1 if indices is None else indices.largest + 1


def to_matrix(rows: pa.Table, n_features: int, first_index: int = 0) -> sp.csr_matrix:
    """The rows as float32 CSR. Later indices than a model has met carry no weight, and are left out."""
    indices = rows[INDICES].combine_chunks()
    offsets = np.concatenate([[0], np.cumsum(indices.value_lengths().to_numpy())])
    features = indices.flatten().to_numpy() - first_index
    if features.min(initial=0) < 0:
        raise ValueError("The rows have the index 0, so they do not count from 1. Give --first-index 0.")
    values = rows[VALUES].combine_chunks().flatten().to_numpy()
    width = max(n_features, features.max(initial=0) + 1)
    matrix = sp.csr_matrix((values, features, offsets), shape=(len(rows), width), copy=True)
    return matrix if width == n_features else matrix[:, :n_features]
