"""Which dates a run may check."""

from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from itertools import takewhile
from typing import Literal

from aavalid.errors import SettingsError
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.sql_text import source_binds

Every = Literal["day", "week", "month"]
MAX_DATES = 3660


def today() -> date:
    return datetime.now(UTC).date()


def refuse_future(as_of: date) -> None:
    """Its window is not over, and it would stand in history as the latest night."""
    if as_of > today():
        raise SettingsError(f"{as_of} is in the future; give {today()}, which is today in UTC, or an earlier date")


def dates_between(first: date, last: date, every: Every) -> list[date]:
    if first > last:
        raise SettingsError(f"The first date, {first}, is after the last, {last}")
    refuse_future(last)
    dates = list(takewhile(lambda day: day <= last, (_step(first, every, steps) for steps in range(MAX_DATES + 1))))
    if len(dates) > MAX_DATES:
        raise SettingsError(f"A backfill takes up to {MAX_DATES:,} dates; shorten the range")
    return dates


def _step(first: date, every: Every, steps: int) -> date:
    if every != "month":
        return first + timedelta(days=steps * (7 if every == "week" else 1))
    year, month = divmod(12 * first.year + first.month - 1 + steps, 12)
    return date(year, month + 1, min(first.day, monthrange(year, month + 1)[1]))


def refuse_undated_sources(catalog: Catalog, metrics: list[str]) -> None:
    """For past dates whose results would be stored."""
    sources = sorted({catalog.metrics[metric].source for metric in metrics})
    if undated := [name for name in sources if "end" not in source_binds(catalog.sources[name])]:
        raise SettingsError(
            "A past date needs SQL that binds :end, or today's data would be stored under it. It is not bound in: "
            f"{', '.join(undated)}. Add a condition such as `created_at < :end`, or name other metrics with --metric."
        )
