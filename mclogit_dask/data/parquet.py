"""Parquet files as parts that any worker can read on its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

# Dictionary encoding makes a file understate its size in memory; a cell is assumed to take at least this.
CELL_BYTES = 16


@dataclass(frozen=True)
class RowGroups:
    """Neighbouring row groups of one file, and the columns that its `name=value` folders stand for."""

    filesystem: Any
    path: str
    schema: pa.Schema
    folder_columns: dict[str, str | None]
    numbers: tuple[int, ...] = ()
    n_rows: int = 0
    size: int = 0

    def __len__(self) -> int:
        return self.n_rows

    def select(self, columns: list[str]) -> pa.Table:
        with self.filesystem.open(self.path, "rb") as file:
            rows = pq.ParquetFile(file).read_row_groups(self.numbers, columns)
        for name, value in self.folder_columns.items():
            rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), self.n_rows))
        return rows.select(columns).cast(pa.schema([self.schema.field(name) for name in columns]))


def split_parquet(filesystem: Any, paths: list[str], folder: str, part_bytes: int) -> list[RowGroups]:
    """Parts of about `part_bytes`, or of one row group where that is larger, all with the same schema."""
    parts = [part for path in paths for part in _split_file(filesystem, path, folder, part_bytes)]
    for part in parts:
        if odd := set(part.schema.names) ^ set(parts[0].schema.names):
            raise ValueError(f"Only one of {parts[0].path} and {part.path} has the column {min(odd)!r}.")
    try:
        schema = pa.unify_schemas([part.schema for part in parts], promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The columns of {folder} do not make one table: {error}") from None
    return [replace(part, schema=schema.remove_metadata()) for part in parts]


def _split_file(filesystem: Any, path: str, folder: str, part_bytes: int) -> Iterator[RowGroups]:
    try:
        with filesystem.open(path, "rb") as file:
            parquet = pq.ParquetFile(file)
            metadata, schema = parquet.metadata, parquet.schema_arrow
    except pa.ArrowInvalid:
        raise ValueError(f"{path} is not a Parquet file, or was cut short. Write or copy it again.") from None
    keys = {name: value for name, value in _folder_columns(path, folder).items() if name not in schema.names}
    part = empty = RowGroups(filesystem, path, pa.schema([*schema, *((key, pa.string()) for key in keys)]), keys)
    for number in range(metadata.num_row_groups):
        if part.size >= part_bytes:
            yield part
            part = empty
        group = metadata.row_group(number)
        cells = sum(group.column(i).num_values for i in range(group.num_columns))
        part = replace(
            part,
            numbers=(*part.numbers, number),
            n_rows=part.n_rows + group.num_rows,
            size=part.size + max(group.total_byte_size, CELL_BYTES * cells),
        )
    yield part


def _folder_columns(path: str, folder: str) -> dict[str, str | None]:
    """The values stay text, so that the folders `code=007` and `code=7` remain two."""
    names = PurePosixPath(path.removeprefix(folder)).parent.parts
    pairs = [name.split("=", 1) for name in names if "=" in name]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}
