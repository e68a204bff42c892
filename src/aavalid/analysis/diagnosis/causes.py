"""Names the cause of a failure, by simulating the metric without the suspected cause wherever that can be done."""

from dataclasses import replace

import numpy as np

from aavalid.analysis.diagnosis.evidence import HANDFUL, explained_variance
from aavalid.analysis.diagnosis.outliers import Extremes, leading_extremes
from aavalid.analysis.diagnosis.probes import probe
from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.model.metric_data import Factor, MetricData
from aavalid.model.results import Cause, Evidence
from aavalid.model.settings import MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.methods.means import NaiveTest
from aavalid.stats.methods.quantiles import QuantileTest

# Kohavi, Deng, Longbotham and Xu (2014): a mean is near enough to normal from 355 x skewness² IDs.
IDS_PER_SQUARED_SKEWNESS = 355
_RARE_SHARE = 0.1
_PLENTY_OF_EVENTS = 150
_FEWEST_EVENTS = 30
_MOST_POPULATIONS = 50

Diagnosis = tuple[Cause, Evidence]


def find_cause(metric: PreparedMetric, comparison: Comparison, evidence: Evidence, is_testable: bool) -> Diagnosis:
    if metric.untestable_reason:
        return "constant", evidence
    if isinstance(metric.test, QuantileTest) and metric.test.is_stuck:
        return "constant", replace(evidence, stuck_at=metric.test.baseline)
    if is_testable and isinstance(metric.test, NaiveTest):
        design_effect = metric.test.design_effect()
        evidence = replace(evidence, design_effect=design_effect)
        if abs(design_effect - 1) > 0.1:
            return "dependent_rows", evidence
    if not is_testable or not metric.settings.compares_means:  # The size of the extreme values plays no part.
        return "rare_event" if _is_rare_event(metric, comparison) else "unknown", evidence
    evidence = replace(evidence, explained_variance=explained_variance(metric))
    if metric.settings.has_custom_test and _is_sound(metric.changed(test="welch"), comparison):
        return "unknown", evidence  # The data is fine, so the fault is in the test.
    return _cause_in_values(metric, comparison, evidence)


def _cause_in_values(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> Diagnosis:
    leading = leading_extremes(metric)
    handfuls = [extremes for extremes in leading if extremes.ids <= HANDFUL]

    def outliers(extremes: Extremes) -> Diagnosis:
        return "outliers", replace(evidence, extreme_ids=extremes.ids, extreme_share=extremes.variance_share)

    # IDs that dwarf the others are the first thing to mend, whatever else is wrong, unless they are the only events.
    dwarfing = [extremes for extremes in leading if extremes.gap >= 8 and extremes.variance_share >= 0.9]
    if dwarfing and _events(metric) - dwarfing[-1].ids >= _FEWEST_EVENTS and dwarfing[-1].ids <= HANDFUL:
        return outliers(dwarfing[-1])
    if _is_rare_event(metric, comparison):
        return "rare_event", evidence
    # Removing the top of any skewed metric helps, so IDs that stand apart are tried before skew, and others after.
    for extremes in (extremes for extremes in handfuls if extremes.gap >= 2):
        if _is_sound(metric.without(extremes.rows), comparison, or_borderline=extremes.variance_share > 0.5):
            return outliers(extremes)
    if name := _mixed_by(metric, comparison, evidence):
        return "mixed_population", replace(evidence, mixed_by=name)
    if dwarfing:
        return outliers(dwarfing[-1])
    smaller_arm = metric.planned_size(comparison) * min(comparison.control, comparison.treatment) / comparison.all_arms
    is_skewed = abs(evidence.skewness) > 0.5 and smaller_arm < IDS_PER_SQUARED_SKEWNESS * evidence.skewness**2
    may_be_tails = (comparison.control == comparison.treatment or not is_skewed) and evidence.top_variance_shares[
        0
    ] > 0.1
    if handfuls and may_be_tails and _is_sound(metric.without(handfuls[-1].rows), comparison):
        return outliers(handfuls[-1])
    return "skew" if is_skewed else "unknown", evidence


def _events(metric: PreparedMetric) -> int:
    """The IDs that differ from the usual value."""
    sample = metric.observed
    usual = 0 if metric.settings.is_ratio else sample.values[sample.counts.argmax()]
    return int(sample.counts[sample.values != usual].sum())


def _is_rare_event(metric: PreparedMetric, comparison: Comparison) -> bool:
    """Few IDs differ from the usual value, and merely counting them fails too."""
    sample, events = metric.observed, _events(metric)
    design = metric.experiment(comparison).design
    if (quantile := metric.settings.quantile) is not None:
        events = min(events, round(sample.ids * min(quantile, 1 - quantile)))
    if (
        events > _RARE_SHARE * sample.ids
        or events * min(design.allocation.control, design.allocation.treatment) > _PLENTY_OF_EVENTS
    ):
        return False
    if metric.is_binary:
        return True
    kept = metric.settings.model_dump(include={"alpha", "alternative", "size", "seed"})
    counted = MetricData(np.array([0.0, 1.0]), counts=np.array([sample.ids - events, events]))
    return not _is_sound(PreparedMetric.of(counted, MetricSettings(column="event", **kept)), comparison)


def _mixed_by(metric: PreparedMetric, comparison: Comparison, evidence: Evidence) -> str | None:
    """A continuous covariate may predict much, but it doesn't tell populations apart."""
    for name, share in evidence.explained_variance.items():
        column = metric.data.pre_experiment[name]
        if share < 0.25 or not (isinstance(column, Factor) or len(np.unique(column)) <= _MOST_POPULATIONS):
            continue
        if share >= 0.5 or _is_sound(metric.changed(covariates=[*metric.settings.covariates, name]), comparison):
            return name
    return None


def _is_sound(metric: PreparedMetric, comparison: Comparison, or_borderline: bool = False) -> bool:
    if metric.untestable_reason:
        return False
    verdict = probe(metric, comparison, Purpose.CAUSE).verdict
    return verdict == "valid" or (or_borderline and verdict == "borderline")
