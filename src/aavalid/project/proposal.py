"""Looks at a warehouse's tables, and proposes a source and metrics for each."""

from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa
from sqlalchemy import URL
from sqlglot import exp

from aavalid.errors import DataError, SettingsError
from aavalid.model.source import Source
from aavalid.model.suggestions import likely_ids
from aavalid.sources.data.columns import find_column, kind_of
from aavalid.sources.data.tables import metric_columns
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.sql_text import select_all
from aavalid.sources.warehouse.urls import dialect_of

WINDOW_DAYS = 28
MAX_TABLES = 10

_SAMPLE_ROWS = 1000
_LIMITS = Source(query="", id="", retries=0, timeout_seconds=300)


@dataclass(frozen=True)
class ProposedMetric:
    column: str | None
    aggregate: str | None
    has_nulls: bool = False


@dataclass(frozen=True)
class Proposal:
    table: str
    sql: str
    id: str
    has_events: bool
    has_window: bool
    metrics: list[ProposedMetric]


def propose_all(url: URL, tables: list[str], id_column: str | None, today: date) -> tuple[list[Proposal], list[str]]:
    """The proposals, and why any table was passed over. With no table named, every one is looked at."""
    proposals, reasons = [], []
    for table in dict.fromkeys(tables or _table_names(url)):
        try:
            proposals.append(_propose(url, table, id_column, today))
        except DataError as error:
            reasons.append(f"{table}: {error}")
    if not proposals or (tables and reasons):
        raise DataError("\n".join(reasons))
    return proposals, reasons


def _table_names(url: URL) -> list[str]:
    """Few enough to look at every one."""
    sql = (
        "SELECT '', name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"
        if dialect_of(url) == "sqlite"
        else "SELECT table_schema, table_name FROM information_schema.tables "
        "WHERE lower(table_schema) NOT IN ('information_schema', 'pg_catalog', 'system')"
    )
    try:
        schemas, tables = (column.to_pylist() for column in read(url, _LIMITS, sql, reads_data=False).columns)
    except DataError as error:
        raise DataError(
            f"{error}\nIf the URL is right and only the listing failed, name a table with --table"
        ) from None
    names = sorted(
        table if schema in ("", "main", "public") else f"{schema}.{table}"
        for schema, table in zip(schemas, tables, strict=True)
    )
    if not names:
        raise DataError("the warehouse shows no tables; check the URL, or name one with --table")
    if len(names) > MAX_TABLES:
        raise SettingsError(f"the warehouse has {len(names):,} tables; name one with --table: {', '.join(names[:40])}")
    return names


def _propose(url: URL, table: str, id_column: str | None, today: date) -> Proposal:
    rows = select_all(url.render_as_string(hide_password=False), table)
    # SQLite declares no types, so they are taken from rows.
    schema = read(url, _LIMITS, f"{rows} LIMIT {_SAMPLE_ROWS}", reads_data=False).schema
    ids = [find_column(id_column, schema.names)] if id_column else likely_ids(schema.names)
    if not ids:
        raise DataError(f"no column is named like an ID; pick one with --id: {', '.join(schema.names)}")
    measured = [name for name in metric_columns(schema, ids[0]) if not likely_ids([name])]
    times = [field.name for field in schema if kind_of(field.type) == "time"]
    quoted = {name: exp.to_identifier(name, quoted=True).sql(dialect_of(url)) for name in [ids[0], *measured, *times]}
    facts = _Facts(url, rows, quoted, ids[0], times)
    has_events = facts.distinct_ids < facts.filled[ids[0]]
    if not facts.distinct_ids or not (measured or has_events):
        raise DataError(f"there is no {'numeric or boolean column' if facts.distinct_ids else 'row with an ID'}")

    filters = [f"{quoted[ids[0]]} IS NOT NULL  -- a row with no ID can't be randomised"] * facts.has_null_ids
    time = next((name for name in times if has_events and facts.is_full(name)), None)
    # A window that ends today would be empty on a table that is no longer loaded.
    has_window = time is not None and facts.newest[time] >= f"{today - timedelta(days=WINDOW_DAYS // 2)}"
    if time:
        filters += [f"{quoted[time]} >= :start"] * has_window + [f"{quoted[time]} < :end"]
    columns = ",\n    ".join(quoted[name] for name in [ids[0], *measured])
    sql = f"SELECT\n    {columns}\n{rows.removeprefix('SELECT * ')}\n"
    sql += "".join(f"{'  AND' if position else 'WHERE'} {test}\n" for position, test in enumerate(filters))

    metrics = [ProposedMetric(None, "count")] * has_events
    for name in measured:
        aggregate = "any" if pa.types.is_boolean(schema.field(name).type) else "sum"
        metrics.append(ProposedMetric(name, aggregate if has_events else None, not facts.is_full(name)))
    return Proposal(table, sql, ids[0], has_events, has_window, metrics)


class _Facts:
    """What one pass over the table says of the rows that have an ID."""

    def __init__(self, url: URL, rows: str, quoted: dict[str, str], id_column: str, times: list[str]) -> None:
        key = quoted[id_column]
        figures = [
            "COUNT(*)",
            f"COUNT(DISTINCT {key})",
            *(f"COUNT(CASE WHEN {key} IS NOT NULL THEN {name} END)" for name in quoted.values()),
            *(f"MAX({quoted[name]})" for name in times),
        ]
        select = ", ".join(f"{figure} AS f{position}" for position, figure in enumerate(figures))
        found = read(url, _LIMITS, f"SELECT {select} FROM ({rows}) AS t")
        count, self.distinct_ids, *rest = (column[0].as_py() for column in found.columns)
        self.filled: dict[str, int] = dict(zip(quoted, rest, strict=False))
        self.newest = dict(zip(times, map(str, rest[len(quoted) :]), strict=True))
        self._with_id = self.filled[id_column]
        self.has_null_ids: bool = self._with_id < count

    def is_full(self, column: str) -> bool:
        return self.filled[column] == self._with_id
