"""CSV, TSV and the like: finds the delimiter and the header."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import islice

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions
from aavalid.sources.files.delimited_rows import RowFormat, read_rows
from aavalid.sources.files.header import HEAD_ROWS, NO_HEADER, TextRow, find_header, header_notes

# Of delimiters that fit equally well the first is taken. The comma is last, since it is also a decimal mark.
_DELIMITERS = "\t;|,"
_ONE_COLUMN = "\x1f"
_HEAD_BYTES = 1 << 20
_NO_HEADER_FIT, _NO_FIT = -1, -2


def read_delimited(content: bytes, options: ReadOptions) -> Cells:
    """`content` is UTF-8."""
    heads = {mark: _head(content, mark, options) for mark in options.delimiter or _DELIMITERS + _ONE_COLUMN}
    headers = {mark: _header(rows, options) for mark, rows in heads.items()}
    delimiter = max(heads, key=lambda mark: _fit(heads[mark], headers[mark], mark))
    head, header = heads[delimiter], headers[delimiter]
    if header is None:
        raise DataError(NO_HEADER)
    names, notes = _names(head, header), header_notes(header, head)
    if _has_row_names(content, head, header, delimiter):
        names = ["", *names]
        notes.append("The header has no name for the first column, which is taken for R's row names and left out.")
    full_rows = [row for row in head[header + 1 :] if len(row) == len(names) and any(row)]
    cells = read_rows(content, RowFormat(delimiter, names, header + 1, full_rows), options)
    cells.notes.extend(notes)
    return cells


def _head(content: bytes, delimiter: str, options: ReadOptions) -> list[TextRow]:
    lines = io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore"), newline="")
    rows: list[TextRow] = []
    with suppress(csv.Error):  # a stray quote, or the wrong delimiter; the full read reports what is amiss
        for row in islice(csv.reader(lines, delimiter=delimiter), options.last_row):
            rows.append([cell.strip().strip('"') for cell in row])
            if len(rows) > HEAD_ROWS + (options.header_row or 0):
                break
    return rows


def _header(rows: list[TextRow], options: ReadOptions) -> int | None:
    if options.header_row is None:
        return find_header(rows)
    return options.header_row - 1 if any(any(row) for row in rows[options.header_row - 1 :][:1]) else None


def _fit(rows: list[TextRow], header: int | None, delimiter: str) -> float:
    """The share of rows that the delimiter cuts into the header's columns. One column is the last resort."""
    if header is None:
        return _NO_HEADER_FIT
    width = len(_names(rows, header))
    if delimiter == _ONE_COLUMN:
        # Where a delimiter cuts the first row and most others, this is a table without a header, not one column.
        is_table = any(all(mark in row[0] for row in rows if any(row)) for mark in _DELIMITERS)
        return _NO_FIT if is_table else 0
    widths = [len(row) for row in rows[header + 1 :] if any(row)]
    return _NO_FIT if width == 1 else (widths.count(width) + 1) / (len(widths) + 1)


def _names(rows: list[TextRow], header: int) -> list[str]:
    """The column names. Either the header or the rows of data may end in a delimiter that the other lacks."""
    names, body = list(rows[header]), [row for row in rows[header + 1 :] if any(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    shared = min(width, len(names))
    return names if any(any(row[shared:]) for row in [names, *body]) else (names + [""] * width)[:width]


def _has_row_names(content: bytes, rows: list[TextRow], header: int, delimiter: str) -> bool:
    """R's write.table starts each row with a name of its own, and gives these no cell in the header."""
    body = [row for row in rows[header + 1 :] if any(row)]
    if {len(row) for row in body} != {len(rows[header]) + 1} or not any(row[-1] for row in body):
        return False
    # With commas, the extra field may be a number's decimals, so the row's name must also be quoted, as R does.
    is_from_r = delimiter != "," or f'\n"{body[0][0]}",'.encode() in content[:_HEAD_BYTES]
    return is_from_r and len({row[0] for row in body}) == len(body)
