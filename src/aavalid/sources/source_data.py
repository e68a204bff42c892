"""A source's rows, one per ID, once the rules on IDs have passed."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import from_array, numbers, plain
from aavalid.sources.data.compact import expanded
from aavalid.sources.data.metric_reader import MetricReader
from aavalid.sources.data.units import Units
from aavalid.sources.query.layout import IDS, PERIOD, Layout


@dataclass(frozen=True, repr=False, eq=False)  # a repr would put IDs in logs
class SourceData:
    layout: Layout
    tables: tuple[Units, ...]
    """One for each statement that was run, or for a collapsed source each set of columns that a metric needs."""

    def metric_data(self, settings: MetricSettings) -> MetricData:
        """Raises DataError if the metric's columns are missing or break a rule."""
        return self._reader(settings).read()

    def metric_ids(self, settings: MetricSettings) -> pa.Array | None:
        """The ID of each row of `metric_data`, if IDs were kept. For a collapsed row it is one of the IDs."""
        table = self._table(settings)
        ids = next((column for part, column in table.columns.items() if part.role == "id"), None)
        if ids is None:
            return None
        if self.layout.timeline and (period := self.layout.timeline.period):
            starts = from_array(numbers(expanded(table.columns[PERIOD]), "").astype(np.int64) * period.seconds)
            texts = [column.cast(pa.string()) for column in (plain(ids), starts.cast(pa.timestamp("s")))]
            ids = pc.binary_join_element_wise(*texts, " from ")
        reader = self._reader(settings)
        reader.read()
        return reader.kept_rows(ids).combine_chunks()

    def narrowed(self, settings: MetricSettings) -> "SourceData":
        """Only this metric's columns, shared and not copied. An error is left for `metric_data` to raise."""
        try:
            return SourceData(self.layout, (self._own_columns(settings),))
        except DataError:
            return SourceData(self.layout, ())

    def _reader(self, settings: MetricSettings) -> MetricReader:
        table = self._own_columns(settings)
        columns = {part: expanded(column) for part, column in table.columns.items()}
        return MetricReader(self.layout, replace(table, columns=columns), settings)

    def _own_columns(self, settings: MetricSettings) -> Units:
        return self._table(settings).only([*self.layout.parts(settings), IDS], self.layout.step_parts(settings))

    def _table(self, settings: MetricSettings) -> Units:
        parts, step_parts = self.layout.parts(settings), self.layout.step_parts(settings)
        holders = [table for table in self.tables if table.holds(parts, step_parts)]
        if not holders:
            self.layout.require_numbers(settings)
            raise DataError("this metric's columns were not read from the source")
        return min(holders, key=lambda table: len(table.columns))
