"""Every use of a driver's private API. Each has a version bound in pyproject.toml, and a test."""

from typing import Any

import pyarrow as pa


def adbc_reader(cursor: Any) -> pa.RecordBatchReader:
    """The public fetch_record_batch() unwraps this reader, and an error in mid-stream then loses its SQLSTATE."""
    return cursor._results.reader


def mysql_binary_columns(cursor: Any) -> list[bool]:
    """The public description gives bytes and text the same type."""
    binary_charset = 63
    return [field.charsetnr == binary_charset for field in cursor._result.fields]


def bigquery_clients(connection: Any) -> tuple[Any, Any]:
    """For queries and for storage. The dialect builds them from the URL, and has no way to hand them over."""
    return connection._client, connection._bqstorage_client
