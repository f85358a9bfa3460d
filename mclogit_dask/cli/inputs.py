"""Opening and storing the tables that the options name."""

from functools import partial
from types import SimpleNamespace

import click

from ..io.formats import svmlight
from ..io.formats.parquet import RowGroups
from ..io.input_files import ReadSettings
from ..io.stored import StoredTable
from ..io.tables import Table
from ..preprocessing.notation import Notation
from . import terminal
from .label_statistics import LISTING_FORMATS
from .labels import has_label


def open_table(url: str, options: SimpleNamespace, wanted: list[object], has_header: bool | None = None) -> Table:
    """`has_header` holds unless the options say otherwise."""
    settings = ReadSettings(
        format=options.format,
        encoding=options.encoding,
        delimiter=options.delimiter,
        has_header=has_header if options.header is None else options.header,
        has_quotes=options.quotes,
        sheet=options.sheet,
    )
    return Table(url, settings, [str(name) for name in wanted if name is not None], terminal.note)


def given_notation(options: SimpleNamespace) -> Notation:
    return Notation(decimal=options.decimal, day_first=options.day_first)


def label_column(table: Table, name: str | None) -> str:
    if table.format in LISTING_FORMATS:
        return svmlight.LABEL
    if name is None:
        raise click.UsageError(f"Name the column of classes with --label: {terminal.shown(table.columns, most=30)}.")
    return table.find(name)


def store_labelled(table: Table, label: str, options: SimpleNamespace) -> StoredTable:
    """The table's rows, ready to be read many times, and without unlabelled ones if the options ask for that."""
    rows = table.store(options.scratch)
    first = rows.chunks[0].stored
    if options.scheduler and isinstance(first, RowGroups):
        _require_shared_storage(first, table)
    if not options.skip_unlabelled:
        return rows
    labelled = rows.where([label], partial(has_label, label))
    if not labelled.chunks:
        raise ValueError(f"No row of {table.name} has a label in column {label!r}. Give another as --label.")
    terminal.note(
        f"Skipped {len(rows) - len(labelled):,} of the {len(rows):,} rows of {table.name} for want of a label."
    )
    return labelled


def _require_shared_storage(rows: RowGroups, table: Table) -> None:
    from distributed import get_client

    path = rows.source.path
    exists_on = get_client().run(rows.source.filesystem.exists, path)
    blind = [worker for worker, exists in exists_on.items() if not exists]
    if blind:
        cure = "Put it" if table.format == "parquet" else "Give a --scratch folder"
        raise ValueError(f"The worker {blind[0]} cannot read {path}. {cure} on storage that all workers share.")
