"""Which per-unit columns a metric needs from a source. Worked out from names and types, before any row is read."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.definition import Aggregate
from aavalid.model.durations import DAY_SECONDS
from aavalid.model.grouping import grouped
from aavalid.model.settings import MetricSettings
from aavalid.sources.columns import (
    NUMERIC_KINDS,
    ColumnKind,
    find_column,
    holds_nan,
    kind_of,
    loosely,
    not_numeric,
)
from aavalid.sources.query.timeline import SECOND, Span, TimeFrame

PartRole = Literal[
    "id",
    "period",  # a switchback's period, counted from 1970
    "experiment",  # the number of a real experiment, in the timeline's order
    "arm",  # its arm, as text. A statement that has this leaves out the IDs that were in several.
    "ids",  # how many IDs a sampled row stands for
    "weight",  # the same in one of a statement's metrics, or 0 if the row was sent only for another
    "level",  # a sampled row's level of a segment, as the warehouse writes it in text
    "sign",  # what the unit shows of the rules on IDs and times: a Sign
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
    "max_raw_value",  # where types are undeclared, the greatest raw value: text if any is, as text sorts above numbers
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
    """A column of the table that has a row per unit."""

    role: PartRole
    column: str = ""
    also_not_null: str = ""
    """Only events that also have a value in this column count."""
    in_population: bool = False
    scope: Scope = Scope()

    def total(self, role: PartRole) -> "Part":
        """Another total of the same events."""
        if role == "events" or (role == "present" and not self.column and not self.also_not_null):
            return Part("events", scope=self.scope)
        return self._replace(role=role)


class Measured(NamedTuple):
    """A metric's value, or one side of its ratio."""

    part: Part
    aggregate: Aggregate | None


IDS, EVENTS, ENTRY, DAYS = Part("ids"), Part("events"), Part("entry"), Part("day")
PERIOD, EXPERIMENT, ARM, SIGN = Part("period"), Part("experiment"), Part("arm"), Part("sign")


class Sign(IntEnum):
    """What a row shows of the rules on IDs and times. The greatest among all the rows says if a rule may be broken."""

    NO_EVENT = 0
    MIDNIGHT_EVENT = 1
    TIMED_ENTRY = 2
    """An entry with a time of day. Events of that day would seem to precede it, if they have only dates."""
    SOUND_EVENT = 3
    BROKEN = 4

    @property
    def is_doubtful(self) -> bool:
        return self not in (Sign.MIDNIGHT_EVENT, Sign.SOUND_EVENT)


def window_of(settings: MetricSettings) -> Scope:
    delay, window = (duration.seconds if duration else 0 for duration in (settings.delay, settings.window))
    return Scope(delay=delay, window=window)


def waits_for_window(settings: MetricSettings) -> bool:
    """Whether an ID is left out until its window has closed."""
    return window_of(settings).counts_from_entry and settings.in_progress == "exclude"


def population_column(wanted: str, population: pa.Schema) -> str:
    try:
        return find_column(wanted, population.names)
    except DataError as error:
        raise DataError(f"in the population query, {error}") from None


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    id_column: str | None
    has_events: bool = False
    population: pa.Schema | None = None
    pre_experiment: tuple[str, ...] = ()
    timeline: TimeFrame | None = None
    filter_errors: dict[str, str] = field(default_factory=dict)
    """Why a filter can't be used, by its SQL."""

    @property
    def id_part(self) -> Part:
        part = Part("id", find_column(self.id_column or "", self.schema.names))
        if self.kind(part) == "nested":
            raise DataError(f"the ID column {part.column!r} holds {self.type(part)}; an ID is one number or text")
        return part

    @property
    def key_parts(self) -> list[Part]:
        """What tells one unit from another, in the order that units are sorted by."""
        if self.timeline and self.timeline.experiments:
            return [EXPERIMENT, self.id_part]
        return [self.id_part, PERIOD] if self.timeline and self.timeline.period else [self.id_part]

    def entered_id(self) -> Part:
        """The population's ID column, or with no population the source's."""
        if self.population is None:
            return self.id_part
        part = Part("id", population_column(self.id_part.column, self.population), in_population=True)
        kinds = {self.kind(self.id_part), self.kind(part)}
        if "text" in kinds and kinds & {"integer", "float", "decimal"}:  # Some warehouses would match '007' to 7.
            raise DataError("the ID is text in one query and a number in the other; cast both to the same type")
        return part

    def of_experiment(self, span: Span) -> "Layout":
        """For the units of one of the timeline's experiments."""
        assert self.timeline is not None, "experiments need times"
        last_day = span.end - timedelta(days=1)
        own = replace(self.timeline, start=span.start, last_day=last_day, runs_to_end=True, experiments=())
        return replace(self, timeline=own)

    def type(self, part: Part) -> pa.DataType:
        return (self.population if self.population and part.in_population else self.schema).field(part.column).type

    def kind(self, part: Part) -> ColumnKind:
        return kind_of(self.type(part))

    def can_be_infinite(self, part: Part) -> bool:
        return self.kind(part) == "unknown" or holds_nan(self.type(part))

    def _column(self, wanted: str) -> str:
        return find_column(wanted, self._names.get(loosely(wanted)) or self.schema.names)

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """Indexed, since each metric looks its columns up dozens of times, and a source may have thousands."""
        return grouped(self.schema.names, loosely)

    @cached_property
    def _population_names(self) -> dict[str, list[str]]:
        return grouped(self.population.names if self.population else [], loosely)

    def measured(self, settings: MetricSettings) -> list[Measured]:
        """The metric's value, or a ratio's two."""
        self._require_data(settings)
        measures = settings.measures
        names = [self._column(m.column) if m.column is not None else "" for m in measures]
        same_events = self.has_events and len(measures) == 2 and measures[0].filters == measures[1].filters
        others = names[::-1] if same_events and settings.nulls == "drop" else [""] * len(names)
        return [
            Measured(Part("value", name, other, scope=window_of(settings)._replace(filters=m.filters)), m.aggregate)
            for m, name, other in zip(measures, names, others, strict=True)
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
        entered = self._population_names.get(loosely(wanted))
        names = entered or self._names.get(loosely(wanted))
        if not names:  # The error suggests one of them.
            names = self.schema.names + (self.population.names if self.population else [])
        part = Part("value", find_column(wanted, names), in_population=bool(entered))
        self._require_one_value(part)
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
            if measure.aggregate == "count_distinct":
                self._require_one_value(part)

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
        if waits_for_window(settings):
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

    def _require_one_value(self, part: Part) -> None:
        if self.kind(part) == "nested":
            raise DataError(f"column {part.column!r} holds {self.type(part)}, but one value per row is needed")

    def _require_data(self, settings: MetricSettings) -> None:
        """The rules that depend on the data. Those that the keys alone decide are in catalog/cross_checks.py."""
        if timeline := self.timeline:
            timeline.require_resolution(window=settings.window, delay=settings.delay)
            if timeline.stray_end and (settings.looks or waits_for_window(settings)):
                raise DataError(timeline.stray_end)
            if timeline.stray_start and (settings.looks or settings.pre_period_days):
                raise DataError(timeline.stray_start)
            if timeline.start and timeline.start > timeline.last_day:
                raise DataError(
                    "the data's first `pre_period_days` serve as the pre-period, which leaves no day for the "
                    "experiment; lower it, or give more data"
                )
        for sql in (sql for measure in settings.measures for sql in measure.filters):
            if sql in self.filter_errors:
                raise DataError(f"in the filter, {self.filter_errors[sql]}")

    def _totals(self, measured: list[Measured], settings: MetricSettings) -> list[Part]:
        return [EVENTS, *(each.part.total(role) for each in measured for role in self._roles(each, settings))]

    def _roles(self, measured: Measured, settings: MetricSettings) -> list[PartRole]:
        part, aggregate = measured
        roles: list[PartRole] = ["events", "present"]
        if aggregate == "count" or not part.column:
            return roles
        if aggregate == "count_distinct":
            return [*roles, "distinct"]
        roles.append(aggregate if aggregate in ("max", "any") else "sum")
        if self.can_be_infinite(part):
            roles.append("infinite")
        if self.kind(part) == "unknown":
            roles.append("max_raw_value")
        if settings.needs_event_squares and not part.scope.before:
            roles.append("squares")
        return roles
