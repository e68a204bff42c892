"""Names the cause of a failure, by simulating the metric without the suspected cause wherever that can be done."""

from dataclasses import replace

import numpy as np

from aavalid.diagnosis.evidence import HANDFUL, explained_variance
from aavalid.diagnosis.probes import probe
from aavalid.metric_data import MetricData
from aavalid.results import Cause, Evidence
from aavalid.settings import MetricSettings
from aavalid.splits import Pairing
from aavalid.stats.means import NaiveTest
from aavalid.stats.shape import Shape
from aavalid.subject import Purpose, Subject

# Kohavi, Deng, Longbotham and Xu (2014): a mean is near enough to normal from 355 x skewness² IDs.
IDS_PER_SQUARED_SKEWNESS = 355
_RARE_SHARE = 0.1
_PLENTY_OF_EVENTS = 150
_APART = 2.0


def find_cause(subject: Subject, pairing: Pairing, evidence: Evidence, is_testable: bool) -> tuple[Cause, Evidence]:
    if subject.untestable_reason:
        return "constant", evidence
    if not is_testable:  # The arms are too small or too uniform to give p-values, whatever the tails are like.
        return "rare_event" if _is_rare_event(subject, pairing) else "unknown", evidence
    settings = subject.settings
    if isinstance(subject.test, NaiveTest):
        evidence = replace(evidence, design_effect=subject.test.design_effect())
        if abs(subject.test.design_effect() - 1) > 0.1:
            return "dependent_rows", evidence
    evidence = replace(evidence, explained_variance=explained_variance(subject))
    if _is_rare_event(subject, pairing):
        return "rare_event", evidence
    if not settings.compares_means:
        return "unknown", evidence  # The size of the extreme values plays no part in these.
    if settings.has_own_test and _is_sound(subject.changed(test="welch"), pairing):
        return "unknown", evidence  # The data is fine, so the fault is in the test.
    return _cause_in_tails(subject, pairing, evidence)


def _cause_in_tails(subject: Subject, pairing: Pairing, evidence: Evidence) -> tuple[Cause, Evidence]:
    shape = Shape.of(subject.tested, HANDFUL + 1)
    rows, distances = shape.extreme_rows, np.abs(shape.extreme_deviations)
    ids = np.cumsum(subject.observed.counts[rows])
    handfuls = [count for count in range(1, len(rows)) if ids[count - 1] <= HANDFUL]
    apart = [count for count in handfuls if distances[count - 1] >= _APART * distances[count]]

    def cures(count: int) -> bool:
        # One or two IDs that far out are the cause even where the rest is still a little skewed.
        dominate = count in apart and sum(evidence.top_variance_shares[: ids[count - 1]]) > 0.5
        return _is_sound(subject.without(rows[:count]), pairing, or_borderline=dominate)

    def outliers(count: int) -> tuple[Cause, Evidence]:
        return "outliers", replace(evidence, extreme_ids=int(ids[count - 1]))

    # Removing the top of any skewed metric helps, so IDs that stand apart are tried before skew, and others after.
    if count := next(filter(cures, apart), None):
        return outliers(count)
    if _is_mixed(subject, pairing, evidence):
        return "mixed_population", evidence
    smaller_arm = subject.planned_size(pairing) * min(pairing.control, pairing.treatment) / pairing.all_arms
    is_skewed = abs(evidence.skewness) > 1 and smaller_arm < IDS_PER_SQUARED_SKEWNESS * evidence.skewness**2
    skew_cancels = pairing.control == pairing.treatment
    if handfuls and (skew_cancels or not is_skewed) and evidence.top_variance_shares[0] > 0.1 and cures(handfuls[-1]):
        return outliers(handfuls[-1])
    return "skew" if is_skewed else "unknown", evidence


def _is_rare_event(subject: Subject, pairing: Pairing) -> bool:
    """Few IDs differ from the usual value, and merely counting them fails too."""
    sample = subject.observed
    usual = 0 if subject.settings.is_ratio else sample.values[sample.counts.argmax()]
    events = int(sample.counts[sample.values != usual].sum())
    assignment = subject.experiment(pairing).assignment
    if (quantile := subject.settings.quantile) is not None:
        events = min(events, round(sample.ids * min(quantile, 1 - quantile)))
    if events > _RARE_SHARE * sample.ids or events * min(assignment.control, assignment.treatment) > _PLENTY_OF_EVENTS:
        return False
    if subject.is_binary and not subject.settings.has_own_test:
        return True
    kept = subject.settings.model_dump(include={"alpha", "alternative", "size", "seed"})
    counted = MetricData(np.array([0.0, 1.0]), counts=np.array([sample.ids - events, events]))
    return not _is_sound(Subject.of(counted, MetricSettings(column="event", **kept)), pairing)


def _is_mixed(subject: Subject, pairing: Pairing, evidence: Evidence) -> bool:
    name, share = next(iter(evidence.explained_variance.items()), ("", 0.0))
    if share < 0.25:
        return False
    return share >= 0.5 or _is_sound(subject.changed(covariates=[*subject.settings.covariates, name]), pairing)


def _is_sound(subject: Subject, pairing: Pairing, or_borderline: bool = False) -> bool:
    if subject.untestable_reason:
        return False
    verdict = probe(subject, pairing, Purpose.CAUSE).verdict
    return verdict == "valid" or (or_borderline and verdict == "borderline")
