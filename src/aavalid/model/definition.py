"""The settings that say what each unit's value is."""

from typing import Literal

from pydantic import Field

from aavalid.model.caps import Cap, Percentile
from aavalid.model.fields import Conflicts, Names, Section

MAX_COVARIATE_LEVELS = 500

Aggregate = Literal["sum", "count", "mean", "max", "any"]


class DefinitionSettings(Section):
    column: str | None = Field(None, description="The column that holds the metric.")
    numerator: str | None = Field(None, description="A ratio metric's numerator column.")
    denominator: str | None = Field(None, description="A ratio metric's denominator column.")
    nulls: Literal["error", "zero", "drop"] = Field("error", description="What a missing value means.")
    aggregate: Aggregate | None = Field(None, description="On event rows: how each ID's events become one value.")
    per: Literal["id", "event"] = Field("id", description="On event rows: 'event' is the mean event, split by ID.")
    quantile: float | None = Field(None, gt=0, lt=1, description="Compare this quantile, such as 0.95, not the mean.")
    cap: Cap = Field(None, description="Upper cap: a percentile of both arms pooled, such as p99, or a number.")
    lower_cap: Cap = Field(None, description="Lower cap, for refunds: a percentile such as p1, or a number.")
    cap_among: Literal["all", "nonzero"] = Field("all", description="The values that a cap's percentile is taken from.")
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
        return bool(self.covariates)

    @property
    def reads_events(self) -> bool:
        return self.aggregate is not None or self.per == "event"

    @property
    def measured_columns(self) -> list[str]:
        return [name for name in (self.column, self.numerator, self.denominator) if name is not None]

    @property
    def value_name(self) -> str:
        """What a custom test's frames call the metric's values."""
        return self.column or self.numerator or "events"

    @property
    def denominator_name(self) -> str:
        return self.denominator or "events"

    def definition_conflicts(self) -> Conflicts:
        per_event, is_quantile = self.per == "event", self.quantile is not None
        percentiles = [cap.share for cap in (self.lower_cap, self.cap) if isinstance(cap, Percentile)]
        numbers = [cap for cap in (self.lower_cap, self.cap) if isinstance(cap, float)]
        yield (self.numerator is None) != (self.denominator is None), "a ratio needs both numerator and denominator"
        yield bool(self.column and self.numerator), "give either column, or numerator and denominator"
        yield (
            not self.measured_columns and self.aggregate != "count",
            "name the metric's column, or its numerator and denominator",
        )
        yield per_event and self.aggregate is not None, "per: event averages events, so it can't also aggregate per ID"
        yield per_event and self.denominator is not None, "per: event already divides by the number of events"
        yield (
            per_event and bool(numbers),
            "with per: event a cap applies to each ID's total, so give a percentile, or cap the events in SQL",
        )
        yield self.is_ratio and self.transform is not None, "a ratio of sums has no value per ID to transform"
        yield is_quantile and self.is_ratio, "a quantile needs one value per ID; aggregate events per ID first"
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
