"""Diagnosis where the team looks repeatedly at a test that is made for one look.

The metric is diagnosed at its last look, as if no one peeked. Remedies for the whole analysis then add a way to stop
peeking to the metric's own first remedy.
"""

from aavalid.analysis.diagnosis import candidates, probes
from aavalid.analysis.diagnosis.candidates import Alternatives, Candidate, combined
from aavalid.analysis.diagnosis.remedies import Search
from aavalid.analysis.diagnosis.trials import Proven
from aavalid.analysis.prepared import PreparedMetric
from aavalid.errors import DataError
from aavalid.model.splits import Comparison
from aavalid.stats.summaries import Sensitivity


def at_last_look(metric: PreparedMetric) -> PreparedMetric:
    return metric.changed(looks=None, first_look=1) if metric.settings.looks else metric


def last_look_sensitivity(once: PreparedMetric, comparison: Comparison) -> Sensitivity | None:
    """`once` is the metric at its last look."""
    try:
        return probes.quick_sensitivity(once, comparison)
    except DataError:  # A custom test may raise on fresh replicates, which must not cost the metric its verdict.
        return None


def find_peeking_remedies(search: Search) -> list[Proven]:
    metric, result = search.metric, search.result
    own = [Candidate.of(remedy) for remedy in (result.metric_remedies or ())[:1]]
    days = [day + 1 for day in metric.measurements.look_days]
    later = [day for day in candidates.later_days(days) if day.settings["first_look"] < days[-1]]
    tried = []
    if own and not result.has_settings_fault:  # A prior may be enough to keep the promise at every look.
        search.mildest(own)
    for way in filter(search.can_apply, candidates.for_peeking(metric, days[-1])):
        # No change of rule revives a metric that outliers have made insensitive.
        bases = [[way]] if result.cause != "outliers" or not own else []
        for parts in [*bases, *([fix, way] for fix in own)]:
            alternatives = _from_later_days(parts, later)
            if search.mildest(alternatives) is not None:
                break
            tried.append(alternatives)
    search.add_fragile(tried)
    return search.found


def _from_later_days(parts: list[Candidate], later: Alternatives) -> Alternatives:
    """Early looks may have too few IDs even for a rule that allows them."""
    joined = (combined([*parts, *day]) for day in [[], *([day] for day in later)])
    return [candidate for candidate in joined if candidate]
