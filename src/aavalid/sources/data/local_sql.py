"""SQL over Arrow tables, on a DuckDB that can touch no file and no network."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.columns import find_column, kind_of, plain
from aavalid.sources.query.conditions import column_names, find_named, parse_condition, point_at
from aavalid.sources.query.value_sql import flag

_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
# A date in any other order could be read two ways.
_ISO_TIME = r"CASE WHEN regexp_matches(c0, '^\s*\d{4}-\d\d-\d\d') THEN TRY_CAST(c0 AS TIMESTAMPTZ) END"


def _select(expression: str, columns: Mapping[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    import duckdb

    with duckdb.connect(config=_SEALED) as connection:
        try:
            connection.execute(
                "SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET enable_external_access = false"
            )
            connection.register("t", pa.table({key: _scannable(column) for key, column in columns.items()}))
            return connection.sql(f"SELECT {expression} FROM t").to_arrow_table().column(0)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            reason = str(error).splitlines()[0]
        except duckdb.Error as error:
            reason = type(error).__name__  # its text may quote an ID
    raise DataError(f"the SQL failed ({reason}); check the columns' types and sizes")


def meets(table: pa.Table, condition: str) -> pa.ChunkedArray:
    """1 for each row that meets the condition, and else 0."""
    tree = parse_condition(condition)
    # Columns go by position, since DuckDB can't tell `Spend` from `spend`.
    columns = {"any": pa.chunked_array([pa.nulls(table.num_rows, pa.bool_())])}
    for identifier in column_names(tree):
        place = table.column_names.index(find_named(identifier, table.column_names))
        point_at(identifier, f"c{place}", table.field(place).type)
        columns[f"c{place}"] = table.column(place)
    return _select(flag(tree.sql("duckdb", comments=False)), columns)


def microseconds(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A column of times, as numbers. A time with no zone is in UTC, and text that is no time is NULL."""
    column = table[find_column(name, table.column_names)]
    if kind_of(column.type) not in ("time", "text"):
        raise DataError(f"column {name!r} holds {column.type}, but times are needed; convert it to timestamps")
    if kind_of(column.type) == "text":
        return _select(f"EPOCH_US({_ISO_TIME})", {"c0": column})
    return plain(column).cast(pa.timestamp("us"), safe=False).cast(pa.int64())


def _scannable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB reads no decimal of over 38 digits, and no column without a type."""
    if pa.types.is_decimal256(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.float64())
    return plain(column)
