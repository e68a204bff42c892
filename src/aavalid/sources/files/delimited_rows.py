"""The rows of delimited text, read as text so that no value is changed by a guess at its type."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions, trimmed
from aavalid.sources.files.header import TITLE_ROWS, TextRow, is_data_row, refuse_second_table

_BLOCK_BYTES = 1 << 24


@dataclass(frozen=True)
class RowFormat:
    delimiter: str
    names: list[str]
    header_row: int
    full_rows: list[TextRow]
    """The first rows that have a field for every name."""


def read_rows(content: bytes, row_format: RowFormat, options: ReadOptions) -> Cells:
    table, odd = _parse(content, row_format, options)
    if b'"' in content and any(pc.any(pc.match_substring(column, "\n")).as_py() for column in table.columns):
        _refuse_stray_quote(content, row_format.delimiter)
    rows = np.delete(np.arange(1, len(table) + len(odd.numbers) + 1), np.array(odd.numbers, dtype=np.int64) - 1)
    notes = []
    if odd.padded:
        padded, _ = _parse("\n".join(odd.padded.values()).encode(), row_format, options)
        rows = np.append(rows, list(odd.padded))
        table, rows = pa.concat_tables([table, padded]).take(np.argsort(rows, kind="stable")), np.sort(rows)
    if odd.first_short:
        notes.append(f"Row {odd.first_short.number} and any other that ends early is read as ending in empty cells.")
    first = int(np.searchsorted(rows, row_format.header_row, side="right"))
    columns = [column[first:] for column in table.columns]
    del table
    for position, column in enumerate(columns):  # one at a time, so that the file is never held twice
        columns[position] = trimmed(column)
    return Cells(row_format.names, columns, rows[first:], notes, is_comma_separated=row_format.delimiter == ",")


class _OddRows:
    """Arrow's handler for rows with too few or too many fields."""

    def __init__(self, row_format: RowFormat, options: ReadOptions) -> None:
        self._format, self._options = row_format, options
        self.numbers: list[int] = []
        self.padded: dict[int, str] = {}
        self.first_short: pyarrow.csv.InvalidRow | None = None
        self.misfit: pyarrow.csv.InvalidRow | None = None
        self._short_rows = self._most_lacking = 0

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        delimiter, lacking = self._format.delimiter, row.expected_columns - row.actual_columns
        self.numbers.append(row.number)
        if row.number <= self._format.header_row or self._options.leaves_out(row.number):
            return "skip"
        if not row.text.replace(delimiter, "").strip():
            self.padded[row.number] = delimiter * (row.expected_columns - 1) + " "
            return "skip"
        is_footer = row.actual_columns == 1 and " " in row.text.strip()
        if lacking < 0 or is_footer:
            self.misfit = row
            return "error"
        self.padded[row.number] = row.text + delimiter * lacking
        self.first_short = self.first_short or row
        self._short_rows, self._most_lacking = self._short_rows + 1, max(self._most_lacking, lacking)
        return "skip"

    def fault(self) -> pyarrow.csv.InvalidRow | None:
        """Short rows are read if they lack only notes, or if the file's writer always leaves off empty cells."""
        full_rows = self._format.full_rows
        lack_numbers = any(is_data_row(row[-self._most_lacking :]) for row in full_rows)
        is_habit = self._short_rows > 1 and all(row[-1] for row in full_rows)
        is_readable = is_habit or (full_rows and not lack_numbers)
        return self.misfit or (None if is_readable else self.first_short)


def _parse(content: bytes, row_format: RowFormat, options: ReadOptions) -> tuple[pa.Table, _OddRows]:
    odd, table = _OddRows(row_format, options), None
    keys = [str(position) for position in range(len(row_format.names))]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # With threads, Arrow can't tell a row's number.
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=row_format.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=odd,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    if row := odd.fault():
        _look_for_second_table(content, row_format, row.number)
        raise DataError(
            f"row {row.number} has {row.actual_columns} of the header's {row.expected_columns} fields; fix it, "
            f"leave it out with --drop-row {row.number}, or set --delimiter or --header-row"
        )
    if table is None:
        raise DataError("a row never ends; close its quote")
    return table, odd


def _look_for_second_table(content: bytes, row_format: RowFormat, misfit: int) -> None:
    """A row that doesn't fit may be the title or the header of another table."""
    start, rows = max(row_format.header_row + 1, misfit - TITLE_ROWS), []
    with suppress(csv.Error):
        near = islice(csv.reader(_lines(content), delimiter=row_format.delimiter), start, misfit + TITLE_ROWS)
        rows = [[cell.strip() for cell in row] for row in near]
    for at, row in enumerate(rows[: misfit - start], 1):
        if not any(row):
            refuse_second_table(rows[at:], range(start + at + 1, start + len(rows) + 1))


def _refuse_stray_quote(content: bytes, delimiter: str) -> None:
    """Arrow lets an unclosed quote swallow the rows after it; the standard library's strict mode doesn't."""
    csv.field_size_limit(max(len(content), csv.field_size_limit()))
    reader = csv.reader(_lines(content), delimiter=delimiter, strict=True)
    line = 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error:
        raise DataError(f"a quote on line {line} is not closed, so it runs into later rows; fix it") from None


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
