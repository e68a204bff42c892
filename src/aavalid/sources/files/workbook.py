"""Excel and OpenDocument workbooks."""

import io

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from aavalid.errors import DataError
from aavalid.model.suggestions import suggestion
from aavalid.sources.files.cells import Cells, ReadOptions, cell_text, text_column
from aavalid.sources.files.header import HEAD_ROWS, NO_HEADER, find_header, has_value, header_notes


def read_workbook(content: bytes, options: ReadOptions) -> Cells:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _sheet(book, options.sheet)
        rows = _rows(book, sheet)
    except CalamineError as error:
        raise DataError(
            f"this is not a workbook that can be read ({error}); unzip it, or save it as xlsx or CSV"
        ) from None
    header = options.header_row - 1 if options.header_row else find_header(rows[:HEAD_ROWS])
    if header is None or header >= len(rows):
        raise DataError(NO_HEADER)
    columns = [text_column(row[position] for row in rows[header + 1 :]) for position in range(len(rows[header]))]
    notes = [f"Reading the sheet {sheet!r}."] if len(book.sheet_names) > 1 and not options.sheet else []
    return Cells(rows[header], columns, np.arange(header + 2, len(rows) + 1), notes + header_notes(header, rows))


def _sheet(book: CalamineWorkbook, wanted: str | None) -> str:
    """The sheet that was asked for, or the only one that holds a table of values."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = {sheet.name.strip().casefold(): sheet.name for sheet in sheets}
        if name := names.get(wanted.strip().casefold()):
            return name
        raise DataError(f"there is no sheet {wanted!r}; {suggestion(wanted, names.values())}")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) > 1:
        visible = [name for name in visible if _holds_table(_rows(book, name, HEAD_ROWS))] or visible
    if len(visible) != 1:
        raise DataError(
            f"the data could be on any of the sheets {', '.join(map(repr, visible))}; pick one with --sheet"
        )
    return visible[0]


def _holds_table(rows: list[list[str]]) -> bool:
    return sum(map(has_value, rows)) >= 3


def _rows(book: CalamineWorkbook, sheet: str, limit: int | None = None) -> list[list[str]]:
    # Without preserve_errors, #DIV/0! would pass for an empty cell.
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        skip_empty_area=False, nrows=limit, preserve_errors=True
    )
    return [[cell_text(value) for value in row] for row in rows]
