"""A file's or a frame's event rows as a row per unit, by the same SQL that a warehouse runs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.sources.checks.rows import RowCounts, check_result, judge_rows
from aavalid.sources.checks.stray_times import stray_times
from aavalid.sources.columns import as_array, find_column, from_array, is_missing, matching_columns, numbers
from aavalid.sources.files.times import microseconds
from aavalid.sources.local_table import TABLE, LocalTable, local_table
from aavalid.sources.query.conditions import Condition, condition_columns, filter_column
from aavalid.sources.query.dialect import DUCKDB
from aavalid.sources.query.layout import ENTRY, EVENTS, Layout, Part
from aavalid.sources.query.per_unit_sql import per_unit_sql
from aavalid.sources.query.timeline import DAY, TimeFrame, date_of, day_number
from aavalid.sources.query.unit_query import UnitQuery, unit_queries
from aavalid.sources.query.value_sql import HISTORY, ROWS, TIME, ValueSql, flag, with_steps
from aavalid.sources.source_data import SourceData
from aavalid.sources.values.unit_table import UnitTable


def read_events(table: pa.Table, source: Source, metrics: list[MetricSettings]) -> dict[int | None, SourceData]:
    """By `pre_period_days`: that many of the table's first days serve only as the pre-period."""
    if not source.id:
        raise DataError("`aggregate` and `per: event` group events by ID, so name the ID column")
    table = _with_exact_labels(table, metrics)
    layout = Layout(table.schema.remove_metadata(), source.id, True, pre_experiment=source.pre_experiment)
    counts, first_day = RowCounts(table.num_rows, int(is_missing(table[layout.id_part.column]).sum())), 0
    if source.event_time is None:
        judge_rows(counts, layout.id_part.column)
    else:
        times = microseconds(table[find_column(source.event_time, table.column_names)], source.event_time)
        judge_rows(replace(counts, null_times=times.null_count), layout.id_part.column, source.event_time)
        timeline, first_day = _timeline(source, source.event_time, times)
        table, layout = table.append_column(TIME, times), replace(layout, timeline=timeline)
    found = {}
    with local_table(table) as local:
        filters, errors = local.conditions({sql for m in metrics for each in m.measures for sql in each.filters})
        for days in {settings.pre_period_days for settings in metrics}:
            own = replace(layout, filter_errors=errors)
            if days and own.timeline:
                start = date_of(first_day + days)
                own = replace(own, timeline=replace(own.timeline, start=start, rows_since=start))
            chosen = [settings for settings in metrics if settings.pre_period_days == days]
            # Only arms need the IDs, by which a unit is found in each statement's result.
            queries = unit_queries(own, chosen, DUCKDB.max_totals, own.key_parts if source.arm else [])
            if source.arm and queries:
                queries.append(UnitQuery(own, [*own.key_parts, EVENTS, *_unit_attributes(own)], [], reads_ids=True))
            found[days] = SourceData(own, tuple(_unit_table(local, query, filters) for query in queries))
    return found


def _timeline(source: Source, name: str, times: pa.ChunkedArray) -> tuple[TimeFrame, int]:
    """A table ends with the day of its last event. The number is that of its first day."""
    days, since_midnight = np.divmod(as_array(times, np.int64), DAY)
    stray_start, stray_end = stray_times(days, name)
    timeline = TimeFrame(
        name,
        last_day=date_of(int(days.max())),
        dates_only=not since_midnight.any(),
        period=source.period,
        washout=source.washout,
        stray_start=stray_start,
        stray_end=stray_end,
    )
    return timeline, int(days.min())


def _unit_attributes(layout: Layout) -> Iterator[Part]:
    """In a real experiment, any column may show that the arms follow something other than the unit."""
    if layout.timeline:
        yield ENTRY
    for name in layout.schema.names:
        with suppress(DataError):
            part = layout.attribute(name)
            yield from (part, part.total("varies"))


def _unit_table(local: LocalTable, query: UnitQuery, filters: dict[str, Condition]) -> UnitTable:
    values, run = ValueSql(query.layout, names=local.names), partial(_run, local, query.layout.timeline, filters)
    result = run(per_unit_sql(values, query.parts))
    check_result(query, result, values, run)
    return UnitTable.of(query, result)


def _run(local: LocalTable, timeline: TimeFrame | None, filters: dict[str, Condition], select: str) -> pa.Table:
    added = {filter_column(sql): flag(condition.sql) for sql, condition in filters.items()}
    added = {name: value for name, value in added.items() if name in select}
    if timeline:
        added[TIME] = local.names[TIME]
    every = f"SELECT *{''.join(f', {value} AS {name}' for name, value in added.items())} FROM {TABLE}"
    since_start = f" WHERE {TIME} >= {day_number(timeline.start) * DAY}" if timeline and timeline.start else ""
    return local.run(with_steps({ROWS: every + since_start, HISTORY: every}, select))


def _with_exact_labels(table: pa.Table, metrics: Sequence[MetricSettings]) -> pa.Table:
    """DuckDB reads no decimal of over 38 digits. As floats such IDs would merge, so they become text."""
    measures = [measure for settings in metrics for measure in settings.measures]
    for place, field in enumerate(table.schema):
        if pa.types.is_decimal256(field.type):
            numeric = [measure.column for measure in measures if measure.needs_numbers]
            numeric += [name for settings in metrics for name in settings.covariates]
            numeric += [name for measure in measures for sql in measure.filters for name in condition_columns(sql)]
            is_number = any(name and matching_columns(name, [field.name]) for name in numeric)
            column = from_array(numbers(table[place], field.name)) if is_number else table[place].cast(pa.string())
            table = table.set_column(place, field.name, column)
    return table
