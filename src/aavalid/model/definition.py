"""The settings that say what each unit's value is."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, StringConstraints

from aavalid.model.caps import Cap, Percentile
from aavalid.model.durations import MAX_DAYS, Length, Offset
from aavalid.model.fields import Conflicts, Names, Section
from aavalid.model.thresholds import OptionalThreshold

MAX_COVARIATE_LEVELS = 500
PRE_PERIOD_NAMES = ("pre_period", "pre_period_denominator")
"""The covariates that `pre_period_days` adds: the metric's earlier value, and a ratio's earlier denominator."""

Aggregate = Literal["sum", "count", "count_distinct", "mean", "max", "any"]
Filter = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class RatioSide(Section):
    """A numerator or a denominator with keys of its own."""

    column: str | None = Field(None, description="The column to aggregate; count and any need none.")
    aggregate: Aggregate | None = Field(None, description="By default the metric's own.")
    filter: Filter | None = Field(None, description="Only these events count, of those that the metric's filter keeps.")


def _parse_side(value: object) -> object:
    """A union would report each mistake twice, once for each form."""
    if isinstance(value, Mapping):
        return RatioSide.model_validate(value)
    if value is None or isinstance(value, str | int | float | RatioSide):
        return value
    raise ValueError("write a column's name, or a mapping with column, aggregate and filter")


Side = Annotated[str | RatioSide | None, BeforeValidator(_parse_side)]


class Measure(NamedTuple):
    """The metric's value, or one side of its ratio, with the metric's own keys filled in."""

    column: str | None
    aggregate: Aggregate | None
    filters: tuple[str, ...]

    @property
    def needs_numbers(self) -> bool:
        return self.aggregate not in ("count", "count_distinct")


class DefinitionSettings(Section):
    column: str | None = Field(None, description="The column that holds the metric.")
    numerator: Side = Field(None, description="A ratio's numerator: a column, or its column, aggregate and filter.")
    denominator: Side = Field(None, description="A ratio's denominator, written as the numerator is.")
    nulls: Literal["error", "zero", "drop"] = Field(
        "error", description="What a missing value is: an error of the metric, a zero, or a reason to drop the ID."
    )
    aggregate: Aggregate | None = Field(
        None,
        description="On event rows: how each ID's events become one value. With count or any, no column is needed.",
    )
    per: Literal["id", "event"] = Field(
        "id",
        description="On event rows: with event, the metric is the mean of events, and arms are still assigned by id.",
    )
    no_events: Literal["drop", "zero"] = Field(
        "drop",
        description="With aggregate: mean or max, whether to drop an ID with no events, or to count it as zero.",
    )
    threshold: OptionalThreshold = Field(
        None, description="With aggregate: the metric is 1 for an ID whose total is at least this, or meets '> 50'."
    )
    filter: Filter | None = Field(
        None, description="On event rows: an SQL condition. Only the events that meet it count."
    )
    window: Length = Field(
        None, description="On event rows: count events for this long from each ID's entry, such as 72h."
    )
    delay: Offset = Field(
        None, description="On event rows: start counting this long after each ID's entry, such as 7d."
    )
    in_progress: Literal["include", "exclude"] = Field(
        "exclude",
        description="Whether to include or exclude an ID whose window is still open; by default the platform's choice.",
    )
    pre_period_days: int | None = Field(
        None, ge=1, le=MAX_DAYS, description="CUPED on the same metric, over this many days before each ID's entry."
    )
    quantile: float | None = Field(None, gt=0, lt=1, description="Compare this quantile, such as 0.95, not the mean.")
    cap: Cap = Field(None, description="Upper cap: a percentile of both arms pooled, such as p99, or a number.")
    lower_cap: Cap = Field(None, description="Lower cap, for refunds: a percentile such as p1, or a number.")
    cap_among: Literal["all", "nonzero"] = Field(
        "all", description="Whether a cap's percentile is taken among all the values, or the nonzero ones."
    )
    transform: Literal["log1p"] | None = Field(None, description="Applied to each value, after any cap.")
    covariates: Names = Field((), description="Pre-experiment columns to adjust for, numeric or categorical.")

    @property
    def is_ratio(self) -> bool:
        return self.denominator is not None or self.per == "event"

    @property
    def is_capped(self) -> bool:
        return self.cap is not None or self.lower_cap is not None

    @property
    def has_percentile_cap(self) -> bool:
        return isinstance(self.cap, Percentile) or isinstance(self.lower_cap, Percentile)

    @property
    def is_adjusted(self) -> bool:
        return bool(self.covariate_names)

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The keys of MetricData's covariates."""
        return (*self.covariates, *self.pre_period_names)

    @property
    def pre_period_names(self) -> tuple[str, ...]:
        return PRE_PERIOD_NAMES[: 2 if self.is_ratio else 1] if self.pre_period_days else ()

    @property
    def is_event_quantile(self) -> bool:
        return self.quantile is not None and self.per == "event"

    @property
    def measures(self) -> list[Measure]:
        """One, or a ratio's two."""
        written = [self.column] if self.denominator is None else [self.numerator, self.denominator]
        sides = [side if isinstance(side, RatioSide) else RatioSide(column=side) for side in written]
        return [
            Measure(side.column, side.aggregate or self.aggregate, tuple(filter(None, (self.filter, side.filter))))
            for side in sides
        ]

    @property
    def keys_from_entry(self) -> list[str]:
        """The keys in use that count time from each ID's entry."""
        return [key for key in ("window", "delay", "pre_period_days") if getattr(self, key)]

    @property
    def reads_events(self) -> bool:
        return self.per == "event" or any(measure.aggregate for measure in self.measures)

    @property
    def measured_columns(self) -> list[str]:
        return [measure.column for measure in self.measures if measure.column is not None]

    @property
    def value_name(self) -> str:
        """What a custom test's frames call the metric's values."""
        return self.measures[0].column or "events"

    @property
    def denominator_name(self) -> str:
        name = (self.denominator and self.measures[1].column) or "events"
        return "denominator" if name == self.value_name else name

    def definition_conflicts(self) -> Conflicts:
        per_event, is_quantile = self.per == "event", self.quantile is not None
        percentiles = [cap.share for cap in (self.lower_cap, self.cap) if isinstance(cap, Percentile)]
        numbers = [cap for cap in (self.lower_cap, self.cap) if isinstance(cap, float)]
        yield (self.numerator is None) != (self.denominator is None), "a ratio needs both numerator and denominator"
        yield bool(self.column and self.numerator), "give either column, or numerator and denominator"
        if (self.numerator is None) == (self.denominator is None):
            yield from self._measure_conflicts()
        yield (
            per_event and bool(numbers),
            "with per: event a cap applies to each ID's total, so give a percentile, or cap the events in SQL",
        )
        yield (
            self.is_ratio and self.transform is not None,
            "ratios and metrics per event have no value per ID to transform",
        )
        yield (
            is_quantile and self.denominator is not None,
            "a quantile needs one value per ID or per event, which a ratio lacks",
        )
        yield is_quantile and self.is_adjusted, "covariates adjust means and ratios, not quantiles"
        yield is_quantile and self.is_capped, "a cap either leaves a quantile as it was or makes it constant"
        yield self.cap_among == "nonzero" and not percentiles, "cap_among: nonzero needs a percentile cap, such as p99"
        yield (
            any(len(pair) == 2 and pair[0] >= pair[1] for pair in (percentiles, numbers)),
            "lower_cap must be below cap",
        )
        yield (
            not set(self.measured_columns).isdisjoint(self.covariates),
            "a covariate must predate the experiment, so it can't be the metric",
        )

    def _measure_conflicts(self) -> Conflicts:
        per_event, measures = self.per == "event", self.measures
        aggregates = [measure.aggregate for measure in measures]
        lacks_column = any(m.column is None and m.aggregate not in ("count", "any") for m in measures)
        yield lacks_column and len(measures) == 1, "name the metric's column, or its numerator and denominator"
        yield (
            lacks_column and len(measures) == 2,
            "a numerator or denominator needs a column, unless its aggregate is count or any",
        )
        yield any(aggregates) and not all(aggregates), "give both the numerator and the denominator an aggregate"
        yield per_event and any(aggregates), "per: event averages events, so it can't also aggregate per ID"
        yield per_event and self.denominator is not None, "per: event already divides by the number of events"
        yield (
            self.no_events == "zero" and not {"mean", "max"} & set(aggregates),
            "no_events: zero is for aggregate: mean or max; the others give 0 already",
        )
        yield (
            self.threshold is not None and (self.is_ratio or not any(aggregates) or "any" in aggregates),
            "threshold compares one total for each ID, so it needs an aggregate such as count or sum, and no ratio",
        )
        event_keys = ["filter", *self.keys_from_entry] if any(m.filters for m in measures) else self.keys_from_entry
        for key in event_keys:
            yield not self.reads_events, f"{key} chooses among an ID's events, so it needs aggregate or per: event"
        for name in self.pre_period_names:
            yield name in self.covariates, f"pre_period_days adds a covariate named {name}, so rename that column"
