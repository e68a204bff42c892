"""The settings that say how arms are compared, and the record of the analysis that ran."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from aavalid.model.fields import Conflicts, Section, one_of
from aavalid.model.options import OptionValues
from aavalid.model.platforms import PLATFORMS
from aavalid.stats.limits import Alternative, Effect
from aavalid.stats.methods import CUSTOM, DEFAULT, METHODS, Kind, Method
from aavalid.stats.rules import RULES, RuleEntry

Looks = Literal["daily", "weekly"]


def _parse_test(value: object) -> object:
    if str(value) in METHODS or re.fullmatch(r"[\w.]+:\w+", str(value)):
        return value
    close = get_close_matches(str(value).lower(), METHODS, n=1)
    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(METHODS)} or package.module:function"
    raise ValueError(f"{value!r} is not a test; {hint}")


class AnalysisSettings(Section):
    platform: Annotated[str, one_of(PLATFORMS, "a platform")] | None = Field(
        None, description=f"Analyse as this platform does by default: {', '.join(PLATFORMS)}. Other keys win."
    )
    test: Annotated[str, BeforeValidator(_parse_test)] = Field(
        DEFAULT,
        description=f"The test: {', '.join(METHODS)}; or a custom test as module:function. "
        "Its module may be installed, or lie in the catalog's folder.",
    )
    effect: Effect = Field("absolute", description="Test the difference, or the lift relative to control.")
    inference: Annotated[str, one_of(RULES, "a decision rule")] = Field(
        "fixed", description=f"The decision rule: {', '.join(RULES)}."
    )
    looks: Looks | None = Field(None, description="The team looks this often, and stops at a significant result.")
    first_look: int = Field(1, ge=1, description="With looks: the first day of the experiment on which one counts.")
    min_total: float | None = Field(
        None,
        ge=0,
        description="No result counts until one arm's total (for a quantile, its count) reaches this. "
        "By default it is the platform's.",
    )
    min_lift: float = Field(
        0, ge=0, lt=1, description="A significant result with a smaller relative lift, such as 0.005, is a draw."
    )
    alternative: Alternative = Field("two-sided", description="The test's alternative, for treatment against control.")
    alpha: float = Field(0.05, ge=0.0005, le=0.25, description="The test's significance level.")

    @property
    def has_custom_test(self) -> bool:
        return self.test not in METHODS

    @property
    def rule(self) -> RuleEntry:
        return RULES[self.inference]

    def analysis_conflicts(self) -> Conflicts:
        yield self.rule.needs_looks and not self.looks, f"inference: {self.inference} needs looks: daily or weekly"
        yield self.first_look > 1 and not self.looks, "first_look needs looks: daily or weekly"


@dataclass(frozen=True, kw_only=True)
class Analysis(OptionValues):
    """What was run, defaults included. The names are the metric's keys."""

    statistic: Kind = "mean"
    column: str | None = None
    numerator: str | None = None
    denominator: str | None = None
    aggregate: str | None = None
    per: Literal["id", "event"] = "id"
    threshold: str | None = None
    filter: str | None = None
    window: str | None = None
    delay: str | None = None
    in_progress: str | None = None
    no_events: str = "drop"
    nulls: str = "error"
    quantile: float | None = None
    cap: str | float | None = None
    lower_cap: str | float | None = None
    cap_among: Literal["all", "nonzero"] = "all"
    transform: str | None = None
    covariates: tuple[str, ...] = ()
    pre_period_days: int | None = None

    assignment: str = "coin"
    strata: tuple[str, ...] = ()
    size: int | None = None
    """For a segment, its share of the planned size."""

    platform: str | None = None
    test: str = DEFAULT
    effect: Effect = "absolute"
    inference: str = "fixed"
    looks: Looks | None = None
    first_look: int | None = None
    min_total: float | None = None
    min_lift: float | None = None
    alternative: Alternative = "two-sided"
    alpha: float = 0.05
    promise: Literal["alpha", "at_most_alpha"] = "alpha"
    """The false-positive rate that the rule promises. A ceiling is judged from above only."""
    pending: tuple[str, ...] = ()
    """For an imported metric, the keys whose values in the catalog differ from those on the platform."""

    @property
    def method(self) -> Method:
        return METHODS.get(self.test, CUSTOM)

    @property
    def is_capped(self) -> bool:
        return self.cap is not None or self.lower_cap is not None

    @property
    def is_adjusted(self) -> bool:
        return bool(self.covariates or self.pre_period_days)

    @property
    def is_two_sided(self) -> bool:
        return self.alternative == "two-sided"
