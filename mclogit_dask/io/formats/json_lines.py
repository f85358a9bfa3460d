"""JSON Lines, or one JSON array, of an object per row."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ..input_files import FileRows, InputFile, TableFiles
from ..schemas import conform, merge_schemas

Record = dict[str, object]


class _RecordBatch(NamedTuple):
    first_line: int
    records: list[Record]


def recognises(sample: str) -> bool:
    return sample.lstrip().startswith('{"')


def read(files: TableFiles) -> Iterator[FileRows]:
    """Each file's rows in one schema, in which a key that a row lacks is null.

    A key may first appear on the last line, so the rows wait on disk until all types are known. Arrow's and
    DuckDB's readers will not do: they make dates of strings such as labels, or stop at "n/a" among numbers.
    """
    with tempfile.TemporaryDirectory(prefix="mclogit-dask-") as folder:
        source_of: dict[Path, InputFile] = {}
        schemas = {}
        for source in files.sources:
            for first_line, records in _read_records(source, files.settings.encoding):
                place = f"{source.name} from line {first_line}"
                rows = _as_table(records, place)
                path = Path(folder, str(len(source_of)))
                with pa.ipc.new_stream(str(path), rows.schema) as writer:
                    writer.write_table(rows)
                source_of[path] = source
                schemas[place] = rows.schema
        # A block's column without values has the null type, which never conflicts.
        schema = merge_schemas(schemas, is_empty=lambda block, column: False)
        for path, source in source_of.items():
            with pa.OSFile(str(path)) as file:
                rows = pa.ipc.open_stream(file).read_all()
                yield FileRows(source, conform(rows, schema))


def _read_records(source: InputFile, encoding: str) -> Iterator[_RecordBatch]:
    """The file's objects: a block of lines at a time, or all at once if the file is one array."""
    blocks = source.text_blocks(encoding)
    start = next(blocks)
    if start.lstrip().startswith("["):
        items = _parse(start + "".join(blocks), 1, source)
        if not items:
            raise ValueError(f"{source.name} is an empty array. Give it an object for each row.")
        records = [_as_record(item, f"Item {number} of {source.name}") for number, item in enumerate(items, 1)]
        yield _RecordBatch(first_line=1, records=records)
        return
    if "\n" not in start.strip():
        _refuse_whole_columns(_parse_record(start, 1, source), source)
    first_line = 1
    for block in itertools.chain([start], blocks):
        lines = block.split("\n")[:-1]
        numbered = [(number, line) for number, line in enumerate(lines, first_line) if line.strip()]
        if numbered:
            yield _RecordBatch(first_line, [_parse_record(line, number, source) for number, line in numbered])
        first_line += len(lines)


def _refuse_whole_columns(record: Record, source: InputFile) -> None:
    """pandas by default writes a table as one object of columns, which would pass for a single row of lists."""
    lengths = {len(value) if isinstance(value, list | dict) else 1 for value in record.values()}
    if len(record) > 1 and len(lengths) == 1 and min(lengths) > 1:
        raise ValueError(
            f"{source.name} has one object of whole columns. Write an object for each row, "
            'as to_json(orient="records") does.'
        )


def _parse_record(line: str, number: int, source: InputFile) -> Record:
    value = _parse(line, number, source)
    return value if isinstance(value, dict) else _as_record(value, f"Line {number} of {source.name}")


def _parse(text: str, first_line: int, source: InputFile) -> list[object] | Record:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        raise ValueError(
            f"Line {first_line + error.lineno - 1} of {source.name} is not JSON ({error.msg}, at character "
            f"{error.colno}): {line.strip()[:80]!r}. Write one object on each line, or one array of objects."
        ) from None


def _as_record(value: object, place: str) -> Record:
    if not isinstance(value, dict):
        raise ValueError(f'{place} is {value!r:.60}, not an object. Write each row as {{"column": value, ...}}.')
    return value


def _as_table(records: list[Record], place: str) -> pa.Table:
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    try:
        return pa.table({name: _as_column([record.get(name) for record in records]) for name in names})
    except UnicodeEncodeError as error:
        text = error.object[max(error.start - 40, 0) : error.end]
        raise ValueError(f"{place} on has half a character, at the end of {text!r}. Remove that escape.") from None


def _as_column(values: list[object]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        # Values of several types are kept as they were written, and the encoder decides what they are.
        cells = [value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False) for value in values]
        return pa.array(cells, pa.string())
