"""JSON Lines, or one JSON array of objects."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from aavalid.errors import DataError
from aavalid.sources.files.cells import Cells, cell_text, is_text, text_column, trimmed

_BATCH = 10_000
_TYPES: list[tuple[set[type], pa.DataType]] = [
    ({str}, pa.string()),
    ({bool}, pa.bool_()),
    ({int}, pa.int64()),
    ({int, float}, pa.float64()),
]


def read_json(content: bytes) -> Cells:
    """`content` is UTF-8."""
    records, count = _records(content), 0
    values: dict[str, list[Any]] = {}
    while batch := list(islice(records, _BATCH)):
        if set(map(type, batch)) != {dict}:
            raise DataError('each JSON record should be an object, such as {"user_id": 7, "revenue": 1.5}')
        batch = [_flattened(record) if dict in map(type, record.values()) else record for record in batch]
        values |= {name: [None] * count for name in dict.fromkeys(chain(*batch)) if name not in values}
        for name, column in values.items():
            column.extend([record.get(name) for record in batch])
        count += len(batch)
    names = list(values)
    return Cells([name.strip() for name in names], [_column(values.pop(n)) for n in names], np.arange(1, count + 1))


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested object's fields become columns with dotted names, such as `properties.amount`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        fields = _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        if repeated := flat.keys() & fields.keys():
            raise DataError(f"a record has {min(repeated)!r} twice, once as a nested field; rename one of them")
        flat |= fields
    return flat


def _records(content: bytes) -> Iterator[Any]:
    number, is_array = 1, re.match(rb"\s*\[", content)
    try:
        if is_array:
            yield from from_json(content)
            return
        lines = io.BytesIO(content) if b"\n" in content else content.splitlines()
        for number, line in enumerate(lines, 1):  # noqa: B007, as the error names the line
            if line.strip():
                yield from_json(line)
    except ValueError as error:
        why, _, place = str(error).partition(" at line ")
        line_number = place.split()[0] if is_array else number
        raise DataError(f"line {line_number} is not valid JSON ({why}); write one whole object on each line") from None


def _column(values: list[Any]) -> pa.ChunkedArray:
    """Values of mixed types become text, and so do integers that are too long for any other type."""
    found = set(map(type, values)) - {type(None)}
    type_ = next((type_ for types, type_ in _TYPES if found <= types), None)
    if type_ is not None:
        with suppress(pa.ArrowInvalid, OverflowError):
            column = pa.chunked_array([values], type_)
            return trimmed(column) if is_text(column) else column
    return text_column(map(cell_text, values))
