"""The single changes that might mend a metric. Each kind is a ladder, mildest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.results import Evidence, SafeRange
from aavalid.model.splits import Comparison, parse_split
from aavalid.stats.arrays import dot
from aavalid.stats.methods import DEFAULT, METHODS, accepting
from aavalid.stats.rules import RULES
from aavalid.stats.summaries import LookRates

_CAP_PERCENTILES = (99.999, 99.99, 99.9, 99.5, 99, 98, 95, 90)
# A percentile with fewer IDs beyond it is set by the very outliers that it should tame.
_MIN_CAPPED_IDS = 3
_MIN_EXPLAINED = 0.05
_FEW_UNITS = 100  # Among more, coins give nearly equal arms anyway.
_FOR_SKEW = "skew_corrected"
_EXTREME_SHARE = 0.01  # A side is capped if one ID on it holds this much of the variance.


@dataclass(frozen=True)
class Candidate:
    description: str
    settings: dict[str, Any]
    invasiveness: float
    changes_question: bool = False


Ladder = list[Candidate]


def safer_test(metric: PreparedMetric) -> Candidate | None:
    """In place of a test that assumes more. Student's is never proposed, since treatments change variance."""
    settings, name = metric.settings, metric.settings.method.safer
    if name is None:
        return None
    if name == DEFAULT:
        name = accepting(settings.kind, settings.features)[0]
    return _use(name, 0)


def _use(test: str, invasiveness: float) -> Candidate:
    return Candidate(f"use {METHODS[test].title}", {"test": test}, invasiveness, METHODS[test].estimates != "value")


def rule_for_peeking(metric: PreparedMetric) -> Candidate | None:
    settings = metric.settings
    if metric.measurements.looks == 1 or settings.rule.allows_peeking:
        return None
    name = next(name for name, rule in RULES.items() if rule.allows_peeking)
    dropped = {key: None for key in settings.rule.keys if getattr(settings, key) is not None}
    return Candidate(f"use a {RULES[name].title} test", {"inference": name} | dropped, 0)


def later_looks(metric: PreparedMetric, looks: LookRates | None) -> Ladder:
    """From the first day that was safe in the simulation, and then from the ends of whole weeks."""
    if looks is None:
        return []
    safe, last = looks.safe_from_day, looks.days[-1]
    days = {day for day in looks.days[1:] if day % 7 == 0 or day == last}
    if safe:
        days = {day for day in days if day > safe} | {day for day in looks.days[1:] if safe <= day <= safe + 2}
    invasiveness = 0.5 if metric.settings.rule.allows_peeking else 6
    return [
        Candidate(f"look {'only' if day == last else 'first'} on day {day}", {"first_look": day}, invasiveness)
        for day in sorted(days)
    ]


def for_strata(metric: PreparedMetric) -> Ladder:
    settings = metric.settings
    names = [name for name in settings.strata if name not in settings.covariates]
    if not settings.strata or settings.method.needs_strata:
        return []
    ladder = [_use(name, 0.5) for name in accepting(settings.kind, settings.features) if METHODS[name].needs_strata]
    if names and all(len(metric.data.strata[name].levels) <= MAX_COVARIATE_LEVELS for name in names):
        covariates = {"covariates": [*settings.covariates, *names]}
        ladder.insert(0, Candidate(f"adjust for {' and '.join(names)}", covariates, 0.5))
    return ladder


def same_question(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> list[Ladder]:
    """Changes that still compare means, and that may work in pairs."""
    ladders = [] if metric.untestable_reason else [list(_caps(metric, comparison, evidence))]
    if comparison.control != comparison.treatment:
        arms = len(comparison.split.shares)
        even = parse_split("/".join([f"{int(100 * comparison.all_arms / arms) / 100}%"] * arms)).label
        ladders.append([Candidate(f"use {even}", {"split": even}, 3)])
        if metric.settings.compares_means and metric.settings.test_name != _FOR_SKEW:
            ladders.append([_use(_FOR_SKEW, 1)])
    if metric.settings.effect == "relative":
        ladders.append([Candidate("test the absolute difference", {"effect": "absolute"}, 1.5)])
    if metric.settings.design.is_independent and metric.planned_size(comparison) <= _FEW_UNITS:
        ladders.append([Candidate("assign in balanced arms", {"assignment": "balanced"}, 1)])
    ladders.append(for_strata(metric))
    if names := [name for name, share in evidence.explained_variance.items() if share >= _MIN_EXPLAINED]:
        covariates = [*metric.settings.covariates, *names]
        ladders.append([Candidate(f"adjust for {' and '.join(names)}", {"covariates": covariates}, 2)])
    return [ladder for ladder in ladders if ladder]


def other_question(metric: PreparedMetric) -> list[Ladder]:
    if metric.is_binary or metric.settings.quantile is not None:
        return []
    ladders = []
    if metric.settings.transform is None and metric.observed.values.min() >= 0:
        ladders.append([Candidate("take logs", {"transform": "log1p"}, 30, changes_question=True)])
    if metric.settings.compares_means:
        ladders += [[_use(name, 40)] for name, method in METHODS.items() if method.estimates == "ranks"]
    return ladders


def more_ids(metric: PreparedMetric, comparison: Comparison, safe: SafeRange, evidence: Evidence) -> Ladder:
    """Resampling a handful of events says nothing about a larger population, so those get no such advice."""
    if safe.valid_from is None or evidence.is_very_rare:
        return []
    larger = [point.size for point in safe.curve if point.size > metric.planned_size(comparison)]
    return [Candidate(f"run with {size:,} IDs", {"size": size}, 20) for size in larger if size >= safe.valid_from]


def gentler_caps(metric: PreparedMetric) -> list[Ladder]:
    """For a metric that its own cap makes constant."""
    if not metric.settings.is_capped:
        return []
    return [
        [Candidate("take the cap from the non-zero values", {"cap_among": "nonzero"}, 0)],
        [Candidate("leave out the cap", {"cap": None, "lower_cap": None, "cap_among": "all"}, 1)],
    ]


def _caps(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> Iterator[Candidate]:
    if metric.is_binary or metric.settings.quantile is not None:
        return
    deviations = metric.tested.deviations()
    extreme = _EXTREME_SHARE * dot(deviations, deviations, metric.tested.counts)
    upper = evidence.skewness > 0 or deviations.max() ** 2 > extreme
    lower = evidence.skewness <= 0 or deviations.min() ** 2 > extreme
    if metric.settings.is_ratio:  # An ID that pulls a ratio down usually has a huge denominator.
        upper, lower = True, lower and metric.observed.values[deviations.argmin()] < 0
    among_nonzero = evidence.zero_share > 0.5 or metric.settings.cap_among == "nonzero"
    ids = min(metric.ids, metric.planned_size(comparison)) * (1 - evidence.zero_share * among_nonzero)
    for percentile in _CAP_PERCENTILES:
        if ids * (1 - percentile / 100) >= _MIN_CAPPED_IDS:
            caps = {"lower_cap": f"p{100 - percentile:.4g}"} if lower else {}
            caps |= {"cap": f"p{percentile:g}"} if upper else {}
            where = " and ".join(caps.values()) + (" of the non-zero values" if among_nonzero else "")
            settings = caps | ({"cap_among": "nonzero"} if among_nonzero else {})
            yield Candidate(f"cap {'' if upper else 'from below '}at {where}", settings, 4)
