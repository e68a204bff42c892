"""A column of times as a number, in each warehouse's own SQL."""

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
