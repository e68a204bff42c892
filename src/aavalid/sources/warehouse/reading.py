"""Runs one statement within its limits of time, rows and memory, and retries after a transient error."""

import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from itertools import starmap
from typing import Any

import pyarrow as pa
from sqlalchemy import URL
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential_jitter

from aavalid.errors import DataError
from aavalid.model.source import Source
from aavalid.sources.columns import kind_of
from aavalid.sources.data.compact import expanded
from aavalid.sources.memory import memory_limit_bytes
from aavalid.sources.warehouse.cloud_connectors import CLOUD_CONNECTORS
from aavalid.sources.warehouse.connectors import CONNECTORS, Connector
from aavalid.sources.warehouse.driver_errors import TransientError, explain
from aavalid.sources.warehouse.mysql import MySQL

Shrink = Callable[[int, pa.ChunkedArray], pa.ChunkedArray]
"""Gives a smaller form of the column in a place. It is applied to each batch as it arrives."""

BACK_OFF = wait_exponential_jitter(max=60)
_GRACE_SECONDS = 2
_BY_BACKEND = CONNECTORS | CLOUD_CONNECTORS | {"mysql": MySQL, "mariadb": MySQL}


def read(
    url: URL,
    source: Source,
    sql: str,
    *,
    options: Mapping[str, Any] | None = None,
    reads_data: bool = True,
    shrink: Shrink = lambda _, column: column,
) -> pa.Table:
    """The whole result or a DataError, never a part."""
    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(source.retries + 1),
        wait=BACK_OFF,
        reraise=True,
    )
    route = _BY_BACKEND.get(url.get_backend_name(), Connector)
    try:
        return retrying(
            lambda: _attempt(route(url, source.timeout_seconds, options or {}), source, sql, reads_data, shrink)
        )
    except TransientError as error:
        raise DataError(f"{error} (tried {source.retries + 1} times)" if source.retries else str(error)) from None


def _attempt(connector: Connector, source: Source, sql: str, reads_data: bool, shrink: Shrink) -> pa.Table:
    """The driver works on a thread that can be left behind, since a silent network answers no request to cancel."""
    outcome: Future[pa.Table | DataError] = Future()

    def work() -> None:
        try:
            result = _collect(connector, source, sql, shrink)
        except Exception as error:
            result = explain(
                error, connector.url, connector.options, may_quote_data=reads_data and connector.is_connected
            )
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


def _collect(connector: Connector, source: Source, sql: str, shrink: Shrink) -> pa.Table:
    limit_mb = source.max_memory_mb or max(1, memory_limit_bytes() // 2**20)
    way_out = "read less, set `collapse: true`, or raise the source's"
    batches: list[pa.Table] = []
    rows = size = 0
    with closing(connector.batches(sql)) as stream:
        for batch in stream:
            if batch is None:  # the connector has started over
                batches, rows, size = [], 0, 0
                continue
            batches.append(_shrunk(batch, shrink))
            rows, size = rows + batch.num_rows, size + batches[-1].nbytes
            if connector.is_stopped:
                raise DataError("the query was stopped")
            if rows > source.max_rows:
                raise DataError(f"the query gives more than {source.max_rows:,} rows; {way_out} `max_rows`")
            if size > limit_mb * 2**20:
                raise DataError(f"the query's result takes more than {limit_mb:,} MB; {way_out} `max_memory_mb`")
    columns = []
    for place, pieces in enumerate(zip(*(batch.columns for batch in batches), strict=True)):
        are_alike = len(_types(pieces)) == 1
        columns.append(_joined(pieces) if are_alike else shrink(place, _joined([*map(expanded, pieces)])))
    return pa.table(columns, names=batches[0].column_names)


def _shrunk(batch: pa.Table, shrink: Shrink) -> pa.Table:
    columns = batch.columns
    smaller = list(starmap(shrink, enumerate(columns)))
    if all(map(operator.is_, smaller, columns)):
        return batch
    # One column of a driver's batch would keep the memory of all.
    owned = [
        pa.concat_arrays(new.chunks) if new is old and len(new) else new
        for new, old in zip(smaller, columns, strict=True)
    ]
    return pa.table(owned, names=batch.column_names)


def _types(pieces: Sequence[pa.ChunkedArray]) -> set[pa.DataType]:
    return {piece.type for piece in pieces if piece.null_count < len(piece)} or {pieces[0].type}


def _joined(pieces: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Some drivers choose types batch by batch: NULLs and then numbers, or narrow integers and then wide ones."""
    types = _types(pieces)
    kinds = {kind_of(type_) for type_ in types}
    if len(types) == 1:
        (common,) = types
    elif kinds <= {"integer", "float", "decimal"}:
        schemas = [pa.schema([("", type_)]) for type_ in types]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    else:
        common = pa.large_string()
    typed = [
        piece.cast(common, safe=False).chunks if piece.null_count < len(piece) else [pa.nulls(len(piece), common)]
        for piece in pieces
    ]
    return pa.chunked_array([chunk for chunks in typed for chunk in chunks if len(chunk)], common)
