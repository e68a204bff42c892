"""Decides which columns of text hold numbers, and reads them. What could be misread is refused, naming the row."""

from contextlib import suppress
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.sources.data.columns import kind_of
from aavalid.sources.files.cells import Cells, DecimalMark, is_text
from aavalid.sources.files.header import folded
from aavalid.sources.files.numbers import Marks, find_marks, read_booleans, read_numbers, sample, without_missing

# Spreadsheets show 12 digits or more this way, and save what they show.
_ROUNDED = r"^\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$"


class Columns:
    """A file's columns, by position."""

    def __init__(self, cells: Cells, decimal: DecimalMark | None) -> None:
        self._cells, self._decimal = cells, decimal
        self._marks: dict[int, Marks] = {}

    def holds_values(self, position: int) -> bool:
        """Whether a column is meant as numbers or booleans. A few stray cells don't hide it: reading it names them."""
        column = self._cells.columns[position]
        if not is_text(column):
            return kind_of(column.type) in ("integer", "float", "boolean")
        values = sample(column)
        numbers = pc.coalesce(read_numbers(values, "."), read_numbers(values, ","))
        strays: int = min(numbers.null_count, _boolean_strays(values))
        return strays <= max(1, len(values) // 10) and 2 * strays < len(values)

    def values(self, position: int) -> pa.ChunkedArray:
        column = self._cells.columns[position]
        if not is_text(column):
            return column.cast(pa.float64()) if pa.types.is_null(column.type) else column
        text = without_missing(column)
        head = sample(text)
        if 2 * _boolean_strays(head) < len(head):
            values, kind = read_booleans(text), "true or false"
        else:
            values, kind = read_numbers(text, self._mark(position)), "a number like the others"
        if strays := values.null_count - text.null_count:
            first = pc.index(pc.and_(pc.is_null(values), pc.is_valid(text)), True).as_py()
            row, others = self._cells.rows[first], f" (and {strays - 1:,} more)" if strays > 1 else ""
            raise DataError(
                f"column {self._cells.names[position]!r} holds {text[first].as_py()[:40]!r} in row {row}{others}, "
                f"which is not {kind}; mend or empty the cell, or leave the row out with --drop-row {row}"
            )
        return values

    def labels(self, position: int) -> pa.ChunkedArray:
        """Text stays text: NA can be a country. An accent is the same letter, however it is stored."""
        column = self._cells.columns[position]
        is_plain = not is_text(column) or pc.all(pc.string_is_ascii(column), min_count=0).as_py()
        return column if is_plain else pc.utf8_normalize(column, "NFC")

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
                "or leave out --id if each row is known to be one ID"
            )
        return without_missing(column)

    def _mark(self, position: int) -> DecimalMark:
        """The option, or else what the column says, or else what all the other columns agree on."""
        if self._decimal:
            return self._decimal
        marks = self._own_marks(position)
        if marks.open_value is None:
            return marks.likely or "."
        text = without_missing(self._cells.columns[position])
        written, other = (".", ",") if "." in marks.open_value else (",", ".")
        is_fixed = pc.all(pc.match_substring_regex(text, f"^0$|[{written}]")).as_py()  # always three decimals
        is_programs = self._cells.is_comma_separated and written == "."
        if is_fixed and is_programs:
            return "."
        # Bare 987 beside 1.234, and never a 1.23, speaks for thousands whatever the other columns say.
        if self._file_marks == {other} or (self._file_marks == {written} and (is_fixed or is_programs)):
            return next(iter(self._file_marks))
        row = self._cells.rows[pc.index(text, marks.open_value).as_py()]
        raise DataError(
            f"column {self._cells.names[position]!r} holds {marks.open_value} in row {row}, which could be a fraction "
            f"or thousands; add --decimal '{written}' for a fraction, or --decimal '{other}' for thousands"
        )

    def _own_marks(self, position: int) -> Marks:
        if position not in self._marks:
            self._marks[position] = find_marks(self._cells.columns[position])
        return self._marks[position]

    @cached_property
    def _file_marks(self) -> set[DecimalMark]:
        numeric = [at for at, column in enumerate(self._cells.columns) if is_text(column) and self.holds_values(at)]
        return {mark for position in numeric if (mark := self._own_marks(position).likely)}


def spelling_notes(name: str, labels: pa.ChunkedArray) -> list[str]:
    """Levels such as France and FRANCE may or may not be one, so they are kept apart, and the user is told."""
    if not is_text(labels) or len(levels := pc.unique(labels).drop_null()) > MAX_COVARIATE_LEVELS:
        return []
    spellings: dict[str, list[str]] = {}
    for level in sorted(levels.to_pylist()):
        spellings.setdefault(folded(level).rstrip("."), []).append(repr(level))
    return [f"In {name}, {' and '.join(alike)} count as different levels." for alike in spellings.values() if alike[1:]]


def _boolean_strays(values: pa.ChunkedArray) -> int:
    """Among other words, T, F and NO are labels; only TRUE and FALSE mark a column as booleans regardless."""
    strays: int = read_booleans(values).null_count
    is_certain = not strays or pc.any(pc.is_in(pc.ascii_lower(values), pa.array(["true", "false"]))).as_py()
    return strays if is_certain else len(values)
