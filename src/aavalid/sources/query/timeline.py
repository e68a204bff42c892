"""Where a source's events lie in time. In our SQL and after it, a time is microseconds since 1970, UTC."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from aavalid.errors import DataError
from aavalid.model.durations import DAY_SECONDS, Duration

SECOND = 1_000_000
DAY = DAY_SECONDS * SECOND
_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def date_of(number: int) -> date:
    try:
        return _EPOCH + timedelta(days=number)
    except OverflowError:
        raise DataError("a time lies outside the years 1 to 9999; check the unit of the time column") from None


class Span(NamedTuple):
    """The days of a real experiment: from `start`, up to but not including `end`."""

    name: str
    start: date
    end: date
    stride: int = 1
    """Only one of its IDs in this many is read."""


@dataclass(frozen=True)
class TimeFrame:
    event_time: str
    last_day: date
    """Events and entries count up to the end of this day."""
    start: date | None = None
    rows_since: date | None = None
    """Where it is known that an earlier :start only adds earlier rows, the day from which the usual query has them."""
    entry_time: str | None = None
    """The population's column. With no population, an ID enters with its first event."""
    runs_to_end: bool = True
    """False where the queries take no notice of :end, so that the data may stop long before `last_day`."""
    dates_only: bool = False
    """The events have no time of day."""
    period: Duration | None = None
    washout: Duration | None = None
    experiments: tuple[Span, ...] = ()
    """Where the population is an exposure table, each ID in each of these experiments is a unit."""
    salt: str | None = None
    """If set, the IDs of experiments are sent as pseudonyms."""
    stray_start: str | None = None
    """In a file, why the first day can't be relied on."""
    stray_end: str | None = None

    @property
    def end_time(self) -> int:
        return (day_number(self.last_day) + 1) * DAY

    def __post_init__(self) -> None:
        self.require_resolution(period=self.period, washout=self.washout)

    def require_resolution(self, **durations: Duration | None) -> None:
        for key, duration in durations.items():
            if self.dates_only and duration and duration.seconds % DAY_SECONDS:
                raise DataError(
                    f"`{key}: {duration}` needs times of day, but column {self.event_time!r} holds only dates; "
                    "give the events' timestamps, or whole days"
                )
