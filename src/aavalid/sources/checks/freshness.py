"""Refuses a load that has not arrived, which would otherwise be judged as if it were whole."""

from contextlib import suppress
from datetime import UTC, date, datetime, time

import pyarrow as pa

from aavalid.errors import DataError


def check_freshness(answer: pa.Table, end: date, max_lag_hours: float) -> None:
    newest = _instant(answer.column(0)[0]) if answer.shape == (1, 1) else None
    if newest is None:
        raise DataError("the freshness query must give one row with one timestamp or date; is its table empty?")
    lag_hours = (datetime.combine(end, time(), UTC) - newest).total_seconds() / 3600
    if lag_hours > max_lag_hours:
        raise DataError(
            f"the data is stale: the newest is from {newest:%Y-%m-%d %H:%M} UTC, {lag_hours:,.1f} hours before the "
            f"window's end, and `max_lag_hours` is {max_lag_hours:g}; run again once the load has arrived"
        )


def _instant(cell: pa.Scalar) -> datetime | None:
    """A time with no zone is in UTC. Text is taken too, since SQLite has nothing else."""
    value = cell.as_py()
    if isinstance(value, str | date):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(value))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
