"""Which per-ID columns a metric needs from a source. Worked out from names and types, before any row is read."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.definition import Aggregate
from aavalid.model.durations import DAY_SECONDS
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import (
    NUMERIC_KINDS,
    Kind,
    find_column,
    holds_nan,
    kind_of,
    matching_columns,
    not_numeric,
)
from aavalid.sources.query.timeline import SECOND, Timeline

Role = Literal[
    "id",
    "period",  # a switchback's period, counted from 1970
    "ids",  # how many IDs a collapsed row stands for
    "suspect",  # 1 if the rules on IDs and times may be broken
    "value",  # the ID's one value of the column
    "varies",  # 1 if the ID's rows disagree on that value
    "entry",  # the time of the ID's entry
    "open",  # 1 if the ID's window is still open at the end
    "day",  # splits an ID's row into one per active day
    "event",  # splits an ID's row into one per value of the column
    "events",
    "present",  # the events that have a value
    "distinct",
    "infinite",  # the events whose value is infinite
    "witness",  # where types are undeclared, the greatest raw value: text if any is, as text sorts above numbers
    "sum",
    "max",
    "any",
    "squares",
]


class Scope(NamedTuple):
    """Which of an ID's events count. Lengths are in seconds, and zero where they are not set."""

    filters: tuple[str, ...] = ()
    delay: int = 0
    window: int = 0
    before: int = 0
    """The events of this long before the entry, and none after it."""

    @property
    def counts_from_entry(self) -> bool:
        return bool(self.delay or self.window or self.before)

    @property
    def bounds(self) -> tuple[int, int | None]:
        """In microseconds from the entry: the first moment that counts, and the first that no longer does."""
        if self.before:
            return -self.before * SECOND, 0
        return self.delay * SECOND, (self.delay + self.window) * SECOND if self.window else None

    @property
    def settling_time(self) -> int:
        """From the entry to the last moment of the window, or with only a delay to the first that counts."""
        first, last = self.bounds
        return first if last is None else last - 1


class Part(NamedTuple):
    """A column of the table that has a row per ID."""

    role: Role
    column: str = ""
    beside: str = ""
    """Only events that also have a value in this column count."""
    in_population: bool = False
    scope: Scope = Scope()

    def total(self, role: Role) -> "Part":
        """Another total of the same events."""
        if role == "events" or (role == "present" and not self.column and not self.beside):
            return Part("events", scope=self.scope)
        return self._replace(role=role)


class Measured(NamedTuple):
    """A metric's value, or one side of its ratio."""

    part: Part
    aggregate: Aggregate | None


IDS, EVENTS, ENTRY, DAYS = Part("ids"), Part("events"), Part("entry"), Part("day")
PERIOD, SUSPECT = Part("period"), Part("suspect")


def window_of(settings: MetricSettings) -> Scope:
    delay, window = (duration.seconds if duration else 0 for duration in (settings.delay, settings.window))
    return Scope(delay=delay, window=window)


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    id_column: str | None
    has_events: bool = False
    population: pa.Schema | None = None
    pre_experiment: tuple[str, ...] = ()
    timeline: Timeline | None = None
    filter_errors: dict[str, str] = field(default_factory=dict)
    """Why a filter can't be used, by its SQL."""

    @property
    def id_part(self) -> Part:
        part = Part("id", find_column(self.id_column or "", self.schema.names))
        if self.kind(part) == "nested":
            raise DataError(f"the ID column {part.column!r} holds {self.type(part)}; an ID is one number or text")
        return part

    @property
    def unit_parts(self) -> list[Part]:
        """What tells one unit from another."""
        return [self.id_part, PERIOD] if self.timeline and self.timeline.period else [self.id_part]

    def type(self, part: Part) -> pa.DataType:
        return (self.population if self.population and part.in_population else self.schema).field(part.column).type

    def kind(self, part: Part) -> Kind:
        return kind_of(self.type(part))

    def can_be_infinite(self, part: Part) -> bool:
        return self.kind(part) == "unknown" or holds_nan(self.type(part))

    def _column(self, wanted: str) -> str:
        return find_column(wanted, self._spellings.get(wanted.strip().casefold()) or self.schema.names)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """Each metric looks its columns up dozens of times, and a source may have thousands."""
        found: dict[str, list[str]] = {}
        for name in self.schema.names:
            found.setdefault(name.strip().casefold(), []).append(name)
        return found

    def measured(self, settings: MetricSettings) -> list[Measured]:
        """The metric's value, or a ratio's two."""
        self._require_rows(settings)
        measures = settings.measures
        names = [self._column(m.column) if m.column is not None else "" for m in measures]
        same_events = self.has_events and len(measures) == 2 and measures[0].filters == measures[1].filters
        besides = names[::-1] if same_events and settings.nulls == "drop" else [""] * len(names)
        return [
            Measured(Part("value", name, beside, scope=window_of(settings)._replace(filters=m.filters)), m.aggregate)
            for m, name, beside in zip(measures, names, besides, strict=True)
        ]

    def measured_before(self, settings: MetricSettings) -> list[Measured]:
        """The same, over the metric's pre-period, if it has one."""
        if not settings.pre_period_days:
            return []
        before = settings.pre_period_days * DAY_SECONDS
        return [
            Measured(part._replace(scope=Scope(part.scope.filters, before=before)), aggregate)
            for part, aggregate in self.measured(settings)
        ]

    def attribute(self, wanted: str) -> Part:
        """A covariate, segment or stratum. The population's column comes first, as IDs with no events have it too."""
        entered = self.population.names if self.population else []
        in_population = bool(matching_columns(wanted, entered))
        names = entered if in_population else [*self.schema.names, *entered]
        part = Part("value", find_column(wanted, names), in_population=in_population)
        if self.kind(part) == "nested":
            raise DataError(f"column {part.column!r} holds {self.type(part)}, but one value per row is needed")
        return part

    def candidates(self, settings: MetricSettings) -> dict[str, Part]:
        """The pre-experiment columns that exist, and that the metric neither measures nor adjusts for."""
        used = [Part("value", part.column) for part, _ in self.measured(settings)]
        used += map(self.attribute, settings.covariates)
        found = {}
        for name in self.pre_experiment:
            with suppress(DataError):
                found[name] = self.attribute(name)
        return {name: part for name, part in found.items() if part not in used}

    def require_numbers(self, settings: MetricSettings) -> None:
        for (part, _), measure in zip(self.measured(settings), settings.measures, strict=True):
            if part.column and measure.needs_numbers and self.kind(part) not in NUMERIC_KINDS:
                raise not_numeric(part.column, self.type(part))
            if measure.aggregate == "count_distinct" and self.kind(part) == "nested":
                raise DataError(f"column {part.column!r} holds {self.type(part)}, but one value per row is needed")

    def parts(self, settings: MetricSettings) -> list[Part]:
        measured = self.measured(settings)
        attributes = [
            *map(self.attribute, settings.covariates + settings.segments + settings.strata),
            *self.candidates(settings).values(),
        ]
        if not self.has_events:
            return list(dict.fromkeys([part for part, _ in measured] + attributes))
        self.require_numbers(settings)
        parts = self._totals(measured, settings) + self._totals(self.measured_before(settings), settings)
        parts += [*attributes, *(part.total("varies") for part in attributes)]
        if window_of(settings).counts_from_entry:
            parts.append(Part("open", scope=window_of(settings)))
        if settings.looks:
            parts.append(ENTRY)
        return list(dict.fromkeys(parts))

    def step_parts(self, settings: MetricSettings) -> list[Part]:
        """What the metric needs for each of an ID's days or events. Most need nothing."""
        measured = self.measured(settings)
        splits = [DAYS] if settings.looks else []
        if settings.is_event_quantile:
            splits.append(measured[0].part.total("event"))
        return list(dict.fromkeys([*splits, *self._totals(measured, settings)])) if splits else []

    def readable(self, metrics: Iterable[MetricSettings]) -> list[MetricSettings]:
        """A metric with a wrong column is left out: it fails alone, when its data is asked for."""
        kept = []
        for settings in metrics:
            with suppress(DataError):
                self.parts(settings)
                kept.append(settings)
        return kept

    def _require_rows(self, settings: MetricSettings) -> None:
        if settings.reads_events and not self.has_events:
            raise DataError("`aggregate` and `per: event` need event rows; give the source `grain: event`")
        if self.has_events and not settings.reads_events:
            raise DataError("the rows are events, so the metric needs `aggregate` or `per: event`")
        timed = ["looks"] if settings.looks else settings.keys_from_entry
        if timed and self.timeline is None:
            raise DataError(
                f"`{timed[0]}` needs event rows with times; name their column as `event_time` (--event-time)"
            )
        if self.timeline:
            self.timeline.require_resolution(window=settings.window, delay=settings.delay)
            if self.timeline.period and settings.keys_from_entry:
                raise DataError(f"`{settings.keys_from_entry[0]}` counts from an ID's entry, which a switchback lacks")
            if self.timeline.start and self.timeline.start >= self.timeline.end:
                raise DataError(
                    "the data's first `pre_period_days` serve as the pre-period, which leaves no day for the "
                    "experiment; lower it, or give more data"
                )
        for sql in (sql for measure in settings.measures for sql in measure.filters):
            if sql in self.filter_errors:
                raise DataError(f"in the filter, {self.filter_errors[sql]}")

    def _totals(self, measured: list[Measured], settings: MetricSettings) -> list[Part]:
        return [EVENTS, *(each.part.total(role) for each in measured for role in self._roles(each, settings))]

    def _roles(self, measured: Measured, settings: MetricSettings) -> list[Role]:
        part, aggregate = measured
        roles: list[Role] = ["events", "present"]
        if aggregate == "count" or not part.column:
            return roles
        if aggregate == "count_distinct":
            return [*roles, "distinct"]
        roles.append(aggregate if aggregate in ("max", "any") else "sum")
        if self.can_be_infinite(part):
            roles.append("infinite")
        if self.kind(part) == "unknown":
            roles.append("witness")
        if settings.needs_event_squares and not part.scope.before:
            roles.append("squares")
        return roles
