"""A frame's or a file's event rows, as a row per unit."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import as_array, from_array, is_missing, numbers, plain, ranks, taken
from aavalid.sources.data.arms import read_arms, refuse_mixed_arms
from aavalid.sources.data.array_totals import ArrayTotals, Places, dense
from aavalid.sources.data.id_checks import RowCounts, judge_rows, refuse_no_rows
from aavalid.sources.data.local_sql import meets, microseconds
from aavalid.sources.data.table_options import TableOptions
from aavalid.sources.data.units import Floats, Request, Steps, Units, requests, total
from aavalid.sources.query.layout import DAYS, Layout, Part
from aavalid.sources.query.timeline import DAY, SECOND, Timeline, date_of, day_number
from aavalid.sources.source_data import SourceData

_EXACT_DIGITS = 2.0**50
"""Below this, a decimal's digits can be had back from its nearest float."""


class EventTable:
    def __init__(self, table: pa.Table, options: TableOptions, metrics: list[MetricSettings]) -> None:
        if options.id is None:
            raise DataError("`aggregate` and `per: event` group events by ID, so name the ID column")
        self._options, self._metrics = options, metrics
        layout = Layout(table.schema.remove_metadata(), options.id, True, pre_experiment=options.pre_experiment)
        ids = table[layout.id_part.column]
        times = None if options.event_time is None else microseconds(table, options.event_time)
        counts = RowCounts(len(ids), int(is_missing(ids).sum()), null_times=0 if times is None else times.null_count)
        judge_rows(counts, layout.id_part.column, options.event_time)
        self.table, self.ids = table, _sortable(ids)
        self.times = np.empty(0, np.int64) if times is None else as_array(times, np.int64)
        self.filters: dict[str, NDArray[np.bool_]] = {}
        errors = {}
        for sql in {sql for settings in metrics for measure in settings.measures for sql in measure.filters}:
            try:
                self.filters[sql] = numbers(meets(table, sql), "") == 1
            except DataError as error:
                errors[sql] = str(error)
        self._layout = replace(layout, timeline=self._timeline(), filter_errors=errors)

    def read(self, pre_period_days: int | None) -> SourceData:
        """The table's first `pre_period_days` serve only as the pre-period: the experiment starts after them."""
        layout, metrics = self._layout, [m for m in self._metrics if m.pre_period_days == pre_period_days]
        if pre_period_days and layout.timeline:
            start = date_of(int(self.times.min() // DAY) + pre_period_days)
            layout = replace(layout, timeline=replace(layout.timeline, start=start))
        arm = [] if self._options.arm is None else [layout.attribute(self._options.arm)]
        found = requests(layout, metrics, [*arm, *(part.total("varies") for part in arm)])
        return SourceData(layout, tuple(self._with_arms(_Grouped(self, layout).units(request)) for request in found))

    def _timeline(self) -> Timeline | None:
        options = self._options
        if options.event_time is None:
            return None
        end, dates_only = date_of(int(self.times.max() // DAY) + 1), not (self.times % DAY).any()
        return Timeline(options.event_time, end, dates_only=dates_only, period=options.period, washout=options.washout)

    def _with_arms(self, units: Units) -> Units:
        if self._options.arm is None:
            return units
        part = self._layout.attribute(self._options.arm)
        mixed = int(total(units.columns, part.total("varies")).sum())
        refuse_mixed_arms(mixed, part.column, "unit" if self._options.period else "ID")
        return replace(units, arms=read_arms(units.columns[part], part.column, self._options.control))


class _Grouped:
    """The events that are in the experiment, each with its unit."""

    def __init__(self, events: EventTable, layout: Layout) -> None:
        self._events, self._layout, timeline = events, layout, layout.timeline
        self._rows: Places | slice = slice(None)
        keys = events.ids
        if timeline and timeline.period:
            periods, elapsed = np.divmod(events.times, timeline.period.seconds * SECOND)
            periods, count = dense(periods)
            keys = dense(keys)[0] * count + periods
            self._rows = np.flatnonzero(elapsed >= (timeline.washout.seconds * SECOND if timeline.washout else 0))
            refuse_no_rows(len(self._rows), "the data outside the washout")
        elif timeline and timeline.start:
            self._rows = np.flatnonzero(events.times >= day_number(timeline.start) * DAY)
        self._units, self._count = dense(keys[self._rows])
        self._totals = ArrayTotals(self._units, self._count)
        self._entries = np.full(self._count, np.iinfo(np.int64).max)
        if timeline:
            np.minimum.at(self._entries, self._units, events.times[self._rows])
        self._numbers = cache(lambda name: numbers(events.table[name], name))

    def units(self, request: Request) -> Units:
        columns, steps = {}, None
        with np.errstate(over="ignore", invalid="ignore"):  # sums that overflow are refused when they are read
            if request.step_parts:
                steps = self._steps(request.step_parts)
                last = np.flatnonzero(np.diff(steps.units, append=-1))
                columns = {
                    part: taken(steps.columns[part], last) for part in request.unit_parts if part in steps.columns
                }
            return Units(columns | {p: self._of_unit(p) for p in request.unit_parts if p not in columns}, steps)

    def _steps(self, parts: list[Part]) -> Steps:
        rows, units = self._rows, self._units
        splits = {DAYS: self._events.times[rows] // DAY} if DAYS in parts else {}
        values = {part: self._values(part, rows, units) for part in parts if part.role == "event"}
        codes = [np.unique(each, return_inverse=True)[1] for each in values.values()]
        totals = ArrayTotals(units, self._count, [*splits.values(), *codes])
        found = {part: totals.shared(each) for part, each in splits.items()}
        found |= {part: np.nan_to_num(totals.shared(each)) for part, each in values.items()}
        found |= {part: self._total(part, totals, rows, units) for part in parts if part not in found}
        return Steps(totals.step_units, {part: from_array(column) for part, column in found.items()})

    def _of_unit(self, part: Part) -> pa.ChunkedArray:
        if part.role == "entry":
            return from_array(self._entries)
        if part.role == "open":
            assert self._layout.timeline is not None, "windows need times"
            is_open = self._entries + part.scope.settling_time >= day_number(self._layout.timeline.end) * DAY
            return from_array(is_open.view(np.uint8))
        if part.role == "value":
            table = self._events.table
            return taken(table[part.column], self._totals.shared(np.arange(table.num_rows)[self._rows]))
        if part.role == "varies":
            codes = ranks(self._events.table[part.column])[self._rows]
            return from_array(np.minimum(self._totals.whole_sum(codes != self._totals.shared(codes)[self._units]), 1))
        if not part.scope.before:
            return from_array(self._total(part, self._totals, self._rows, self._units))
        rows, units = self._earlier
        return from_array(self._total(part, ArrayTotals(units, self._count), rows, units))

    @cached_property
    def _earlier(self) -> tuple[Places, Places]:
        """The rows from before their ID's entry, and their units."""
        ids, count = dense(self._events.ids)
        unit_of_id = np.full(count, -1)
        unit_of_id[ids[self._rows]] = self._units
        units = unit_of_id[ids]
        rows = np.flatnonzero((units >= 0) & (self._events.times < self._entries[units]))
        return rows, units[rows]

    def _total(self, part: Part, totals: ArrayTotals, rows: Places | slice, units: Places) -> Floats:
        if part.role == "infinite":
            is_infinite = np.isinf(self._numbers(part.column)[rows])
            return totals.whole_sum(is_infinite & self._counted(part._replace(beside=""), rows, units))
        if part.role in ("events", "present"):
            return totals.whole_sum(self._counted(part, rows, units))
        if part.role == "distinct":
            return totals.distinct(ranks(self._events.table[part.column])[rows], self._counted(part, rows, units))
        values = self._values(part, rows, units)
        if part.role == "squares":
            return totals.squares(values)
        if part.role == "any":
            return np.minimum(totals.whole_sum(np.abs(values) > 0), 1)
        if part.role != "sum":
            return totals.greatest(values)
        if pa.types.is_decimal(type_ := self._layout.type(part)):  # 0.1 + 0.2 is 0.3, as in a warehouse
            digits = np.rint(values * 10.0**type_.scale)
            if not (np.abs(digits) > _EXACT_DIGITS).any():
                return totals.float_sum(digits) / float(10**type_.scale)
        return totals.float_sum(values)

    def _values(self, part: Part, rows: Places | slice, units: Places) -> Floats:
        """NaN for an event that doesn't count, or has no finite value."""
        values = self._numbers(part.column)[rows]
        return np.where(self._counted(part, rows, units) & np.isfinite(values), values, np.nan)

    def _counted(self, part: Part, rows: Places | slice, units: Places) -> NDArray[np.bool_]:
        counted, scope = np.ones(len(units), np.bool_), part.scope
        for name in filter(None, (part.column, part.beside)):
            counted &= ~is_missing(self._events.table[name])[rows]
        for sql in scope.filters:
            counted &= self._events.filters[sql][rows]
        if scope.counts_from_entry:
            elapsed, (first, last) = self._events.times[rows] - self._entries[units], scope.bounds
            counted &= elapsed >= first
            if last is not None:
                counted &= elapsed < last
        return counted


def _sortable(ids: pa.ChunkedArray) -> NDArray[Any]:
    """Whole numbers that sort as the IDs do."""
    ids = plain(ids)
    return as_array(ids, f"i{ids.type.byte_width}") if pa.types.is_signed_integer(ids.type) else ranks(ids)
