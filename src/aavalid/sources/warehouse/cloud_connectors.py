"""Connectors to the warehouses whose drivers are extras. Of these, only ClickHouse has a read-only session."""

import json
import os
import re
import uuid
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import create_engine
from sqlglot import exp

from aavalid.errors import DataError
from aavalid.sources.warehouse.connectors import BATCH_ROWS, Connector, empty_table, reader_to_tables, rows_to_table
from aavalid.sources.warehouse.databricks_oauth import ServicePrincipal

# ClickHouse sends these types as their codes or bytes, or not at all.
_CLICKHOUSE_CONVERSIONS = {
    "Date": "toDate32({})",
    "DateTime": "toDateTime64({}, 0, 'UTC')",
    **dict.fromkeys(["Enum8", "Enum16", "UUID", "IPv4", "IPv6"], "toString({})"),
}


class Snowflake(Connector):
    extra = "snowflake"
    transient_class = "OperationalError"

    def connect(self) -> Any:
        parameters = {
            "STATEMENT_TIMEOUT_IN_SECONDS": self.limit_seconds,
            "TIMEZONE": "UTC",
            "CLIENT_TELEMETRY_ENABLED": False,
        }
        try:
            return self.open_driver(self.url, session_parameters=parameters)
        except AttributeError as error:
            if not getattr(error.obj, "__name__", "").startswith("sqlalchemy.orm"):
                raise
            # snowflake-sqlalchemy 1.x declares no upper bound, so an installer may choose this pair.
            raise DataError(
                "this snowflake-sqlalchemy can't load beside SQLAlchemy 2.1; upgrade it to 2.1, or, "
                "if dbt-snowflake holds it back, install 'sqlalchemy<2.1'"
            ) from None

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        cursor = self.closed_later(connection.cursor())
        # A query's ID is known only once it has ended, but the session runs nothing else.
        cancel = f"SELECT SYSTEM$CANCEL_ALL_QUERIES({connection.session_id})"
        self.cancel = lambda: connection.cursor().execute(cancel)
        cursor.execute(sql)
        if cursor.rowcount == 0:  # there are no batches then, and so no columns
            yield cursor.fetch_arrow_all(force_return_table=True)
        else:
            yield from cursor.fetch_arrow_batches()


class BigQuery(Connector):
    extra = "bigquery"

    def connect(self) -> Any:
        """The client that the dialect builds from the URL and the options. The DB-API would give only rows."""
        _, arguments = create_engine(self.url, **self.options).dialect.create_connect_args(self.url)
        return self.closed_later(arguments["client"])

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        config = import_module("google.cloud.bigquery").QueryJobConfig(job_timeout_ms=self.limit_seconds * 1000)
        job = connection.query(sql, job_config=config)  # laid over the URL's own, such as its dataset
        self.cancel = job.cancel
        rows = job.result()
        if not rows.total_rows:
            empty = rows.to_arrow(create_bqstorage_client=False)
            # With no row to go by, the driver gives an interval no type.
            types = [
                pa.month_day_nano_interval() if field.field_type == "INTERVAL" else type_
                for field, type_ in zip(rows.schema, empty.schema.types, strict=True)
            ]
            yield empty_table(empty.column_names, types)
            return
        batches = rows.to_arrow_iterable(bqstorage_client=self._storage_client())
        try:
            yield pa.table(next(batches))
        except import_module("google.api_core.exceptions").PermissionDenied:
            # The Storage API needs bigquery.readsessions.create. Pages are slower, but need no more than the query.
            batches = job.result().to_arrow_iterable()
        yield from map(pa.table, batches)

    def _storage_client(self) -> Any:
        """It signs in as the dialect does. None reads pages, where the service is not at Google's usual address."""
        keys = {**self.options, **self.url.query}
        if "client_options" in keys or "BIGQUERY_EMULATOR_HOST" in os.environ:
            return None
        key = keys.get("credentials_info")
        if path := keys.get("credentials_path"):
            key = json.loads(Path(path).read_bytes())
        elif encoded := keys.get("credentials_base64"):
            key = json.loads(b64decode(encoded))
        reader = import_module("google.cloud.bigquery_storage").BigQueryReadClient
        return self.cleanup.enter_context(reader.from_service_account_info(key) if key else reader())


class Databricks(Connector):
    extra = "databricks"

    def connect(self) -> Any:
        session = {"STATEMENT_TIMEOUT": str(self.limit_seconds), "TIMEZONE": "UTC"}
        return self.open_driver(self.url, session_configuration=session, enable_telemetry=False, **self._sign_in())

    def _sign_in(self) -> dict[str, ServicePrincipal]:
        """Left to itself, the driver would ignore the secret, and wait for someone to sign in with a browser."""
        client_id, secret = self.options.get("oauth_client_id"), self.options.get("oauth_client_secret")
        if secret is None:
            return {}
        if client_id is None:
            raise DataError("in `warehouse_options`, `oauth_client_secret` needs `oauth_client_id`")
        principal = ServicePrincipal(str(self.url.host), client_id, secret)
        principal.renew()  # Inside the driver, a failure would lose its class, and so would not be retried.
        return {"credentials_provider": principal}

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        cursor = self.closed_later(connection.cursor())
        self.cancel = cursor.cancel
        cursor.execute(sql)
        while (batch := cursor.fetchmany_arrow(BATCH_ROWS)).num_rows:
            yield batch
        yield batch


class ClickHouse(Connector):
    extra = "clickhouse"
    transient_class = "OperationalError"

    def connect(self) -> Any:
        return self.open_driver(self.url, send_receive_timeout=self.limit_seconds).client

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        # A user whose profile is read-only can change no setting, and needs none to be safe.
        wanted = {"readonly": 2, "max_execution_time": self.limit_seconds, "session_timezone": "UTC"}
        wanted["output_format_arrow_string_as_string"] = 1
        free = connection.query(f"SELECT name FROM system.settings WHERE name IN {tuple(wanted)} AND NOT readonly")
        settings = {name: wanted[name] for (name,) in free.result_rows}
        columns = connection.query(f"DESCRIBE ({sql})", settings=settings).result_rows
        query_id = str(uuid.uuid4())
        self.cancel = lambda: self._kill(query_id)
        stream = connection.raw_stream(
            with_arrow_types(sql, columns), settings=settings | {"query_id": query_id}, fmt="ArrowStream"
        )
        yield from reader_to_tables(pa.ipc.open_stream(self.closed_later(stream)))

    def _kill(self, query_id: str) -> None:
        with self.second_connection() as client:
            client.command(f"KILL QUERY WHERE query_id = '{query_id}' ASYNC")


class Trino(Connector):
    """Its driver has no Arrow, but it does declare types."""

    extra = "trino"

    def connect(self) -> Any:
        properties = json.loads(self.url.normalized_query.get("session_properties", ["{}"])[0])
        properties = {"query_max_run_time": f"{self.limit_seconds}s"} | properties
        return self.open_driver(self.url, session_properties=properties, timezone="UTC")

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        cursor = self.closed_later(connection.cursor())
        self.cancel = cursor.cancel
        cursor.execute(sql)
        names = [column.name for column in cursor.description]
        yield empty_table(names, [_trino_type(column.type_code) for column in cursor.description])
        while rows := cursor.fetchmany(BATCH_ROWS):
            yield rows_to_table(rows, names)


def with_arrow_types(sql: str, columns: Iterable[Sequence[str]]) -> str:
    """`columns` is ClickHouse's description of the query: each one's name and type, and then other cells."""
    replaced = []
    for name, declared, *_ in columns:
        base = re.sub(r"^(LowCardinality\(|Nullable\()+", "", declared).partition("(")[0].rstrip(")")
        if conversion := _CLICKHOUSE_CONVERSIONS.get(base):
            column = exp.to_identifier(name, quoted=True).sql("clickhouse")
            replaced.append(f"{conversion.format(column)} AS {column}")
    return f"SELECT * REPLACE ({', '.join(replaced)}) FROM ({sql})" if replaced else sql


def _trino_type(declared: str) -> pa.DataType:
    """An Arrow type of the same kind. The rows then bring their own widths."""
    types = {
        **dict.fromkeys(["tinyint", "smallint", "integer", "bigint"], pa.int64()),
        **dict.fromkeys(["real", "double"], pa.float64()),
        "date": pa.date32(),
        "timestamp": pa.timestamp("us"),
        **dict.fromkeys(["array", "map", "row"], pa.list_(pa.null())),
        "decimal": pa.decimal128(38),
        "boolean": pa.bool_(),
        "interval day to second": pa.duration("ms"),
    }
    return types.get(re.split(r"\(| with ", declared.lower())[0], pa.string())
