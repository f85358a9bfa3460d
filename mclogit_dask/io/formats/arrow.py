"""Arrow's own files, which are also called Feather, in the file format or the streaming one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from ..input_files import FileRows, InputFile, TableFiles
from ..schemas import conform, merge_schemas, require_same_columns

FILE_SIGNATURE = b"ARROW1"
BATCH_ROWS = 4096


class _OpenFile(NamedTuple):
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]


def read(files: TableFiles) -> Iterator[FileRows]:
    """Each file's rows in one schema, a few thousand at a time and at least once."""
    schema = _common_schema(files.sources)
    for source in files.sources:
        yield FileRows(source, schema.empty_table())
        with _opened(source) as file:
            for batch in file.batches:
                for start in range(0, len(batch), BATCH_ROWS):
                    rows = conform(pa.table(batch.slice(start, BATCH_ROWS)), schema)
                    yield FileRows(source, rows.cast(schema))


def _common_schema(sources: list[InputFile]) -> pa.Schema:
    by_name = {source.name: source for source in sources}
    schemas = {}
    for source in sources:
        with _opened(source) as file:
            schemas[source.name] = file.schema

    def is_empty(file_name: str, column: str) -> bool:
        with _opened(by_name[file_name]) as file:
            return all(batch[column].null_count == len(batch) for batch in file.batches)

    require_same_columns(schemas)
    return merge_schemas(schemas, is_empty)


@contextmanager
def _opened(source: InputFile) -> Iterator[_OpenFile]:
    try:
        with source.open() as file:
            is_stream = file.read(len(FILE_SIGNATURE)) != FILE_SIGNATURE
            file.seek(0)
            if is_stream:
                stream = pa.ipc.open_stream(file)
                yield _OpenFile(stream.schema, iter(stream))
            else:
                reader = pa.ipc.open_file(file)
                yield _OpenFile(reader.schema, map(reader.get_batch, range(reader.num_record_batches)))
    except (pa.ArrowInvalid, OSError) as error:
        # Arrow reports a short read as a bare OSError without a number, unlike any fault of the file system.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise ValueError(
            f"{source.name} is not an Arrow or Feather 2 file, or was cut short ({error}). Write or copy it again."
        ) from None
