"""A source's rows, one per ID, once the rules on IDs have passed."""

from dataclasses import dataclass

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.settings import MetricSettings
from aavalid.sources.data.layout import IDS, Layout, Part
from aavalid.sources.data.metric_reader import MetricReader


@dataclass(frozen=True, repr=False, eq=False)  # a repr would put IDs in logs
class SourceData:
    layout: Layout
    tables: tuple[dict[Part, pa.ChunkedArray], ...]
    """One table, or for a collapsed source one for each set of columns that a metric needs."""

    def metric_data(self, settings: MetricSettings) -> MetricData:
        """Raises DataError if the metric's columns are missing or break a rule."""
        return MetricReader(self.layout, self._table(settings), settings).read()

    def metric_ids(self, settings: MetricSettings) -> pa.Array | None:
        """The ID of each row of `metric_data`, if IDs were kept. For a collapsed row it is one of the IDs."""
        table = self._table(settings)
        ids = next((column for part, column in table.items() if part.role == "id"), None)
        if ids is None:
            return None
        reader = MetricReader(self.layout, table, settings)
        reader.read()
        return reader.kept_rows(ids).combine_chunks()

    def narrowed(self, settings: MetricSettings) -> "SourceData":
        """Only this metric's columns, shared and not copied. A fault is left for `metric_data` to raise."""
        try:
            table, parts = self._table(settings), [*self.layout.parts(settings), IDS]
        except DataError:
            return SourceData(self.layout, ())
        return SourceData(self.layout, ({part: table[part] for part in parts if part in table},))

    def _table(self, settings: MetricSettings) -> dict[Part, pa.ChunkedArray]:
        parts = self.layout.parts(settings)
        holders = [table for table in self.tables if all(part in table for part in parts)]
        if not holders:
            self.layout.require_numbers(settings)
            raise DataError("this metric's columns were not read from the source")
        return min(holders, key=len)
