"""A check in words: what is measured, and how its arms are drawn and compared."""

from collections.abc import Iterator

from aavalid.messages.formats import listed
from aavalid.model.analysis import Analysis
from aavalid.model.options import OPTIONS
from aavalid.model.platforms import PLATFORMS
from aavalid.model.results import Result
from aavalid.stats.designs import DESIGNS
from aavalid.stats.methods import METHODS
from aavalid.stats.rules import RULES

_AGGREGATES: dict[str | None, str] = {
    "count": "the number of {}",
    "count_distinct": "the number of distinct {}",
    "mean": "the average {}",
    "max": "the largest {}",
    "any": "any {}",
}


def describe(result: Result) -> str:
    """The check in words: its statistic, unit, test and design, such as 'p95 of latency per event, Mood's test'."""
    analysis = result.analysis
    parts = [statistic_text(analysis), *_adjustments(analysis)]
    if analysis.effect == "relative":
        parts.append("relative lift")
    parts.append(analysis.method.title if analysis.test in METHODS else f"the custom test {analysis.test}")
    if not analysis.is_two_sided:
        parts.append("one-sided")
    if analysis.looks:
        parts.append(
            f"{analysis.looks} looks" + (f" from day {analysis.first_look}" if analysis.first_look != 1 else "")
        )
    if analysis.inference != Analysis.inference:
        parts.append(RULES[analysis.inference].title)
    if analysis.assignment != Analysis.assignment:
        parts.append(
            DESIGNS[analysis.assignment].title + (f" within {listed(analysis.strata)}" if analysis.strata else "")
        )
    parts += _chosen_options(analysis)
    if analysis.platform:
        once = f" once {_pending_keys(analysis)} changed there" if analysis.pending else ""
        parts.append(f"as on {PLATFORMS[analysis.platform].title}{once}")
    return ", ".join(parts)


def brief_analysis(result: Result) -> str:
    """For a row that names the metric, such as "p95 per event, Mood's test". The column is left out."""
    return describe(result).replace(f" of {result.analysis.column} per ", " per ", 1)


def pending_change(analysis: Analysis) -> str | None:
    """A sentence for an imported metric that was checked with settings which its platform doesn't have yet."""
    if not (analysis.pending and analysis.platform):
        return None
    title, keys = PLATFORMS[analysis.platform].title, listed(analysis.pending)
    return f"This is with the catalog's {keys}. The change is still to be made in {title}."


def _pending_keys(analysis: Analysis) -> str:
    return f"{listed(analysis.pending)} {'is' if len(analysis.pending) == 1 else 'are'}"


def not_modelled(analysis: Analysis) -> list[str]:
    """A sentence for each way in which the platform's own analysis of this metric may differ from ours."""
    if analysis.platform is None:
        return []
    platform = PLATFORMS[analysis.platform]
    return [f"{platform.title} {gap.text}" for gap in platform.gaps if gap.applies(analysis)]


def effect_name(analysis: Analysis) -> str:
    """What the test's power is measured on."""
    return "drop" if analysis.alternative == "less" else "lift"


def statistic_text(analysis: Analysis) -> str:
    """Such as 'mean of revenue per ID'."""
    if analysis.statistic == "ratio":
        return f"ratio of {analysis.numerator} to {analysis.denominator}"
    statistic = "ranks" if analysis.method.estimates == "ranks" else "mean"
    if analysis.quantile is not None:
        statistic = f"p{100 * analysis.quantile:g}"
    measured = _AGGREGATES.get(analysis.aggregate, "{}").format(analysis.column or "events")
    if analysis.threshold:
        total = measured if analysis.aggregate in _AGGREGATES else f"the total {measured}"
        return f"share of IDs for which {total} is {analysis.threshold}"
    if analysis.aggregate == "any" and statistic == "mean":
        return f"share of IDs with {measured}"
    return f"{statistic} of {measured} per {'ID' if analysis.per == 'id' else 'event'}"


def _chosen_options(analysis: Analysis) -> Iterator[str]:
    """The options of the method, design and rule that are neither our default nor the platform's."""
    usual = PLATFORMS[analysis.platform].by_inference.get(analysis.inference, {}) if analysis.platform else {}
    for key, option in OPTIONS.items():
        if (value := getattr(analysis, key)) not in (None, usual.get(key, option.default)):
            yield option.words.format(value)


def _adjustments(analysis: Analysis) -> Iterator[str]:
    if caps := [
        cap if isinstance(cap, str) else f"{cap:,g}" for cap in (analysis.lower_cap, analysis.cap) if cap is not None
    ]:
        among = " of the non-zero values" if analysis.cap_among == "nonzero" else ""
        yield f"capped {'from below ' if analysis.cap is None else ''}at {listed(caps)}{among}"
    if analysis.filter:
        yield f"where {' '.join(analysis.filter.split())}"
    if analysis.window or analysis.delay:
        start = f"{analysis.delay} after entry" if analysis.delay else "entry"
        yield f"for {analysis.window} from {start}" if analysis.window else f"from {start}"
    if analysis.pre_period_days:
        yield f"adjusted for the {analysis.pre_period_days} days before entry"
    if analysis.transform:
        yield analysis.transform
    if analysis.covariates:
        yield f"adjusted for {listed(analysis.covariates)}"


def qualified_name(result: Result) -> str:
    """The metric's name, with whatever would make a sentence about it misleading if it went unsaid."""
    analysis = result.analysis
    name = result.metric if analysis.quantile is None else f"p{100 * analysis.quantile:g} of {result.metric}"
    ways = {
        "as a relative lift": analysis.effect == "relative",
        "by ranks": analysis.method.estimates == "ranks",
        f"with {analysis.looks} looks": analysis.looks,
        f"from day {analysis.first_look}": (analysis.first_look or 1) > 1,
        f"under the {RULES[analysis.inference].title} rule": analysis.inference != Analysis.inference,
    }
    return " ".join([f"{name} at {result.split}", *(way for way, applies in ways.items() if applies)])
