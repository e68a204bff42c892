"""One entry for each kind of warehouse. Any other that SQLAlchemy knows gets standard SQL."""

from dataclasses import replace

from sqlglot.transforms import move_ctes_to_top_level

from aavalid.sources.query.dialect import DUCKDB, HASH, MANY_TOTALS, Dialect
from aavalid.sources.warehouse.translation import for_redshift, with_exact_text, with_standard_floats

_TRINO = Dialect(
    name="trino",
    backends=("trino",),
    connector="cloud_connectors:Trino",
    hash="BITWISE_AND(FROM_BIG_ENDIAN_64(XXHASH64(TO_UTF8({0}))), 2147483647)",
    microseconds="ROUND(TO_UNIXTIME(CAST({0} AS TIMESTAMP(6) WITH TIME ZONE)) * 1000000)",
    interval_seconds="TO_MILLISECONDS({0}) / 1e3",
)
_ENTRIES = (
    DUCKDB,
    Dialect(
        name="sqlite",
        backends=("sqlite",),
        connector="connectors:SQLite",
        hash=f"{HASH}({{0}})",  # It has none, so its connector adds one.
        microseconds="ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) * 1000",
        date_literal="'{0}'",
        has_time_types=False,
        compares_any_types=True,
    ),
    Dialect(
        name="postgres",
        backends=("postgresql",),
        connector="postgres:PostgreSQL",
        hash="CAST(CAST('x' || LEFT(MD5({0}), 8) AS BIT(32)) AS BIGINT) / 2",
        microseconds="ROUND(DATE_PART('epoch', {0}) * 1000000)",
    ),
    Dialect(
        name="redshift",
        backends=("redshift",),
        connector="postgres:Redshift",
        hash="STRTOL(LEFT(MD5({0}), 8), 16) / 2",
        # The epoch of a plain timestamp would be a 32-bit integer of whole seconds.
        microseconds="ROUND(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) * 1000000)",
        adjustments=(for_redshift,),
    ),
    Dialect(
        name="mysql",
        backends=("mysql", "mariadb"),
        connector="mysql:MySQL",
        hash="CAST(CONV(LEFT(SHA2({0}, 256), 8), 16, 10) AS SIGNED) DIV 2",
        microseconds="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0})",
        interval_seconds="TIME_TO_SEC({0})",
        ignores_case=True,
        compares_any_types=True,
        adjustments=(with_exact_text, move_ctes_to_top_level),  # In MariaDB, a subquery's WITH can't see the outer one.
    ),
    Dialect(
        name="clickhouse",
        backends=("clickhousedb",),
        connector="cloud_connectors:ClickHouse",
        hash="toInt64(bitShiftRight(sipHash64({0}), 33))",
        microseconds="toUnixTimestamp64Micro(toDateTime64({0}, 6, 'UTC'))",
        compared_date="toDateTime({0}, 'UTC')",  # A date would be midnight in the column's own zone.
    ),
    _TRINO,
    replace(_TRINO, name="athena", backends=("awsathena",), connector=Dialect.connector),
    Dialect(
        name="snowflake",
        backends=("snowflake",),
        connector="cloud_connectors:Snowflake",
        hash="BITAND(HASH({0}), 2147483647)",
        microseconds="DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_TZ))",
        max_totals=MANY_TOTALS,
    ),
    Dialect(
        name="bigquery",
        backends=("bigquery",),
        connector="cloud_connectors:BigQuery",
        hash="FARM_FINGERPRINT({0}) & 2147483647",
        microseconds="UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        interval_seconds="UNIX_MICROS(TIMESTAMPTZ '1970-01-01' + {0}) / 1e6",
        date_literal="'{0}'",  # It compares a timestamp with a string, but not with a date.
        partitions_by_floats=False,
        max_totals=MANY_TOTALS,
    ),
    Dialect(
        name="databricks",
        backends=("databricks",),
        connector="cloud_connectors:Databricks",
        hash="XXHASH64({0}) & 2147483647",
        microseconds="UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        max_totals=MANY_TOTALS,
    ),
    Dialect(adjustments=(with_standard_floats,)),
)
BY_BACKEND = {backend: dialect for dialect in _ENTRIES for backend in dialect.backends}
_BY_NAME = {dialect.name: dialect for dialect in _ENTRIES}


def dialect_named(name: str) -> Dialect:
    """`name` is sqlglot's."""
    return _BY_NAME.get(name) or Dialect(name)
