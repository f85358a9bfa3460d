"""A table's columns as a model's input."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mclogit_dask.data import cells, svmlight
from mclogit_dask.data.tables import Part, Table


@dataclass(frozen=True)
class Columns:
    """Makes a frame. `names` maps the model's name for each column to the file's."""

    names: dict[Any, str]
    numeric: frozenset[Any]
    decimal: str | None

    @classmethod
    def of(cls, table: Table, names: Iterable[Any], numeric: Iterable[Any]) -> "Columns":
        """Of the `numeric` columns, those that the file holds as text will be parsed."""
        found = {name: table.find(str(name)) for name in names}
        head = table.head.rows
        written = {name: head[found[name]] for name in numeric if cells.is_text(head[found[name]].type)}
        decimal = table.reading.decimal or cells.decimal_mark(written.values(), table.delimiter)
        return cls(found, frozenset(written), decimal)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.names.values()))

    def __call__(self, part: Part) -> pd.DataFrame:
        columns = []
        for name, found in self.names.items():
            column = part.rows[found]
            if name in self.numeric:
                column = cells.to_numbers(column, found, part.locate, self.decimal)
            elif cells.is_text(column.type):
                column = cells.tidy(column)
            columns.append(column)
        frame = pa.table(columns, list(self.names.values())).to_pandas(types_mapper=_without_python_objects)
        return frame.set_axis(list(self.names), axis=1)


def _without_python_objects(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if cells.is_text(kind) or cells.is_list(kind) else None


@dataclass(frozen=True)
class Pairs:
    """Makes a CSR matrix from svmlight's index:value pairs."""

    n_features: int

    @property
    def columns(self) -> list[str]:
        return [svmlight.INDICES, svmlight.VALUES]

    def __call__(self, part: Part) -> Any:
        return svmlight.to_matrix(part.rows, self.n_features)


@dataclass(frozen=True)
class Weights:
    column: Columns

    @property
    def columns(self) -> list[str]:
        return self.column.columns

    def __call__(self, part: Part) -> pd.Series:
        weights = self.column(part).iloc[:, 0].astype("float64")
        position = pc.index(pa.array(weights >= 0), False).as_py()
        if position >= 0:
            raise ValueError(f"The weight in {part.locate(position)} is missing or negative. Give 0 or more.")
        return weights
