"""Data frames as columns to select from."""

from typing import Any

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.files.typed_columns import TypedColumns


def frame_columns(frame: Any) -> TypedColumns:
    """A pandas frame's named index counts as columns, since it often holds the ID."""
    if hasattr(frame, "iloc"):
        frame = frame.to_frame() if frame.ndim == 1 else frame
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        series = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
        return TypedColumns([str(name) for name, _ in series], lambda position: _from_pandas(series[position][1]))
    if hasattr(frame, "to_series"):
        return TypedColumns(frame.columns, lambda position: _from_polars(frame.to_series(position)))
    try:
        table = pa.table(frame)
    except (TypeError, ValueError) as error:
        raise DataError(f"give a data frame, an Arrow table or a dict of equally long columns: {error}") from None
    return TypedColumns(table.column_names, table.column)


def _from_pandas(column: Any) -> pa.ChunkedArray:
    """A column that Arrow can't hold, such as numbers mixed with text, becomes text and fails only its own metric."""
    if column.dtype == "float64":  # The data rules read NaN as missing, so this needs no scan.
        return pa.chunked_array([column.to_numpy()])
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        array = pa.array(column.astype("string"))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _from_polars(column: Any) -> pa.ChunkedArray:
    if str(column.dtype) not in ("Int128", "UInt128"):
        return pa.chunked_array(column)
    # Arrow has no such integers. Its widest decimals keep every digit.
    return pa.chunked_array(column.cast(str)).cast(pa.string()).cast(pa.decimal256(39, 0))
