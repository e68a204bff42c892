"""JSON Lines, or one JSON array of objects."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, cell_text, is_text, text_column, trimmed


def read_json(content: bytes) -> Cells:
    """`content` is UTF-8. Arrow reads the usual case; it refuses arrays and mixed types, and rounds huge integers."""
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(pa.BufferReader(content)) if content.lstrip()[:1] == b"{" else None
        if table is not None and not any(map(_may_be_rounded, table.columns)):
            columns = [trimmed(column) if is_text(column) else column for column in table.columns]
            return Cells([name.strip() for name in table.column_names], columns, np.arange(1, len(table) + 1))
    records = _records(content)
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = [text_column(cell_text(record.get(name)) for record in records) for name in names]
    return Cells([name.strip() for name in names], columns, np.arange(1, len(records) + 1))


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_floating(column.type) and pc.any(pc.greater_equal(pc.abs(column), 2.0**53)).as_py())


def _records(content: bytes) -> list[dict[str, Any]]:
    if content.lstrip()[:1] == b"[":
        records = _decoded(content, 1)
    else:
        records = [_decoded(line, number) for number, line in enumerate(content.splitlines(), 1) if line.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise DataError('each JSON record should be an object, such as {"user_id": 7, "revenue": 1.5}')
    return list(records)


def _decoded(content: bytes, first_line: int) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DataError(f"line {line} is not valid JSON ({error.msg}); write one whole object on each line") from None
