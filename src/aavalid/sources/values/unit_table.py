"""The table that has a row per unit, and how a statement's result becomes one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.model.metric_data import entries_of
from aavalid.sources.columns import from_array, is_null, numbers, plain, ranks, taken
from aavalid.sources.query.layout import EVENTS, Part
from aavalid.sources.query.unit_query import UnitQuery
from aavalid.stats.arrays import Floats

PartColumns = dict[Part, pa.ChunkedArray]


@dataclass(frozen=True, repr=False, eq=False)  # a repr would put IDs in logs
class Steps:
    """A row for each active day of each unit, or each value of its events, in order. Its totals are those so far."""

    units: NDArray[np.intp]
    columns: PartColumns


@dataclass(frozen=True, repr=False, eq=False)
class UnitTable:
    columns: PartColumns
    steps: Steps | None = None

    @classmethod
    def of(cls, query: UnitQuery, result: pa.Table) -> "UnitTable":
        """Where events were totalled and the IDs read, the units are sorted, so that a source's tables are aligned."""
        layout, columns = query.layout, dict(zip(query.parts, result.columns, strict=True))
        of_units = {part: columns[part] for part in query.unit_parts}
        if not (layout.has_events and layout.id_part in columns and result.num_rows):
            return cls(of_units)
        keys = reduce(lambda a, b: ranks(from_array(_paired(a, b))), (ranks(columns[p]) for p in layout.key_parts))
        if not query.step_parts:
            return cls(_taken(of_units, np.argsort(keys)))
        order = np.argsort(_paired(keys, total(columns, EVENTS)))  # Each step has more events so far than the last.
        is_last = np.diff(keys[order], append=-1) != 0
        of_steps = _taken({part: columns[part] for part in query.step_parts}, order)
        return cls(_taken(of_units, order[is_last]), Steps(np.cumsum(is_last) - is_last, of_steps))

    def holds(self, parts: Iterable[Part], step_parts: Iterable[Part]) -> bool:
        stepped = self.steps.columns if self.steps else {}
        return all(part in self.columns for part in parts) and all(part in stepped for part in step_parts)

    def only(self, parts: Sequence[Part], step_parts: Sequence[Part]) -> "UnitTable":
        """The columns are shared, and not copied."""
        steps = None
        if self.steps and step_parts:
            steps = Steps(self.steps.units, {part: self.steps.columns[part] for part in step_parts})
        return UnitTable({part: self.columns[part] for part in parts if part in self.columns}, steps)

    def at(self, rows: NDArray[np.intp]) -> "UnitTable":
        """Those units, in that order."""
        steps = None
        if self.steps:
            entries, units = entries_of(self.steps.units, rows)
            steps = Steps(units, _taken(self.steps.columns, entries))
        return UnitTable(_taken(self.columns, rows), steps)

    def between(self, first: int, stop: int) -> "UnitTable":
        """A run of units, whose columns are shared and not copied."""
        steps = None
        if self.steps:
            run = slice(*np.searchsorted(self.steps.units, [first, stop]).tolist())
            steps = Steps(self.steps.units[run] - first, {part: c[run] for part, c in self.steps.columns.items()})
        return UnitTable({part: column[first:stop] for part, column in self.columns.items()}, steps)


def total(columns: PartColumns, part: Part) -> Floats:
    """Zero for a unit with nothing to total, and where the column's type made the total needless."""
    if part not in columns:
        return np.zeros(len(columns[EVENTS]))
    column = plain(columns[part])
    values = numbers(column, part.column)
    return np.where(is_null(column), 0.0, values) if column.null_count else values


def _taken(columns: PartColumns, rows: NDArray[np.intp]) -> PartColumns:
    return {part: taken(column, rows) for part, column in columns.items()}


def _paired(first: NDArray[np.int32], second: NDArray[Any]) -> NDArray[np.int64]:
    """One number that sorts as the pair does, which is several times faster than `lexsort`."""
    return first.astype(np.int64) * (int(second.max()) + 1) + second.astype(np.int64)
