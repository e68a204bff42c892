"""Runs one statement within its limits of time, rows and memory, and retries after a transient error."""

import operator
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import closing
from itertools import starmap
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter

from aavalid.errors import DataError
from aavalid.model.source import Source
from aavalid.sources.memory import memory_limit_bytes
from aavalid.sources.values.compact import joined
from aavalid.sources.warehouse.connectors import Connector
from aavalid.sources.warehouse.dialects import dialect_named
from aavalid.sources.warehouse.driver_errors import TransientError, is_about_a_value, safe_error
from aavalid.sources.warehouse.urls import dialect_of

Shrink = Callable[[int, pa.ChunkedArray], pa.ChunkedArray]
"""Gives a smaller form of the column in a place. It is applied to each batch as it arrives."""

BACK_OFF = wait_exponential_jitter(max=60)
_GRACE_SECONDS = 2


class OversizedError(DataError):
    """A result passed the source's limit on rows or on memory."""


def read(
    url: URL,
    source: Source,
    sql: str,
    *,
    options: Mapping[str, Any] | None = None,
    reads_data: bool = True,
    shrink: Shrink | None = None,
) -> pa.Table:
    """The whole result or a DataError, never a part."""
    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(source.retries + 1),
        wait=BACK_OFF,
        reraise=True,
    )
    route = resolve_name(f"aavalid.sources.warehouse.{dialect_named(dialect_of(url)).connector}")
    try:
        return retrying(
            lambda: _attempt(route(url, source.timeout_seconds, options or {}), source, sql, reads_data, shrink)
        )
    except TransientError as error:
        raise DataError(f"{error} (tried {source.retries + 1} times)" if source.retries else str(error)) from None


def _attempt(connector: Connector, source: Source, sql: str, reads_data: bool, shrink: Shrink | None) -> pa.Table:
    """The driver works on a thread that can be left behind, since a silent network answers no request to cancel."""
    outcome: Future[pa.Table | DataError] = Future()

    def work() -> None:
        try:
            result = _collect(connector, source, sql, shrink)
        except Exception as error:
            result = _reported(error, connector, reads_data)
        outcome.set_result(result)

    threading.Thread(target=work, daemon=True).start()
    try:
        finished, _ = wait([outcome], source.timeout_seconds)
    finally:
        if not outcome.done():
            threading.Thread(target=connector.stop, daemon=True).start()
            wait([outcome], _GRACE_SECONDS)
    if not finished:
        raise DataError(
            f"the query passed its time limit of {source.timeout_seconds:g} s and was stopped; "
            "speed it up, or raise the source's `timeout_seconds`"
        )
    if isinstance(result := outcome.result(), DataError):
        raise result
    return result


def _reported(error: BaseException, connector: Connector, reads_data: bool) -> DataError:
    is_lost = isinstance(error, DBAPIError) and error.connection_invalidated
    error = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's.
    if isinstance(error, DataError):
        return type(error)(str(error))  # without its link to a driver's error
    may_quote_data = connector.is_connected and (reads_data or is_about_a_value(error))
    safe = safe_error(error, connector.url, connector.options, may_quote_data)
    return TransientError(str(safe)) if is_lost or connector.is_transient(error) else safe


def _collect(connector: Connector, source: Source, sql: str, shrink: Shrink | None) -> pa.Table:
    limit_mb = source.max_memory_mb or max(1, memory_limit_bytes() // 2**20)
    way_out = "raise the source's"
    batches: list[pa.Table] = []
    rows = size = 0
    with closing(connector.batches(sql)) as stream:
        for batch in stream:
            batches.append(_shrunk(batch, shrink) if shrink else batch)
            rows, size = rows + batch.num_rows, size + batches[-1].nbytes
            if connector.is_stopped:
                raise DataError("the query was stopped")
            if rows > source.max_rows:
                raise OversizedError(f"the query gives more than {source.max_rows:,} rows; {way_out} `max_rows`")
            if size > limit_mb * 2**20:
                raise OversizedError(f"the query's result takes more than {limit_mb:,} MB; {way_out} `max_memory_mb`")
    columns = [joined(pieces, shrink is not None) for pieces in zip(*(batch.columns for batch in batches), strict=True)]
    return pa.table(columns, names=batches[0].column_names)


def _shrunk(batch: pa.Table, shrink: Shrink) -> pa.Table:
    columns = batch.columns
    smaller = list(starmap(shrink, enumerate(columns)))
    if all(map(operator.is_, smaller, columns)):
        return batch
    # A batch's columns may share one buffer, so those that are unchanged are copied to let it be freed.
    owned = [
        pa.concat_arrays(new.chunks) if new is old and len(new) else new
        for new, old in zip(smaller, columns, strict=True)
    ]
    return pa.table(owned, names=batch.column_names)
