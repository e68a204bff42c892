"""Rows that are not data: empty ones, and totals, which would pass for a huge outlier."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, ReadOptions, is_text

_TOTAL = (
    r"(?i)^((grand |sub-? ?)?totals?\b.*|.+ total|sum|summe|somme|suma|gesamt\pL*|totaal|totale|average|mean|median):?$"
)
_FEWEST_ADDED = 5
_FOOTER_ROWS = 6


def data_rows(cells: Cells, options: ReadOptions) -> Cells:
    cells = cells.without(np.isin(cells.rows, list(options.drop_rows)))
    named = [column for name, column in zip(cells.names, cells.columns, strict=True) if name]
    if len(cells.rows) and cells.columns:
        empty = reduce(pc.and_, map(pc.is_null, cells.columns)).to_numpy().copy()
        if len(named) == 1:  # with nothing beside it, an empty cell is a missing value, up to the last value
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
        cells = cells.without(empty)
    if not len(cells.rows) or not cells.columns:
        raise DataError("there are no rows of data; check the export")
    return cells


def find_totals(cells: Cells, numbers: Iterable[pa.ChunkedArray]) -> NDArray[np.bool_]:
    """Rows that are labelled as totals, and a first or nearly last row that is the sum of the others."""
    totals = np.zeros(len(cells.rows), dtype=bool)
    for position, column in enumerate(cells.columns):
        if is_text(column):
            # Subtotals are labelled in the first column; a grand total at the foot may be labelled in any.
            start = max(0, len(totals) - 3) if position else 0
            labelled = pc.match_substring_regex(column[start:], _TOTAL).fill_null(False).to_numpy()
            if labelled.any() and not _is_category(column):
                totals[start:] |= labelled
    rest = np.flatnonzero(~totals)
    for column in numbers if len(rest) > _FEWEST_ADDED else ():
        values = column.cast(pa.float64(), safe=False).fill_null(0).to_numpy()[rest]
        totals[rest[0]] |= _is_sum(values[0], values[1:])
        for place in range(len(rest) - _FOOTER_ROWS, len(rest)):
            if _is_sum(values[place], values[:place]):
                totals[rest[place:]] = True  # What follows a total is more of the summary.
    return totals


def _is_category(column: pa.ChunkedArray) -> bool:
    return bool(pc.mean(pc.match_substring_regex(column, _TOTAL).fill_null(False)).as_py() > 0.25 and len(column) > 8)


def _is_sum(value: float, others: NDArray[np.float64]) -> bool:
    with np.errstate(invalid="ignore"):
        is_close = np.isfinite(value) and abs(value - others.sum()) <= 1e-4 * abs(value)
    return bool(is_close and np.count_nonzero(others) >= _FEWEST_ADDED and abs(value) > 1.5 * np.abs(others).max())
