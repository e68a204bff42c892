"""Smaller forms of a column that lose nothing.

A wide source is held whole until its last metric is checked. Without either form, such a night takes a quarter
more memory.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.sources.columns import as_array, from_array, is_null, kind_of

_WIDE = (pa.float64(), pa.int64())
_SPARSE_BELOW = 0.2  # A value among zeros makes two runs, of 12 bytes each.
_FIRST_VALUES = 64
"""Most columns that are not small whole numbers show it within this many values."""


def compacted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Small whole numbers as narrow integers, and values among many zeros or NULLs as runs."""
    if not len(column) or column.type not in _WIDE:
        return column
    values = as_array(column, float if pa.types.is_floating(column.type) else np.int64)
    if column.null_count:
        values = np.where(is_null(column), 0, values)
    for narrow in (np.int8, np.int16):
        if _narrowed(values[:_FIRST_VALUES], narrow) is not None and (whole := _narrowed(values, narrow)) is not None:
            return from_array(whole, nulls_of=column)
    if np.count_nonzero(values != 0) < _SPARSE_BELOW * len(values):
        return min(column, pc.run_end_encode(column), key=lambda form: form.nbytes)
    return column


def joined(pieces: Sequence[pa.ChunkedArray], is_compacted: bool) -> pa.ChunkedArray:
    """A column's batches as one column. Only those that differ from its form are converted.

    Each batch may have been compacted on its own. Some drivers also choose types batch by batch: NULLs and then
    numbers, or narrow integers and then wide ones.
    """
    filled = [piece for piece in pieces if piece.null_count < len(piece)] or pieces[:1]
    common = _common_type({piece.type.value_type if _has_runs(piece) else piece.type for piece in filled})
    as_runs = all(map(_has_runs, filled))
    if is_compacted and common in _WIDE and len({piece.type for piece in filled}) > 1:
        as_runs = sum(map(_nonzero, filled)) < _SPARSE_BELOW * sum(map(len, pieces))
    form = pa.run_end_encoded(pa.int32(), common) if as_runs else common

    def converted(piece: pa.ChunkedArray) -> pa.ChunkedArray:
        if piece.type == form:
            return piece
        piece = pc.run_end_decode(piece) if _has_runs(piece) else piece
        is_filled = piece.null_count < len(piece)
        piece = piece.cast(common, safe=False) if is_filled else pa.chunked_array([pa.nulls(len(piece), common)])
        return pc.run_end_encode(piece) if as_runs else piece

    return pa.chunked_array([chunk for piece in pieces if len(piece) for chunk in converted(piece).chunks], form)


def _has_runs(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_run_end_encoded(column.type))


def _nonzero(column: pa.ChunkedArray) -> int:
    """About how many of its values are not zero. Each of those makes two runs."""
    if _has_runs(column):
        return sum(len(chunk.values) for chunk in column.chunks) // 2
    return int(pc.sum(column.cast(pa.bool_())).as_py())


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return next(iter(types))
    if {kind_of(type_) for type_ in types} <= {"integer", "float", "decimal"}:
        schemas = [pa.schema([("", type_)]) for type_ in types]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.large_string()


@np.errstate(invalid="ignore")
def _narrowed(values: NDArray[Any], type_: type[np.integer]) -> NDArray[np.integer] | None:
    whole = values.astype(type_)
    return whole if (whole == values).all() else None
