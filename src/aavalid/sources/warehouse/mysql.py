"""The connector to MySQL and MariaDB."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import pyarrow as pa
from sqlglot import exp

from aavalid.sources.warehouse.connectors import BATCH_ROWS, Connector, empty_table, rows_to_table

# MySQL runs only what is in /*!version */, and MariaDB only what is in /*M! */.
_TIME_LIMIT = "/*!80017 max_execution_time = {0}000 */ /*M! max_statement_time = {0} */"
# Too many connections (two codes), a shutdown, a held lock, a deadlock, a killed session, no server, and a lost
# connection (two codes).
_TRANSIENT_CODES = (1040, 1203, 1053, 1205, 1213, 1927, 2003, 2006, 2013)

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

    def is_transient(self, error: BaseException) -> bool:
        return bool(error.args) and error.args[0] in _TRANSIENT_CODES

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        pymysql = import_module("pymysql")
        cursor = self.closed_later(connection.cursor(pymysql.cursors.SSCursor))
        self.cancel = lambda: self._kill(connection.thread_id())
        cursor.execute(f"SET time_zone = '+00:00', {_TIME_LIMIT.format(self.limit_seconds)}")
        cursor.execute("START TRANSACTION READ ONLY")
        cursor.execute(sql)
        known = {getattr(pymysql.FIELD_TYPE, name): type_ for name, type_ in _TYPES.items()}
        names, codes, *_ = zip(*cursor.description, strict=True)
        rows = cursor.fetchmany(BATCH_ROWS)
        others = [pa.string()] * len(names) if rows else _text_or_bytes(cursor, sql, names)
        yield empty_table(names, list(map(known.get, codes, others)))
        while rows:
            yield rows_to_table(rows, names)
            rows = cursor.fetchmany(BATCH_ROWS)

    def _kill(self, thread_id: int) -> None:
        with self.second_connection() as connection:
            connection.cursor().execute(f"KILL QUERY {thread_id}")


def _text_or_bytes(cursor: Any, sql: str, names: Sequence[str]) -> list[pa.DataType]:
    """The driver's description gives both the same type. With no row to show which it is, the server is asked."""
    charsets = ", ".join(f"CHARSET(q.{exp.to_identifier(name, quoted=True).sql('mysql')})" for name in names)
    cursor.execute(f"SELECT {charsets} FROM (SELECT 1) AS one_row LEFT JOIN ({sql}) AS q ON FALSE")
    return [pa.binary() if charset == "binary" else pa.string() for charset in cursor.fetchall()[0]]
