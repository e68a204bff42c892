"""A source: a query, a file or a frame, and how its rows become units."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from aavalid.model.definition import DefinitionSettings
from aavalid.model.durations import Length, Offset
from aavalid.model.fields import Names, Section

USUAL_SAMPLE_IDS = 200_000

_Level = Annotated[str | None, BeforeValidator(lambda level: None if level is None else str(level))]


class Population(Section):
    """Who entered the experiment, and when."""

    query: str = Field(description="SQL that gives the source's ID column and an entry time; or `sql`, a file.")
    entry_time: str = Field("entry_time", description="The column that holds the entry time.")


class Freshness(Section):
    query: str = Field(description="SQL that gives the time of the newest loaded data; or `sql`, a file.")
    max_lag_hours: float = Field(24, gt=0, description="How far before the window's end that time may be.")


class Source(Section):
    # A file or a frame has an empty query, and an empty ID if each of its rows is a unit.
    query: str = Field(description="SQL that may use :start and :end; or `sql`, a file.")
    id: str = Field(description="The column that experiments randomise on.")
    window_days: int | None = Field(
        None,
        ge=1,
        description="`:start` is this many days before `:end`, the as-of date: a usual experiment's length.",
    )
    grain: Literal["id", "event"] = Field(
        "id",
        description="With `id`, each ID has one row. With `event`, it may have many, and each metric aggregates them.",
    )
    event_time: str | None = Field(
        None, description="The events' time column. With no population, an ID enters with its first event."
    )
    period: Length = Field(None, description="A switchback's period, such as 4h: each ID in each period is a unit.")
    washout: Offset = Field(None, description="Events this early in a switchback's period are left out, such as 15m.")
    population: Population | None = Field(
        None,
        description="Each ID counts once, from its first entry. It needs `grain: event` and `event_time`.",
    )
    pre_experiment: Names = Field((), description="Columns that predate the experiment, which remedies may adjust for.")
    freshness: Freshness | None = Field(None, description="Refuses a load that has not arrived yet.")
    sample_ids: int | None = Field(
        None,
        ge=10_000,
        description="Read about this many IDs, and every extreme one. Use 200000 for a source of many millions of IDs.",
    )
    timeout_seconds: float = Field(1800, gt=0, description="The time limit of each query.")
    retries: int = Field(3, ge=0, le=10, description="Retries after a transient error, such as a lost connection.")
    max_rows: int = Field(100_000_000, ge=1, description="A result with more rows is refused.")
    max_memory_mb: int | None = Field(
        None, ge=1, description="A larger result is refused; half of free memory by default."
    )
    arm: SkipJsonSchema[str | None] = Field(None, exclude=True)
    """In a file or a frame, the column of a real experiment's arms. A catalog has `exposures` for that."""
    control: SkipJsonSchema[_Level] = Field(None, exclude=True)

    def for_metrics(self, metrics: Iterable[DefinitionSettings]) -> "Source":
        """A file's or a frame's rows are events if they have times, or if any metric reads events."""
        has_events = self.event_time is not None or any(settings.reads_events for settings in metrics)
        return self.model_copy(update={"grain": "event" if has_events else "id"})
