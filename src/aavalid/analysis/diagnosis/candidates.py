"""The single changes that might mend a metric. Each kind is a ladder, mildest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.results import Evidence, SafeRange
from aavalid.model.splits import Comparison, parse_split
from aavalid.stats.arrays import dot

_CAP_PERCENTILES = (99.999, 99.99, 99.9, 99.5, 99, 98, 95, 90)
# A percentile with fewer IDs beyond it is set by the very outliers that it should tame.
_MIN_CAPPED_IDS = 3
_MIN_EXPLAINED = 0.05


@dataclass(frozen=True)
class Candidate:
    description: str
    settings: dict[str, Any]
    invasiveness: float
    changes_question: bool = False


Ladder = list[Candidate]


def sound_test(metric: PreparedMetric) -> Candidate | None:
    """The standard test, in place of one that assumes more. Student's is never proposed: treatments change variance."""
    settings = metric.settings
    if settings.test == "price_bonett":
        return Candidate("use Mood's test", {"test": "mood"}, 0)
    if settings.test not in ("naive", "student", "z") and not settings.has_custom_test:
        return None
    if settings.is_ratio:
        return Candidate("use the delta method", {"test": "delta"}, 0)
    return Candidate("use Welch's test", {"test": "welch"}, 0)


def same_question(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> list[Ladder]:
    """Changes that still compare means, and that may work in pairs."""
    ladders = [] if metric.untestable_reason else [list(_caps(metric, comparison, evidence))]
    if comparison.control != comparison.treatment:
        arms = len(comparison.split.shares)
        even = parse_split("/".join([f"{int(100 * comparison.all_arms / arms) / 100}%"] * arms)).label
        ladders.append([Candidate(f"use {even}", {"split": even}, 3)])
        if metric.settings.test not in ("skew_corrected", "mann_whitney"):
            ladders.append([Candidate("use the skew-corrected test", {"test": "skew_corrected"}, 1)])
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
    if metric.settings.test != "mann_whitney":
        ladders.append([Candidate("use the Mann-Whitney test", {"test": "mann_whitney"}, 40, changes_question=True)])
    return ladders


def more_ids(metric: PreparedMetric, comparison: Comparison, safe: SafeRange, evidence: Evidence) -> Ladder:
    """Resampling a handful of events says nothing about a larger population, so those get no such advice."""
    if safe.valid_from is None or evidence.is_very_rare:
        return []
    larger = [point.size for point in safe.curve if point.size > metric.planned_size(comparison)]
    return [Candidate(f"run with {size:,} IDs", {"size": size}, 20) for size in larger if size >= safe.valid_from]


def gentler_caps(metric: PreparedMetric) -> list[Ladder]:
    """For a metric that its own cap makes constant."""
    return [
        [Candidate("take the cap from the non-zero values", {"cap_among": "nonzero"}, 0)],
        [Candidate("leave out the cap", {"cap": None, "lower_cap": None, "cap_among": "all"}, 1)],
    ] * metric.settings.is_capped


def _caps(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> Iterator[Candidate]:
    if metric.is_binary:
        return
    deviations = metric.tested.deviations()
    extreme = 0.01 * dot(deviations, deviations, metric.tested.counts)
    upper = evidence.skewness > 0 or deviations.max() ** 2 > extreme
    lower = evidence.skewness <= 0 or deviations.min() ** 2 > extreme
    if metric.settings.is_ratio:  # An ID that pulls a ratio down usually has a huge denominator.
        upper, lower = True, lower and metric.observed.values[deviations.argmin()] < 0
    among_nonzero = evidence.zero_share > 0.5 or metric.settings.cap_among == "nonzero"
    ids = min(metric.observed.ids, metric.planned_size(comparison)) * (1 - evidence.zero_share * among_nonzero)
    for percentile in _CAP_PERCENTILES:
        if ids * (1 - percentile / 100) >= _MIN_CAPPED_IDS:
            caps = {"lower_cap": f"p{100 - percentile:.4g}"} if lower else {}
            caps |= {"cap": f"p{percentile:g}"} if upper else {}
            where = " and ".join(caps.values()) + (" of the non-zero values" if among_nonzero else "")
            settings = caps | ({"cap_among": "nonzero"} if among_nonzero else {})
            yield Candidate(f"cap {'' if upper else 'from below '}at {where}", settings, 4)
