"""A metric's settings. The catalog's keys, `check`'s options and `validate`'s arguments all come from this model."""

import math
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from aavalid.splits import parse_split
from aavalid.stats.limits import Alternative, Limits

TESTS = ("welch", "student", "z", "mann_whitney", "skew_corrected", "delta", "naive", "mood", "price_bonett")
QUANTILE_TESTS = ("mood", "price_bonett")
MAX_SIMULATIONS = 1_000_000
MAX_SIZE = 10_000_000_000
MAX_SEGMENT_LEVELS = 50
MIN_SEGMENT_IDS = 30
MAX_COVARIATE_LEVELS = 500

Aggregate = Literal["sum", "count", "mean", "max", "any"]


def _as_list(value: object) -> object:
    """One item may be written without its list, and a repeated item counts once."""
    if isinstance(value, list | tuple):
        return [item for position, item in enumerate(value) if item not in value[:position]]
    return [] if value is None else [value]


def _parse_splits(value: object) -> object:
    items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if len(set(map(str, items))) > 1 and all(isinstance(item, float) for item in items) and math.isclose(sum(items), 1):
        one = parse_split("/".join(map(str, items)))
        raise ValueError(f"{list(items)} could be one split or several; write {one}, or each as control/treatment")
    return _as_list([parse_split(item) for item in items])


def _parse_cap(value: object) -> object:
    if value is None:
        return None
    text = str(value).strip().lower()
    if re.fullmatch(r"p\d+(\.\d+)?", text) and 0 < float(text[1:]) < 100:
        return text
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    raise ValueError(f"{value!r} is not a cap; write a percentile between p0 and p100, such as p99, or a number")


def _parse_test(value: object) -> object:
    if value in TESTS or re.fullmatch(r"[\w.]+:\w+", str(value)):
        return value
    close = get_close_matches(str(value).lower(), TESTS, n=1)
    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(TESTS)} or package.module:function"
    raise ValueError(f"{value!r} is not a test; {hint}")


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=list[str] | str)]
Splits = Annotated[
    tuple[str, ...], BeforeValidator(_parse_splits, json_schema_input_type=list[str | float] | str | float)
]
Cap = Annotated[float | str | None, BeforeValidator(_parse_cap)]


class MetricSettings(BaseModel):
    """What is measured, which test will judge it, and how the experiment is split."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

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
    test: Annotated[str, BeforeValidator(_parse_test)] = Field(
        "welch", description=f"{', '.join(TESTS)}, or your own as package.module:function."
    )
    alternative: Alternative = Field("two-sided", description="The test's alternative, for treatment against control.")
    alpha: float = Field(0.05, ge=0.0005, le=0.25, description="The test's significance level.")
    splits: Splits = Field(("50/50",), min_length=1, description="Percent of traffic as control/treatment: 90/10.")
    size: int | None = Field(None, ge=4, le=MAX_SIZE, description="Planned number of IDs, over all arms.")
    segments: Names = Field((), description="Columns whose levels are each checked too.")
    simulations: int | None = Field(
        None, ge=100, le=MAX_SIMULATIONS, description="A/A splits to run; by default 10,000, and more below alpha 0.05."
    )
    seed: int = Field(0, ge=0, description="The same values, settings and seed give the same result.")
    limits: Limits = Field(Limits(), description="The verdict's bands.")
    diagnose: bool = Field(True, description="Find the cause, remedies and safe range of a metric that is not valid.")

    @property
    def is_ratio(self) -> bool:
        return self.denominator is not None or self.per == "event"

    @property
    def is_capped(self) -> bool:
        return self.cap is not None or self.lower_cap is not None

    @property
    def has_own_test(self) -> bool:
        return self.test not in TESTS

    @property
    def compares_means(self) -> bool:
        """Ratios of means included."""
        return self.quantile is None and self.test != "mann_whitney"

    @property
    def reads_events(self) -> bool:
        return self.aggregate is not None or self.per == "event"

    @property
    def planned_simulations(self) -> int:
        """By default, enough splits to expect 500 false positives, so that rates are as precise at any alpha."""
        return self.simulations or max(10_000, round(500 / self.alpha))

    def written(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as plain values."""
        return self.model_dump(mode="json", exclude_defaults=True, include=set(MetricSettings.model_fields))

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        if reasons := [reason for applies, reason in self._conflicts() if applies]:
            raise ValueError("; ".join(reasons))
        return self

    def _conflicts(self) -> Iterator[tuple[bool, str]]:
        test, per_event = self.test, self.per == "event"
        caps = [cap for cap in (self.lower_cap, self.cap) if cap is not None]
        percentiles = [float(cap[1:]) for cap in caps if isinstance(cap, str)]
        numbers = [cap for cap in caps if not isinstance(cap, str)]
        measured = {self.column, self.numerator, self.denominator}
        is_quantile = self.quantile is not None
        yield (self.numerator is None) != (self.denominator is None), "a ratio needs both numerator and denominator"
        yield bool(self.column and self.numerator), "give either column, or numerator and denominator"
        yield (
            measured == {None} and self.aggregate != "count",
            "name the metric's column, or its numerator and denominator",
        )
        yield per_event and self.aggregate is not None, "per: event averages events, so it can't also aggregate per ID"
        yield per_event and self.denominator is not None, "per: event already divides by the number of events"
        yield (
            per_event and bool(numbers),
            "with per: event a cap applies to each ID's total, so give a percentile, or cap the events in SQL",
        )
        yield test == "naive" and not per_event, "test: naive treats events as independent, so it needs per: event"
        yield test == "delta" and not self.is_ratio, "test: delta needs a ratio, or per: event"
        yield (
            self.is_ratio and test in ("student", "z", "mann_whitney"),
            f"test: {test} needs one value per ID, which a ratio lacks; use delta",
        )
        yield self.is_ratio and self.transform is not None, "a ratio of sums has no value per ID to transform"
        yield (
            test in ("z", "naive") and bool(caps or self.transform or self.covariates),
            f"test: {test} takes the values as they are, with no cap, transform or covariates",
        )
        yield test == "mann_whitney" and self.transform is not None, "a transform leaves ranks as they were"
        yield test == "mann_whitney" and bool(self.covariates), "covariates adjust means and ratios, not ranks"
        yield (
            is_quantile and test not in ("welch", *QUANTILE_TESTS),
            f"test: {test} doesn't compare quantiles; leave it out, or use {' or '.join(QUANTILE_TESTS)}",
        )
        yield test in QUANTILE_TESTS and not is_quantile, f"test: {test} needs a quantile, such as 0.5"
        yield is_quantile and self.is_ratio, "a quantile needs one value per ID; aggregate events per ID first"
        yield is_quantile and bool(self.covariates), "covariates adjust means and ratios, not quantiles"
        yield is_quantile and bool(caps), "a cap either leaves a quantile as it was or makes it constant"
        yield self.cap_among == "nonzero" and not percentiles, "cap_among: nonzero needs a percentile cap, such as p99"
        yield (
            any(len(pair) == 2 and pair[0] >= pair[1] for pair in (percentiles, numbers)),
            "lower_cap must be below cap",
        )
        yield (
            bool(measured & set(self.covariates)),
            "a covariate must predate the experiment, so it can't be the metric",
        )
        yield bool(measured & set(self.segments)), "a segment must predate the experiment, so it can't be the metric"
