"""A table's label column as a model's target."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from mclogit_dask.cli.terminal import shown
from mclogit_dask.data import cells
from mclogit_dask.data.partitions import Partitions
from mclogit_dask.data.tables import Part, Table


@dataclass(frozen=True)
class OneLabel:
    """Makes a series of labels of the type `kind`."""

    column: str
    kind: pa.DataType

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def __call__(self, part: Part) -> pd.Series:
        labels = part.rows[self.column]
        if cells.is_list(labels.type):
            position = pc.index(pc.equal(pc.list_value_length(labels).fill_null(0), 1), False).as_py()
            if position >= 0:
                raise ValueError(
                    f"Expected one label in {part.locate(position)}, but found {labels[position].as_py()}. "
                    "For any number of labels per row, fit with --multi-label ,"
                )
            labels = pc.list_flatten(labels)
        missing = pc.is_null(labels, nan_is_null=True)
        if cells.is_text(labels.type) or cells.is_text(self.kind):
            labels = cells.tidy(labels)
            missing = pc.or_(missing, labels.is_null())
        if (position := pc.index(missing, True).as_py()) >= 0:
            raise ValueError(f"No label in column {self.column!r}, {part.locate(position)}. Label or remove that row.")
        try:
            return labels.cast(self.kind).to_pandas().rename(self.column)
        except pa.ArrowException as error:
            raise ValueError(f"The labels in {part.source} must be of the type {self.kind}. {error}") from None


@dataclass(frozen=True)
class ManyLabels:
    """Makes a 0/1 CSR matrix with a column for each of `names`."""

    column: str
    separator: str
    names: list[str]

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def __call__(self, part: Part) -> Any:
        lists = cells.to_name_lists(part.rows[self.column], self.separator)
        places = pc.index_in(lists.flatten(), pa.array(self.names, pa.string()))
        rows = lists.value_parent_indices().filter(places.is_valid()).to_numpy()
        entries = np.ones(len(rows), bool), (rows, places.drop_null().to_numpy())
        return sp.csr_matrix(entries, shape=(len(lists), len(self.names))).astype(np.int8)


def learn_labels(
    table: Table, rows: Partitions, column: str, separator: str | None, as_text: bool
) -> OneLabel | ManyLabels:
    """How the training table's labels are read. A list column means several per row."""
    labels = table.head.rows[column]
    if table.format == "svmlight":
        counts = pc.unique(pc.list_value_length(labels)).to_pylist()
        kind, several = pa.int64(), max(counts) > 1
    else:
        kind, several = labels.type, cells.is_list(labels.type)
    if separator or several:
        return ManyLabels(column, separator or ",", _names(rows, column, separator or ","))
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return OneLabel(column, pa.string() if as_text or cells.is_text(kind) else kind)


def warn_of_unknown_labels(rows: Partitions, labels: ManyLabels) -> None:
    if unknown := sorted(set(_names(rows, labels.column, labels.separator)) - set(labels.names)):
        warnings.warn(f"The model does not know these labels, so they are not counted: {shown(unknown)}", stacklevel=2)


def _names(rows: Partitions, column: str, separator: str) -> list[str]:
    return sorted(set().union(*rows.map([column], partial(_names_in, separator))))


def _names_in(separator: str, part: Part) -> list[str]:
    return cells.to_name_lists(part.rows[0], separator).flatten().unique().to_pylist()
