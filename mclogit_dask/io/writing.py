"""Writing a table a chunk at a time, as CSV, TSV or Parquet."""

import itertools
import json
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from fsspec.utils import infer_compression

from .files import extension, replacing

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# A spreadsheet runs a cell that starts like this, unless it is only a signed number.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
_HARMLESS = r"^\s*[+-][\d.,' \x{a0}\x{202f}]*(\d[eE][+-]?\d+)?%?\s*$"


def check_output_name(url: str) -> None:
    if extension(url) not in _DELIMITERS and not url.lower().endswith((".parquet", ".pq")):
        raise ValueError(f"Cannot tell what to write to {url}. End its name in .csv, .tsv, .csv.gz or .parquet.")


def write_table(chunks: Iterator[pa.Table], url: str) -> None:
    """Write one or more chunks, in the format that the extension names. A failure leaves `url` as it was."""
    check_output_name(url)
    with replacing(url, infer_compression(url)) as file:
        if extension(url) in _DELIMITERS:
            write_delimited(chunks, file, _DELIMITERS[extension(url)])
            return
        first = next(chunks)
        with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
            for rows in itertools.chain([first], chunks):
                writer.write_table(rows)


def write_delimited(chunks: Iterator[pa.Table], file: IO[bytes], delimiter: str = ",") -> None:
    """Write UTF-8 text in which no cell or column name is a formula to a spreadsheet."""
    for number, rows in enumerate(chunks):
        names = _defused(pa.array(rows.column_names)).to_pylist()
        options = pa.csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
        buffer = pa.BufferOutputStream()
        pa.csv.write_csv(pa.table([_as_cells(column) for column in rows.columns], names), buffer, options)
        file.write(buffer.getvalue())


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column in a type that CSV can hold."""
    kind = column.type
    if pa.types.is_duration(kind):  # in seconds, since a cell cannot name its unit
        return pa.array(column.to_numpy() / np.timedelta64(1, "s"), from_pandas=True)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    try:
        return _defused(column.cast(pa.string()))
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, records and raw bytes
        cells = [
            None if cell is None else json.dumps(cell, ensure_ascii=False, default=str) for cell in column.to_pylist()
        ]
        return pa.array(cells, pa.string())


def _defused(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The text with an apostrophe before each cell that a spreadsheet would run."""
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
