"""The connector to Amazon Redshift. It speaks PostgreSQL's protocol, but lacks the binary COPY that ADBC reads."""

from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from typing import Any

import pyarrow as pa

from aavalid.sources.warehouse.connectors import BATCH_ROWS, Connector, empty_table, libpq_uri, rows_to_table

_PORT = 5439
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


class Redshift(Connector):
    extra = "redshift"

    def connect(self) -> Any:
        # Redshift calls its encoding UNICODE, which psycopg doesn't know, and can't deallocate prepared statements.
        uri = libpq_uri(self.url.set(port=self.url.port or _PORT), {**self.options, "client_encoding": "utf8"})
        return self.closed_later(import_module("psycopg").connect(uri, autocommit=True, prepare_threshold=None))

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
