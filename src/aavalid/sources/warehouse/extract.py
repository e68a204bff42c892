"""Reads a source: its columns first, which costs the warehouse no work, and then only those that metrics need."""

from collections.abc import Callable, Iterable
from datetime import date
from functools import partial
from typing import NamedTuple, TypeVar

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.source import Source
from aavalid.sources.columns import from_array, kind_of, numbers
from aavalid.sources.data.compact import compacted
from aavalid.sources.data.id_checks import check_ids, counting_sql, judge_counted, refuse_no_rows
from aavalid.sources.data.per_id_sql import per_id_sql
from aavalid.sources.data.units import Request, Units, batches, requests
from aavalid.sources.query.layout import SUSPECT, Layout
from aavalid.sources.query.value_sql import ValueSql
from aavalid.sources.source_data import SourceData
from aavalid.sources.warehouse.collapse import Collapse
from aavalid.sources.warehouse.driver_errors import WithheldError
from aavalid.sources.warehouse.freshness import check_freshness
from aavalid.sources.warehouse.queries import Queries
from aavalid.sources.warehouse.queries import WhereColumnError as WhereColumnError

T = TypeVar("T")

LINT_ROWS = 1_000
"""On SQLite, whose times have no type, `lint` tries this many rows of each query."""
MAX_TOTALS = 200
"""A total takes up to eight columns on the way, and PostgreSQL allows 1,664 in a step, and SQLite 2,000."""
MAX_GROUPED = 48
"""BigQuery takes 50 columns in GROUPING SETS, and Spark 64."""


class _Read(NamedTuple):
    """One statement, and how its result becomes units."""

    select: str
    request: Request
    collapse: Collapse | None = None


def extract(
    catalog: Catalog,
    source_name: str,
    metric_names: Iterable[str],
    as_of: date,
    *,
    keep_ids: bool = False,
    where: str | None = None,
) -> SourceData:
    """Raises DataError if the whole source fails. One metric's error waits until its data is asked for.

    `where` chooses rows of the population, if there is one, or else of the source. If they lack one of its columns,
    the error is a WhereColumnError.
    """
    source, metrics = catalog.sources[source_name], [catalog.metrics[name] for name in metric_names]
    queries = Queries(catalog, source, as_of)
    if source.freshness:
        newest = queries.first_rows(source.freshness.query, 2, "freshness")
        check_freshness(newest, as_of, source.freshness.max_lag_hours)
    layout = queries.prepare(metrics, where)
    reads = _reads(layout, source, metrics, queries.dialect, keep_ids)
    if reads and _counts_rows_first(source):
        _count_rows(queries, layout)
    return SourceData(layout, tuple(units for each in reads for units in _units(queries, each)))


def statements(catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date) -> list[str]:
    """The statements that read a sound source's rows. They depend on its columns, which the warehouse is asked for."""
    source, metrics = catalog.sources[source_name], [catalog.metrics[name] for name in metric_names]
    queries = Queries(catalog, source, as_of, LINT_ROWS)
    layout = queries.prepare(metrics)
    selects = [each.select for each in _reads(layout, source, metrics, queries.dialect)]
    if selects and _counts_rows_first(source):
        selects.insert(0, counting_sql(ValueSql(layout, queries.dialect)))
    freshness = [queries.bound(source.freshness.query)] if source.freshness else []
    return [*freshness, *map(queries.statement, selects)]


def check_columns(catalog: Catalog, source_name: str, metric_names: Iterable[str], as_of: date) -> dict[str, str]:
    """Each metric's error that shows without reading its rows. Raises DataError if the whole source fails."""
    source, metrics = catalog.sources[source_name], {name: catalog.metrics[name] for name in metric_names}
    queries = Queries(catalog, source, as_of, LINT_ROWS)
    if source.freshness:
        queries.first_rows(source.freshness.query, 0, "freshness")
    layout = queries.prepare(metrics.values())
    for name in source.pre_experiment:
        if error := _error(layout.attribute, name):
            raise DataError(f"in `pre_experiment`, {error}")
    for each in _reads(layout, source, list(metrics.values()), queries.dialect):
        queries.plan_only(each.select)
    errors = {name: _error(layout.parts, m) or _error(layout.require_numbers, m) for name, m in metrics.items()}
    return {name: error for name, error in errors.items() if error}


def _reads(layout: Layout, source: Source, metrics: list[Metric], dialect: str, keep_ids: bool = False) -> list[_Read]:
    values, ids = ValueSql(layout, dialect), layout.unit_parts if keep_ids else []
    if source.collapse:  # a warehouse can't group by every type
        metrics = [settings for settings in metrics if _error(layout.require_numbers, settings) is None]
    groups = batches(layout, metrics, _max_parts(source, dialect))
    if source.collapse:
        collapses = [Collapse(layout, group, ids, dialect) for group in groups]
        return [_Read(each.select(per_id_sql(values, each.request.parts)), each.request, each) for each in collapses]
    found = [request for group in groups for request in requests(layout, group, ids)]
    return [_Read(per_id_sql(values, request.parts), request) for request in found]


def _max_parts(source: Source, dialect: str) -> int | None:
    """Metrics that need more columns than a statement can hold take another."""
    if dialect in ("postgres", "sqlite"):
        return MAX_TOTALS if source.grain == "event" else None
    return MAX_GROUPED if source.collapse and dialect not in ("duckdb", "mysql") else None


def _counts_rows_first(source: Source) -> bool:
    """Collapsed rows show no sign of a repeated ID."""
    return source.collapse and source.grain == "id"


def _count_rows(queries: Queries, layout: Layout) -> None:
    judge_counted(queries.run(counting_sql(ValueSql(layout, queries.dialect))), layout)


def _units(queries: Queries, read: _Read) -> list[Units]:
    request, layout = read.request, read.request.layout
    try:
        result = queries.run(read.select, shrink=partial(_shrunk, read))
    except WithheldError:
        queries.plan_only(read.select)  # if the error lies in the SQL, its words can be shown
        raise
    if layout.has_events and request.is_suspect(result):
        _count_rows(queries, layout)
    refuse_no_rows(result.num_rows)
    if read.collapse:
        return read.collapse.tables(result)
    if not layout.has_events:
        check_ids(result.column(request.parts.index(layout.id_part)), layout.id_part.column)
    return [request.units(result)]


def _shrunk(read: _Read, place: int, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decimals become floats, at half the size. An ID keeps all its digits."""
    parts = read.request.parts
    if place >= len(parts) or parts[place].role == "id":  # collapsing adds columns
        return column
    if kind_of(column.type) == "decimal":
        column = from_array(numbers(column, parts[place].column), nulls_of=column)
    is_final = not (read.collapse or read.request.step_parts or parts[place] == SUSPECT)
    return compacted(column) if is_final else column


def _error(check: Callable[[T], object], subject: T) -> str | None:
    try:
        check(subject)
    except DataError as error:
        return str(error)
    return None
