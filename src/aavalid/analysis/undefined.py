"""Why A/A tests have no p-value: the one reason that accounts for most of them."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from aavalid.analysis.prepared import PreparedMetric
from aavalid.messages.formats import percent
from aavalid.model.platforms import PLATFORMS
from aavalid.stats.arrays import Flags
from aavalid.stats.limits import MinimumData
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.base import Estimates, Replicates
from aavalid.stats.rules.base import Rule, RuleOptions


def why_undefined(metric: PreparedMetric, replicates: Replicates, share: float) -> str:
    """`share` is that of all A/A tests which have none."""
    settings, tests = metric.settings, f"{percent(share)} of A/A tests"
    if settings.method.undefined_when:
        return f"{tests} have no p-value, because {settings.method.undefined_when}"
    estimates = replicates.estimates(0.0, settings.effect)
    undefined = _is_undefined(metric.rule.shown(estimates))
    # Reasons overlap, so each is listed before those that follow from it, and wins a tie.
    reasons = {f"{text}, and {tests} fall short": flags for text, flags in _minimums(metric, estimates)}
    reasons |= {
        f"{tests} have no p-value, because {text}": flags for text, flags in _gaps(metric, replicates, estimates)
    }
    return max(reasons, key=lambda reason: np.count_nonzero(reasons[reason] & undefined))


def _minimums(metric: PreparedMetric, estimates: Estimates) -> Iterator[tuple[str, Flags]]:
    """Each minimum of data that hides a result, and the replicates that fall short of it."""
    settings, least = metric.settings, metric.rule.options.minimum_data
    owner = PLATFORMS[settings.platform].title if settings.platform else "`min_total`"
    for part in fields(least):
        if value := getattr(least, part.name):
            alone = Rule(RuleOptions(settings.alpha, minimum_data=MinimumData(**{part.name: value})))
            hidden = _is_undefined(alone.shown(estimates))
            if (hidden & ~_is_undefined(estimates)).any():
                yield f"{owner} shows no result until {_minimum_text(metric, part.name, value)}", hidden


def _gaps(metric: PreparedMetric, replicates: Replicates, estimates: Estimates) -> Iterator[tuple[str, Flags]]:
    """Each way in which the test itself can be undefined, and the replicates in which it is."""
    settings, is_small = metric.settings, np.minimum(*estimates.sizes)[LAST] < 2
    yield "an arm has under two IDs", is_small
    absolute = replicates.estimates(0.0, "absolute")
    rest = _is_undefined(absolute) & ~is_small
    yield "control's level is zero", _is_undefined(estimates) & ~_is_undefined(absolute)
    if settings.quantile is not None:
        few = f"too few {'events' if settings.per == 'event' else 'IDs'} lie beyond the quantile"
        yield few if metric.test.stuck_at is None else "the values around the quantile are tied", rest
        return
    is_empty = rest & ~np.isfinite(absolute.differences[LAST])
    yield "an arm has no events" if settings.per == "event" else "an arm's denominator is zero", is_empty
    yield "neither arm varies", rest & ~is_empty


def _is_undefined(estimates: Estimates) -> Flags:
    return np.asarray(np.isnan(estimates.statistics[LAST]))


def _minimum_text(metric: PreparedMetric, part: str, value: float) -> str:
    if part == "larger_total" and metric.settings.quantile is not None:
        return f"one arm has {value:,g} values"
    return {
        "ids_per_arm": f"each arm has {value} IDs",
        "conversions_per_arm": f"each arm has {value} conversions",
        "larger_total": f"one arm's total reaches {value:,g} and neither is zero",
    }.get(part, "it has enough data")
