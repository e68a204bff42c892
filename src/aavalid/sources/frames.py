"""Data frames as Arrow tables."""

from typing import Any

import pyarrow as pa

from aavalid.errors import DataError


def as_table(frame: Any) -> pa.Table:
    """A pandas frame's named index counts as columns, since it often holds the ID."""
    if not hasattr(frame, "iloc"):
        try:
            return pa.table(frame)
        except (TypeError, ValueError) as error:
            raise DataError(f"give a data frame, an Arrow table or a dict of equally long columns: {error}") from None
    frame = frame.to_frame() if frame.ndim == 1 else frame
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    return pa.table([_as_array(column) for _, column in columns], names=[str(name) for name, _ in columns])


def _as_array(column: Any) -> pa.Array:
    """A column that Arrow can't hold, such as numbers mixed with text, becomes text and fails only its own metric."""
    if column.dtype == "float64":  # The data rules read NaN as missing, so this needs no scan.
        return pa.array(column.to_numpy())
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(column.astype("string"))
