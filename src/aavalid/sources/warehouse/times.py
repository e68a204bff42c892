"""A column of times as a number, in each warehouse's own SQL."""

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.data.columns import CLICKHOUSE_TIME, kind_of

_CLICKHOUSE_DATE = pa.uint16()  # how its older releases send a Date: days since 1970
_TRINO = "ROUND(TO_UNIXTIME(CAST({} AS TIMESTAMP(6) WITH TIME ZONE)) * 1000000)"
_SPARK = "UNIX_MICROS(CAST({} AS TIMESTAMP))"
_MICROSECONDS = {
    "duckdb": "EPOCH_US({})",
    "postgres": "ROUND(DATE_PART('epoch', {}) * 1000000)",
    "sqlite": "ROUND((JULIANDAY({}) - 2440587.5) * 86400000) * 1000",
    "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {})",
    "clickhouse": "toUnixTimestamp64Micro(toDateTime64({}, 6, 'UTC'))",
    "snowflake": "DATE_PART(EPOCH_MICROSECOND, CAST({} AS TIMESTAMP_TZ))",
    "bigquery": _SPARK,
    "databricks": _SPARK,
    "trino": _TRINO,
    "athena": _TRINO,
}
_STANDARD = "ROUND(EXTRACT(EPOCH FROM {}) * 1000000)"


def microseconds_sql(column: str, dialect: str) -> str:
    """Since 1970. Sessions are in UTC, so a date or a time with no zone is too."""
    return _MICROSECONDS.get(dialect, _STANDARD).format(column)


def require_times(field: pa.Field, dialect: str) -> None:
    is_clickhouse_time = dialect == "clickhouse" and field.type in (CLICKHOUSE_TIME, _CLICKHOUSE_DATE)
    if kind_of(field.type) not in ("time", "unknown") and not is_clickhouse_time:
        raise DataError(f"column {field.name!r} holds {field.type}; cast it to a timestamp")


def is_date(field: pa.Field) -> bool:
    return bool(pa.types.is_date(field.type) or field.type == _CLICKHOUSE_DATE)
