"""A sheet of a workbook as CSV text, so that titles, headers and cells are read as they are there."""

import csv
import datetime
import io
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..columns import folded
from ..input_files import FileRows, InputFile, Note, TableFiles
from .delimited import read_as_delimited
from .header import HEADER_WITHIN_LINES

DELIMITER = ","
# A workbook stores every number as a double, which holds whole numbers exactly up to here.
LARGEST_WHOLE_NUMBER = 2**53


def read(files: TableFiles) -> Iterator[FileRows]:
    def text_blocks(source: InputFile) -> Generator[str]:
        yield _sheet_as_csv(source, files.settings.sheet, files.wanted, files.note)

    settings = replace(files.settings, delimiter=DELIMITER, has_quotes=True)
    return read_as_delimited(files, settings, text_blocks)


def _sheet_as_csv(source: InputFile, sheet: str | None, wanted: Sequence[str], note: Note) -> str:
    """The named sheet, or else the first visible one that has the most of the `wanted` columns."""
    with source.open() as file:
        content = io.BytesIO(file.read())
    try:
        with CalamineWorkbook.from_filelike(content) as workbook:
            if sheet is None:
                sheet = _choose_sheet(workbook, wanted, source, note)
            elif sheet not in workbook.sheet_names:
                raise ValueError(f"{source.name} has no sheet {sheet!r}. It has {_listed(workbook.sheet_names)}.")
            cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
            rows = cells.to_python()
    except CalamineError as error:
        raise ValueError(
            f"{source.name} is not a workbook, or is damaged or locked with a password ({error}). "
            "Save it again, or give its --format."
        ) from None
    if not rows or cells.start is None:
        raise ValueError(f"The sheet {sheet!r} of {source.name} is empty. Name another with --sheet.")
    text = io.StringIO()
    # The empty rows above the table are kept, so that a line's number is its row's.
    first_row, _ = cells.start
    text.write("\n" * first_row)
    writer = csv.writer(text, delimiter=DELIMITER, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _choose_sheet(workbook: CalamineWorkbook, wanted: Sequence[str], source: InputFile, note: Note) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or workbook.sheet_names
    if len(names) == 1:
        return names[0]

    def count_wanted(name: str) -> int:
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEADER_WITHIN_LINES)
        cells = {folded(_as_text(cell)) for row in rows for cell in row}
        return len(cells.intersection(map(folded, wanted)))

    chosen = max(names, key=count_wanted)
    note(f"Reading the sheet {chosen!r} of {source.name}, which has {_listed(names)}. --sheet chooses another.")
    return chosen


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= LARGEST_WHOLE_NUMBER:
        cell = int(cell)
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
