"""Looks at a warehouse's tables, and proposes a source and metrics for each."""

from dataclasses import dataclass
from datetime import date, timedelta

import pyarrow as pa
from sqlalchemy import URL
from sqlglot import exp

from aavalid.commands.init.table_facts import FirstRows, Warehouse, read_facts
from aavalid.errors import DataError, SettingsError
from aavalid.model.source import USUAL_SAMPLE_IDS
from aavalid.model.suggestions import likely_ids, role_of
from aavalid.sources.columns import find_column
from aavalid.sources.tables import metric_columns
from aavalid.sources.warehouse.dialects import dialect_named
from aavalid.sources.warehouse.sql_text import select_all
from aavalid.sources.warehouse.urls import dialect_of

PROPOSED_WINDOW_DAYS = 28
MAX_TABLES = 10
LARGE_IDS = 5_000_000
"""Ten metrics on this many IDs take about a gigabyte to read whole, so a larger table is sampled."""

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "system", "sys", "mysql", "performance_schema")
_LOAD_LAG = timedelta(days=2)  # A table that is still loaded has rows from yesterday or the day before.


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
    event_time: str | None
    newest: date | None
    """The day of the last event."""
    metrics: list[ProposedMetric]
    not_metrics: list[str]
    """The columns whose numbers are IDs, arms, times or codes."""
    sample_ids: int | None = None


def propose_all(
    warehouse: Warehouse, tables: list[str], id_column: str | None, today: date
) -> tuple[list[Proposal], list[str]]:
    """The proposals, and why any table was left out. With no table named, every one is looked at."""
    found, reasons = [], []
    for table in dict.fromkeys(tables or _table_names(warehouse)):
        try:
            found.append(_propose(warehouse, table, id_column, today))
        except DataError as error:
            reasons.append(f"{table}: {error}")
    # A catalog's windows all end on one day, so a table that ended much earlier would fail in every run.
    start = (past_as_of(found, today) or today) - timedelta(days=PROPOSED_WINDOW_DAYS)
    proposals = [one for one in found if one.newest is None or one.newest >= start]
    reasons += [
        f"{one.table}: its events end on {one.newest}, long before the others'; run init for it in a folder of its own"
        for one in found
        if one not in proposals
    ]
    if not proposals or (tables and reasons):
        raise DataError("\n".join(reasons))
    return proposals, reasons


def past_as_of(proposals: list[Proposal], today: date) -> date | None:
    """The date to check, where the tables are no longer loaded and a window that ends today would miss their events."""
    newest = max((one.newest for one in proposals if one.newest), default=today)
    return newest + timedelta(days=1) if newest < today - _LOAD_LAG else None


def _table_names(warehouse: Warehouse) -> list[str]:
    """Few enough to look at every one."""
    sql = _listing_sql(warehouse.url)
    try:
        schemas, tables = (column.to_pylist() for column in warehouse.read(sql, reads_data=False).columns)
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


def _listing_sql(url: URL) -> str:
    """Each table's schema and name."""
    dialect, select = dialect_of(url), "SELECT table_schema, table_name FROM"
    if dialect == "sqlite":
        return "SELECT '', name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"
    if dialect == "bigquery":  # each dataset has a listing of its own, whose name is case-sensitive
        if not url.database:
            raise SettingsError("name a dataset in the URL, as in bigquery://project/dataset, or a table with --table")
        return f"{select} {exp.to_identifier(url.database, quoted=True).sql(dialect)}.INFORMATION_SCHEMA.TABLES"
    if dialect in ("mysql", "clickhouse") and url.database:  # their listings hold every database on the server
        return f"{select} information_schema.tables WHERE table_schema = DATABASE()"
    return f"{select} information_schema.tables WHERE lower(table_schema) NOT IN {_SYSTEM_SCHEMAS}"


def _propose(warehouse: Warehouse, table: str, id_column: str | None, today: date) -> Proposal:
    rows = select_all(warehouse.url.render_as_string(hide_password=False), table)
    first = FirstRows(warehouse, rows)
    names = first.schema.names
    ids = [find_column(id_column, names)] if id_column else likely_ids(names)
    if not ids:
        raise DataError(f"no column is named like an ID; pick one with --id: {', '.join(names)}")
    key, numeric = first.quoted(ids[0]), metric_columns(first.schema, ids[0])
    measured = {name: first.quoted(name) for name in numeric if not (role_of(name) or first.holds_codes(name))}
    times = {name: sql for name in names if name != ids[0] and (sql := first.as_time(name))}
    facts = read_facts(warehouse, rows, key, measured, times, today)
    if not facts.distinct_ids:
        raise DataError("there is no row with an ID")
    if not (measured or facts.ids_repeat):
        raise DataError("there is no numeric or boolean column, other than IDs, arms, times and codes")

    columns, filters, metrics = [key, *measured.values()], [], []
    if facts.has_null_ids:
        filters.append(f"{key} IS NOT NULL  -- a row with no ID can't be randomised")
    # An ID's own dates, such as of its sign-up, are rarely as recent as its events.
    time = max(facts.newest, key=facts.newest.__getitem__, default=None) if facts.ids_repeat else None
    if time:
        columns.append(times[time] if times[time] == first.quoted(time) else f"{times[time]} AS {first.quoted(time)}")
        filters += [f"{times[time]} >= :start", f"{times[time]} < :end"]
    if facts.ids_repeat:
        metrics.append(ProposedMetric(None, "count"))
    for name in measured:
        aggregate = "any" if pa.types.is_boolean(first.schema.field(name).type) else "sum"
        metrics.append(ProposedMetric(name, aggregate if facts.ids_repeat else None, name in facts.with_nulls))
    is_large = facts.distinct_ids > LARGE_IDS and dialect_named(dialect_of(warehouse.url)).hash is not None
    return Proposal(
        table=table,
        sql=_query(columns, rows.removeprefix("SELECT * "), filters),
        id=ids[0],
        has_events=facts.ids_repeat,
        event_time=time,
        newest=facts.newest[time] if time else None,
        metrics=metrics,
        not_metrics=[name for name in numeric if name not in (*measured, time)],
        sample_ids=USUAL_SAMPLE_IDS if is_large else None,
    )


def _query(columns: list[str], from_table: str, filters: list[str]) -> str:
    lines = ["SELECT", ",\n".join(f"    {column}" for column in columns), from_table]
    lines += [f"{'  AND' if position else 'WHERE'} {test}" for position, test in enumerate(filters)]
    return "\n".join(lines) + "\n"
