"""Which per-ID columns a metric needs from a source. Worked out from names and types, before any row is read."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.data.columns import NUMERIC_KINDS, Kind, find_column, kind_of, matching_columns, not_numeric

Role = Literal[
    "id",
    "ids",  # how many IDs a collapsed row stands for
    "value",  # the ID's one value of the column
    "varies",  # 1 if the ID's rows disagree on that value
    "events",
    "present",  # the events that have a value
    "infinite",  # the events whose value is infinite
    "witness",  # where types are undeclared, the greatest raw value: text if any is, as text sorts above numbers
    "sum",
    "max",
    "any",
    "squares",
]


class Part(NamedTuple):
    """A column of the table that has a row per ID."""

    role: Role
    column: str = ""
    beside: str = ""
    """Only events that also have a value in this column count."""
    in_population: bool = False


IDS, EVENTS = Part("ids"), Part("events")


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    id_column: str | None
    has_events: bool = False
    population: pa.Schema | None = None
    pre_experiment: tuple[str, ...] = ()

    @property
    def id_part(self) -> Part:
        part = Part("id", find_column(self.id_column or "", self.schema.names))
        if self.kind(part) == "nested":
            raise DataError(f"the ID column {part.column!r} holds {self.type(part)}; an ID is one number or text")
        return part

    def type(self, part: Part) -> pa.DataType:
        return (self.population if self.population and part.in_population else self.schema).field(part.column).type

    def kind(self, part: Part) -> Kind:
        return kind_of(self.type(part))

    def measured(self, settings: MetricSettings) -> list[Part]:
        """The metric's column, or a ratio's two, or none for a count of events."""
        if settings.reads_events and not self.has_events:
            raise DataError("`aggregate` and `per: event` need event rows; give the source `grain: event`")
        if self.has_events and not settings.reads_events:
            raise DataError("the rows are events, so the metric needs `aggregate` or `per: event`")
        wanted = settings.measured_columns
        names = [find_column(name, self.schema.names) for name in wanted]
        drops_pairs = self.has_events and settings.nulls == "drop" and len(names) == 2
        return [Part("value", name, names[1 - place] if drops_pairs else "") for place, name in enumerate(names)]

    def attribute(self, wanted: str) -> Part:
        """A covariate or segment. The population's column is preferred, since IDs with no events have it too."""
        entered = self.population.names if self.population else []
        in_population = bool(matching_columns(wanted, entered))
        names = entered if in_population else [*self.schema.names, *entered]
        part = Part("value", find_column(wanted, names), in_population=in_population)
        if self.kind(part) == "nested":
            raise DataError(f"column {part.column!r} holds {self.type(part)}, but one value per row is needed")
        return part

    def candidates(self, settings: MetricSettings) -> dict[str, Part]:
        """The pre-experiment columns that exist, and that the metric neither measures nor adjusts for."""
        used = [Part("value", part.column) for part in self.measured(settings)]
        used += map(self.attribute, settings.covariates)
        found = {}
        for name in self.pre_experiment:
            with suppress(DataError):
                found[name] = self.attribute(name)
        return {name: part for name, part in found.items() if part not in used}

    def require_numbers(self, settings: MetricSettings) -> None:
        for part in self.measured(settings):
            if settings.aggregate != "count" and self.kind(part) not in NUMERIC_KINDS:
                raise not_numeric(part.column, self.type(part))

    def parts(self, settings: MetricSettings) -> list[Part]:
        measured = self.measured(settings)
        attributes = [
            *map(self.attribute, settings.covariates + settings.segments),
            *self.candidates(settings).values(),
        ]
        if not self.has_events:
            return list(dict.fromkeys(measured + attributes))
        self.require_numbers(settings)
        totals = [part._replace(role=role) for part in measured for role in self._roles(part, settings)]
        return list(dict.fromkeys([EVENTS, *totals, *attributes, *(a._replace(role="varies") for a in attributes)]))

    def part_sets(self, metrics: Iterable[MetricSettings]) -> list[list[Part]]:
        """Each metric's parts. A metric with a faulty column has none: it fails alone, when its data is asked for."""
        sets = {}
        for settings in metrics:
            with suppress(DataError):
                parts = self.parts(settings)
                sets[frozenset(parts)] = parts
        return list(sets.values())

    def _roles(self, part: Part, settings: MetricSettings) -> list[Role]:
        if settings.aggregate == "count":
            return ["present"]
        kind = self.kind(part)
        roles: list[Role] = ["present", settings.aggregate if settings.aggregate in ("max", "any") else "sum"]
        if kind in ("float", "decimal", "unknown"):
            roles.append("infinite")
        if kind == "unknown":
            roles.append("witness")
        if settings.needs_event_squares:
            roles.append("squares")
        return roles
