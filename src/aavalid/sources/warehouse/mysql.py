"""The connector to MySQL and MariaDB."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import pyarrow as pa

from aavalid.sources.warehouse.connectors import BATCH_ROWS, Connector, empty_table, rows_to_table
from aavalid.sources.warehouse.private_apis import mysql_binary_columns

# MySQL runs only what is in /*!version */, and MariaDB only what is in /*M! */.
_TIME_LIMIT = "/*!80017 max_execution_time = {0}000 */ /*M! max_statement_time = {0} */"

# An Arrow type of the same kind, for each of the protocol's. The rows then bring their own widths.
_TYPES = {
    **dict.fromkeys(["TINY", "SHORT", "INT24", "LONG", "LONGLONG", "YEAR"], pa.int64()),
    **dict.fromkeys(["FLOAT", "DOUBLE"], pa.float64()),
    **dict.fromkeys(["DATETIME", "TIMESTAMP"], pa.timestamp("us")),
    "NEWDECIMAL": pa.decimal128(38),
    "DATE": pa.date32(),
    "TIME": pa.duration("us"),
    "JSON": pa.string(),
    "NULL": pa.null(),
}


class MySQL(Connector):
    extra = "mysql"

    def connect(self) -> Any:
        return self.open_driver(self.url.set(drivername="mysql+pymysql"), charset="utf8mb4")

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        pymysql = import_module("pymysql")
        cursor = self.closed_later(connection.cursor(pymysql.cursors.SSCursor))
        self.cancel = lambda: self._kill(connection.thread_id())
        cursor.execute(f"SET time_zone = '+00:00', {_TIME_LIMIT.format(self.limit_seconds)}")
        cursor.execute("START TRANSACTION READ ONLY")
        cursor.execute(sql)
        known = {getattr(pymysql.FIELD_TYPE, name): type_ for name, type_ in _TYPES.items()}
        names, codes, *_ = zip(*cursor.description, strict=True)
        others = [pa.binary() if is_binary else pa.string() for is_binary in mysql_binary_columns(cursor)]
        yield empty_table(names, list(map(known.get, codes, others)))
        while rows := cursor.fetchmany(BATCH_ROWS):
            yield rows_to_table(rows, names)

    def _kill(self, thread_id: int) -> None:
        with self.second_connection() as connection:
            connection.cursor().execute(f"KILL QUERY {thread_id}")
