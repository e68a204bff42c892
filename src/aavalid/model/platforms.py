"""Experiment platforms, each as a table of its default analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aavalid.model.caps import Percentile, parse_cap
from aavalid.stats.designs import DESIGNS
from aavalid.stats.limits import MinimumData
from aavalid.stats.methods import METHODS, Kind
from aavalid.stats.rules import RULES


@dataclass(frozen=True, kw_only=True)
class Platform:
    title: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    by_inference: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Further defaults under each decision rule."""
    cap: str | None = None
    """The default cap of means and ratios, as a percentile of the non-zero values."""
    tests: Mapping[Kind, str] = field(default_factory=dict)
    """Where its test is not our default."""
    minimum_data: MinimumData = field(default_factory=MinimumData)
    unmodelled_rules: Mapping[str, str] = field(default_factory=dict)
    """Rules that it computes by a formula of its own, and what that is."""
    rules: tuple[str, ...] = ("fixed", "sequential", "bayesian")
    designs: tuple[str, ...] = ("coin",)  # Platforms assign by a hash of the ID.
    """The decision rules and the designs that a remedy may switch to."""

    def defaults_beside(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that apply, given a metric's own keys. Both are parsed values, and never the user's text."""
        inference = keys.get("inference", self.defaults.get("inference"))
        defaults = {**self.defaults, **self.by_inference.get(inference, {})}
        if self.cap and keys.get("quantile") is None:
            defaults["cap"] = parse_cap(self.cap)
            if isinstance(keys.get("cap", defaults["cap"]), Percentile):
                defaults["cap_among"] = "nonzero"
        return defaults

    def rules_out(self, changes: Mapping[str, Any], own_test: str) -> str | None:
        """Why it can't apply a remedy with these settings, if it can't. It has one test for each kind of metric."""
        if (test := changes.get("test", own_test)) != own_test:
            return f"{self.title} doesn't run {METHODS[test].title}"
        if (rule := changes.get("inference")) and rule not in self.rules:
            return f"{self.title} doesn't run our {RULES[rule].title} test"
        if (design := changes.get("assignment")) and design not in self.designs:
            return f"{self.title} doesn't assign in {DESIGNS[design].title}"
        return None


_WOODRUFF: dict[Kind, str] = {"quantile": "woodruff", "event_quantile": "woodruff"}
_BAYESIAN_LIFT = {"effect": "relative", "inference": "bayesian"}
# A chance to win over 95% or under 5% is a two-sided test at 10%.
_CHANCE_TO_WIN = {"bayesian": {"alpha": 0.1}}

PLATFORMS: dict[str, Platform] = {
    "growthbook": Platform(
        title="GrowthBook",
        defaults=_BAYESIAN_LIFT,
        by_inference=_CHANCE_TO_WIN,
        tests=_WOODRUFF,
        minimum_data=MinimumData(larger_total=150),
    ),
    "posthog": Platform(
        title="PostHog",
        defaults=_BAYESIAN_LIFT,
        by_inference=_CHANCE_TO_WIN,
        minimum_data=MinimumData(ids_per_arm=50, conversions_per_arm=5),
    ),
    "eppo": Platform(
        title="Eppo",
        defaults={"effect": "relative", "inference": "sequential"},
        by_inference={"sequential": {"tuning": 10_000}, "bayesian": {"prior_sd": 0.05}},
    ),
    "statsig": Platform(
        title="Statsig",
        cap="p99.9",
        tests=dict.fromkeys(("mean", "ratio", "event_mean"), "welch_z"),
        unmodelled_rules={"sequential": "its sequential test is another formula, which we don't compute"},
        rules=("fixed",),
    ),
}
