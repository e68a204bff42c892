"""A metric's settings. The catalog's keys, `check`'s options and `validate`'s arguments all come from this model."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any, Self

from pydantic import Field, model_validator

from aavalid.model.analysis import Analysis, AnalysisSettings
from aavalid.model.definition import DefinitionSettings
from aavalid.model.design import DesignSettings
from aavalid.model.fields import Conflicts, Names
from aavalid.model.options import OPTIONS, OptionSettings, owners_of
from aavalid.model.platforms import PLATFORMS, Platform
from aavalid.model.remedies import REMEDY_KINDS, RemedySettings, catalog_keys, kinds_of
from aavalid.stats.limits import Limits, MinimumData
from aavalid.stats.methods import CUSTOM, CUSTOM_KINDS, DEFAULT, METHODS, Kind, Method, accepting
from aavalid.stats.registry import Entry, Feature

MAX_SIMULATIONS = 1_000_000
MAX_SEGMENT_LEVELS = 50
MIN_SEGMENT_IDS = 30
MIN_SIZE = 4  # Two IDs in each arm
MIN_DEFAULT_SIMULATIONS = 10_000
EXPECTED_FALSE_POSITIVES = 500  # At any alpha, the rate's 99% interval is then about ±11% of the rate.

_NO_PLATFORM = Platform(title="no platform")
_KINDS: dict[Kind, str] = {
    "mean": "means",
    "ratio": "ratios",
    "event_mean": "means of events",
    "quantile": "quantiles",
    "event_quantile": "quantiles of events",
}


class MetricSettings(OptionSettings, AnalysisSettings, DesignSettings, DefinitionSettings):
    """What is measured, how the experiment is split, and how its arms are compared.

    The attributes hold what runs, with the platform's defaults filled in. `written` gives what the user wrote.
    """

    segments: Names = Field((), description="Columns whose levels are each checked too.")
    simulations: int | None = Field(
        None, ge=100, le=MAX_SIMULATIONS, description="A/A tests to run; by default 10,000, and more below alpha 0.05."
    )
    seed: int = Field(0, ge=0, description="The same values, settings and seed give the same result.")
    limits: Limits = Field(Limits(), description="The verdict's bands.")
    diagnose: bool = Field(True, description="Find the cause, remedies and safe range of a metric that is not valid.")
    remedies: RemedySettings = Field(RemedySettings(), description="Which remedies the team can apply.")

    @property
    def kind(self) -> Kind:
        if self.quantile is not None:
            return "event_quantile" if self.per == "event" else "quantile"
        return "event_mean" if self.per == "event" else "ratio" if self.is_ratio else "mean"

    @property
    def features(self) -> dict[Feature, str]:
        """What these settings ask of the method, each with the setting that asks."""
        asked: dict[Feature, str] = dict.fromkeys(self.rule.needs, f"inference: {self.inference}")
        optional: dict[Feature, tuple[bool, str]] = {
            "cap": (self.is_capped, "a cap"),
            "transform": (self.transform is not None, "a transform"),
            "covariates": (self.is_adjusted, "covariates"),
            "standard_error": (self._asks_for_min_lift, "min_lift"),
            "totals": (self.min_total is not None, "min_total"),
            "relative": (self.effect == "relative", "effect: relative"),
        }
        return asked | {feature: setting for feature, (is_set, setting) in optional.items() if is_set}

    @property
    def _asks_for_min_lift(self) -> bool:
        """A platform's own minimum lift asks nothing of the method: it applies where the method estimates a lift."""
        return bool(self.min_lift) and "min_lift" in self.model_fields_set

    @property
    def test_name(self) -> str:
        """The test that runs, where `test` leaves it to the kind of metric."""
        return self.default_test if self.test == DEFAULT else self.test

    @property
    def default_test(self) -> str:
        return self._platform.tests.get(self.kind) or (accepting(self.kind, self.features) or accepting(self.kind))[0]

    @property
    def minimum_data(self) -> MinimumData:
        least = self._platform.minimum_data
        return least if self.min_total is None else replace(least, larger_total=self.min_total)

    @property
    def caps_pre_period(self) -> bool:
        return self.is_capped and self._platform.caps_pre_period

    @property
    def _platform(self) -> Platform:
        return PLATFORMS[self.platform] if self.platform else _NO_PLATFORM

    @property
    def method(self) -> Method:
        return METHODS.get(self.test_name, CUSTOM)

    @property
    def compares_means(self) -> bool:
        """Ratios of means included."""
        return self.quantile is None and self.method.estimates == "value"

    @property
    def needs_event_squares(self) -> bool:
        return self.method.needs_event_squares and self.quantile is None

    @property
    def planned_simulations(self) -> int:
        return self.simulations or max(MIN_DEFAULT_SIMULATIONS, round(EXPECTED_FALSE_POSITIVES / self.alpha))

    @property
    def analysis(self) -> Analysis:
        plain = self.model_dump(mode="json", include=set(MetricSettings.model_fields))
        own = {field.name: plain[field.name] for field in fields(Analysis) if field.name in plain}
        resolved: dict[str, Any] = {
            **dict.fromkeys(OPTIONS.keys() - self._options_in_use()),
            "statistic": self.kind,
            "numerator": self.value_name if self.denominator else None,
            "denominator": self.denominator_name if self.denominator else None,
            "covariates": self.covariates,
            "strata": self.strata,
            "test": self.test_name,
            "in_progress": self.in_progress if self.window or self.delay else None,
            "min_total": self.minimum_data.larger_total or None,
            "min_lift": None if "standard_error" in self.method.refuses else self.min_lift or None,
            "first_look": self.first_look if self.looks else None,
        }
        return Analysis(**own | resolved)

    def options_of(self, entry: Entry) -> dict[str, Any]:
        """The keyword arguments for building the method, the design or the rule."""
        return {key: getattr(self, key) for key in entry.options}

    @property
    def rule_option_resets(self) -> dict[str, Any]:
        """The keys to write beside another `inference`, which would refuse the options of this one."""
        return {
            key: option.default for key, option in self.rule.options.items() if getattr(self, key) != option.default
        }

    @property
    def restricts_remedies(self) -> bool:
        return self.platform is not None or set(self.remedies.allow) != set(REMEDY_KINDS)

    def rules_out(self, changes: Mapping[str, Any]) -> str | None:
        """Why the team can't apply a remedy with these settings, if it can't."""
        if barred := sorted(kinds_of(changes) - set(self.remedies.allow)):
            return f"`remedies.allow` leaves out {' and '.join(barred)}"
        return self._platform.rules_out(changes, self.default_test) if self.platform else None

    def written(self) -> dict[str, Any]:
        """The settings that the user gave, as plain values. One that equals a default is kept."""
        return self._plain(self.model_fields_set & MetricSettings.model_fields.keys())

    def non_default(self) -> dict[str, Any]:
        """The fewest keys that give these settings. Two ways of writing one analysis have the same."""
        values = {key: getattr(self, key) for key in MetricSettings.model_fields}
        defaults = _general_defaults() | self._implied_defaults(values)
        if not (self.window or self.delay):  # Then no ID is in progress.
            defaults["in_progress"] = self.in_progress
        return self._plain([key for key, value in values.items() if value != defaults[key]])

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """What runs if the user writes these keys, such as a remedy's, over their own. Raises ValueError."""
        return self.model_validate(self._plain(self.model_fields_set) | catalog_keys(changes))

    def _plain(self, keys: Collection[str]) -> dict[str, Any]:
        plain = self.model_dump(mode="json", include=set(keys))
        # Within a section of keys, such as `limits`, defaults are left out.
        sections = {key for key, value in plain.items() if isinstance(value, dict)}
        changed = self.model_dump(mode="json", include=sections, exclude_defaults=True)
        return plain | {key: changed.get(key, {}) for key in sections}

    def _options_in_use(self) -> set[str]:
        return {key for entry in (self.method, self.design, self.rule) for key in entry.options}

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        """The one place where the platform's defaults are laid under the user's keys, once those are parsed."""
        given = {key: getattr(self, key) for key in self.model_fields_set}
        for key, value in self._implied_defaults(given).items():
            if key not in given:
                # This bypasses pydantic, so that `model_fields_set` has only the keys that the user wrote.
                object.__setattr__(self, key, value)
        if reasons := dict.fromkeys(reason for applies, reason in self._conflicts() if applies):
            raise ValueError("; ".join(reasons))
        return self

    def _implied_defaults(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that follow from other keys, which are already parsed."""
        return self._platform.defaults_beside(keys) | ({"assignment": "balanced"} if self.strata else {})

    def _conflicts(self) -> Conflicts:
        yield from self.definition_conflicts()
        yield from self.design_conflicts()
        yield from self.analysis_conflicts()
        yield from self._method_conflicts()
        if reason := self._platform.unmodelled_rules.get(self.inference):
            yield True, f"platform: {self.platform} can't have inference: {self.inference}, since {reason}"
        in_use = self._options_in_use()
        for key, option in OPTIONS.items():
            if key not in in_use and getattr(self, key) != option.default:
                yield True, f"{key} needs {' or '.join(owners_of(key))}"
        for name, columns in (("segment", self.segments), ("stratum", self.strata)):
            yield (
                not set(self.measured_columns).isdisjoint(columns),
                f"a {name} must predate the experiment, so it can't be the metric",
            )

    def _method_conflicts(self) -> Conflicts:
        name, method, kind = self.test_name, self.method, self.kind
        if kind not in (method.builders or CUSTOM_KINDS):
            others = " or ".join(accepting(kind, self.features)[:2] or accepting(kind)[:2])
            yield True, f"test: {name} doesn't compare {_KINDS[kind]}: it needs {method.needs}; use {others}"
            return
        source = f", which platform: {self.platform} may have set" if self.platform else ""
        for feature, setting in self.features.items():
            yield (
                feature in method.refuses,
                f"test: {name} {method.refuses.get(feature)}, so it can't go with {setting}{source}",
            )
        yield method.needs_strata and not self.strata, f"test: {name} needs strata"


@cache
def _general_defaults() -> dict[str, Any]:
    return dict(MetricSettings(column="x")) | {"column": None}
