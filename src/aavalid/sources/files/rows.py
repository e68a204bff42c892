"""Rows that are not data: empty ones, and totals, which would pass for a huge outlier."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions, cell_text, is_text
from aavalid.sources.files.header import TITLE_ROWS, refuse_second_table

_TOTAL = (
    r"(?i)^((grand |sub-? ?)?totals?\b.*|.+ total|sum|summe|somme|suma|gesamt\pL*|totaal|totale|average|mean|median):?$"
)
# A row may equal the sum of the others by chance, if they are few or one of them is nearly as large.
_FEWEST_ADDED = 5
_OVER_LARGEST = 1.5
_ROUNDING = 1e-4
_FOOTER_ROWS = 6
# A label on this share of a column's rows, such as "Average" for a rating, is a level and not a total.
_CATEGORY_SHARE = 0.25
_SHORT_COLUMN = 8
# A second table is looked for only after the first empty rows. A file with more has them for spacing.
_GAPS_LOOKED_AT = 20


def data_rows(cells: Cells, options: ReadOptions) -> Cells:
    cells = cells.without(np.isin(cells.rows, list(options.drop_rows)) | (cells.rows > (options.last_row or np.inf)))
    named = [column for name, column in zip(cells.names, cells.columns, strict=True) if name]
    if len(cells.rows) and cells.columns:
        empty = reduce(pc.and_, map(pc.is_null, cells.columns)).to_numpy().copy()
        _refuse_stacked_tables(cells, empty)
        if len(named) == 1:  # with nothing beside it, an empty cell is a missing value, up to the last value
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
        cells = cells.without(empty)
    if not len(cells.rows) or not cells.columns:
        raise DataError("there are no rows of data; check the export")
    return cells


def _refuse_stacked_tables(cells: Cells, empty: NDArray[np.bool_]) -> None:
    for start in np.flatnonzero(empty[:-1] & ~empty[1:])[:_GAPS_LOOKED_AT] + 1:
        window = slice(start, start + TITLE_ROWS)
        columns = [map(cell_text, column[window].to_pylist()) for column in cells.columns]
        refuse_second_table(list(zip(*columns, strict=True)), cells.rows[window].tolist())


def find_totals(cells: Cells, numbers: Iterable[pa.ChunkedArray]) -> NDArray[np.bool_]:
    """Rows that are labelled as totals, and a first or nearly last row that adds up the others."""
    totals = np.zeros(len(cells.rows), dtype=bool)
    for position, column in enumerate(cells.columns):
        if is_text(column):
            # Subtotals are labelled in the first column; a grand total at the foot may be labelled in any.
            start = max(0, len(totals) - _FOOTER_ROWS // 2) if position else 0
            labelled = pc.match_substring_regex(column[start:], _TOTAL).fill_null(False).to_numpy()
            if labelled.any() and not _is_category(column):
                totals[start:] |= labelled
    rest = np.flatnonzero(~totals)
    if len(rest) <= _FEWEST_ADDED:
        return totals
    unlabelled = [place for place in (0, -1) if _lacks_label(cells, rest[place], len(totals) - len(rest))]
    for column in numbers:
        values = column.cast(pa.float64(), safe=False).fill_null(0).to_numpy()[rest]
        totals[rest[0]] |= _is_sum(values[0], values[1:])
        for place in unlabelled:  # An export of the top rows still has the total of all rows.
            others = np.delete(values, place)
            totals[rest[place]] |= values[place] > others.sum() and _stands_out(values[place], others)
        for place in range(len(rest) - _FOOTER_ROWS, len(rest)):
            if _is_sum(values[place], values[:place]):
                totals[rest[place:]] = True  # What follows a total is more of the summary.
    return totals


def _lacks_label(cells: Cells, row: int, other_totals: int) -> bool:
    """Whether the row leaves empty a column that the rows of data all fill."""
    return any(column.null_count <= 1 + other_totals and not column[row].is_valid for column in cells.columns)


def _is_category(column: pa.ChunkedArray) -> bool:
    share = pc.mean(pc.match_substring_regex(column, _TOTAL).fill_null(False)).as_py()
    return bool(share > _CATEGORY_SHARE and len(column) > _SHORT_COLUMN)


def _is_sum(value: float, others: NDArray[np.float64]) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(abs(value - others.sum()) <= _ROUNDING * abs(value)) and _stands_out(value, others)


def _stands_out(value: float, others: NDArray[np.float64]) -> bool:
    is_large = np.isfinite(value) and abs(value) > _OVER_LARGEST * np.abs(others).max(initial=0)
    return bool(is_large and np.count_nonzero(others) >= _FEWEST_ADDED)
