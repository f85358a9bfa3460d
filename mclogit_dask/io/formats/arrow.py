"""Arrow's own files, which are also called Feather, in the file format or the streaming one."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ..input_files import InputFile
from ..schemas import conform, merge_schemas, require_same_columns

FILE_SIGNATURE = b"ARROW1"
BATCH_ROWS = 4096


def read_arrow(sources: list[InputFile]) -> Iterator[tuple[InputFile, pa.Table]]:
    """Each file's rows in one schema, a few thousand at a time and at least once."""
    files = {source.name: source for source in sources}
    schemas = {}
    for name, source in files.items():
        with _opened(source) as (schemas[name], _):
            pass

    def is_empty(file: str, column: str) -> bool:
        with _opened(files[file]) as (_, batches):
            return all(batch[column].null_count == len(batch) for batch in batches)

    require_same_columns(schemas)
    schema = merge_schemas(schemas, is_empty)
    for source in sources:
        yield source, schema.empty_table()
        with _opened(source) as (_, batches):
            for batch in batches:
                for start in range(0, len(batch), BATCH_ROWS):
                    rows = conform(pa.table(batch.slice(start, BATCH_ROWS)), schema)
                    yield source, rows.cast(schema)


@contextmanager
def _opened(source: InputFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    try:
        with source.open() as file:
            is_stream = file.read(len(FILE_SIGNATURE)) != FILE_SIGNATURE
            file.seek(0)
            if is_stream:
                stream = pa.ipc.open_stream(file)
                yield stream.schema, iter(stream)
            else:
                reader = pa.ipc.open_file(file)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    except (pa.ArrowInvalid, OSError) as error:
        # Arrow reports a short read as a bare OSError without a number, unlike any fault of the file system.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise ValueError(
            f"{source.name} is not an Arrow or Feather 2 file, or was cut short ({error}). Write or copy it again."
        ) from None
