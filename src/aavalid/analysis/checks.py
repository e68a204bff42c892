"""From one metric's data to its results: every split, treatment and segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aavalid.analysis.diagnosis.causes import find_cause
from aavalid.analysis.diagnosis.evidence import evidence_of
from aavalid.analysis.diagnosis.peeking import at_last_look, last_look_sensitivity
from aavalid.analysis.diagnosis.ranking import EarlierRemedies, with_remedies
from aavalid.analysis.diagnosis.safe_range import safe_range
from aavalid.analysis.judging import judged
from aavalid.analysis.prepared import PreparedMetric
from aavalid.analysis.segments import prepare_segment, segment_data
from aavalid.errors import DataError
from aavalid.model.metric_data import MetricData
from aavalid.model.results import RULES_VERSION, Result
from aavalid.model.series import Segment, SeriesKey
from aavalid.model.settings import MIN_SEGMENT_IDS, MetricSettings
from aavalid.stats.progress import progress
from aavalid.stats.simulation import Simulation


def analyse(
    name: str,
    data: MetricData,
    settings: MetricSettings,
    *,
    thorough: bool = False,
    earlier: EarlierRemedies | None = None,
) -> list[Result]:
    """With `thorough`, valid metrics get a safe range too, and its simulations a far larger budget."""
    try:
        whole = PreparedMetric.of(data, settings)
    except DataError as error:
        return failed(name, settings, str(error))
    results, too_small = list(_results(name, None, whole, thorough)), 0
    for segment, part, members in segment_data(data):
        if part.ids < MIN_SEGMENT_IDS:  # Or each country with one customer would raise an alarm.
            too_small += 1
            continue
        try:
            results += _results(name, segment, prepare_segment(whole, part, members), thorough)
        except DataError as error:
            results += failed(name, settings, str(error), segment)
    written, unchecked = settings.written(), too_small or None
    return [
        replace(result, settings=written, unchecked_segments=None if result.segment else unchecked)
        for result in with_remedies(whole, results, earlier or {}, settings.remedies.count)
    ]


def failed(name: str, settings: MetricSettings, reason: str, segment: Segment | None = None) -> list[Result]:
    return [replace(blank, reason=reason, settings=settings.written()) for blank in _blanks(name, segment, settings)]


def _blanks(name: str, segment: Segment | None, settings: MetricSettings) -> list[Result]:
    blank = {"analysis": settings.analysis, "alpha": settings.alpha, "limits": settings.limits}
    return [
        Result(key=SeriesKey(name, segment, comparison), verdict="error", rules_version=RULES_VERSION, **blank)  # type: ignore[arg-type]
        for split in settings.splits
        for comparison in split.comparisons
    ]


def _results(name: str, segment: Segment | None, metric: PreparedMetric, thorough: bool) -> Iterator[Result]:
    """Equal arms share one simulation. An error at one split leaves the others their verdicts."""
    simulated: dict[object, Result] = {}
    evidence = None
    for blank in _blanks(name, segment, metric.settings):
        comparison = blank.key.comparison
        progress.step = f"{blank.metric} at {comparison.control:.3g}/{comparison.treatment:.3g}"
        try:
            evidence = evidence or evidence_of(metric)
            if (arms := (comparison.split, comparison.treatment)) not in simulated:
                counted = replace(
                    blank,
                    ids=metric.ids,
                    dropped_ids=metric.data.dropped_ids,
                    sampled=metric.data.is_sampled,
                    evidence=evidence,
                )
                result, simulation = judged(counted, metric, comparison)
                simulated[arms] = _diagnosed(result, simulation, metric, thorough)
            yield replace(simulated[arms], key=blank.key)
        except DataError as error:
            yield replace(blank, reason=str(error))


def _diagnosed(result: Result, simulation: Simulation | None, metric: PreparedMetric, thorough: bool) -> Result:
    """Where the team peeks, the cause and the safe range are those of the metric at its last look."""
    own, evidence, diagnose = result.without_peeking(), result.evidence, metric.settings.diagnose
    assert evidence is not None
    # A verdict that is borderline only for want of replicates has no fault to explain.
    has_fault = diagnose and (own.is_broken or own.failure is not None)
    if result.last_look and (has_fault or thorough):
        metric = at_last_look(metric)
        if own.verdict != "untestable":
            result = replace(result, last_look_sensitivity=last_look_sensitivity(metric, result.key.comparison))
    if simulation and (has_fault or thorough):
        found = simulation.last_look or simulation.judgement
        result = replace(result, safe_range=safe_range(metric, result.key.comparison, found, evidence, thorough))
    if not has_fault:
        return replace(result, cause="peeking") if diagnose and result.last_look and result.failure else result
    distinct = len(np.unique(simulation.p_values.round(2))) if simulation else None
    cause, evidence = find_cause(metric, replace(own, evidence=replace(evidence, distinct_p_values=distinct)))
    return replace(result, cause=cause, evidence=evidence)
