"""Times that lie far from all the others. A file starts and ends where its times do, so one of them would move it."""

import numpy as np
from numpy.typing import NDArray

from aavalid.messages.formats import counted
from aavalid.model.durations import MAX_DAYS
from aavalid.sources.query.timeline import date_of

_STRAY_SHARE = 0.01
"""More rows than this beyond a gap are a part of the data, such as the first day after a holiday."""
_LEAST_ROWS = 20
"""With fewer, nothing shows how long a usual gap is."""
_GAP_FACTOR = 3
"""A gap is unusual if it is over this many times the longest between the other rows."""


def stray_times(days: NDArray[np.int64], column: str) -> tuple[str | None, str | None]:
    """What is wrong with the first times and with the last, if anything. `days` has each row's day number."""
    distinct, counts = np.unique(days, return_counts=True)
    return _stray(-distinct[::-1], counts[::-1], column, "before"), _stray(distinct, counts, column, "after")


def _stray(distinct: NDArray[np.int64], counts: NDArray[np.int64], column: str, side: str) -> str | None:
    """Looks at the end of `distinct`, which is negated for the side before the others."""
    sign, rows = 1 if side == "after" else -1, int(counts.sum())
    gaps, beyond = np.diff(distinct), rows - np.cumsum(counts)[:-1]
    few = max(1, _STRAY_SHARE * rows)
    are_few = (beyond <= few) & (rows >= _LEAST_ROWS)
    usual = gaps[(beyond > few) & (rows - beyond > few)].max(initial=1)
    # No experiment has a gap of many years, so placeholders such as 9999-12-31 are stray however many there are.
    is_stray = (are_few & (gaps > _GAP_FACTOR * usual)) | ((gaps > MAX_DAYS) & (beyond < rows / 2))
    if not is_stray.any():
        return None
    first = int(is_stray.argmax())
    edge, name = int(distinct[first]) * sign, column if column.isidentifier() else f'"{column}"'
    condition = f"{name} < '{date_of(edge + 1)}'" if side == "after" else f"{name} >= '{date_of(edge)}'"
    return (
        f"column {column!r} has {counted(int(beyond[first]), 'time')} at least {gaps[first]:,} days {side} all the "
        f"others, so it isn't clear where the data {'ends' if side == 'after' else 'starts'}; correct those times, "
        f"or leave their rows out with `where: {condition}`"
    )
