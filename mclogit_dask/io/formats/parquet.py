"""Parquet files as chunks that any worker can read on its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem

from ..input_files import FileRows, InputFile, TableFiles
from ..schemas import conform, merge_schemas, require_same_columns

# Dictionary encoding makes a file understate its size in memory; a cell is assumed to take at least this.
CELL_BYTES = 16

# The columns that a file's `name=value` folders stand for.
FolderColumns = dict[str, str | None]


@dataclass(frozen=True)
class RowGroups:
    """Neighbouring row groups of one file. `numbers` are their places in it, and `nbytes` their size once read."""

    source: InputFile
    schema: pa.Schema
    folder_columns: FolderColumns
    numbers: tuple[int, ...] = ()
    n_rows: int = 0
    nbytes: int = 0

    def __len__(self) -> int:
        return self.n_rows

    def select(self, columns: list[str]) -> pa.Table:
        with self.source.open_raw() as file:
            rows = pq.ParquetFile(file).read_row_groups(self.numbers, columns)
        for name, value in self.folder_columns.items():
            rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), self.n_rows))
        return conform(rows, pa.schema([self.schema.field(name) for name in columns]))


def read(files: TableFiles) -> Iterator[FileRows]:
    """Chunks of about `files.chunk_bytes`, or of one row group where that is larger, all with the same schema."""
    paths = [source.path for source in files.sources]
    folder_columns = _folder_columns(files.sources[0].filesystem, paths, files.root)
    chunks_of = {
        source.name: list(_split_file(source, folder_columns[source.path], files.chunk_bytes))
        for source in files.sources
    }

    def is_empty(file: str, column: str) -> bool:
        return all(chunk.select([column])[column].null_count == len(chunk) for chunk in chunks_of[file])

    schemas = {file: chunks[0].schema for file, chunks in chunks_of.items()}
    require_same_columns(schemas)
    schema = merge_schemas(schemas, is_empty)
    for chunks in chunks_of.values():
        for chunk in chunks:
            yield FileRows(chunk.source, replace(chunk, schema=schema))


def _split_file(source: InputFile, keys: FolderColumns, chunk_bytes: int) -> Iterator[RowGroups]:
    try:
        with source.open_raw() as file:
            parquet = pq.ParquetFile(file)
            metadata = parquet.metadata
            schema = parquet.schema_arrow
    except pa.ArrowInvalid:
        raise ValueError(f"{source.name} is not a Parquet file, or was cut short. Write or copy it again.") from None
    keys = {name: value for name, value in keys.items() if name not in schema.names}
    for name in keys:
        schema = schema.append(pa.field(name, pa.string()))
    empty = RowGroups(source, schema, keys)
    chunk = empty
    for number in range(metadata.num_row_groups):
        if chunk.nbytes >= chunk_bytes:
            yield chunk
            chunk = empty
        group = metadata.row_group(number)
        cells = sum(group.column(i).num_values for i in range(group.num_columns))
        chunk = replace(
            chunk,
            numbers=(*chunk.numbers, number),
            n_rows=chunk.n_rows + group.num_rows,
            nbytes=chunk.nbytes + max(group.total_byte_size, CELL_BYTES * cells),
        )
    yield chunk


def _folder_columns(filesystem: AbstractFileSystem, paths: list[str], folder: str) -> dict[str, FolderColumns]:
    """For each path, the keys beneath `folder`. They stay text, so that `code=007` and `code=7` remain two."""
    beneath = {path: path.removeprefix(folder) for path in paths}
    if not any("=" in path for path in beneath.values()):
        return {path: {} for path in paths}
    import pyarrow.dataset as ds
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    # Only the names are discovered. No value counts as missing here, or a key without others would have no type.
    discovery = ds.FileSystemFactoryOptions(partitioning=ds.HivePartitioning.discover(null_fallback="/"))
    files = PyFileSystem(FSSpecHandler(filesystem))
    factory = ds.FileSystemDatasetFactory(files, list(beneath.values()), ds.ParquetFileFormat(), discovery)
    names = factory.inspect(fragments=0).names
    partitioning = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    keys = {path: ds.get_partition_keys(partitioning.parse(rest)) for path, rest in beneath.items()}
    return {path: {name: found[name] for name in names if name in found} for path, found in keys.items()}
