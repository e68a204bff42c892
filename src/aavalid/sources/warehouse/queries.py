"""A source's queries on one date, and our statements around them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import pyarrow as pa
import sqlglot

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Source
from aavalid.sources.columns import find_column, kind_of
from aavalid.sources.data.id_checks import entered_id, population_column
from aavalid.sources.query.conditions import (
    column_names,
    filter_column,
    find_named,
    parse_condition,
    point_at,
    refuse_unknown_functions,
)
from aavalid.sources.query.layout import Layout
from aavalid.sources.query.timeline import Timeline
from aavalid.sources.query.value_sql import HISTORY, POPULATION, ROWS, TIME, flag
from aavalid.sources.warehouse import sqlite_times
from aavalid.sources.warehouse.reading import Shrink, read
from aavalid.sources.warehouse.sql_text import binds, bound
from aavalid.sources.warehouse.times import microseconds_sql
from aavalid.sources.warehouse.translation import translated
from aavalid.sources.warehouse.urls import dialect_of, parse_url


class WhereColumnError(DataError):
    """The source lacks a column that `where` names."""


class Queries:
    """Asks the warehouse for the queries' columns, which costs it no work.

    SQLite declares no types, so there the times are read: all of them, or those of `sample_rows`.
    """

    def __init__(self, catalog: Catalog, source: Source, as_of: date, sample_rows: int | None = None) -> None:
        self._url, self._source, self._sample_rows = parse_url(catalog.warehouse), source, sample_rows
        self.dialect = dialect_of(self._url)
        if self.dialect == "duckdb":  # so that FROM 'orders.parquet' works from any working directory
            self._url = self._url.set(query={"file_search_path": str(catalog.path.parent), **self._url.query})
        self._options = {name: value.get_secret_value() for name, value in catalog.warehouse_options.items()}
        self._dates = {"end": as_of}
        if source.window_days:
            self._dates["start"] = _days_before(as_of, source.window_days)
        self._steps: dict[str, str] = {}

    def bound(self, sql: str) -> str:
        return bound(sql, self._dates, self.dialect)

    def first_rows(self, query: str, count: int, name: str = "") -> pa.Table:
        """`name` tells an error in the source's other queries from one in its main query."""
        try:
            return self._first_rows(self.bound(query), count)
        except DataError as error:
            raise DataError(f"in the {name} query, {error}" if name else str(error)) from None

    def prepare(self, metrics: Iterable[MetricSettings], where: str | None = None) -> Layout:
        """Settles what each query brings to our statements: its times as numbers, and the metrics' filters."""
        source, metrics = self._source, list(metrics)
        schema = self.first_rows(source.query, 0).schema
        population = self.first_rows(source.population.query, 0, "population").schema if source.population else None
        layout = Layout(schema, source.id, source.grain == "event", population, source.pre_experiment)
        entered_id(layout)
        timeline = self._timeline(layout)
        filters, errors = self._filters(schema, {sql for m in metrics for each in m.measures for sql in each.filters})
        added = {filter_column(sql): flag(condition) for sql, condition in filters.items()}
        added |= {TIME: self._time(timeline.event_time)} if timeline else {}
        kept = where and self._where(where, layout)
        if source.population and timeline and timeline.entry_time:
            entry_time = {TIME: self._time(timeline.entry_time)}
            self._steps[POPULATION] = self._extended(source.population.query, self._dates, entry_time, kept)
            kept = None
        self._steps[ROWS] = self._extended(source.query, self._dates, added, kept)
        # A second copy of the query reaches back, so that what the first gives to other metrics stays as it is.
        days = max((settings.pre_period_days or 0 for settings in metrics), default=0)
        earlier = {name: _days_before(day, days) if name == "start" else day for name, day in self._dates.items()}
        self._steps[HISTORY] = self._extended(source.query, earlier, added, kept)
        return replace(layout, timeline=timeline, filter_errors=errors)

    def statement(self, select: str) -> str:
        """Our SQL is translated, and the user's queries are put before it as they were written."""
        steps = ", ".join(f"{name} AS ({sql})" for name, sql in self._steps.items() if f"{name} AS " in select)
        ours = translated(select, self.dialect)
        return f"WITH {steps}, {ours.removeprefix('WITH ')}" if ours.startswith("WITH ") else f"WITH {steps} {ours}"

    def run(self, select: str, **keys: Shrink) -> pa.Table:
        return self._read(self.statement(select), **keys)

    def plan_only(self, select: str) -> None:
        """Raises the warehouse's own words for a statement that it can't plan. No row is read, so none is quoted."""
        self._read(f"{self.statement(select)} LIMIT 0", reads_data=False)

    def _read(self, sql: str, **keys: Any) -> pa.Table:
        return read(self._url, self._source, sql, options=self._options, **keys)

    def _first_rows(self, sql: str, count: int) -> pa.Table:
        return self._read(f"SELECT * FROM ({sql}) AS {ROWS} LIMIT {count}", reads_data=count > 0)

    def _extended(self, query: str, dates: Mapping[str, date], added: Mapping[str, str], where: str | None) -> str:
        sql = bound(query, dates, self.dialect)
        if not added and not where:
            return sql
        columns = "".join(f", {value} AS {name}" for name, value in added.items())
        return f"SELECT aavalid_query.*{columns} FROM ({sql}) AS aavalid_query" + (f" WHERE {where}" if where else "")

    def _time(self, column: str) -> str:
        return microseconds_sql(sqlglot.exp.to_identifier(column, quoted=True).sql(self.dialect), self.dialect)

    def _timeline(self, layout: Layout) -> Timeline | None:
        source, entry_time = self._source, None
        if source.event_time is None or not layout.has_events:
            self._check_times(source.query, None)
            return None
        event_time = layout.schema.field(find_column(source.event_time, layout.schema.names))
        dates_only, names = self._check_times(source.query, event_time), binds(source.query)
        if source.population and layout.population:
            entry_time = population_column(source.population.entry_time, layout.population)
            self._check_times(source.population.query, layout.population.field(entry_time))
            names |= binds(source.population.query)
        return Timeline(
            event_time=event_time.name,
            end=self._dates["end"],
            start=self._dates.get("start") if "start" in names else None,
            entry_time=entry_time,
            runs_to_end="end" in names,
            dates_only=dates_only,
            period=source.period,
            washout=source.washout,
        )

    def _check_times(self, query: str, time: pa.Field | None) -> bool:
        """Returns whether the column holds only dates."""
        if self.dialect == "sqlite":
            return sqlite_times.check_times(
                self._read,
                self.bound(query),
                [day.isoformat() for day in self._dates.values()],
                time and time.name,
                self._sample_rows,
            )
        if time is not None and kind_of(time.type) not in ("time", "unknown"):
            raise DataError(f"column {time.name!r} holds {time.type}; cast it to a timestamp")
        return time is not None and bool(pa.types.is_date(time.type))

    def _filters(self, schema: pa.Schema, written: set[str]) -> tuple[dict[str, str], dict[str, str]]:
        """The usable filters in the warehouse's SQL, and the error of each other, which fails only its own metrics."""
        filters, errors = {}, {}
        for sql in sorted(written):
            try:
                filters[sql] = self._condition(sql, schema)
                if binds(sql):
                    self._check_times(self._extended(self._source.query, self._dates, {}, filters[sql]), None)
            except DataError as error:
                errors[sql] = str(error)
        if filters and self._planning_error(self._source.query, filters.values()):
            tried = {sql: self._planning_error(self._source.query, [filters[sql]]) for sql in filters}
            errors |= {sql: error for sql, error in tried.items() if error}
        return {sql: condition for sql, condition in filters.items() if sql not in errors}, errors

    def _where(self, where: str, layout: Layout) -> str:
        """With a population it chooses from that, since an ID with no events has no other columns."""
        holder = "the population" if layout.population else "the source"
        try:
            condition = self._condition(where, layout.population or layout.schema)
        except DataError as error:
            raise type(error)(f"in `where`, over {holder}, {error}") from None
        if problem := self._planning_error((self._source.population or self._source).query, [condition]):
            raise DataError(f"in `where`, {problem}")
        return condition

    def _condition(self, sql: str, schema: pa.Schema) -> str:
        tree = parse_condition(self.bound(sql).strip() if binds(sql) else sql, self.dialect)
        refuse_unknown_functions(tree)
        for identifier in column_names(tree):
            try:
                name = find_named(identifier, schema.names)
            except DataError as error:
                raise WhereColumnError(str(error)) from None
            point_at(identifier, name, schema.field(name).type)
        return f"({tree.sql(self.dialect, comments=False)})"

    def _planning_error(self, query: str, conditions: Iterable[str]) -> str | None:
        added = {filter_column(condition): flag(condition) for condition in conditions}
        try:
            self._first_rows(self._extended(query, self._dates, added, None), 0)
        except DataError as error:
            return str(error)
        return None


def _days_before(day: date, days: int) -> date:
    return day - timedelta(days=min(days, day.toordinal() - 1))
