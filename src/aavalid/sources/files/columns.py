"""Decides which columns of text hold numbers, and reads them. What could be misread is refused, naming the row."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.grouping import grouped
from aavalid.sources.columns import kind_of
from aavalid.sources.files.cells import Cells, DecimalMark, ReadOptions, is_text
from aavalid.sources.files.numbers import (
    MISSING,
    count_non_numbers,
    find_marks,
    read_booleans,
    read_numbers,
    spread_values,
    without_missing,
)
from aavalid.sources.files.rows import find_totals
from aavalid.sources.files.times import looks_like_times, read_times
from aavalid.sources.query.conditions import condition_columns
from aavalid.sources.selection import Selection, Wanted, folded, select

# Spreadsheets show 12 digits or more this way, and save what they show.
_ROUNDED = r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"
# With more cells than this that are not numbers, a column is taken for text.
_STRAY_SHARE = 0.1
_MOST_LISTED = 5


class CellColumns:
    """The columns of a file whose cells are text, or may be."""

    def __init__(self, cells: Cells, options: ReadOptions) -> None:
        self.names, self._cells, self._options = cells.names, cells, options
        self._own_marks = cache(lambda position: find_marks(cells.columns[position]))

    def read(self, wanted: Wanted) -> Selection:
        cells = self._cells
        first_row = {str(column[0].as_py()) for column in cells.columns}
        if below := [name for name in wanted.named if name in first_row and name not in cells.names]:
            raise DataError(
                f"{below[0]!r} is below the row that looks like the header; add --header-row {cells.rows[0]}"
            )
        # A bad value raises no error yet, since it may lie in a row of totals.
        found = select(self, replace(wanted, strict=False))
        numbers = found.readable(found.measured).values()
        if self._options.totals == "keep" or not (totals := find_totals(cells, numbers)).any():
            found = select(self, wanted) if found.faults else found
            for sql in wanted.conditions:
                _refuse_open_nulls(sql, found.readable(condition_columns(sql)))
            levels = found.readable([*wanted.labels, *wanted.covariates])
            spellings = [note for name, column in levels.items() for note in _spelling_notes(name, column)]
            return replace(found, notes=cells.notes + found.notes + spellings)
        rows = ", ".join(map(str, cells.rows[totals][:_MOST_LISTED])) + (", ..." if totals.sum() > _MOST_LISTED else "")
        if self._options.totals is None:
            raise DataError(
                f"row {rows} looks like totals; add --totals drop to leave it out, or --totals keep if it is data"
            )
        rest = cells.without(totals, f"Left out as totals: row {rows}.")
        return CellColumns(rest, replace(self._options, totals="keep")).read(wanted)

    def holds_values(self, position: int) -> bool:
        """Whether a column is meant as numbers or booleans. A few stray cells don't hide it: reading it names them."""
        column = self._cells.columns[position]
        if not is_text(column):
            return kind_of(column.type) in ("integer", "float", "boolean")
        values = spread_values(column)
        strays = min(count_non_numbers(values), _boolean_strays(values))
        return strays <= max(1, _STRAY_SHARE * len(values)) and 2 * strays < len(values)

    def holds_times(self, position: int) -> bool:
        column = self._cells.columns[position]
        return is_text(column) and looks_like_times(column)

    def times(self, position: int) -> pa.ChunkedArray:
        cells = self._cells
        return read_times(cells.columns[position], cells.names[position], self._options.date_order, cells.rows.item)

    def values(self, position: int) -> pa.ChunkedArray:
        column = self._cells.columns[position]
        if not is_text(column):
            return column
        text = without_missing(column)
        head = spread_values(text)
        if 2 * _boolean_strays(head) < len(head):
            values, kind = read_booleans(text), "true or false"
        else:
            values, kind = read_numbers(text, self._mark(position)), "a number like the others"
        if strays := values.null_count - text.null_count:
            first = pc.index(pc.and_(pc.is_null(values), pc.is_valid(text)), True).as_py()
            row, others = self._cells.rows[first], f" (and {strays - 1:,} more)" if strays > 1 else ""
            raise DataError(
                f"column {self._cells.names[position]!r} holds {text[first].as_py()[:40]!r} in row {row}{others}, "
                f"which is not {kind}; fix or empty the cell, or leave the row out with --drop-row {row}"
            )
        return values

    def labels(self, position: int) -> pa.ChunkedArray:
        """Text stays text: NA can be a country. An accent is the same letter, however it is stored."""
        column = self._cells.columns[position]
        is_plain = not is_text(column) or pc.all(pc.string_is_ascii(column), min_count=0).as_py()
        if is_plain:
            return column
        # Before pyarrow 26, utf8_normalize splits accents from their letters whatever form is asked for.
        distinct = pc.unique(column).drop_null()
        composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()], column.type)
        return composed.take(pc.index_in(column, distinct))

    def ids(self, position: int) -> pa.ChunkedArray:
        """IDs stay text, so 007 is not 7."""
        column = self.labels(position)
        if not is_text(column):
            return column
        with suppress(pa.ArrowInvalid):  # integers are compared faster, where they lose nothing
            if (integers := column.cast(pa.int64())).cast(pa.string()) == column:
                return integers
        candidates = column.filter(pc.match_substring(column, "+"))
        if rounded := pc.sum(pc.match_substring_regex(candidates, _ROUNDED)).as_py():
            row = self._cells.rows[pc.index(pc.match_substring_regex(column, _ROUNDED), True).as_py()]
            raise DataError(
                f"a spreadsheet rounded {rounded:,} of the IDs in {self._cells.names[position]!r} to a form like "
                f"1.03E+19, first in row {row}, so they can't be told apart; export them again as text, "
                "or give --rows-are-units, and no --id, if each row is known to be one ID"
            )
        return without_missing(column)

    def _mark(self, position: int) -> DecimalMark:
        """The option, or else what the column says, or else what all the other columns agree on."""
        if self._options.decimal:
            return self._options.decimal
        marks = self._own_marks(position)
        if marks.open_value is None:
            return marks.likely or "."
        text = without_missing(self._cells.columns[position])
        written, other = (".", ",") if "." in marks.open_value else (",", ".")
        is_fixed = pc.all(pc.match_substring_regex(text, f"^0$|[{written}]")).as_py()  # always three decimals
        is_from_program = self._cells.is_comma_separated and written == "."
        if is_fixed and is_from_program:
            return "."
        # A column with 987 and 1.234 but no 1.23 may hold thousands, even if the other columns have decimal points.
        if self._file_marks == {other} or (self._file_marks == {written} and (is_fixed or is_from_program)):
            return next(iter(self._file_marks))
        row = self._cells.rows[pc.index(text, marks.open_value).as_py()]
        raise DataError(
            f"column {self._cells.names[position]!r} holds {marks.open_value} in row {row}, which could be a fraction "
            f"or thousands; add --decimal '{written}' for a fraction, or --decimal '{other}' for thousands"
        )

    @cached_property
    def _file_marks(self) -> set[DecimalMark]:
        numeric = [at for at, column in enumerate(self._cells.columns) if is_text(column) and self.holds_values(at)]
        return {mark for position in numeric if (mark := self._own_marks(position).likely)}


def _refuse_open_nulls(sql: str, columns: dict[str, pa.ChunkedArray]) -> None:
    """Among text, NA may be a country or a missing value, and a condition on NULL depends on which."""
    for name, column in columns.items() if re.search(r"(?i)\bnull\b|ifnull|coalesce", sql) else ():
        words = pc.unique(column.filter(pc.is_in(column, pa.array(MISSING)))).to_pylist() if is_text(column) else []
        if open_words := [word for word in words if f"'{word}'" not in sql]:
            raise DataError(
                f"column {name!r} holds {open_words[0]}, which could be text or a missing value; "
                f"say which in the condition, as in NULLIF({name}, '{open_words[0]}') IS NULL"
            )


def _spelling_notes(name: str, labels: pa.ChunkedArray) -> list[str]:
    """Levels such as France and FRANCE may or may not be one, so they are kept apart, and the user is told."""
    if not is_text(labels) or len(levels := pc.unique(labels).drop_null()) > MAX_COVARIATE_LEVELS:
        return []
    spellings = grouped(sorted(levels.to_pylist()), lambda level: folded(level).rstrip(".")).values()
    return [f"In {name}, {' and '.join(map(repr, each))} count as different levels." for each in spellings if each[1:]]


def _boolean_strays(values: pa.ChunkedArray) -> int:
    """Among other words, T, F and NO are labels; only TRUE and FALSE mark a column as booleans regardless."""
    strays: int = read_booleans(values).null_count
    is_certain = not strays or pc.any(pc.is_in(pc.ascii_lower(values), pa.array(["true", "false"]))).as_py()
    return strays if is_certain else len(values)
