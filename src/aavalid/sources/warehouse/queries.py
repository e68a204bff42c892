"""A source's queries on one date, and our statements around them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import pyarrow as pa
import sqlglot

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.model.settings import MetricSettings
from aavalid.model.source import Population, Source
from aavalid.sources.checks.filters import failing_filters, usable_filters
from aavalid.sources.columns import find_column, kind_of, matching_columns
from aavalid.sources.query.conditions import Condition, UnknownColumnError, filter_column
from aavalid.sources.query.dialect import DUCKDB
from aavalid.sources.query.layout import Layout, population_column
from aavalid.sources.query.timeline import Span, TimeFrame
from aavalid.sources.query.value_sql import HISTORY, POPULATION, ROWS, TIME, flag, with_steps
from aavalid.sources.warehouse import sqlite_times
from aavalid.sources.warehouse.dialects import dialect_named
from aavalid.sources.warehouse.driver_errors import WithheldError
from aavalid.sources.warehouse.reading import Shrink, read
from aavalid.sources.warehouse.sql_text import binds, bound, shown_condition, source_binds
from aavalid.sources.warehouse.sqlite_types import stored_schema
from aavalid.sources.warehouse.start_bound import only_adds_earlier_rows
from aavalid.sources.warehouse.translation import translated
from aavalid.sources.warehouse.urls import dialect_of, parse_url


class WhereColumnError(DataError):
    """The source lacks a column that `where` names."""


class Queries:
    """Asks the warehouse for the queries' columns, which costs it no work.

    A few checks have to read rows: SQLite's columns, which have no types, and filters that may fail on a value.
    They read all the rows, or the first `tried_rows`.
    """

    def __init__(self, catalog: Catalog, source: Source, as_of: date, tried_rows: int | None = None) -> None:
        self._url, self._source, self._tried_rows = parse_url(catalog.warehouse), source, tried_rows
        self._warehouse, self.dialect = catalog.warehouse, dialect_named(dialect_of(self._url))
        if self.dialect is DUCKDB:  # so that FROM 'orders.parquet' works from any working directory
            self._url = self._url.set(query={"file_search_path": str(catalog.path.parent), **self._url.query})
        self._options = {name: value.get_secret_value() for name, value in catalog.warehouse_options.items()}
        self._dates = {"end": as_of}
        if source.window_days:
            self._dates["start"] = _days_before(as_of, source.window_days)
        self._queries: dict[str, str] = {}
        """The user's queries with their dates, by the names that our statements call them."""
        self._times: dict[str, str] = {}
        self._where: dict[str, str] = {}
        self._filters: dict[str, Condition] = {}
        self._stored_schemas: dict[str, pa.Schema] = {}

    def bound(self, sql: str) -> str:
        return bound(sql, self._dates, self.dialect.name)

    def first_rows(self, query: str, count: int, name: str = "") -> pa.Table:
        """`name` tells an error in the source's other queries from one in its main query."""
        try:
            return self._first_rows(self.bound(query), count)
        except DataError as error:
            raise DataError(f"in the {name} query, {error}" if name else str(error)) from None

    def prepare(
        self,
        metrics: Iterable[MetricSettings],
        where: str | None = None,
        experiments: tuple[Span, ...] = (),
        more_columns: Population | None = None,
    ) -> Layout:
        """Settles what each query brings to our statements: its times as numbers, and the metrics' filters.

        With `experiments`, the population is their exposures. It takes from `more_columns` those that it lacks.
        """
        source, metrics = self._source, list(metrics)
        schema, population = self.first_rows(source.query, 0).schema, None
        # A second copy of the query reaches back, so that what the first gives to other metrics stays as it is.
        days = max((settings.pre_period_days or 0 for settings in metrics), default=0)
        earlier = {name: _days_before(day, days) if name == "start" else day for name, day in self._dates.items()}
        self._queries = {ROWS: self.bound(source.query), HISTORY: bound(source.query, earlier, self.dialect.name)}
        if source.population:
            name = "exposure" if experiments else "population"
            population = self.first_rows(source.population.query, 0, name).schema
            self._queries[POPULATION] = self.bound(source.population.query)
            if more_columns:
                wanted = {name for m in metrics for name in (*m.covariates, *m.segments, *m.strata)}
                population = self._join_columns(population, more_columns, wanted)
        layout = Layout(schema, source.id, source.grain == "event", population, source.pre_experiment)
        layout.entered_id()
        if timeline := self._timeline(layout, experiments, earlier):
            self._times = dict.fromkeys([ROWS, HISTORY], self.microseconds(timeline.event_time))
            self._times |= {POPULATION: self.microseconds(timeline.entry_time)} if timeline.entry_time else {}
        if where:
            self._where = dict.fromkeys([POPULATION] if population else [ROWS, HISTORY], self._chosen(where, layout))
        # A filter that the warehouse can't plan fails only its own metrics.
        written = {sql for m in metrics for each in m.measures for sql in each.filters}
        parse = partial(self._condition, query_name=ROWS, schema=schema)
        self._filters, errors = usable_filters(written, parse, partial(self._plan, ROWS))
        if source.sample_ids and self.dialect.compares_any_types:
            population = population and self._with_text_types(POPULATION, population)
            layout = replace(layout, schema=self._with_text_types(ROWS, schema), population=population)
        return replace(layout, timeline=timeline, filter_errors=errors)

    def without_failing_filters(self, layout: Layout) -> Layout:
        """Runs the filters that may fail on a value, such as a cast of text, and adds the errors of those that do."""
        doubtful = {sql: c for sql, c in self._filters.items() if c.may_fail and sql not in layout.filter_errors}
        if not doubtful:
            return layout
        # Text that is compared with a number may fail on any row, and usually does on the first.
        limit = None if any(each.mismatch for each in doubtful.values()) else self._tried_rows
        rows = f"SELECT * FROM ({self._queries[ROWS]}) AS {ROWS}" + (f" LIMIT {limit}" if limit else "")

        def aggregate(expressions: Iterable[str]) -> None:
            columns = ", ".join(f"{sql} AS aavalid_{place}" for place, sql in enumerate(expressions))
            self._read(f"SELECT {columns} FROM ({rows}) AS aavalid_query")

        def attempt(conditions: list[str]) -> None:
            aggregate(f"SUM({flag(sql)})" for sql in conditions)

        # If the columns themselves can't be read, the error is the source's.
        names = sorted({name for each in doubtful.values() for name in each.columns})
        aggregate(["COUNT(*)", *(f"COUNT({self.quoted(name)})" for name in names)])
        return replace(layout, filter_errors=layout.filter_errors | failing_filters(doubtful, attempt, WithheldError))

    def statement(self, select: str) -> str:
        """Our SQL is translated, and the user's queries are put before it as they were written."""
        flags = {filter_column(sql): each.sql for sql, each in self._filters.items()}
        flags = {name: flag(condition) for name, condition in flags.items() if name in select}
        own = {}
        for name, sql in self._queries.items():
            added = ({} if name == POPULATION else flags) | ({TIME: self._times[name]} if name in self._times else {})
            own[name] = _extended(sql, added, self._where.get(name))
        return with_steps(own, select, translated(select, self.dialect))

    def run(self, select: str, shrink: Shrink | None = None) -> pa.Table:
        return self._read(self.statement(select), shrink=shrink)

    def plan_only(self, select: str) -> None:
        """Raises the warehouse's own words for a statement that it can't plan. No row is read, so none is quoted."""
        unlimited = re.sub(r"LIMIT \d+$", "", select)
        self._read(f"{self.statement(unlimited)} LIMIT 0", reads_data=False)

    def quoted(self, column: str) -> str:
        return sqlglot.exp.to_identifier(column, quoted=True).sql(self.dialect.name)

    def microseconds(self, column: str) -> str:
        """A column of times as microseconds since 1970, in the warehouse's SQL."""
        return self.dialect.microseconds.format(self.quoted(column))

    def _read(self, sql: str, reads_data: bool = True, shrink: Shrink | None = None) -> pa.Table:
        return read(self._url, self._source, sql, options=self._options, reads_data=reads_data, shrink=shrink)

    def _first_rows(self, sql: str, count: int) -> pa.Table:
        return self._read(f"SELECT * FROM ({sql}) AS {ROWS} LIMIT {count}", reads_data=count > 0)

    def _join_columns(self, schema: pa.Schema, other: Population, wanted: set[str]) -> pa.Schema:
        """Adds to the population the wanted columns that only the other query has, and returns its new schema."""
        lacking = [name for name in sorted(wanted) if not matching_columns(name, schema.names)]
        others = self.first_rows(other.query, 0, "population").schema if lacking else pa.schema([])
        names = list(dict.fromkeys(match for name in lacking for match in matching_columns(name, others.names)))
        if not names:
            return schema
        own_id, other_id = (self.quoted(population_column(self._source.id, each)) for each in (schema, others))
        self._queries[POPULATION] = (
            f"SELECT e.*, {', '.join(f'o.{self.quoted(name)}' for name in names)} FROM ({self._queries[POPULATION]}) "
            f"AS e LEFT JOIN ({self.bound(other.query)}) AS o ON e.{own_id} = o.{other_id}"
        )
        return pa.schema([*schema, *map(others.field, names)])

    def _timeline(self, layout: Layout, experiments: tuple[Span, ...], earlier: dict[str, date]) -> TimeFrame | None:
        source, entry_time = self._source, None
        if source.event_time is None or not layout.has_events:
            self._check_times(self._queries[ROWS], None)
            return None
        event_time = layout.schema.field(find_column(source.event_time, layout.schema.names))
        dates_only, names = self._check_times(self._queries[ROWS], event_time), source_binds(source)
        if source.population and layout.population:
            entry_time = population_column(source.population.entry_time, layout.population)
            self._check_times(self._queries[POPULATION], layout.population.field(entry_time))

        return TimeFrame(
            event_time=event_time.name,
            last_day=_days_before(self._dates["end"], 1),
            start=self._dates.get("start") if "start" in names else None,
            rows_since=self._rows_since(event_time.name, earlier),
            entry_time=entry_time,
            runs_to_end="end" in names,
            dates_only=dates_only,
            period=source.period,
            washout=source.washout,
            experiments=experiments,
        )

    def _rows_since(self, event_time: str, earlier: dict[str, date]) -> date | None:
        usual, longer, dialect = self._queries[ROWS], self._queries[HISTORY], self.dialect.name
        if usual == longer:
            return date.min
        bounds = self.bound("x >= :start"), bound("x >= :start", earlier, dialect)
        return self._dates["start"] if only_adds_earlier_rows(usual, longer, bounds, event_time, dialect) else None

    def _check_times(self, sql: str, time: pa.Field | None) -> bool:
        """Returns whether the column holds only dates."""
        if not self.dialect.has_time_types:
            dates = [day.isoformat() for day in self._dates.values()]
            return sqlite_times.check_times(self._read, sql, dates, time and time.name, self._tried_rows)
        if time is not None and kind_of(time.type) not in ("time", "unknown"):
            raise DataError(f"column {time.name!r} holds {time.type}; cast it to a timestamp")
        return time is not None and bool(pa.types.is_date(time.type))

    def _chosen(self, where: str, layout: Layout) -> str:
        """With a population, `where` chooses from that, since an ID with no events has no other columns."""
        holder = "the population" if layout.population else "the source"
        query_name = POPULATION if layout.population else ROWS
        try:
            sql = shown_condition(where, self._warehouse)
            condition = self._condition(sql, query_name, layout.population or layout.schema)
        except DataError as error:
            kind = WhereColumnError if isinstance(error, UnknownColumnError) else DataError
            raise kind(f"in `where`, over {holder}, {error}") from None
        try:
            self._plan(query_name, [condition.sql])
        except DataError as error:
            raise DataError(f"in `where`, {condition.explained(str(error))}") from None
        return condition.sql

    def _condition(self, sql: str, query_name: str, schema: pa.Schema) -> Condition:
        dated = self.bound(sql).strip() if binds(sql) else sql
        condition = Condition.of(dated, schema, self.dialect.name)
        if dated != sql:
            self._check_times(_extended(self._queries[query_name], {}, condition.sql), None)
        if self.dialect.compares_any_types:
            typed = Condition.of(dated, self._typed(query_name, schema), self.dialect.name)
            if typed.mismatch:
                raise DataError(typed.mismatch)
        return condition

    def _typed(self, query_name: str, schema: pa.Schema) -> pa.Schema:
        if not all(map(pa.types.is_null, schema.types)):  # Only SQLite declares none.
            return schema
        if query_name not in self._stored_schemas:
            sql = self._queries[query_name]
            self._stored_schemas[query_name] = stored_schema(self._read, sql, schema.names, self._tried_rows)
        return self._stored_schemas[query_name]

    def _with_text_types(self, query_name: str, schema: pa.Schema) -> pa.Schema:
        """Sampling computes with each column that may be a number, and SQLite would cast any text to one."""
        pairs = zip(schema, self._typed(query_name, schema), strict=True)
        return pa.schema(stored if kind_of(stored.type) == "text" else declared for declared, stored in pairs)

    def _plan(self, query_name: str, conditions: Iterable[str]) -> None:
        added = {filter_column(condition): flag(condition) for condition in conditions}
        self._first_rows(_extended(self._queries[query_name], added, None), 0)


def _extended(sql: str, added: Mapping[str, str], where: str | None) -> str:
    if not added and not where:
        return sql
    columns = "".join(f", {value} AS {name}" for name, value in added.items())
    return f"SELECT aavalid_query.*{columns} FROM ({sql}) AS aavalid_query" + (f" WHERE {where}" if where else "")


def _days_before(day: date, days: int) -> date:
    return day - timedelta(days=min(days, day.toordinal() - 1))
