"""A table's columns as a model's input."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from ..io import cells
from ..io.chunks import TableChunk
from ..io.formats import svmlight
from ..io.stored import StoredTable
from ..io.tables import Table
from ..preprocessing.kinds import SAMPLE_SIZE, kind_from_notation
from ..preprocessing.notation import Conventions, Notation, settle_notations
from ..preprocessing.strings import CellError

PARSED_KINDS = ("numeric", "date")


@dataclass(frozen=True)
class FrameConverter:
    """Makes a frame. Numbers and dates that the file holds as text are parsed here, where a bad cell has a row.

    Attributes
    ----------
    names : for the model's name of each column, the file's.
    parsed : the kind of each column that is parsed.
    notations : how those are written in this file.
    """

    names: dict[Hashable, str]
    parsed: dict[Hashable, str]
    notations: dict[Hashable, Notation]

    @classmethod
    def to_learn(
        cls, table: Table, rows: StoredTable, names: list[str], without_kind: list[str], given: Notation
    ) -> FrameConverter:
        """Columns for a new encoder, among them those that the user left `without_kind`.

        Strings of a format with types are left to the encoder, exactly as those of a frame are.
        """
        undecided = [] if table.is_typed else without_kind
        samples = _sample(rows, {name: name for name in undecided})
        kinds = {name: kind_from_notation(name, sample, is_typed=False) for name, sample in samples.items()}
        parsed = {name: kind for name, kind in kinds.items() if kind}
        notations = settle_notations({name: samples[name] for name in parsed}, parsed, _conventions(table, given))
        return cls({name: name for name in names}, parsed, notations)

    @classmethod
    def of_kinds(
        cls,
        table: Table,
        rows: StoredTable,
        kinds: Mapping[Hashable, str],
        given: Notation,
        fitted: Mapping[Hashable, Notation],
    ) -> FrameConverter:
        """Columns whose kinds are known. This file may write them otherwise than the one that was `fitted` on."""
        names = {name: table.find(str(name)) for name in kinds}
        types = table.head.rows.schema
        parsed = {
            name: kind
            for name, kind in kinds.items()
            if kind in PARSED_KINDS and cells.is_text(types.field(names[name]).type)
        }
        samples = _sample(rows, {name: names[name] for name in parsed})
        return cls(names, parsed, settle_notations(samples, parsed, _conventions(table, given), fitted))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.names.values()))

    def __call__(self, chunk: TableChunk) -> pd.DataFrame:
        columns = [self._read(name, chunk) for name in self.names]
        frame = pa.table(columns, list(self.names.values())).to_pandas(types_mapper=_without_python_objects)
        return frame.set_axis(list(self.names), axis=1)

    def _read(self, name: Hashable, chunk: TableChunk) -> pa.Array | pa.ChunkedArray:
        column = chunk.rows[self.names[name]]
        if name not in self.parsed:
            return cells.tidy(column) if cells.is_text(column.type) else column
        try:
            return self.notations.get(name, Notation()).parse(column.combine_chunks(), self.parsed[name])
        except CellError as error:
            place = f"column {self.names[name]!r}, {chunk.locate(error.position)}"
            raise ValueError(f"{error.cell!r:.60} in {place}, {error.problem}") from None


def _conventions(table: Table, given: Notation) -> Conventions:
    # Spreadsheets put semicolons between cells where the comma is the decimal mark. In a workbook, the numbers
    # that one column holds as text say nothing about the true numbers in another.
    likely_mark = "," if table.delimiter == ";" else "."
    return Conventions(given, likely_mark, columns_agree=table.format != "excel")


def _sample(rows: StoredTable, names: Mapping[Hashable, str]) -> dict[Hashable, pa.Array]:
    """Cells from every chunk of the table, since a column may show what it is only near its end."""
    if not names:
        return {}
    columns = list(dict.fromkeys(names.values()))
    size = SAMPLE_SIZE // len(rows.chunks) + 1
    samples = rows.map(columns, partial(_sample_chunk, size))
    return {name: pa.concat_arrays([sample[column] for sample in samples]) for name, column in names.items()}


def _sample_chunk(size: int, chunk: TableChunk) -> dict[str, pa.Array]:
    return {name: cells.sample_cells(chunk.rows[name], size) for name in chunk.rows.column_names}


def _without_python_objects(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Text and lists stay in Arrow's memory. None leaves the type to pandas."""
    return pd.ArrowDtype(kind) if cells.is_text(kind) or pa.types.is_nested(kind) else None


@dataclass(frozen=True)
class MatrixConverter:
    """Makes a CSR matrix from svmlight's index:value pairs. `first_index` is that of feature 0."""

    n_features: int
    first_index: int = 0

    @classmethod
    def to_learn(cls, table: Table, rows: StoredTable) -> MatrixConverter:
        """Index j is feature j, so files that count from 0 and from 1 need not be told apart."""
        declared = table.declared_counts.n_features if table.declared_counts else 0
        needed_by_chunks = rows.map([svmlight.INDICES], _count_features)
        return cls(n_features=max(declared, *needed_by_chunks))

    @classmethod
    def for_python_model(cls, table: Table, rows: StoredTable, n_features: int) -> MatrixConverter:
        """scikit-learn's reader shifts a file that counts from 1, and a model does not know whether it did."""
        ranges = [indices for indices in rows.map([svmlight.INDICES], _index_range) if indices is not None]
        if table.declared_counts or not ranges or any(indices.smallest == 0 for indices in ranges):
            return cls(n_features, first_index=0)
        if max(indices.largest for indices in ranges) == n_features:
            return cls(n_features, first_index=1)
        raise ValueError(
            f"Cannot tell whether the model's first feature has the index 0 or 1 in {table.name}. Give --first-index 1 "
            "if the file counts from 1, as LIBSVM's do, and load_svmlight_file read the training rows; or else 0."
        )

    @property
    def columns(self) -> list[str]:
        return [svmlight.INDICES, svmlight.VALUES]

    def __call__(self, chunk: TableChunk) -> sp.csr_matrix:
        return svmlight.to_matrix(chunk.rows, self.n_features, self.first_index)


def _count_features(chunk: TableChunk) -> int:
    return svmlight.count_features(chunk.rows)


def _index_range(chunk: TableChunk) -> svmlight.IndexRange | None:
    return svmlight.index_range(chunk.rows)


@dataclass(frozen=True)
class SampleWeightConverter:
    """Makes a series of sample weights from a frame of one column."""

    column: FrameConverter

    @property
    def columns(self) -> list[str]:
        return self.column.columns

    def __call__(self, chunk: TableChunk) -> pd.Series:
        sample_weight = self.column(chunk).iloc[:, 0].astype("float64")
        is_valid = sample_weight >= 0
        if not is_valid.all():
            position = int(is_valid.argmin())
            raise ValueError(f"The weight in {chunk.locate(position)} is missing or negative. Give 0 or more.")
        return sample_weight
