"""A source's rows, one per unit, once the rules on IDs have passed."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.messages.formats import counted
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import as_array, from_array, is_missing, numbers, plain, taken
from aavalid.sources.query.layout import ENTRY, IDS, PERIOD, Layout
from aavalid.sources.values.metric_reader import MetricReader
from aavalid.sources.values.unit_table import UnitTable, total
from aavalid.stats.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)  # a repr would put IDs in logs
class SourceData:
    layout: Layout
    tables: tuple[UnitTable, ...]
    """One for each statement that was run."""
    arms: Factor | None = None
    """In a file of a real experiment, each unit's arm, with control as level 0."""
    units_in_several_arms: int = 0
    """How many units were left out for that reason."""

    def metric_data(self, settings: MetricSettings) -> MetricData:
        """Raises DataError if the metric's columns are missing or break a rule."""
        return MetricReader(self.layout, self._table(settings), settings).read()

    def aligned_data(self, settings: MetricSettings) -> tuple[MetricData, NDArray[np.intp]]:
        """With the unit of each of its rows, in ascending order. A metric may leave units out."""
        reader = MetricReader(self.layout, self._table(settings), settings)
        return reader.read(), reader.kept_units()

    def metric_ids(self, settings: MetricSettings) -> pa.Array | None:
        """The ID of each row of `metric_data`, if IDs were kept."""
        ids = self._ids_of(self._table(settings))
        return None if ids is None else taken(ids, self.aligned_data(settings)[1]).combine_chunks()

    @property
    def ids(self) -> pa.ChunkedArray | None:
        """Each unit's ID, if IDs were kept. In a switchback it is text, which also names the period."""
        return self._ids_of(self.tables[0]) if self.tables else None

    def entry_times(self) -> NDArray[np.int64] | None:
        """Each unit's entry in microseconds since 1970, if that was read."""
        columns = next((table.columns for table in self.tables if ENTRY in table.columns), None)
        return None if columns is None else total(columns, ENTRY).astype(np.int64)

    def null_counts(self, settings: MetricSettings) -> tuple[Floats, Floats]:
        """For every unit, how many of the metric's values are missing, and how many there should be.

        A ratio's value is missing if either side is.
        """
        columns, parts = self._table(settings).columns, [part for part, _ in self.layout.measured(settings)]
        if not self.layout.has_events:
            nulls = np.any([is_missing(columns[part]) for part in parts], axis=0)
            return nulls.astype(np.float64), np.ones(len(nulls))
        events, present = ([total(columns, part.total(role)) for part in parts] for role in ("events", "present"))
        return np.subtract(events, present).max(axis=0), np.max(events, axis=0)

    def unit_columns(self) -> dict[str, pa.ChunkedArray]:
        """The columns that were read and have one value for each unit."""
        return {
            part.column: plain(column)
            for table in self.tables
            for part, column in table.columns.items()
            if part.role == "value"
            and not (self.layout.has_events and total(table.columns, part.total("varies")).any())
        }

    def for_ids(self, ids: pa.ChunkedArray) -> "SourceData":
        """Only these IDs, in this order. The result holds no ID."""
        tables = []
        for table in self.tables:
            own, wanted = plain(table.columns[self.layout.id_part]), plain(ids)
            if own.type != wanted.type:  # Some drivers choose a column's type anew for each statement.
                own, wanted = own.cast(pa.large_string()), wanted.cast(pa.large_string())
            rows = pc.index_in(wanted, value_set=own.combine_chunks())
            if rows.null_count:
                raise DataError(
                    f"the exposure table lost {counted(rows.null_count, 'ID')} while it was being read; "
                    "run again once it is loaded"
                )
            columns = {part: column for part, column in table.columns.items() if part.role != "id"}
            tables.append(replace(table, columns=columns).at(as_array(rows, np.int32).astype(np.intp)))
        return SourceData(self.layout, tuple(tables))

    def narrowed(self, settings: MetricSettings) -> "SourceData":
        """Only this metric's columns, shared and not copied. An error is left for `metric_data` to raise."""
        try:
            parts, step_parts = self.layout.parts(settings), self.layout.step_parts(settings)
            return replace(self, tables=(self._table(settings).only([*parts, IDS], step_parts),))
        except DataError:
            return replace(self, tables=())

    def _table(self, settings: MetricSettings) -> UnitTable:
        parts, step_parts = self.layout.parts(settings), self.layout.step_parts(settings)
        holder = next((table for table in self.tables if table.holds(parts, step_parts)), None)
        if holder is None:
            self.layout.require_numbers(settings)
            raise DataError("this metric's columns were not read from the source")
        return holder

    def _ids_of(self, table: UnitTable) -> pa.ChunkedArray | None:
        ids = next((column for part, column in table.columns.items() if part.role == "id"), None)
        if ids is None or not (self.layout.timeline and (period := self.layout.timeline.period)):
            return ids
        starts = from_array(numbers(table.columns[PERIOD], "").astype(np.int64) * period.seconds)
        texts = [column.cast(pa.string()) for column in (plain(ids), starts.cast(pa.timestamp("s")))]
        return pc.binary_join_element_wise(*texts, " from ")
