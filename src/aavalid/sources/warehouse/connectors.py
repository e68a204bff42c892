"""How each warehouse is opened read-only, read in batches, and stopped."""

import hashlib
import math
import sqlite3
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import NoSuchModuleError

from aavalid.errors import DataError
from aavalid.sources.memory import memory_limit_bytes
from aavalid.sources.query.dialect import HASH
from aavalid.sources.query.value_sql import literal
from aavalid.sources.warehouse import sqlite_times
from aavalid.sources.warehouse.driver_errors import (
    TRANSIENT_STATES,
    TRANSIENT_STATUSES,
    class_names,
    is_network_error,
    sqlstate,
)
from aavalid.sources.warehouse.duckdb_session import prepare_session
from aavalid.sources.warehouse.spill import spill_folder
from aavalid.sources.warehouse.urls import NOT_FILES

BATCH_ROWS = 32_768
_DUCKDB_FILES = threading.Lock()  # DuckDB 1.4 can't open a file while another thread is closing it.


class Connector:
    """Any warehouse that SQLAlchemy knows. Rows are streamed through its driver, and nothing is committed."""

    extra: ClassVar[str | None] = None
    transient_class: ClassVar[str | None] = None
    """The name of an exception that the driver keeps for failures of the connection."""

    def __init__(self, url: URL, timeout_seconds: float, options: Mapping[str, Any]) -> None:
        self.url, self.options = url, options
        # The warehouse's own limit is a little later than ours: it ends a query that a killed run leaves behind.
        self.limit_seconds = min(math.ceil(timeout_seconds) + 5, 172_800)
        self.is_connected = self.is_stopped = False
        self.cancel: Callable[[], object] = lambda: None
        self.cleanup = ExitStack()

    def batches(self, sql: str) -> Generator[pa.Table, None, None]:
        """At least one batch, so that an empty result has its columns."""
        with self.cleanup:
            try:
                connection = self.connect()
            except (ImportError, NoSuchModuleError):
                package = f"aavalid's `{self.extra}` extra" if self.extra else "its SQLAlchemy dialect"
                raise DataError(f"no driver for {self.url.drivername} is installed; it comes with {package}") from None
            self.is_connected = True
            try:
                if not self.is_stopped:
                    yield from self.fetch(connection, sql)
            except GeneratorExit:
                self.stop()  # Otherwise, closing the cursor would read the rest of the result.
                raise

    def stop(self) -> None:
        self.is_stopped = True
        with suppress(Exception):  # the query may have ended meanwhile
            self.cancel()

    def connect(self) -> Any:
        return self.open(self.url)

    def is_transient(self, error: BaseException) -> bool:
        """Whether the driver's error is temporary, so that a retry may succeed."""
        is_of_class = self.transient_class in class_names(error)
        return is_of_class or sqlstate(error).startswith(TRANSIENT_STATES) or is_network_error(error)

    @contextmanager
    def second_connection(self) -> Iterator[Any]:
        """For a request to cancel, where the first connection can only wait for its query."""
        other = type(self)(self.url, 0, self.options)
        with other.cleanup:
            yield other.connect()

    def open(self, url: URL, **connect_args: Any) -> Any:
        """SQLAlchemy's connection."""
        engine = create_engine(url, poolclass=NullPool, connect_args=_laid_over(self.options, connect_args))
        self.cleanup.callback(engine.dispose)
        return self.closed_later(engine.connect())

    def open_driver(self, url: URL, **connect_args: Any) -> Any:
        """The driver's own connection, for a result that SQLAlchemy would turn into rows."""
        return self.open(url, **connect_args).connection.driver_connection

    def closed_later(self, resource: Any) -> Any:
        """A failure to close must hide neither a whole result nor the error that came before it."""

        @self.cleanup.callback
        def close() -> None:
            with suppress(Exception):
                resource.close()

        return resource

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        result = connection.execution_options(stream_results=True, no_parameters=True).exec_driver_sql(sql)
        names = list(self.closed_later(result).keys())
        yield empty_table(names)
        while rows := result.fetchmany(BATCH_ROWS):
            yield rows_to_table(rows, names)


class DuckDB(Connector):
    def connect(self) -> Any:
        import duckdb

        database = self.url.database or ":memory:"
        is_file = not database.startswith(NOT_FILES)
        if is_file:
            _require_file(self.url)
        defaults = {
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "preserve_insertion_order": False,
            "temp_directory": spill_folder(),
        }
        config: dict[str, Any] = defaults | self._chosen_settings | ({"access_mode": "read_only"} if is_file else {})
        # Before DuckDB 1.5 the search path belongs to a session, and can't be given on connecting.
        folder = config.pop("file_search_path", "")
        with _DUCKDB_FILES:
            connection = duckdb.connect(database, **{**self.options, "config": config})
        self.cleanup.callback(_close_duckdb, connection)
        connection.execute(f"SET file_search_path = {literal(folder)}")
        return connection

    def is_transient(self, error: BaseException) -> bool:
        """Another process may hold the file's lock."""
        import duckdb

        is_held = not self.is_connected and isinstance(error, duckdb.IOException)
        return is_held or getattr(error, "status_code", None) in TRANSIENT_STATUSES  # from a remote file

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        import duckdb

        self.cancel = connection.interrupt
        prepare_session(connection)
        is_our_limit = "memory_limit" not in self._chosen_settings
        try:
            if is_our_limit:  # Its own is most of the machine's memory, which would leave none for the result.
                connection.execute(f"SET memory_limit = '{memory_limit_bytes() // 2}B'")
            reader = connection.sql(sql).arrow(BATCH_ROWS)
        except duckdb.OutOfMemoryException:
            if not is_our_limit:
                raise
            # Some operators can't spill, and a limit that the user didn't ask for must not fail their query.
            (usual,) = connection.execute("RESET memory_limit; SELECT current_setting('memory_limit')").fetchone()
            connection.execute(f"SET memory_limit = '{usual}'")  # DuckDB 1.5 shows the reset, but keeps the old limit
            reader = connection.sql(sql).arrow(BATCH_ROWS)
        yield from reader_to_tables(reader)

    @property
    def _chosen_settings(self) -> dict[str, Any]:
        chosen = {**self.url.query, **self.options.get("config", {})}
        return {name.lower(): value for name, value in chosen.items()}


class SQLite(Connector):
    has_refused = False

    def connect(self) -> Any:
        url = self.url.set(database=_require_file(self.url).as_uri()).update_query_dict({"mode": "ro", "uri": "true"})
        connection = self.open(url)
        driver: Any = connection.connection.driver_connection
        driver.create_function(sqlite_times.REFUSE, 0, self._refuse)
        driver.create_function(HASH, 1, _hashed, deterministic=True)
        self.cancel = driver.interrupt
        return connection

    def is_transient(self, error: BaseException) -> bool:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits only refine it.
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)

    def fetch(self, connection: Any, sql: str) -> Iterator[pa.Table]:
        try:
            yield from super().fetch(connection, sql)
        except Exception:
            if self.has_refused:
                raise sqlite_times.RefusedTimeError from None
            raise

    def _refuse(self) -> None:
        """The driver ends the query, and replaces this error with one of its own."""
        self.has_refused = True
        raise ValueError


def _close_duckdb(connection: Any) -> None:
    with _DUCKDB_FILES, suppress(Exception):
        connection.close()


def empty_table(names: Sequence[str], types: Sequence[pa.DataType] | None = None) -> pa.Table:
    return pa.table([pa.nulls(0, type_) for type_ in types or [pa.null()] * len(names)], names=list(names))


def reader_to_tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    yield pa.Table.from_batches([], reader.schema)
    for batch in reader:
        yield pa.Table.from_batches([batch])


def rows_to_table(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> pa.Table:
    return pa.table([_to_array(values) for values in zip(*rows, strict=True)], names=list(names))


def _hashed(text: str | None) -> int | None:
    return None if text is None else int.from_bytes(hashlib.blake2s(text.encode(), digest_size=4).digest()) // 2


def _laid_over(options: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options can add to ours, but can't undo what keeps a session read-only, in UTC and within its time."""
    both = {key for key in options.keys() & ours.keys() if isinstance(ours[key], dict)}
    return {**options, **ours} | {key: {**options[key], **ours[key]} for key in both}


def _to_array(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        if all(isinstance(value, int | float | None) for value in values) and float in map(type, values):
            return pa.array([None if value is None else float(value) for value in values])
        # As text, mixed values fail only the metrics that need numbers, and huge IDs keep their digits.
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _require_file(url: URL) -> Path:
    path = Path((url.database or "").removeprefix("file:")).absolute()
    if not path.is_file():
        raise DataError(f"the warehouse file {path} does not exist; check the catalog's `warehouse`")
    return path
