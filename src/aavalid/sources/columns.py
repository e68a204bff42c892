"""One Arrow column: finding it by name, and reading it as numbers or as levels.

Arrow's own `to_numpy`, `fill_null` and scalars import pandas, which would double the time of a small check.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from aavalid.errors import DataError
from aavalid.messages.formats import counted
from aavalid.model.metric_data import Factor
from aavalid.model.suggestions import closest

ColumnKind = Literal["integer", "float", "decimal", "boolean", "interval", "time", "text", "other", "nested", "unknown"]
NUMERIC_KINDS = ("integer", "float", "decimal", "boolean", "interval", "unknown")
NULL_LEVEL = "(null)"
NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
_KINDS: dict[ColumnKind, tuple[Any, ...]] = {
    "integer": (pa.types.is_integer,),
    "float": (pa.types.is_floating,),
    "decimal": (pa.types.is_decimal, lambda type_: getattr(type_, "type_name", None) == "numeric"),  # PostgreSQL's
    "boolean": (pa.types.is_boolean,),
    "interval": (pa.types.is_duration, pa.types.is_interval),
    "time": (pa.types.is_timestamp, pa.types.is_date),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "nested": (pa.types.is_nested,),
    "unknown": (pa.types.is_null,),  # only NULLs, or a warehouse that declares no types
}


def loosely(name: str) -> str:
    """Two names that are equal in this form match, unless one matches exactly."""
    return name.strip().casefold()


def matching_columns(wanted: str, names: Sequence[str]) -> list[str]:
    """Exact matches, or else those that differ only in case and outer spaces."""
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if loosely(name) == loosely(wanted)]


def find_column(wanted: str, names: Sequence[str]) -> str:
    matches = matching_columns(wanted, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(f"{len(matches)} columns match {wanted!r}; give each a name of its own")
    if close := closest(wanted, names):
        raise DataError(f"there is no column {wanted!r}; did you mean {close!r}?")
    own = [name for name in dict.fromkeys(names) if not name.startswith("aavalid_")]  # Imports add columns of ours.
    listed = ", ".join(map(repr, own[:12])) + (f" and {len(own) - 12} more" if len(own) > 12 else "")
    raise DataError(f"there is no column {wanted!r}; the columns are {listed}")


def kind_of(type_: pa.DataType) -> ColumnKind:
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return kind_of(type_.value_type)
    return next((kind for kind, tests in _KINDS.items() if any(test(type_) for test in tests)), "other")


def holds_nan(type_: pa.DataType) -> bool:
    """Of the decimals, only PostgreSQL's can, and Arrow has no type for those."""
    return kind_of(type_) in ("float", "decimal") and not pa.types.is_decimal(type_)


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the encodings that Arrow's compute functions don't all take."""
    if pa.types.is_run_end_encoded(column.type):
        return plain(pc.run_end_decode(column))
    if isinstance(column.type, pa.BaseExtensionType):
        return plain(pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type))
    if pa.types.is_dictionary(column.type):
        value_type = column.type.value_type
        value_type = pa.large_string() if pa.types.is_string_view(value_type) else value_type
        return column.cast(pa.dictionary(column.type.index_type, value_type)).cast(value_type)
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def as_array(column: pa.ChunkedArray, dtype: DTypeLike) -> NDArray[Any]:
    """A fixed-width column's memory, shared if it is in one piece. What a NULL's place holds is arbitrary."""
    size = np.dtype(dtype).itemsize
    pieces = [np.frombuffer(c.buffers()[1], dtype, len(c), c.offset * size) for c in column.chunks if len(c)]
    array = pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, dtype), *pieces])
    array.flags.writeable = False  # it may be the caller's own frame
    return array


def numbers(column: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
    """NULL becomes NaN, and an interval becomes seconds."""
    kind = kind_of(column.type)
    column = plain(column)
    if kind not in NUMERIC_KINDS:
        raise not_numeric(name, column.type, column)
    if kind == "interval":
        values = _seconds(column)
    elif pa.types.is_decimal(column.type):
        values = _nearest_floats(column)
    else:
        values = as_array(column.cast(pa.float64(), safe=False), np.float64)
    return np.where(is_null(column), np.nan, values) if column.null_count else values


def without_decimals(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decimals become floats, at half the size. PostgreSQL's would be mere text once rows are taken from them."""
    return from_array(numbers(column, ""), nulls_of=column) if kind_of(column.type) == "decimal" else column


def is_null(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    return as_array(column.is_null().cast(pa.uint8()), np.bool_)


def is_missing(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """NULL or NaN."""
    return as_array(plain(column).is_null(nan_is_null=True).cast(pa.uint8()), np.bool_)


def not_numeric(name: str, type_: pa.DataType, column: pa.ChunkedArray | None = None) -> DataError:
    is_text = kind_of(type_) == "text"
    found = "text" if is_text else getattr(type_, "type_name", str(type_))
    if column is not None:
        filled = len(column) - column.null_count
        words = filled - (pc.sum(pc.match_substring_regex(column, NUMBER)).as_py() or 0) if is_text else filled
        found += f" ({counted(words, 'non-numeric value')})" if words else f" ({counted(filled, 'number')} as text)"
    return DataError(f"column {name!r} holds {found}, but a number is needed; fix the values or cast the column")


def ranks(column: pa.ChunkedArray) -> NDArray[np.int32]:
    """Each row's place among the column's distinct values, sorted, with NULL last. Row order plays no part."""
    # A decimal may be an ID, with more digits than a float keeps.
    codes, distinct = _encoded(column if kind_of(column.type) == "decimal" else _comparable(column, ""))
    places = np.empty(len(distinct), np.int32)
    places[as_array(pa.chunked_array([pc.sort_indices(distinct)]), np.int64)] = np.arange(len(distinct))
    return places[codes]


def nameless_factor(column: pa.ChunkedArray) -> Factor:
    """For a column that may hold IDs, such as the names of pairs."""
    codes = ranks(column)
    return Factor(codes, ("",) * (int(codes.max()) + 1))


def factor(column: pa.ChunkedArray, name: str, limit: int | None = None) -> Factor:
    """NULL, and NaN with it, is a level of its own."""
    codes, distinct = _encoded(_comparable(column, name))
    if limit is not None and len(distinct) > limit:
        raise DataError(  # A sampled source may have more levels than were sent.
            f"column {name!r} has at least {len(distinct):,} levels, over the limit of {limit}; group the rare ones"
        )
    try:
        texts = distinct.cast(pa.string()).to_pylist()
    except pa.ArrowException:
        raise DataError(f"column {name!r} holds {distinct.type}, which can't name a level; cast it to text") from None
    null_level = NULL_LEVEL
    while null_level in texts:
        null_level = f"({null_level})"
    nulls = distinct.is_null(nan_is_null=True).to_pylist()
    labels = [null_level if null else text for text, null in zip(texts, nulls, strict=True)]
    levels = sorted(set(labels))
    places = {level: place for place, level in enumerate(levels)}
    return Factor(np.array([places[label] for label in labels], dtype=np.int32)[codes], tuple(levels))


def taken(column: pa.ChunkedArray, rows: NDArray[np.intp]) -> pa.ChunkedArray:
    return plain(column).take(from_array(rows))


def from_array(values: NDArray[Any], nulls_of: pa.ChunkedArray | None = None) -> pa.ChunkedArray:
    has_nulls = nulls_of is not None and nulls_of.null_count
    validity = pa.py_buffer(np.packbits(~is_null(nulls_of), bitorder="little")) if has_nulls else None
    type_ = pa.from_numpy_dtype(values.dtype)
    return pa.chunked_array([pa.Array.from_buffers(type_, len(values), [validity, pa.py_buffer(values)])])


def _comparable(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """With one way to write each number: -0.0 as 0.0, and NULL as NaN."""
    if kind_of(column.type) not in ("float", "decimal", "interval"):
        return column
    values = numbers(column, name) + 0.0
    return from_array(np.where(np.isnan(values), np.nan, values))


def _encoded(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    chunks = pc.dictionary_encode(plain(column), null_encoding="encode").chunks  # they share one dictionary
    return as_array(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32), chunks[0].dictionary


def _seconds(column: pa.ChunkedArray) -> NDArray[np.float64]:
    if pa.types.is_duration(column.type):
        return np.asarray(as_array(column, np.int64) / _PER_SECOND[column.type.unit])
    spans = as_array(column, _INTERVAL)
    # As SQL's EXTRACT(EPOCH ...) has it: 365.25 days in a year, and 30 in a month.
    days = np.trunc(spans["months"] / 12) * 365.25 + np.fmod(spans["months"], 12) * 30 + spans["days"]
    return np.asarray(days * 86_400 + spans["nanoseconds"] / 1e9)


def _nearest_floats(column: pa.ChunkedArray) -> NDArray[np.float64]:
    """Arrow's cast is often a bit off, so the same decimal would give different floats from different warehouses."""
    if pa.types.is_decimal128(column.type) and 0 <= column.type.scale <= 22:
        whole = pa.chunked_array([chunk.view(pa.decimal128(38, 0)) for chunk in column.chunks], pa.decimal128(38, 0))
        digits = as_array(whole.cast(pa.float64()), np.float64)
        if np.abs(digits).max(initial=0) < 2**53:  # both sides are exact, so the division rounds once
            return np.asarray(digits / float(10**column.type.scale))
    return as_array(column.cast(pa.string()).cast(pa.float64()), np.float64)
