"""A table's label column as a model's target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from ..io import cells
from ..io.chunks import TableChunk
from ..preprocessing.lists import SEPARATOR, ListSyntax
from .label_spelling import respell_whole_numbers

FALSE = ("0", "0.", "0.0", "false", "False")
TRUE = ("1", "1.", "1.0", "true", "True")


@dataclass(frozen=True)
class OneLabel:
    """Makes a series of labels of the type `kind`. `whole_ending` is as for `respell_whole_numbers`."""

    column: str
    kind: pa.DataType
    whole_ending: str | None = None

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def __call__(self, chunk: TableChunk) -> pd.Series:
        return self.read(chunk).to_pandas().rename(self.column)

    def read(self, chunk: TableChunk) -> pa.ChunkedArray:
        """The chunk's labels. A row with none, or with several, is an error."""
        labels = chunk.rows[self.column]
        if cells.is_list(labels.type):
            labels = self._only_items(labels, chunk)
        try:
            is_missing = pc.is_null(labels, nan_is_null=True)
            if cells.is_text(labels.type) or cells.is_text(self.kind):
                labels = respell_whole_numbers(cells.tidy(labels), self.whole_ending)
                is_missing = pc.or_(is_missing, labels.is_null())
            self._refuse_missing(is_missing, chunk)
            return labels.cast(self.kind)
        except pa.ArrowException as error:
            raise ValueError(f"The labels in {chunk.source} must be of the type {self.kind}. {error}") from None

    def _only_items(self, lists: pa.ChunkedArray, chunk: TableChunk) -> pa.ChunkedArray:
        """The one label of each list."""
        lengths = pc.list_value_length(lists).fill_null(0)
        position = _first_true(pc.greater(lengths, 1))
        if position is not None:
            raise ValueError(
                f"Expected one label in {chunk.locate(position)}, but found {lists[position].as_py()}. "
                "For any number of labels per row, fit with --multi-label ,"
            )
        self._refuse_missing(pc.equal(lengths, 0), chunk)
        return pc.list_flatten(lists)

    def _refuse_missing(self, is_missing: pa.ChunkedArray, chunk: TableChunk) -> None:
        position = _first_true(is_missing)
        if position is not None:
            raise ValueError(
                f"No label in column {self.column!r}, {chunk.locate(position)}. Label that row, or give "
                "--skip-unlabelled to leave out all such rows."
            )


@dataclass(frozen=True)
class ManyLabels:
    """Makes a 0/1 CSR matrix with a column for each of `names`.

    A cell lists names or, if `are_indicators`, has a 0 or a 1 for each of them.
    """

    column: str
    separator: str
    names: list[str]
    whole_ending: str | None = None
    are_indicators: bool = False

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def __call__(self, chunk: TableChunk) -> sp.csr_matrix:
        lists = to_name_lists(chunk.rows[self.column], self.separator)
        # For each item of the lists: its row, and below its column in the matrix, which is null if it has none.
        rows = lists.value_parent_indices()
        if self.are_indicators:
            positions = pc.subtract(pa.array(np.arange(len(rows))), lists.offsets.take(rows))
            places = pc.if_else(pc.is_in(lists.flatten(), pa.array(TRUE)), positions, None)
        else:
            names = respell_whole_numbers(lists.flatten(), self.whole_ending)
            places = pc.index_in(names, pa.array(self.names, pa.string()))
        rows = rows.filter(places.is_valid()).to_numpy()
        columns = places.drop_null().to_numpy()
        # As booleans, a label that a row lists twice still adds up to 1.
        ones = np.ones(len(rows), bool)
        matrix = sp.csr_matrix((ones, (rows, columns)), shape=(len(lists), len(self.names)))
        return matrix.astype(np.int8)


def _first_true(flags: pa.ChunkedArray) -> int | None:
    position = pc.index(flags, True).as_py()
    return position if position >= 0 else None


def to_name_lists(column: pa.ChunkedArray, separator: str | None) -> pa.ListArray:
    """Lists of tidy names, from lists, printed lists or cells such as `a|b`. Empty names are left out."""
    if cells.is_list(column.type):
        lists = column.combine_chunks()
    else:
        distinct = cells.tidy(column).combine_chunks().dictionary_encode()
        lists = ListSyntax().split(distinct.dictionary, separator or SEPARATOR).take(distinct.indices)
    names = cells.tidy(lists.flatten())
    kept = cells.filter_items(lists, names.is_valid())
    return pa.ListArray.from_arrays(kept.offsets, names.drop_null())


def has_label(column: str, chunk: TableChunk) -> np.ndarray:
    """Which rows have something in their label cell."""
    labels = chunk.rows[column]
    if cells.is_list(labels.type):
        is_labelled = pc.greater(pc.list_value_length(labels).fill_null(0), 0)
    elif cells.is_text(labels.type) or pa.types.is_dictionary(labels.type):
        is_labelled = cells.tidy(labels).is_valid()
    else:
        is_labelled = pc.invert(pc.is_null(labels, nan_is_null=True))
    return is_labelled.to_numpy()
