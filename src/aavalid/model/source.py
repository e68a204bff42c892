"""A source: one query, and how its rows become units."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from aavalid.model.durations import Duration, Length, Offset
from aavalid.model.fields import Names, Section


class Population(Section):
    """Who entered the experiment, and when."""

    query: str = Field(description="SQL that gives the source's ID column and an entry time; or `sql`, a file.")
    entry_time: str = Field("entry_time", description="The column that holds the entry time.")


class Freshness(Section):
    query: str = Field(description="SQL that gives the time of the newest loaded data; or `sql`, a file.")
    max_lag_hours: float = Field(24, gt=0, description="How far before the window's end that time may be.")


class Source(Section):
    query: str = Field(description="SQL that may bind :start and :end; or `sql`, a file.")
    id: str = Field(description="The column that experiments randomise on.")
    window_days: int | None = Field(None, ge=1, description="start = end - window_days; end is the as-of date.")
    grain: Literal["id", "event"] = Field("id", description="Whether a row is one ID or one event.")
    event_time: str | None = Field(
        None, description="The events' time column. With no population, an ID enters with its first event."
    )
    period: Length = Field(None, description="A switchback's period, such as 4h: each ID in each period is a unit.")
    washout: Offset = Field(None, description="Events this early in a switchback's period are left out, such as 15m.")
    population: Population | None = Field(None, description="Counts each ID once, from its first entry.")
    pre_experiment: Names = Field((), description="Columns that predate the experiment, which remedies may adjust for.")
    freshness: Freshness | None = Field(None, description="Refuses a load that has not arrived yet.")
    collapse: bool = Field(False, description="Have the warehouse collapse equal values to (value, count) rows.")
    timeout_seconds: float = Field(1800, gt=0, description="The time limit of each query.")
    retries: int = Field(3, ge=0, le=10, description="Retries after a transient error, such as a lost connection.")
    max_rows: int = Field(100_000_000, ge=1, description="A result with more rows is refused.")
    max_memory_mb: int | None = Field(
        None, ge=1, description="A larger result is refused; half of free memory by default."
    )


def switchback_conflicts(
    period: Duration | None, washout: Duration | None, event_time: str | None
) -> Iterator[tuple[str, str]]:
    """Each key that makes no sense as it stands, and why."""
    if period and event_time is None:
        yield "period", "needs the events' times; name their column as event_time"
    if washout and not period:
        yield "washout", "is the start of a switchback's period, so it needs period"
    if washout and period and washout.seconds >= period.seconds:
        yield "washout", f"must be shorter than the period of {period}, or no event is left"
