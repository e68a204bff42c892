"""SQLite declares no types for a query's columns, so they are read from its values."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from aavalid.sources.query.value_sql import quoted

_TYPES = {"text": pa.string(), "real": pa.float64(), "integer": pa.int64()}


def stored_schema(run: Callable[[str], pa.Table], sql: str, names: Sequence[str], limit: int | None) -> pa.Schema:
    """A column that holds any text counts as text. With a `limit`, only so many rows are read."""
    greatest = ", ".join(f"MAX(NULLIF(TYPEOF({quoted(name)}), 'null'))" for name in names)
    answer = run(f"SELECT {greatest} FROM (SELECT * FROM ({sql}) LIMIT {limit or -1})")
    types = [_TYPES.get(column[0].as_py(), pa.null()) for column in answer.columns]
    return pa.schema(zip(names, types, strict=True))
