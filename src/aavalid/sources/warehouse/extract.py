"""Reads a source: its columns first, which costs the warehouse no work, and then only those that metrics need."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import TypeVar

import pyarrow as pa
import sqlglot

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.model.source import Source
from aavalid.sources.data.columns import from_array, kind_of, numbers
from aavalid.sources.data.ids import check_ids, refuse_no_rows
from aavalid.sources.data.layout import Layout, Part
from aavalid.sources.data.per_id_sql import POPULATION, ROWS, Entry, PerIdSql
from aavalid.sources.data.source_data import SourceData
from aavalid.sources.warehouse.collapse import Collapse
from aavalid.sources.warehouse.freshness import check_freshness
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.sql_text import bound, date_literal
from aavalid.sources.warehouse.urls import dialect_of, parse_url

T = TypeVar("T")


def extract(
    catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date, *, keep_ids: bool = False
) -> SourceData:
    """Raises DataError for a fault of the whole source. One metric's fault waits until its data is asked for."""
    source = catalog.sources[source_name]
    queries = _Queries(catalog, source, as_of)
    if source.freshness:
        check_freshness(
            queries.first_rows(source.freshness.query, 2, "freshness"), as_of, source.freshness.max_lag_hours
        )
    layout = queries.layout()
    sql = PerIdSql(layout, queries.entry())
    metrics = [catalog.metrics[name] for name in metric_names]
    if source.collapse:  # a warehouse can't group by every type
        metrics = [settings for settings in metrics if _fault(layout.require_numbers, settings) is None]
    part_sets = layout.part_sets(metrics)
    if not part_sets:
        return SourceData(layout, ())
    warehouse_checks_ids = layout.has_events or source.collapse
    parts = [layout.id_part] if keep_ids or not warehouse_checks_ids else []
    parts += dict.fromkeys(part for members in part_sets for part in members)
    if warehouse_checks_ids:
        sql.judge(queries.run(sql.checks()))
    if source.collapse:
        collapse = Collapse(parts, part_sets, queries.dialect)
        return SourceData(layout, collapse.tables(queries.run(collapse.select(sql.select(parts)), parts)))
    result = queries.run(sql.select(parts), parts)
    refuse_no_rows(result.num_rows)
    if not warehouse_checks_ids:
        check_ids(result.column(0), layout.id_part.column)
    columns = zip(parts, result.columns, strict=True)
    return SourceData(layout, ({part: column for part, column in columns if keep_ids or part.role != "id"},))


def check_columns(catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date) -> dict[str, str]:
    """Each metric's fault that shows without reading a row. A fault of the whole source raises DataError."""
    source = catalog.sources[source_name]
    queries = _Queries(catalog, source, as_of)
    if source.freshness:
        queries.first_rows(source.freshness.query, 0, "freshness")
    layout = queries.layout()
    PerIdSql(layout, queries.entry())
    for name in source.pre_experiment:
        if fault := _fault(layout.attribute, name):
            raise DataError(f"in `pre_experiment`, {fault}")
    metrics = {name: catalog.metrics[name] for name in metric_names}
    faults = {name: _fault(layout.parts, m) or _fault(layout.require_numbers, m) for name, m in metrics.items()}
    return {name: fault for name, fault in faults.items() if fault}


class _Queries:
    """A source's queries, on one date."""

    def __init__(self, catalog: Catalog, source: Source, as_of: date) -> None:
        self._url, self._source = parse_url(catalog.warehouse), source
        self.dialect = dialect_of(self._url)
        if self.dialect == "duckdb":  # so that FROM 'orders.parquet' works from any working directory
            self._url = self._url.set(query={"file_search_path": str(catalog.path.parent), **self._url.query})
        self._dates = {"end": as_of}
        if source.window_days:
            self._dates["start"] = as_of - timedelta(days=min(source.window_days, as_of.toordinal() - 1))

    def first_rows(self, query: str, count: int, name: str = "") -> pa.Table:
        """`name` tells a fault of the source's other queries from one of its main query."""
        try:
            sql = f"SELECT * FROM ({bound(query, self._dates, self.dialect)}) AS {ROWS} LIMIT {count}"
            return read(self._url, self._source, sql, reads_data=count > 0)
        except DataError as fault:
            raise DataError(f"in the {name} query, {fault}" if name else str(fault)) from None

    def layout(self) -> Layout:
        source = self._source
        schema = self.first_rows(source.query, 0).schema
        population = self.first_rows(source.population.query, 0, "population").schema if source.population else None
        return Layout(schema, source.id, source.grain == "event", population, source.pre_experiment)

    def entry(self) -> Entry | None:
        source = self._source
        if source.population is None:
            return None
        assert source.event_time is not None, "the catalog refuses a population without it"
        end = date_literal(self._dates["end"], self.dialect)
        instant = "JULIANDAY({})" if self.dialect == "sqlite" else "{}"
        return Entry(source.event_time, source.population.entry_time, end, instant)

    def run(self, select: str, parts: Sequence[Part] = ()) -> pa.Table:
        """Our statement is translated, and the user's queries are put before it as they were written."""
        queries = {ROWS: self._source.query}
        if self._source.population:
            queries[POPULATION] = self._source.population.query
        steps = ", ".join(f"{name} AS ({bound(sql, self._dates, self.dialect)})" for name, sql in queries.items())
        (ours,) = sqlglot.transpile(select, read="duckdb", write=self.dialect or sqlglot.Dialect)
        sql = f"WITH {steps}, {ours.removeprefix('WITH ')}" if ours.startswith("WITH ") else f"WITH {steps} {ours}"
        return read(self._url, self._source, sql, shrink=lambda batch: _decimals_to_floats(batch, parts))


def _decimals_to_floats(batch: pa.Table, parts: Sequence[Part]) -> pa.Table:
    """At half the size. An ID keeps all its digits."""
    for place, part in enumerate(parts):
        if part.role != "id" and kind_of(batch.field(place).type) == "decimal":
            floats = from_array(numbers(batch.column(place), part.column), nulls_of=batch.column(place))
            batch = batch.set_column(place, batch.field(place).name, floats)
    return batch


def _fault(check: Callable[[T], object], subject: T) -> str | None:
    try:
        check(subject)
    except DataError as fault:
        return str(fault)
    return None
