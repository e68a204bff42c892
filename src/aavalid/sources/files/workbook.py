"""Excel and OpenDocument workbooks."""

import io
import zlib
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from aavalid.errors import DataError
from aavalid.model.suggestions import suggestion
from aavalid.sources.files.cells import Cells, ReadOptions, cell_text, text_column
from aavalid.sources.files.header import HEAD_ROWS, NO_HEADER, find_header, header_notes, is_data_row
from aavalid.sources.files.size import refuse_large_sheet, refuse_large_xlsx

# A sheet with fewer rows of values is taken for notes, which may have a date or a version number.
_FEWEST_TABLE_ROWS = 3


def read_workbook(content: bytes, options: ReadOptions) -> Cells:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _sheet(book, content, options.sheet)
        rows = _rows(book, content, sheet)
    except (CalamineError, BadZipFile, ParseError, zlib.error) as error:
        raise DataError(
            f"this is not a workbook that can be read ({error}); unzip it, or save it as xlsx or CSV"
        ) from None
    header = options.header_row - 1 if options.header_row else find_header(rows[:HEAD_ROWS])
    if header is None or header >= len(rows):
        raise DataError(NO_HEADER)
    columns = [text_column(row[position] for row in rows[header + 1 :]) for position in range(len(rows[header]))]
    notes = [f"Reading the sheet {sheet!r}."] if len(book.sheet_names) > 1 and not options.sheet else []
    return Cells(rows[header], columns, np.arange(header + 2, len(rows) + 1), notes + header_notes(header, rows))


def _sheet(book: CalamineWorkbook, content: bytes, wanted: str | None) -> str:
    """The sheet that was asked for, or the only one that holds a table of values."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = {sheet.name.strip().casefold(): sheet.name for sheet in sheets}
        if name := names.get(wanted.strip().casefold()):
            return name
        raise DataError(f"there is no sheet {wanted!r}; {suggestion(wanted, names.values())}")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) > 1:
        visible = [name for name in visible if _holds_table(_rows(book, content, name, HEAD_ROWS))] or visible
    if len(visible) != 1:
        raise DataError(
            f"the data could be on any of the sheets {', '.join(map(repr, visible))}; pick one with --sheet"
        )
    return visible[0]


def _holds_table(rows: list[list[str]]) -> bool:
    return sum(map(is_data_row, rows)) >= _FEWEST_TABLE_ROWS


def _rows(book: CalamineWorkbook, content: bytes, name: str, limit: int | None = None) -> list[list[str]]:
    refuse_large_xlsx(content, name)
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    refuse_large_sheet(last_row + 1, last_column + 1)
    # Without preserve_errors, #DIV/0! would pass for an empty cell.
    rows = sheet.to_python(skip_empty_area=False, nrows=limit, preserve_errors=True)
    return [[cell_text(value) for value in row] for row in rows]
