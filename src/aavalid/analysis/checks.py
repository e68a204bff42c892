"""From one metric's data to its results: every split, arm and segment."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from aavalid.analysis.diagnosis.causes import find_cause
from aavalid.analysis.diagnosis.evidence import describe
from aavalid.analysis.diagnosis.remedies import find_remedies
from aavalid.analysis.diagnosis.safe_range import safe_range
from aavalid.analysis.prepared import PreparedMetric, Purpose
from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.results import Result
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.settings import MIN_SEGMENT_IDS, MetricSettings
from aavalid.model.splits import Comparison
from aavalid.stats.classic import classic_tests, histograms
from aavalid.stats.sensitivity import sensitivity
from aavalid.stats.simulation import Simulation

_MAX_ROUNDS = 4


def analyse(name: str, data: MetricData, settings: MetricSettings, *, thorough: bool = False) -> list[Result]:
    """With `thorough`, valid metrics get a safe range too, and its simulations a far larger budget."""
    results, too_small = _analyse_population(name, None, data, settings, thorough), []
    for segment, part in _segments(data):
        if part.ids < MIN_SEGMENT_IDS:  # Or each country with one customer would raise an alarm.
            too_small.append(segment.label)
            continue
        size = settings.size and max(4, round(settings.size * part.ids / data.ids))
        results += _analyse_population(name, segment, part, settings.model_copy(update={"size": size}), thorough)
    unchecked = tuple(too_small) or None
    return [
        replace(result, settings=settings.written(), unchecked_segments=None if result.segment else unchecked)
        for result in results
    ]


def failed(name: str, settings: MetricSettings, reason: str, segment: Segment | None = None) -> list[Result]:
    return [
        replace(_blank(name, segment, comparison, settings), reason=reason)
        for split in settings.splits
        for comparison in split.comparisons
    ]


def _segments(data: MetricData) -> Iterator[tuple[Segment, MetricData]]:
    for column, factor in data.segments.items():
        for code, level in enumerate(factor.levels):
            if len(rows := np.flatnonzero(factor.codes == code)):
                yield Segment(column, level), data.at(rows)


def _analyse_population(
    name: str, segment: Segment | None, data: MetricData, settings: MetricSettings, thorough: bool
) -> list[Result]:
    try:
        metric = PreparedMetric.of(data, settings)
        evidence, results = describe(metric), []
        for split in settings.splits:
            equal_arms: dict[float, Result] = {}
            for comparison in split.comparisons:
                if comparison.treatment not in equal_arms:
                    blank = replace(_blank(name, segment, comparison, settings), ids=data.ids, evidence=evidence)
                    equal_arms[comparison.treatment] = _result(blank, metric, comparison, thorough)
                results.append(
                    replace(equal_arms[comparison.treatment], **_identity(SeriesKey(name, segment, comparison)))
                )
    except DataError as error:
        return failed(name, settings, str(error), segment)
    return results


def _identity(key: SeriesKey) -> dict[str, Any]:
    return {"key": key}


def _blank(name: str, segment: Segment | None, comparison: Comparison, settings: MetricSettings) -> Result:
    return Result(
        **_identity(SeriesKey(name, segment, comparison)),
        analysis=settings.analysis,
        verdict="error",
        alpha=settings.alpha,
        limits=settings.limits,
        settings=settings.written(),
    )


def _result(blank: Result, metric: PreparedMetric, comparison: Comparison, thorough: bool) -> Result:
    settings = metric.settings
    if metric.untestable_reason:
        result, simulation = replace(blank, verdict="untestable", reason=metric.untestable_reason), None
    else:
        experiment = metric.experiment(comparison)
        simulation = experiment.run([settings.planned_simulations] * _MAX_ROUNDS, metric.seed(Purpose.VERDICT))
        result = replace(_judged(blank, simulation, metric), extrapolated=experiment.design.allocation.resampled)
        if result.verdict != "untestable":
            result = replace(result, sensitivity=sensitivity(experiment, simulation))
    assert result.evidence is not None
    # A verdict that is borderline only for want of splits has no fault to explain.
    has_fault = settings.diagnose and (result.is_broken or result.failure is not None)
    if simulation and (has_fault or thorough):
        result = replace(
            result, safe_range=safe_range(metric, comparison, simulation.judgement, result.evidence, thorough)
        )
    if not has_fault:
        return result
    assert result.evidence is not None
    distinct = len(np.unique(simulation.p_values.round(2))) if simulation else None
    evidence = replace(result.evidence, distinct_p_values=distinct)
    cause, evidence = find_cause(metric, comparison, evidence, is_testable=result.verdict != "untestable")
    # A segment's size is not a setting of its own, and more IDs would bring outliers that resampling can't see.
    sizes = None if result.segment or cause == "outliers" else result.safe_range
    lift = result.sensitivity.detectable_lift if result.sensitivity else None
    return replace(
        result, cause=cause, evidence=evidence, remedies=find_remedies(metric, comparison, evidence, sizes, lift)
    )


def _judged(blank: Result, simulation: Simulation, metric: PreparedMetric) -> Result:
    found, p_values, differences = simulation.judgement, simulation.p_values, simulation.differences
    result = replace(blank, verdict=found.verdict, simulations=found.simulations, undefined_splits=found.undefined)
    if found.verdict == "untestable":
        why = "an arm has under two IDs, or neither arm varies"
        if metric.settings.quantile is not None:
            why = "too few IDs lie beyond the quantile, or the values there are tied"
        elif metric.settings.has_custom_test:
            why = "the test returned NaN, or an arm has under two IDs"
        elif metric.settings.is_ratio:
            why = "an arm has no denominator or under two IDs, or neither arm varies"
        return replace(result, reason=f"{found.undefined / found.simulations:.1%} of splits have no p-value: {why}")
    is_unsure = found.verdict == "borderline" and found.failure is None
    return replace(
        result,
        failure=found.failure,
        reason=f"{found.simulations:,} splits are too few to tell; raise `simulations`" if is_unsure else None,
        false_positive_rate=found.rate.estimate,
        rate_interval=found.rate.interval,
        lower_rate=found.lower.estimate,
        higher_rate=found.higher.estimate,
        ks_distance=found.distance.estimate,
        classic=classic_tests(p_values, differences),
        histograms=histograms(p_values, differences),
        p_values=p_values,
        differences=differences,
    )
