"""A frame's or a file's event rows, totalled by the same SQL that a warehouse runs."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.data.arms import read_arms, refuse_mixed_arms
from aavalid.sources.data.columns import as_array, taken
from aavalid.sources.data.conditions import filter_column
from aavalid.sources.data.id_checks import RowCounts, counting_sql, judge_counted, judge_rows, refuse_no_rows
from aavalid.sources.data.layout import Layout
from aavalid.sources.data.local_sql import meets, microseconds, run
from aavalid.sources.data.per_id_sql import per_id_sql
from aavalid.sources.data.source_data import SourceData
from aavalid.sources.data.table_options import TableOptions
from aavalid.sources.data.timeline import DAY, Timeline, date_of, day_number
from aavalid.sources.data.units import Request, Units, requests, total
from aavalid.sources.data.value_sql import HISTORY, ROWS, TIME, ValueSql


class EventTable:
    def __init__(self, table: pa.Table, options: TableOptions, metrics: list[MetricSettings]) -> None:
        if options.id is None:
            raise DataError("`aggregate` and `per: event` group events by ID, so name the ID column")
        self._table, self._options, self._metrics = table, options, metrics
        self._added: dict[str, pa.ChunkedArray] = {}
        errors = {}
        for sql in {sql for settings in metrics for measure in settings.measures for sql in measure.filters}:
            try:
                self._added[filter_column(sql)] = meets(table, sql)
            except DataError as error:
                errors[sql] = str(error)
        schema, timeline = table.schema.remove_metadata(), self._timeline()
        self._layout = Layout(schema, options.id, True, None, options.pre_experiment, timeline, errors)

    def read(self, pre_period_days: int | None) -> SourceData:
        """The table's first `pre_period_days` serve only as the pre-period: the experiment starts after them."""
        layout, metrics = self._layout, [m for m in self._metrics if m.pre_period_days == pre_period_days]
        if pre_period_days and layout.timeline:
            start = date_of(int(self._times.min() // DAY) + pre_period_days)
            layout = replace(layout, timeline=replace(layout.timeline, start=start))
        arm = [] if self._options.arm is None else [layout.attribute(self._options.arm)]
        found = requests(layout, metrics, [*arm, *(part.total("varies") for part in arm)])
        return SourceData(layout, tuple(self._with_arms(self._units(request)) for request in found))

    def _timeline(self) -> Timeline | None:
        options = self._options
        if options.event_time is None:
            return None
        times = self._added[TIME] = microseconds(self._table, options.event_time)
        judge_rows(RowCounts(len(times), null_times=times.null_count), options.id or "", options.event_time)
        self._times = as_array(times, np.int64)
        end, dates_only = date_of(int(self._times.max() // DAY) + 1), not (self._times % DAY).any()
        return Timeline(options.event_time, end, dates_only=dates_only, period=options.period, washout=options.washout)

    def _units(self, request: Request) -> Units:
        layout = request.layout
        # Columns go by position, since DuckDB can't tell `Spend` from `spend`.
        names = {part.column: f"c{place}" for place, part in enumerate([layout.id_part, *request.parts]) if part.column}
        rows = history = {short: self._table[name] for name, short in names.items()} | self._added
        if pa.types.is_decimal256(layout.type(layout.id_part)):  # too wide for DuckDB, and floats would merge IDs
            rows[names[layout.id_part.column]] = self._table[layout.id_part.column].cast(pa.string())
        if layout.timeline and layout.timeline.start:
            later = np.flatnonzero(self._times >= day_number(layout.timeline.start) * DAY)
            rows = {name: taken(column, later) for name, column in history.items()}
        values = ValueSql(layout, quote=names.__getitem__)
        result = run(per_id_sql(values, request.parts), {ROWS: rows, HISTORY: history})
        if request.is_suspect(result):
            judge_counted(run(counting_sql(values), {ROWS: rows}), layout)
            refuse_no_rows(result.num_rows, "the data outside the washout")
        return request.units(result)

    def _with_arms(self, units: Units) -> Units:
        if self._options.arm is None:
            return units
        part = self._layout.attribute(self._options.arm)
        mixed = int(total(units.columns, part.total("varies")).sum())
        refuse_mixed_arms(mixed, part.column, "unit" if self._options.period else "ID")
        column = units.columns[part].cast(pa.bool_()) if self._layout.kind(part) == "boolean" else units.columns[part]
        return replace(units, arms=read_arms(column, part.column, self._options.control))
