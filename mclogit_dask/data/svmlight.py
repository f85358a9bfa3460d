"""svmlight (LIBSVM) files, as tables with a list of labels, of indices and of values in each row."""

import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

LABEL, INDICES, VALUES = "label", "indices", "values"
BLOCK_CHARACTERS = 4 * 2**20

_ROW = re.compile(r"[-+.,\deE]*(\s+qid:\d+)?(\s*\b\d+:[-+.\w]+(?=\s|$))*\s*")


def looks_like_svmlight(sample: str) -> bool:
    rows = [line.partition("#")[0] for line in sample.splitlines()]
    rows = [" ".join(row.split()[:5]) for row in rows if row.strip()][:20]
    return any(":" in row for row in rows) and bool(_ROW.fullmatch(rows[0]))


def read_svmlight(text: io.TextIOBase, source: str) -> Iterator[pa.Table]:
    """Index j is always column j, so files that count from 0 and from 1 need not be told apart."""
    first_line = 1
    while lines := text.readlines(BLOCK_CHARACTERS):
        try:
            X, labels = _parse(lines)
        except (ValueError, OverflowError):
            _raise_for_broken_line(lines, first_line, source)
            raise
        first_line += len(lines)
        offsets = X.indptr.astype(np.int32)
        yield pa.table(
            {
                LABEL: pa.array(labels, pa.list_(pa.float64())),
                INDICES: pa.ListArray.from_arrays(offsets, X.indices.astype(np.int32)),
                VALUES: pa.ListArray.from_arrays(offsets, X.data),
            }
        )


def _parse(lines: list[str]) -> tuple[sp.csr_matrix, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO("".join(lines).encode())
    return load_svmlight_file(content, dtype=np.float32, multilabel=True, zero_based=True)


def _raise_for_broken_line(lines: list[str], first_line: int, source: str) -> None:
    if len(lines) == 1:
        raise ValueError(
            f"Line {first_line} of {source} is not svmlight: {lines[0].strip()[:80]!r}. "
            "Write a numeric label, then index:value pairs with rising indices."
        ) from None
    half = len(lines) // 2
    try:
        _parse(lines[:half])
    except (ValueError, OverflowError):
        _raise_for_broken_line(lines[:half], first_line, source)
    _raise_for_broken_line(lines[half:], first_line + half, source)


def count_features(rows: pa.Table) -> int:
    return int(rows[INDICES].combine_chunks().flatten().to_numpy().max(initial=0)) + 1


def to_matrix(rows: pa.Table, n_features: int) -> sp.csr_matrix:
    """The rows as float32 CSR. Later indices than a model has met carry no weight, and are left out."""
    indices, values = rows[INDICES].combine_chunks(), rows[VALUES].combine_chunks()
    offsets = np.concatenate([[0], np.cumsum(indices.value_lengths().to_numpy())])
    arrays = values.flatten().to_numpy(), indices.flatten().to_numpy(), offsets
    matrix = sp.csr_matrix(arrays, shape=(len(rows), max(n_features, count_features(rows))), copy=True)
    return matrix if matrix.shape[1] == n_features else matrix[:, :n_features]
