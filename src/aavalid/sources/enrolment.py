"""A real experiment's per-unit columns, as the arrays that its assignment is checked on."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.errors import DataError
from aavalid.model.enrolment import NO_GROUP, Grouping
from aavalid.sources.columns import as_array, is_missing, kind_of, numbers, plain, ranks
from aavalid.sources.files.numbers import count_non_numbers, spread_values
from aavalid.sources.files.times import looks_like_times, microseconds


def groupings_and_times(
    columns: Mapping[str, pa.ChunkedArray],
) -> tuple[dict[str, Grouping], dict[str, NDArray[np.int64]]]:
    """The columns that the arms might follow: those that name groups, and those that hold a time for every unit."""
    groupings, times = {}, {}
    for name, column in ((name, plain(column)) for name, column in columns.items()):
        kind = kind_of(column.type)
        if (found := _times(column, name)) is not None:
            times[name] = found
        elif kind in ("text", "other", "integer") or (kind in ("float", "decimal") and _is_whole(column, name)):
            codes = np.where(is_missing(column), NO_GROUP, ranks(column)).astype(np.int32)
            groupings[name] = Grouping(codes, is_numeric=_holds_numbers(column))
    return groupings, times


def _times(column: pa.ChunkedArray, name: str) -> NDArray[np.int64] | None:
    kind = kind_of(column.type)
    # Numbers count as times only if they are as large as seconds since 1970.
    may_be_epoch = kind == "integer" and not column.null_count and pc.min(column).as_py() > 10**8
    if kind == "time" or may_be_epoch or (kind == "text" and looks_like_times(column.cast(pa.string()))):
        with suppress(DataError, pa.ArrowException):
            if not (times := microseconds(column, name)).null_count:
                return as_array(times, np.int64)
    return None


def _is_whole(column: pa.ChunkedArray, name: str) -> bool:
    """pandas turns a column of IDs into floats as soon as one is missing."""
    values = numbers(column, name)
    return bool((np.floor(values) == values)[~np.isnan(values)].all())


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    if kind_of(column.type) != "text":
        return kind_of(column.type) != "other"
    values = spread_values(column.cast(pa.string()))
    return 2 * count_non_numbers(values) < len(values)
