"""The rules on rows and IDs, which fail a whole source."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError
from aavalid.messages.wording import counted
from aavalid.sources.data.columns import as_array, plain


def check_ids(ids: pa.ChunkedArray, name: str) -> None:
    ids = plain(ids)
    is_float = pa.types.is_floating(ids.type)
    refuse_null_ids(pc.sum(ids.is_null(nan_is_null=True)).as_py() if is_float else ids.null_count, name)
    refuse_repeats(_repeats(ids), name)


def refuse_no_rows(rows: int, holder: str = "the data") -> None:
    if not rows:
        raise DataError(f"{holder} has no rows; check its filters and dates, and that it was loaded")


def refuse_null_ids(count: int, name: str, row: str = "row") -> None:
    if count:
        raise DataError(
            f"the ID column {name!r} is NULL in {counted(count, row)}; "
            "a row with no ID can't be randomised, so filter those out"
        )


def refuse_repeats(count: int, name: str) -> None:
    if count:
        raise DataError(
            f"the ID column {name!r} has a repeated ID in {counted(count, 'row')}; give one row per ID, "
            "or treat the rows as events with `aggregate` or `per: event` (in a catalog, on a `grain: event` source)"
        )


def _repeats(ids: pa.ChunkedArray) -> int:
    """The number of rows past each ID's first."""
    if not pa.types.is_integer(ids.type):
        return len(ids) - len(pc.unique(ids))
    values = as_array(ids, f"i{ids.type.byte_width}")
    if (values[1:] > values[:-1]).all():
        return 0
    ordered = np.sort(values)  # several times faster than hashing
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))
