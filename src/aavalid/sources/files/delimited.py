"""CSV, TSV and their kin, read as text so that no value is changed by a guess at its type."""

import csv
import io
from collections import Counter, deque
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions, trimmed
from aavalid.sources.files.header import HEAD_ROWS, NO_HEADER, Row, find_header, header_notes

# A comma goes last among equals, since it is also a decimal mark.
_DELIMITERS = "\t;|,"
_ONE_COLUMN = "\x1f"
_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 24


def read_delimited(content: bytes, options: ReadOptions) -> Cells:
    """`content` is UTF-8."""
    heads = {mark: _head(content, mark, options) for mark in options.delimiter or _DELIMITERS + _ONE_COLUMN}
    headers = {mark: _header(rows, options) for mark, rows in heads.items()}
    delimiter = max(heads, key=lambda mark: _fit(heads[mark], headers[mark], mark))
    head, header = heads[delimiter], headers[delimiter]
    if header is None:
        raise DataError(NO_HEADER)
    names = _names(head, header)
    cells = _parsed(content, delimiter, names, header + 1, options)
    cells.notes.extend(header_notes(header, head))
    return cells


def _head(content: bytes, delimiter: str, options: ReadOptions) -> list[Row]:
    lines = io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore"), newline="")
    rows: list[Row] = []
    with suppress(csv.Error):  # a stray quote, or the wrong delimiter; the full read reports what is amiss
        for row in csv.reader(lines, delimiter=delimiter):
            rows.append([cell.strip().strip('"') for cell in row])
            if len(rows) > HEAD_ROWS + (options.header_row or 0):
                break
    return rows


def _header(rows: list[Row], options: ReadOptions) -> int | None:
    if options.header_row is None:
        return find_header(rows)
    return options.header_row - 1 if any(any(row) for row in rows[options.header_row - 1 :][:1]) else None


def _fit(rows: list[Row], header: int | None, delimiter: str) -> float:
    """The share of rows that the delimiter cuts into the header's columns. One column is the last resort."""
    if header is None:
        return -1
    width = len(_names(rows, header))
    if delimiter == _ONE_COLUMN:
        # Where a delimiter cuts the first row and most others, this is a table without a header, not one column.
        is_table = any(all(mark in row[0] for row in rows if any(row)) for mark in _DELIMITERS)
        return -2 if is_table else 0
    widths = [len(row) for row in rows[header + 1 :] if any(row)]
    return -3 if width == 1 else (widths.count(width) + 1) / (len(widths) + 1)


def _names(rows: list[Row], header: int) -> list[str]:
    """The header, allowing for a delimiter at the end of it alone, or of the data rows alone."""
    names, body = list(rows[header]), [row for row in rows[header + 1 :] if any(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    shared = min(width, len(names))
    return names if any(any(row[shared:]) for row in [names, *body]) else (names + [""] * width)[:width]


def _parsed(content: bytes, delimiter: str, names: list[str], header_row: int, options: ReadOptions) -> Cells:
    skipped: list[int] = []
    misfits: list[pyarrow.csv.InvalidRow] = []

    def on_misfit(row: pyarrow.csv.InvalidRow) -> str:
        if row.number <= header_row or row.number in options.drop_rows or not row.text.replace(delimiter, "").strip():
            skipped.append(row.number)
            return "skip"
        misfits.append(row)
        return "error"

    keys = [str(position) for position in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # With threads, Arrow can't tell a row's number.
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_misfit
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if not misfits:
            raise DataError("a row never ends; close its quote") from None
        row = misfits[0]
        raise DataError(
            f"row {row.number} has {row.actual_columns} of the header's {row.expected_columns} fields; mend it, "
            f"leave it out with --drop-row {row.number}, or set --delimiter or --header-row"
        ) from None
    count = len(table) + len(skipped)
    if b'"' in content and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
        _refuse_stray_quote(content, delimiter)
    rows = np.delete(np.arange(1, count + 1), np.array(skipped, dtype=np.int64) - 1)
    first = int(np.searchsorted(rows, header_row, side="right"))
    columns = [column[first:] for column in table.columns]
    del table
    for position, column in enumerate(columns):  # one at a time, so that the file is never held twice
        columns[position] = trimmed(column)
    return Cells(names, columns, rows[first:], is_comma_separated=delimiter == ",")


def _refuse_stray_quote(content: bytes, delimiter: str) -> None:
    """Arrow lets an unclosed quote swallow the rows after it; the standard library's strict mode doesn't."""
    csv.field_size_limit(max(len(content), csv.field_size_limit()))
    reader = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=delimiter, strict=True)
    ended = deque([0], maxlen=1)
    try:
        ended.extend(reader.line_num for _ in reader)
    except csv.Error:
        raise DataError(f"a quote on line {ended[0] + 1} is not closed, so it runs into later rows; mend it") from None
