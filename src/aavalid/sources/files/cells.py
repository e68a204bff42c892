"""What every kind of file is read into, before its text is taken for numbers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's answers where a file could be read in several ways. Rows count from 1, as in a spreadsheet."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    header_row: int | None = None
    last_row: int | None = None
    drop_rows: frozenset[int] = frozenset()
    totals: Literal["drop", "keep"] | None = None

    def leaves_out(self, row: int) -> bool:
        return row in self.drop_rows or (self.last_row is not None and row > self.last_row)


@dataclass(frozen=True)
class Cells:
    names: list[str]
    columns: list[pa.ChunkedArray]
    """Trimmed text with null for an empty cell, or the file's own type."""
    rows: NDArray[np.int64]
    """Each row's number in the file, for messages."""
    notes: list[str] = field(default_factory=list)
    is_comma_separated: bool = False

    def without(self, unwanted: NDArray[np.bool_], note: str | None = None) -> Self:
        if not unwanted.any():
            return self
        keep = pa.array(~unwanted)
        columns = [column.filter(keep) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[~unwanted], notes=self.notes + ([note] if note else []))


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type))


def cell_text(value: object) -> str:
    """A typed cell as text. A fraction gets an exponent, so that its point is not read as a thousands mark."""
    if not isinstance(value, float):
        return "" if value is None else str(getattr(value, "value", value)).strip()
    # Spreadsheets keep 15 digits, so a longer whole number is no longer exact.
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.16e}"


def text_column(texts: Iterable[str]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array([text or None for text in texts], pa.string())])


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return null_where(pc.equal(column, ""), column)


def null_where(mask: pa.ChunkedArray, column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(mask, None, column) if pc.any(mask).as_py() else column
