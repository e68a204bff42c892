"""Smaller forms of a column that lose nothing. A wide source is held whole until its last metric is checked."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.sources.columns import as_array, from_array, is_null

_SPARSE_BELOW = 0.2  # A value among zeros makes two runs, of 12 bytes each.
_GLANCE = 64


def compacted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Small whole numbers as narrow integers, and values among many zeros or NULLs as runs."""
    if not len(column) or column.type not in (pa.float64(), pa.int64()):
        return column
    values = as_array(column, float if pa.types.is_floating(column.type) else np.int64)
    if column.null_count:
        values = np.where(is_null(column), 0, values)
    for narrow in (np.int8, np.int16):
        if _narrowed(values[:_GLANCE], narrow) is not None and (whole := _narrowed(values, narrow)) is not None:
            return from_array(whole, nulls_of=column)
    if np.count_nonzero(values != 0) < _SPARSE_BELOW * len(values):
        return min(column, pc.run_end_encode(column), key=lambda form: form.nbytes)
    return column


def expanded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.run_end_decode(column) if pa.types.is_run_end_encoded(column.type) else column


@np.errstate(invalid="ignore")
def _narrowed(values: NDArray[Any], type_: type[np.integer]) -> NDArray[np.integer] | None:
    whole = values.astype(type_)
    return whole if (whole == values).all() else None
