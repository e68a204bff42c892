"""Finds the column names among the titles and notes that people put above a table."""

import re
from collections.abc import Sequence
from statistics import median_low

from aavalid.errors import DataError
from aavalid.sources.files.numbers import BOOLEANS, MISSING

HEAD_ROWS = 200
TITLE_ROWS = 12
"""How far below an empty row a second table's first values are looked for."""
NO_HEADER = "no row of column names was found; add one, or give its number with --header-row"

TextRow = Sequence[str]

_NUMBER = re.compile(r"\W*\d[\d\W]*(e[-+]?\d+)?", re.IGNORECASE)
_WORDS_FOR_VALUES = {word.lower() for word in (*MISSING, *BOOLEANS) if len(word) > 1}


def find_header(rows: Sequence[TextRow]) -> int | None:
    """The position of the row with the most names, up to the first row of data; None where that is no clear header."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return None
    names = [len({cell for cell in row if cell and not _is_value(cell)}) for row in rows]
    usual = median_low(count for count in filled if count)
    first_data = next((at for at, row in enumerate(rows) if filled[at] >= usual and is_data_row(row)), len(rows) - 1)

    def likeness(at: int) -> tuple[int, ...]:
        """How much a row looks like the header. Its number of names is not enough, as a title may have commas."""
        fits = names[at] == len(rows[first_data])
        stands_apart = at > 0 and not filled[at - 1]
        return fits, names[at], not is_data_row(rows[at]), stands_apart, any(filled[at + 1 : at + 2])

    best = max(range(first_data + 1), key=likeness)
    could_be_data = is_data_row(rows[best]) and names[best] <= max(names[best + 1 :], default=0)
    return None if could_be_data or 2 * filled[best] < usual or not names[best] else best


def header_notes(position: int, rows: Sequence[TextRow]) -> list[str]:
    has_title = any(any(row) for row in rows[:position])
    return [f"Row {position + 1} is taken for the header, and what is above it is left out."] if has_title else []


def refuse_second_table(rows: Sequence[TextRow], numbers: Sequence[int]) -> None:
    """`rows` follow an empty row. They start a table if, past any titles, a full row of names has values below it."""
    start = next((at for at, row in enumerate(rows) if is_data_row(row)), 0)
    if not start:
        return
    names, first = ([bool(cell) for cell in row] for row in rows[start - 1 : start + 1])
    if sum(names) >= max(2, sum(first)):
        gap, header = numbers[0] - 1, numbers[start - 1]
        raise DataError(
            f"the file stacks several tables: another starts in row {header}; read the one above it with "
            f"--last-row {gap}, or this one with --header-row {header}"
        )


def is_data_row(row: TextRow) -> bool:
    return any(_is_value(cell) for cell in row)


def _is_value(cell: str) -> bool:
    return cell.lower() in _WORDS_FOR_VALUES or _NUMBER.fullmatch(cell) is not None
