"""The connectors to PostgreSQL and to Amazon Redshift, which both connect through libpq."""

from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

import pyarrow as pa

from aavalid.sources.warehouse.connectors import BATCH_ROWS, Connector, empty_table, reader_to_tables, rows_to_table
from aavalid.sources.warehouse.driver_errors import class_names, sqlstate

# An Arrow type of the same kind, by the type's OID. The rows then bring their own widths.
_TYPES = {
    16: pa.bool_(),
    **dict.fromkeys([20, 21, 23], pa.int64()),
    700: pa.float32(),
    701: pa.float64(),
    1700: pa.decimal128(38),
    1082: pa.date32(),
    **dict.fromkeys([1114, 1184], pa.timestamp("us")),
    1186: pa.duration("us"),
}


class _Libpq(Connector):
    defaults: ClassVar[dict[str, Any]] = {"connect_timeout": 20, "keepalives_idle": 60, "application_name": "aavalid"}

    @property
    def uri(self) -> str:
        url = self.url
        named = {"user": url.username, "password": url.password, "host": url.host, "port": url.port}
        parameters = self.defaults | {key: value for key, value in (named | {"dbname": url.database}).items() if value}
        parameters |= {key: ",".join(values) for key, values in url.normalized_query.items()} | dict(self.options)
        return f"postgresql://?{urlencode(parameters, quote_via=quote)}"

    def is_transient(self, error: BaseException) -> bool:
        """libpq's own errors have no SQLSTATE, and neither has any error in connecting."""
        if sqlstate(error) or "OperationalError" not in class_names(error):
            return super().is_transient(error)
        if self.is_connected:
            return True
        # As `pg_isready` does. If the server takes connections, it was the login that failed.
        pq = import_module("psycopg.pq")
        return pq.PGconn.ping(self.uri.encode()) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


class PostgreSQL(_Libpq):
    """Through ADBC, which reads binary COPY straight into Arrow."""

    extra = "postgres"

    def connect(self) -> Any:
        import_module("psycopg")  # After a failure, the server must be asked at once, before its state changes.
        return self.closed_later(import_module("adbc_driver_postgresql.dbapi").connect(self.uri))

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        cursor = self.closed_later(connection.cursor())
        self.cancel = cursor.adbc_cancel
        self._begin(cursor)
        try:
            yield from map(_mark_money, reader_to_tables(cursor.execute(sql).fetch_record_batch()))
        except OSError as error:
            # Arrow's reader drops the SQLSTATE. Run without sending rows, a faulty query fails again and gives it.
            if not self.is_stopped:
                connection.rollback()
                self._begin(cursor)
                cursor.executescript(f"EXPLAIN (ANALYZE, TIMING OFF) {sql}")
            raise ConnectionError(error) from None

    def _begin(self, cursor: Any) -> None:
        """Each setting is local to the transaction, so that nothing lingers on a pooled connection."""
        for setting in (
            "TRANSACTION READ ONLY",
            f"LOCAL statement_timeout = '{self.limit_seconds}s'",
            "LOCAL TIME ZONE 'UTC'",
            "LOCAL client_min_messages = error",
        ):
            cursor.execute(f"SET {setting}")


class Redshift(_Libpq):
    """Through psycopg, since Redshift lacks the binary COPY that ADBC reads."""

    extra = "redshift"
    defaults: ClassVar[dict[str, Any]] = _Libpq.defaults | {"port": 5439}

    def connect(self) -> Any:
        # Redshift calls its encoding UNICODE, which psycopg doesn't know, and can't deallocate prepared statements.
        connect = import_module("psycopg").connect
        return self.closed_later(connect(self.uri, client_encoding="utf8", autocommit=True, prepare_threshold=None))

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        cursor = self.closed_later(connection.cursor())
        self.cancel = connection.cancel_safe
        for statement in (
            f"SET statement_timeout TO {self.limit_seconds * 1000}",  # It takes no unit.
            "SET timezone TO 'UTC'",
            "SET extra_float_digits TO 2",  # or floats would be rounded to 15 digits
            "BEGIN READ ONLY",
        ):
            cursor.execute(statement)
        # Redshift's cursors first gather the whole result on its leader node, so rows are taken as they come.
        stream = self.closed_later(cursor.stream(sql))
        rows = list(islice(stream, BATCH_ROWS))
        if not rows:  # A stream describes its columns only with a row.
            cursor.execute(f"SELECT * FROM ({sql}) AS aavalid_empty LIMIT 0")
        names = [column.name for column in cursor.description]
        yield empty_table(names, [_TYPES.get(column.type_code, pa.string()) for column in cursor.description])
        while rows:
            yield rows_to_table(rows, names)
            rows = list(islice(stream, BATCH_ROWS))


def _mark_money(table: pa.Table) -> pa.Table:
    """It arrives as a whole number of a unit that depends on the server's locale, so it must not pass for one."""
    for place, field in enumerate(table.schema):
        if (field.metadata or {}).get(b"POSTGRESQL:type") == b"money":
            table = table.set_column(place, field.name, table[place].cast(pa.opaque(field.type, "money", "PostgreSQL")))
    return table
