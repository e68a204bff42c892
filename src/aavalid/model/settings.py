"""A metric's settings. The catalog's keys, `check`'s options and `validate`'s arguments all come from this model."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from aavalid.model.definition import DefinitionSettings
from aavalid.model.fields import Conflicts, Names, as_list
from aavalid.model.splits import parse_split
from aavalid.stats.limits import Alternative, Limits

TESTS = ("welch", "student", "z", "mann_whitney", "skew_corrected", "delta", "naive", "mood", "price_bonett")
QUANTILE_TESTS = ("mood", "price_bonett")
MAX_SIMULATIONS = 1_000_000
MAX_SIZE = 10_000_000_000
MAX_SEGMENT_LEVELS = 50
MIN_SEGMENT_IDS = 30


def _parse_splits(value: object) -> object:
    items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if len(set(map(str, items))) > 1 and all(isinstance(item, float) for item in items) and math.isclose(sum(items), 1):
        one = parse_split("/".join(map(str, items)))
        raise ValueError(f"{list(items)} could be one split or several; write {one}, or each as control/treatment")
    return as_list([parse_split(item) for item in items])


def _parse_test(value: object) -> object:
    if value in TESTS or re.fullmatch(r"[\w.]+:\w+", str(value)):
        return value
    close = get_close_matches(str(value).lower(), TESTS, n=1)
    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(TESTS)} or package.module:function"
    raise ValueError(f"{value!r} is not a test; {hint}")


Splits = Annotated[
    tuple[str, ...], BeforeValidator(_parse_splits, json_schema_input_type=list[str | float] | str | float)
]


class MetricSettings(DefinitionSettings):
    """What is measured, which test will judge it, and how the experiment is split."""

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
    def has_custom_test(self) -> bool:
        return self.test not in TESTS

    @property
    def compares_means(self) -> bool:
        """Ratios of means included."""
        return self.quantile is None and self.test != "mann_whitney"

    @property
    def needs_event_squares(self) -> bool:
        return self.test == "naive"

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

    def _conflicts(self) -> Conflicts:
        test, is_quantile = self.test, self.quantile is not None
        yield from self.definition_conflicts()
        yield (
            test == "naive" and self.per != "event",
            "test: naive treats events as independent, so it needs per: event",
        )
        yield test == "delta" and not self.is_ratio, "test: delta needs a ratio, or per: event"
        yield (
            self.is_ratio and test in ("student", "z", "mann_whitney"),
            f"test: {test} needs one value per ID, which a ratio lacks; use delta",
        )
        yield (
            test in ("z", "naive") and bool(self.is_capped or self.transform or self.is_adjusted),
            f"test: {test} takes the values as they are, with no cap, transform or covariates",
        )
        yield test == "mann_whitney" and self.transform is not None, "a transform leaves ranks as they were"
        yield test == "mann_whitney" and self.is_adjusted, "covariates adjust means and ratios, not ranks"
        yield (
            is_quantile and test not in ("welch", *QUANTILE_TESTS),
            f"test: {test} doesn't compare quantiles; leave it out, or use {' or '.join(QUANTILE_TESTS)}",
        )
        yield test in QUANTILE_TESTS and not is_quantile, f"test: {test} needs a quantile, such as 0.5"
        yield (
            not set(self.measured_columns).isdisjoint(self.segments),
            "a segment must predate the experiment, so it can't be the metric",
        )
