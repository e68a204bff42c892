"""Experiment platforms, each as a table of its default analysis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from aavalid.model.caps import Percentile, parse_cap
from aavalid.stats.designs import DESIGNS
from aavalid.stats.limits import MinimumData
from aavalid.stats.methods import METHODS, Kind
from aavalid.stats.rules import RULES


@dataclass(frozen=True)
class Gap:
    """Something that a platform does by default, and that we don't model."""

    applies: Callable[[Any], object]
    """Takes a result's `Analysis`, whose module imports this one."""
    text: str
    """The rest of a sentence that starts with the platform's name."""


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
    caps_pre_period: bool = False
    """Whether CUPED's covariate is capped where the metric is."""
    unmodelled_rules: Mapping[str, str] = field(default_factory=dict)
    """Rules that it computes by a formula of its own, and what that is."""
    rules: tuple[str, ...] = ("fixed", "sequential", "bayesian")
    designs: tuple[str, ...] = ("coin",)  # Platforms assign by a hash of the ID.
    """The decision rules and the designs that a remedy may switch to."""
    gaps: tuple[Gap, ...] = ()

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


# GrowthBook's test. It stands for the others' too: Statsig's also reads its error from the values near the quantile.
_WOODRUFF: dict[Kind, str] = {"quantile": "woodruff", "event_quantile": "woodruff"}
_BAYESIAN_LIFT = {"effect": "relative", "inference": "bayesian"}
# A chance to win over 95% or under 5% is a two-sided test at 10%.
_CHANCE_TO_WIN = {"bayesian": {"alpha": 0.1}}
_OWN_QUANTILES = Gap(lambda run: run.quantile, "has its own quantile test, and this is GrowthBook's.")
_OWN_CUPED = Gap(lambda run: run.is_adjusted, "has its own form of CUPED, and this is GrowthBook's.")

PLATFORMS: dict[str, Platform] = {
    "growthbook": Platform(
        title="GrowthBook",
        defaults={**_BAYESIAN_LIFT, "in_progress": "include", "min_lift": 0.005},
        by_inference=_CHANCE_TO_WIN,
        tests=_WOODRUFF,
        caps_pre_period=True,
        minimum_data=MinimumData(larger_total=150),
        gaps=(
            Gap(
                lambda run: run.quantile is None,
                "post-stratifies by the exposure query's dimensions, on paid plans.",
            ),
            Gap(
                lambda run: run.is_adjusted and run.statistic == "ratio",
                "applies CUPED to each side of a ratio alone, which gives a slightly different result.",
            ),
        ),
    ),
    "posthog": Platform(
        title="PostHog",
        defaults=_BAYESIAN_LIFT,
        by_inference=_CHANCE_TO_WIN,
        tests=_WOODRUFF,
        minimum_data=MinimumData(ids_per_arm=50, conversions_per_arm=5),
        gaps=(_OWN_QUANTILES, _OWN_CUPED),
    ),
    "eppo": Platform(
        title="Eppo",
        defaults={"effect": "relative", "inference": "sequential"},
        by_inference={"sequential": {"tuning": 10_000}, "bayesian": {"prior_sd": 0.05}},
        tests=_WOODRUFF,
        gaps=(
            Gap(
                lambda run: run.effect == "relative",
                "shows no relative lift while control is close to zero.",
            ),
            _OWN_QUANTILES,
            _OWN_CUPED,
        ),
    ),
    "statsig": Platform(
        title="Statsig",
        cap="p99.9",
        tests={"mean": "welch_z", "ratio": "welch_z", "event_mean": "welch_z", **_WOODRUFF},
        unmodelled_rules={"sequential": "its sequential test is another formula, which we don't compute"},
        rules=("fixed",),
        gaps=(
            Gap(
                lambda run: run.quantile is None and not run.is_adjusted,
                "applies CUPED where enough IDs have a history. To do the same, write `pre_period_days: 7`.",
            ),
            Gap(
                lambda run: run.cap == "p99.9",
                "doesn't cap by default if it runs in your own warehouse. There, write `cap: null`.",
            ),
            _OWN_QUANTILES,
            _OWN_CUPED,
        ),
    ),
}
