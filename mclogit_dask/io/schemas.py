"""One schema for files whose columns' types have drifted apart."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import pyarrow as pa


def merge_schemas(schemas: Mapping[str, pa.Schema], is_empty: Callable[[str, str], bool]) -> pa.Schema:
    """The schema that holds the rows of every file. It keeps the first file's metadata.

    `is_empty(file, column)` is asked only where Arrow finds no common type, since it may have to read the column.
    """
    with suppress(pa.ArrowException):
        return pa.unify_schemas(list(schemas.values()), promote_options="permissive")
    fields = []
    for name in dict.fromkeys(name for schema in schemas.values() for name in schema.names):
        types = {file: schema.field(name).type for file, schema in schemas.items() if name in schema.names}
        common = _common_type(types)
        if common is None:
            # pandas calls a column of nothing but missing values float, whatever it holds elsewhere.
            types = {file: kind for file, kind in types.items() if not is_empty(file, name)}
            common = _common_type(types) or _text_for_plain_types(name, types)
        fields.append(pa.field(name, common))
    first_schema = next(iter(schemas.values()))
    return pa.schema(fields, first_schema.metadata)


def require_same_columns(schemas: Mapping[str, pa.Schema]) -> None:
    (first_file, first_schema), *others = schemas.items()
    for file, schema in others:
        odd = set(schema.names).symmetric_difference(first_schema.names)
        if odd:
            raise ValueError(f"Only one of {first_file} and {file} has the column {min(odd)!r}. Add or remove it.")


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows in the schema's columns and types. A column that they lack is null."""
    columns = []
    for field in schema:
        has_values = field.name in rows.schema.names and rows[field.name].null_count < len(rows)
        columns.append(rows[field.name].cast(field.type) if has_values else pa.nulls(len(rows), field.type))
    return pa.table(columns, schema.names)


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas or Dask stored a frame's index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in schema.names]


def _common_type(types: Mapping[str, pa.DataType]) -> pa.DataType | None:
    """The type that Arrow promotes all of these to, if there is one. Categories count as their values."""
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in set(types.values())]
    schemas = [pa.schema([("column", kind)]) for kind in [pa.null(), *plain]]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def _text_for_plain_types(name: str, types: Mapping[str, pa.DataType]) -> pa.DataType:
    """Text holds any plain value, and the encoder then decides what the column is."""
    if any(map(pa.types.is_nested, types.values())):
        files = {kind: file for file, kind in types.items()}
        found = " and ".join(f"{kind} in {file}" for kind, file in files.items())
        raise ValueError(f"The column {name!r} is {found}. Write it in one type everywhere.")
    return pa.large_string()
