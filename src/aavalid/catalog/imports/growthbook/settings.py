"""A GrowthBook metric's window, cap, quantile and analysis settings, as our keys."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from aavalid.catalog.imports.compiled import DefinitionError, MetricContext, UnsupportedError
from aavalid.catalog.imports.growthbook.models import MINUTES, FactMetric, MetricDefaults, Organisation
from aavalid.model.options import OPTIONS
from aavalid.model.settings import MetricSettings

_KeyValues = Iterator[tuple[str, Any]]

OF_ORGANISATION = frozenset({"inference", "alpha", "tuning"})
"""The keys that GrowthBook sets for a whole organisation."""
OF_EITHER = frozenset({"pre_period_days", "prior_sd", "min_total", "min_lift"})
"""Those that it sets for the organisation, and that a metric may set otherwise."""
OF_METRIC = frozenset(
    {
        *("column", "numerator", "denominator", "aggregate", "per", "filter", "window", "delay", "quantile"),
        *("threshold", "cap", "lower_cap", "cap_among", "transform", "covariates", "test"),
    }
)
"""Those that only a change to the metric's definition can bring about."""


def settings_keys(metric: FactMetric, organisation: Organisation | None, context: MetricContext) -> dict[str, Any]:
    """Without the organisation's settings, the catalog's `defaults` stand for them. With them, `defaults` still win."""
    own = context.settings
    inference = own.get("inference", organisation.inference if organisation else "bayesian")
    shared = dict(_shared(organisation, inference)) if organisation else {}
    keys = {key: value for key, value in shared.items() if key not in own}
    keys.update(_window(metric, organisation))
    keys.update(_quantile(metric) if metric.metric_type == "quantile" else _cap(metric))
    keys.update(_prior(metric, organisation, own) if inference == "bayesian" else ())
    keys.update(_adjustment(metric, is_switched_on=bool({**keys, **own}.get("pre_period_days"))))
    keys.update(_minimums(metric, organisation.metric_defaults if organisation else MetricDefaults()))
    if metric.window_settings.type == "lookback":
        replace(context, settings={**keys, **own}).refuse_for_lookback()
    return keys


@cache
def usual_settings(inference: str = "bayesian") -> MetricSettings:
    """GrowthBook's defaults. An import leaves out a key that equals one, so that it can change with a remedy's rule."""
    return MetricSettings(column="any", platform="growthbook", inference=inference)


def rule_keys(organisation: Organisation, inference: str) -> dict[str, Any]:
    """What the organisation would run under a rule. It keeps a threshold for each engine, whichever is in use."""
    # A chance to win above the confidence level, or as far below, is a two-sided test.
    bayesian_alpha = round(2 * (1 - organisation.confidence_level), 10)
    tuning = round(organisation.sequential_testing_tuning_parameter)
    return {
        "alpha": bayesian_alpha if inference == "bayesian" else organisation.p_value_threshold,
        "tuning": tuning if inference == "sequential" else OPTIONS["tuning"].default,
    }


def _shared(organisation: Organisation, inference: str) -> _KeyValues:
    if organisation.inference != "bayesian":
        yield "inference", organisation.inference
    usual = usual_settings("bayesian" if inference == "bayesian" else "fixed")
    for key, value in rule_keys(organisation, inference).items():
        if value != getattr(usual, key):
            yield key, value
    if organisation.regression_adjustment_enabled and organisation.regression_adjustment_days > 0:
        yield "pre_period_days", organisation.regression_adjustment_days


def _minimums(metric: FactMetric, defaults: MetricDefaults) -> _KeyValues:
    total = defaults.minimum_sample_size if metric.min_sample_size is None else metric.min_sample_size
    lift = defaults.min_percentage_change if metric.min_percent_change is None else metric.min_percent_change
    usual = usual_settings()
    if total not in (None, usual.minimum_data.larger_total):
        yield "min_total", total
    if lift not in (None, usual.min_lift):
        yield "min_lift", lift


def _window(metric: FactMetric, organisation: Organisation | None) -> _KeyValues:
    window = metric.window_settings
    if window.delay_minutes < 0:
        raise UnsupportedError("its delay is negative, and aavalid counts no events from before an ID's entry")
    if window.delay_minutes:
        yield "delay", _duration(window.delay_minutes)
    if window.type == "conversion" and not (organisation and organisation.ignores_conversion_windows):
        yield "window", _duration(window.minutes)


def _duration(minutes: float) -> str:
    """One spelling for each length, so that 3 days and 72 hours are the same definition."""
    unit = next((unit for unit in ("days", "hours") if minutes % MINUTES[unit] == 0), "minutes")
    return f"{minutes / MINUTES[unit]:.10g}{unit[0]}"


def _quantile(metric: FactMetric) -> _KeyValues:
    settings = metric.quantile_settings
    if settings is None:
        raise DefinitionError("it is a quantile with no quantileSettings")
    if settings.type == "unit" and settings.ignore_zeros:
        raise UnsupportedError("it leaves out the IDs whose total is zero, which aavalid can't do")
    yield "quantile", settings.quantile
    if settings.type == "event":
        yield "per", "event"


def _cap(metric: FactMetric) -> _KeyValues:
    """GrowthBook ignores a cap of zero, a percentile of 1, and any cap on a proportion."""
    cap = metric.capping_settings
    if metric.metric_type not in ("mean", "ratio") or not cap.value:
        return
    if cap.type == "percentile" and cap.value < 1:
        yield "cap", f"p{100 * cap.value:.10g}"
        yield "cap_among", "nonzero" if cap.ignore_zeros else "all"
    elif cap.type == "absolute":
        if metric.metric_type == "ratio" and metric.denominator and metric.denominator.column != "$$distinctUsers":
            raise UnsupportedError(
                "its absolute cap holds for the denominator too, and aavalid's for the numerator only"
            )
        yield "cap", cap.value


def _prior(metric: FactMetric, organisation: Organisation | None, own: Mapping[str, Any]) -> _KeyValues:
    prior = metric.prior_settings
    if not prior.override:
        if organisation is None or "prior_sd" in own:
            return
        prior = organisation.metric_defaults.prior_settings
    if prior.proper and prior.mean:
        raise UnsupportedError("its prior is not centred on zero, and aavalid's is")
    yield "prior_sd", prior.stddev if prior.proper else None


def _adjustment(metric: FactMetric, is_switched_on: bool) -> _KeyValues:
    """A metric's own CUPED settings count only where the experiment's switch is on. No quantile is adjusted."""
    adjustment = metric.regression_adjustment_settings
    if is_switched_on and (adjustment.override or metric.metric_type == "quantile"):
        is_adjusted = adjustment.enabled and adjustment.days > 0 and metric.metric_type != "quantile"
        yield "pre_period_days", adjustment.days if is_adjusted else None
