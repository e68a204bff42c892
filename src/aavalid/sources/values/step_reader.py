"""What looks and quantiles of events need: each ID's value day by day, and its single events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.durations import MAX_DAYS
from aavalid.model.metric_data import Activity, Events
from aavalid.model.settings import MetricSettings
from aavalid.sources.query.layout import DAYS, ENTRY, EVENTS, Layout, waits_for_window
from aavalid.sources.query.timeline import DAY, date_of, day_number
from aavalid.sources.values.aggregates import aggregated, counted_events, has_value
from aavalid.sources.values.unit_table import UnitTable, total
from aavalid.stats.arrays import Floats


class StepReader:
    """`kept` marks the units that are in the metric's data."""

    def __init__(self, layout: Layout, table: UnitTable, settings: MetricSettings, kept: NDArray[np.bool_]) -> None:
        assert table.steps is not None, "the table was chosen for its steps"
        self._layout, self._table, self._settings, self._kept = layout, table, settings, kept
        self._units, self._columns = table.steps.units, table.steps.columns
        self._measured = layout.measured(settings)
        self._rows = np.cumsum(kept) - 1  # each kept unit's row in MetricData
        if settings.looks:
            self._find_days()

    def activity(self) -> Activity:
        units, days, joins = self._units, self._days, self._joins
        last_of_day = np.flatnonzero((np.diff(units, append=-1) != 0) | (np.diff(days, append=-1) != 0))
        steps = last_of_day[self._kept[units[last_of_day]]]
        # A day on which only another metric's events came changes nothing.
        events = np.sum([counted_events(self._columns, each, self._settings) for each in self._measured], axis=0)
        steps = steps[(_increments(events[steps], units[steps]) > 0) | (days[steps] == joins[units[steps]])]
        units, days = units[steps], days[steps]
        # An ID that has no event yet on the day that it joins starts from zero.
        is_waiting = self._kept.copy()
        is_waiting[units[days == joins[units]]] = False
        waiting = np.flatnonzero(is_waiting)
        places = np.searchsorted(units, waiting)
        values, denominators, event_squares = (
            None if array is None else np.insert(array[steps], places, 0.0)
            for array in aggregated(self._columns, self._measured, self._settings)
        )
        assert values is not None
        return Activity(
            rows=self._rows[np.insert(units, places, waiting)],
            days=np.insert(days, places, joins[waiting]).astype(np.int32),
            values=values,
            denominators=denominators,
            event_squares=event_squares,
            first_day=date_of(self._first_day),
            day_count=self._day_count,
        )

    def events(self) -> Events:
        (measured,) = self._measured
        repeats = _increments(counted_events(self._columns, measured, self._settings), self._units)
        steps = np.repeat(np.arange(len(repeats)), (repeats * self._kept[self._units]).astype(np.intp))
        rows, values = self._rows[self._units[steps]], total(self._columns, measured.part.total("event"))[steps] + 0.0
        days = self._days[steps].astype(np.int32) if self._settings.looks else None
        # Steps are in order already, unless another metric split them further, or several days became one.
        groups = rows if days is None else rows * self._day_count + days
        if ((np.diff(values) < 0) & (np.diff(groups) == 0)).any():
            values = values[np.lexsort((values, groups))]
        return Events(rows, values, days)

    def _find_days(self) -> None:
        """The day on which each unit joins the analysis, and the day from which each step is known."""
        timeline = self._layout.timeline
        assert timeline is not None, "looks need times"
        entries = total(self._table.columns, ENTRY)
        self._first_day = day_number(timeline.start) if timeline.start else int(entries.min() // DAY)
        waiting_time = self._measured[0].part.scope.settling_time if waits_for_window(self._settings) else 0
        joins = (entries + waiting_time) // DAY
        days = np.where(total(self._columns, EVENTS) > 0, total(self._columns, DAYS), self._first_day)
        if (valued := has_value(self._columns, self._layout, self._settings)) is not None:
            firsts = np.flatnonzero(_increments(valued.astype(np.float64), self._units) > 0)
            joins[self._units[firsts]] = np.maximum(joins[self._units[firsts]], days[firsts])
        last_day = day_number(timeline.last_day) if timeline.runs_to_end else max(days.max(), joins[self._kept].max())
        self._day_count = int(last_day) - self._first_day + 1
        if self._day_count > MAX_DAYS:
            raise DataError(
                f"the looks would span {self._day_count:,} days from {date_of(self._first_day)}, over the limit of "
                f"{MAX_DAYS:,}; filter out the rows whose time is wrong or too old"
            )
        self._joins: NDArray[np.int64] = np.maximum(joins - self._first_day, 0).astype(np.int64)
        self._days: NDArray[np.int64] = np.maximum((days - self._first_day).astype(np.int64), self._joins[self._units])


def _increments(so_far: Floats, units: NDArray[Any]) -> Floats:
    """What each step adds to its unit's running total."""
    return np.where(np.diff(units, prepend=-1) != 0, so_far, np.diff(so_far, prepend=0))
