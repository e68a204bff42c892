"""A GrowthBook metric's window, cap, quantile and analysis settings, as our keys."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from aavalid.catalog.imports.compiled import Request, UnsupportedError
from aavalid.catalog.imports.growthbook_file import MINUTES, FactMetric
from aavalid.model.platforms import PLATFORMS

Keys = Iterator[tuple[str, Any]]


def settings_keys(metric: FactMetric, request: Request) -> dict[str, Any]:
    if metric.window_settings.type == "lookback":
        request = replace(request, settings={**dict(_adjustment(metric)), **request.settings})
        request.refuse_for_lookback()
    statistic = _quantile(metric) if metric.metric_type == "quantile" else _cap(metric)
    keys = dict([*_window(metric), *statistic, *_prior(metric, request), *_adjustment(metric)])
    is_usual = metric.min_sample_size in (None, PLATFORMS["growthbook"].minimum_data.larger_total)
    return keys if is_usual else keys | {"min_total": metric.min_sample_size}


def _window(metric: FactMetric) -> Keys:
    window = metric.window_settings
    if window.delay_minutes < 0:
        raise UnsupportedError("its delay is negative, and aavalid counts no events from before an ID's entry")
    if window.delay_minutes:
        yield "delay", _duration(window.delay_minutes)
    if window.type == "conversion":
        yield "window", _duration(window.minutes)


def _duration(minutes: float) -> str:
    """One spelling for each length, so that 3 days and 72 hours are the same definition."""
    unit = next((unit for unit in ("days", "hours") if minutes % MINUTES[unit] == 0), "minutes")
    return f"{minutes / MINUTES[unit]:.10g}{unit[0]}"


def _quantile(metric: FactMetric) -> Keys:
    settings = metric.quantile_settings
    if settings is None:
        raise UnsupportedError("it is a quantile with no quantileSettings")
    if settings.type == "unit" and settings.ignore_zeros:
        raise UnsupportedError("it leaves out the IDs whose total is zero, which aavalid can't do")
    yield "quantile", settings.quantile
    if settings.type == "event":
        yield "per", "event"


def _cap(metric: FactMetric) -> Keys:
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


def _prior(metric: FactMetric, request: Request) -> Keys:
    """Without `override`, the organisation's settings apply, which the catalog's `defaults` stand for."""
    prior = metric.prior_settings
    if prior.override and str(request.settings.get("inference", "bayesian")).lower() == "bayesian":
        if prior.proper and prior.mean:
            raise UnsupportedError("its prior is not centred on zero, and aavalid's is")
        yield "prior_sd", prior.stddev if prior.proper else None


def _adjustment(metric: FactMetric) -> Keys:
    """GrowthBook adjusts no quantile, whatever the settings."""
    adjustment = metric.regression_adjustment_settings
    if adjustment.override or metric.metric_type == "quantile":
        is_adjusted = adjustment.enabled and adjustment.days > 0 and metric.metric_type != "quantile"
        yield "pre_period_days", adjustment.days if is_adjusted else None
