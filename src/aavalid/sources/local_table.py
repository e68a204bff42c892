"""A file's or a frame's rows as a table in a DuckDB that can touch no file and no network."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.sources.checks.filters import usable_filters
from aavalid.sources.columns import kind_of, plain
from aavalid.sources.query.conditions import Condition
from aavalid.sources.query.value_sql import flag
from aavalid.sources.warehouse.duckdb_session import prepare_session

TABLE = "aavalid_table"
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}


class LocalTable:
    """In SQL its columns are named by position, since DuckDB can't tell `Spend` from `spend`."""

    def __init__(self, connection: Any, table: pa.Table) -> None:
        self._connection, self._schema = connection, table.schema
        self.names = {name: f"c{place}" for place, name in enumerate(table.column_names)}
        positions = [f"c{place}" for place in range(table.num_columns)]
        columns = [_in_arrow_memory(self._scannable(column)) for column in table.columns]
        connection.register(TABLE, pa.table(columns, names=positions))

    def run(self, sql: str) -> pa.Table:
        import duckdb

        try:
            return self._connection.sql(sql).to_arrow_table()
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            reason = str(error).splitlines()[0]
        except duckdb.Error as error:
            reason = type(error).__name__  # Its text may quote an ID.
        raise DataError(f"the SQL failed ({reason}); check the columns' types and sizes")

    def conditions(self, written: Iterable[str]) -> tuple[dict[str, Condition], dict[str, str]]:
        """Each condition that runs on every row, and the error of each other."""

        def attempt(conditions: list[str]) -> None:
            self.run(f"SELECT {', '.join(f'SUM({flag(sql)})' for sql in conditions)} FROM {TABLE}")

        parse = partial(Condition.of, schema=self._schema, names=self.names, is_sealed=True)
        return usable_filters(written, parse, attempt)

    def _scannable(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """DuckDB reads no decimal of over 38 digits, no column without a type, and not every list or struct."""
        import duckdb

        if pa.types.is_decimal256(column.type) or pa.types.is_null(column.type):
            return column.cast(pa.float64())
        column = plain(column)
        if kind_of(column.type) == "nested":
            try:
                self._connection.from_arrow(pa.table({"c0": column[:0]}))
            except duckdb.Error:  # All that a metric can ask of it is which rows have a value.
                return pc.if_else(column.is_valid(), True, pa.scalar(None, pa.bool_()))
        return column


def _in_arrow_memory(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB scans on Arrow's threads. One that frees NumPy's memory while Python exits aborts the process."""
    return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in column.chunks], column.type)


@contextmanager
def local_table(table: pa.Table) -> Iterator[LocalTable]:
    import duckdb

    with duckdb.connect(config=_SEALED) as connection:
        prepare_session(connection)
        connection.execute("SET enable_external_access = false")
        yield LocalTable(connection, table)


def meets(table: pa.Table, condition: str) -> pa.ChunkedArray:
    """Whether each row meets the condition."""
    with local_table(table) as local:
        usable, errors = local.conditions([condition])
        if errors:
            raise DataError(errors[condition])
        return local.run(f"SELECT {flag(usable[condition].sql)} = 1 FROM {TABLE}").column(0)
