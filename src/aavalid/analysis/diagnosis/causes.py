"""Names the cause of a failure, by simulating the metric without the suspected cause wherever that can be done."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aavalid.analysis.diagnosis.evidence import HANDFUL, explained_variance
from aavalid.analysis.diagnosis.outliers import Extremes, leading_extremes
from aavalid.analysis.diagnosis.peeking import at_last_look
from aavalid.analysis.diagnosis.probes import probe_cause
from aavalid.analysis.judging import least_p_value
from aavalid.analysis.prepared import PreparedMetric
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.results import Cause, Evidence, Result, rounded
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.arrays import dot
from aavalid.stats.limits import MinimumData
from aavalid.stats.methods import DEFAULT

# Kohavi, Deng, Longbotham and Xu (2014): a mean is near enough to normal from 355 x skewness² IDs.
IDS_PER_SQUARED_SKEWNESS = 355
_NOTABLE_SKEWNESS = 0.5
_NOTABLE_DESIGN_EFFECT = 0.1  # A variance that is off by a tenth moves a 5% rate by about a point.

_RARE_SHARE = 0.1
_PLENTY_OF_EVENTS = 150  # In the smaller arm. A count of so many is near enough to normal.
_FEWEST_EVENTS = 30  # With fewer other events, the largest are the event itself, and not outliers.

# Outliers: how many times as far out as the next ID they lie, and the share of the variance that they hold.
_DWARFING_GAP, _DWARFING_SHARE = 8, 0.9  # These need no simulation.
_APART_GAP, _DOMINANT_SHARE = 2, 0.5
# These are the first thing to fix, whatever else is wrong. A gap of two is common at the end of a long tail.
_OVERWHELMING_GAP, _OVERWHELMING_SHARE = 3, 0.75
_NOTABLE_SHARE = 0.1

_MOST_POPULATIONS = 50
_MIXING_SHARE, _SURE_MIXING_SHARE = 0.25, 0.5  # Of the variance, explained by one column

_MOST_CLUSTERS = 1_000  # Among more, the IDs are people, and one with a huge weight is an outlier.
_ENOUGH_CLUSTERS = 50  # In each arm, as Cameron and Miller (2015) advise
_FEW_UNITS = 50

Diagnosis = tuple[Cause, Evidence]


@dataclass(frozen=True)
class _Case:
    metric: PreparedMetric
    result: Result
    evidence: Evidence

    @property
    def comparison(self) -> Comparison:
        return self.result.key.comparison

    @property
    def is_testable(self) -> bool:
        return self.result.verdict != "untestable"

    @property
    def weighs_values(self) -> bool:
        """Whether the size of the extreme values plays a part."""
        return self.is_testable and self.metric.settings.compares_means

    @property
    def smaller_arm(self) -> float:
        comparison = self.comparison
        return (
            self.metric.planned_size(comparison) * min(comparison.control, comparison.treatment) / comparison.all_arms
        )

    @property
    def is_skewed(self) -> bool:
        skewness = self.evidence.skewness
        return abs(skewness) > _NOTABLE_SKEWNESS and self.smaller_arm < IDS_PER_SQUARED_SKEWNESS * skewness**2

    @cached_property
    def extremes(self) -> list[Extremes]:
        return leading_extremes(self.metric) if self.weighs_values else []

    @property
    def handfuls(self) -> list[Extremes]:
        return [extremes for extremes in self.extremes if extremes.ids <= HANDFUL]

    @property
    def dwarfing(self) -> Extremes | None:
        found = [each for each in self.extremes if each.gap >= _DWARFING_GAP and each.variance_share >= _DWARFING_SHARE]
        return found[-1] if found else None

    @cached_property
    def events(self) -> int:
        """The IDs that differ from the usual value."""
        sample = self.metric.observed
        usual = 0 if self.metric.settings.is_ratio else sample.values[sample.counts.argmax()]
        return int(sample.counts[sample.values != usual].sum())

    def is_sound(self, metric: PreparedMetric, or_borderline: bool = False) -> bool:
        if metric.untestable_reason:
            return False
        verdict = probe_cause(metric, self.comparison).verdict
        return verdict == "valid" or (or_borderline and verdict == "borderline")

    def outliers(self, extremes: Extremes) -> Diagnosis:
        return "outliers", replace(self.evidence, extreme_ids=extremes.ids, extreme_share=extremes.variance_share)


def find_cause(metric: PreparedMetric, result: Result) -> Diagnosis:
    evidence = result.evidence
    assert evidence is not None
    if metric.untestable_reason:
        return "constant", evidence
    if result.plain_test and result.plain_test.verdict == "invalid":
        # A cautious rule forgives much, so it would pass the metric without any of several supposed causes.
        metric, result = _under_plain_test(metric), replace(result, failure=result.plain_test.failure, looks=None)
    case = _Case(metric, result, evidence)
    if case.weighs_values:
        case = replace(case, evidence=replace(case.evidence, explained_variance=explained_variance(metric)))
    return next(filter(None, (check(case) for check in _CAUSE_CHECKS)), ("unknown", case.evidence))


def _under_plain_test(metric: PreparedMetric) -> PreparedMetric:
    """The same values and method, as a difference at one look, with no minimum of data."""
    settings = metric.settings
    kept = settings.model_dump(mode="json", include={"alpha", "cap", "cap_among"}) | {"test": settings.test_name}
    plain = {"platform": None, "inference": "fixed", "effect": "absolute", "min_total": None, "min_lift": 0}
    return at_last_look(metric.changed(**kept, **settings.rule_option_resets, **plain))


def _stuck_quantile(case: _Case) -> Diagnosis | None:
    value = case.metric.test.stuck_at
    return None if value is None else ("constant", replace(case.evidence, stuck_at=rounded(value)))


def _dependent_rows(case: _Case) -> Diagnosis | None:
    effect = case.metric.test.design_effect() if case.is_testable else None
    if effect is None or abs(effect - 1) <= _NOTABLE_DESIGN_EFFECT:
        return None
    return "dependent_rows", replace(case.evidence, design_effect=effect)


def _peeking(case: _Case) -> Diagnosis | None:
    """Under a rule that is made for many looks, the early ones are at fault if starting later mends it."""
    if (looks := case.result.looks) is None:
        return None
    starts_too_soon = looks.safe_from_day is not None and looks.safe_from_day > looks.days[0]
    return ("peeking", case.evidence) if starts_too_soon else None


def _ignored_strata(case: _Case) -> Diagnosis | None:
    metric, strata = case.metric, case.metric.measurements.strata
    if (
        strata is None
        or metric.settings.method.needs_strata
        or case.result.failure not in ("conservative", "non_uniform")
    ):
        return None
    if not metric.settings.compares_means:
        return (
            ("ignored_strata", case.evidence) if case.is_sound(metric.changed(strata=(), assignment="coin")) else None
        )
    deviations, counts = metric.tested.deviations(), metric.tested.counts
    sizes, totals, spread = (
        np.bincount(strata, counts),
        np.bincount(strata, counts * deviations),
        dot(deviations, deviations, counts),
    )
    within = (spread - dot(totals, totals / np.maximum(sizes, 1))) / max(1, metric.ids - int(np.count_nonzero(sizes)))
    effect = within / (spread / (metric.ids - 1))
    return (
        ("ignored_strata", replace(case.evidence, design_effect=effect))
        if effect < 1 - _NOTABLE_DESIGN_EFFECT
        else None
    )


def _few_clusters(case: _Case) -> Diagnosis | None:
    """Too few or too unequal ones, where events are analysed; or too few IDs for any test at all."""
    metric, sample = case.metric, case.metric.observed
    size = metric.planned_size(case.comparison)
    if metric.settings.per == "event" and sample.denominators is not None and metric.ids <= _MOST_CLUSTERS:
        share = sample.exposure**2 / dot(sample.denominators, sample.denominators, sample.counts) / metric.ids
        is_few = case.smaller_arm * share < _ENOUGH_CLUSTERS
    else:
        share, cannot_reach = 1.0, least_p_value(metric.experiment(case.comparison)) > metric.settings.alpha
        is_few = cannot_reach or (metric.ids <= _FEW_UNITS and not case.is_testable)
    return ("few_clusters", replace(case.evidence, effective_clusters=size * share)) if is_few else None


def _faulty_custom_test(case: _Case) -> Diagnosis | None:
    is_custom = case.metric.settings.has_custom_test and case.is_testable
    return ("unknown", case.evidence) if is_custom and case.is_sound(case.metric.changed(test=DEFAULT)) else None


def _plain_outliers(case: _Case) -> Diagnosis | None:
    """A few IDs that dominate the others are the first thing to mend. The data shows them, so no split is simulated."""
    apart = [each for each in case.handfuls if each.gap >= _APART_GAP and each.variance_share > _DOMINANT_SHARE]
    found = case.dwarfing if case.dwarfing and case.dwarfing.ids <= HANDFUL else None
    is_rare = case.events <= _RARE_SHARE * case.metric.ids  # An uneven split would then be blamed on the rare event.
    if not is_rare:
        apart = [each for each in apart if each.gap >= _OVERWHELMING_GAP and each.variance_share >= _OVERWHELMING_SHARE]
    if not found and apart:
        found = apart[-1]
    return case.outliers(found) if found and case.events - found.ids >= _FEWEST_EVENTS else None


def _outliers_below_minimum(case: _Case) -> Diagnosis | None:
    """One huge refund can put a metric under a platform's minimum of data, which it meets without that ID."""
    metric = case.metric
    if case.is_testable or not metric.settings.compares_means or metric.rule.options.minimum_data == MinimumData():
        return None
    apart = (
        each for each in leading_extremes(metric) if each.gap >= _APART_GAP and each.variance_share > _DOMINANT_SHARE
    )
    for extremes in apart:
        rest = metric.without(extremes.rows)
        if not rest.untestable_reason and probe_cause(rest, case.comparison).verdict != "untestable":
            return case.outliers(extremes)
    return None


def _rare_event(case: _Case) -> Diagnosis | None:
    """Few IDs differ from the usual value, and merely counting them fails too."""
    metric, settings, events = case.metric, case.metric.settings, case.events
    if settings.quantile is not None:
        beyond = metric.observed.exposure * min(settings.quantile, 1 - settings.quantile)
        events = min(events, round(beyond))
    if events > _RARE_SHARE * metric.ids or events * case.smaller_arm / metric.ids > _PLENTY_OF_EVENTS:
        return None
    if not metric.is_binary:
        kept = settings.model_dump(include={"alpha", "alternative", "effect", "seed"})
        kept["size"] = max(4, round(metric.planned_size(case.comparison)))
        counted = MetricData(np.array([0.0, 1.0]), counts=np.array([metric.ids - events, events]))
        if case.is_sound(PreparedMetric.of(counted, MetricSettings(column="event", **kept))):
            return None
    return "rare_event", case.evidence


def _outliers_that_stand_apart(case: _Case) -> Diagnosis | None:
    """Removing the top of any skewed metric helps, so only IDs that stand apart are tried before skew."""
    for extremes in (each for each in case.handfuls if each.gap >= _APART_GAP):
        if case.is_sound(case.metric.without(extremes.rows), or_borderline=extremes.variance_share > _DOMINANT_SHARE):
            return case.outliers(extremes)
    return None


def _mixed_population(case: _Case) -> Diagnosis | None:
    """A continuous covariate may predict much, but it doesn't tell populations apart."""
    metric = case.metric
    for name, share in case.evidence.explained_variance.items():
        column = metric.data.pre_experiment[name]
        if share < _MIXING_SHARE or not (isinstance(column, Factor) or len(np.unique(column)) <= _MOST_POPULATIONS):
            continue
        if share >= _SURE_MIXING_SHARE or case.is_sound(metric.changed(covariates=[*metric.settings.covariates, name])):
            return "mixed_population", replace(case.evidence, mixed_by=name)
    return None


def _heavy_tail(case: _Case) -> Diagnosis | None:
    if case.dwarfing:
        return case.outliers(case.dwarfing)
    if not case.handfuls or case.evidence.top_variance_shares[0] <= _NOTABLE_SHARE:
        return None
    skew_cancels = case.comparison.control == case.comparison.treatment and case.metric.settings.effect == "absolute"
    if (skew_cancels or not case.is_skewed) and case.is_sound(case.metric.without(case.handfuls[-1].rows)):
        return case.outliers(case.handfuls[-1])
    return None


def _skew(case: _Case) -> Diagnosis | None:
    return ("skew", case.evidence) if case.weighs_values and case.is_skewed else None


def _noisy_baseline(case: _Case) -> Diagnosis | None:
    if case.metric.settings.effect == "relative" and case.is_sound(case.metric.changed(effect="absolute")):
        return "noisy_baseline", case.evidence
    return None


_CAUSE_CHECKS: tuple[Callable[[_Case], Diagnosis | None], ...] = (
    _stuck_quantile,
    _dependent_rows,
    _peeking,
    _ignored_strata,
    _few_clusters,
    _faulty_custom_test,
    _plain_outliers,
    _outliers_below_minimum,
    _rare_event,
    _outliers_that_stand_apart,
    _mixed_population,
    _heavy_tail,
    _skew,
    _noisy_baseline,
)
