"""How the rules that give verdicts differ from their last version.

A release that changes verdicts raises `RULES_VERSION`, and rewrites these functions. The change rules then mark a
series as `rejudged`, and not as regressed or recovered, where the upgrade alone is the reason.
"""

from aavalid.model.results import Result
from aavalid.stats.limits import Verdict

_REMODELLED_PLATFORMS = ("growthbook", "posthog")  # Their minimum data or their defaults changed.


def previous_rules_verdict(result: Result) -> Verdict | None:
    """What the last version would have said of the same data. None where that can't be known."""
    if result.has_settings_fault:  # Peeking inflated its tests too, whatever else has changed.
        return result.promise_verdict
    return None if _runs_other_tests(result) else result.promise_verdict


def counts_other_ids(result: Result) -> bool:
    """Whether the last version took other IDs from the same rows, so that the two nights' data can't be compared."""
    analysis = result.analysis
    return analysis.in_progress == "include" and bool(analysis.window or analysis.delay)


def oldest_comparable_rules(result: Result) -> int:
    """The first version whose verdicts and rates mean the same for this analysis as this result's do."""
    is_judged_otherwise = result.last_look or result.plain_test or _runs_other_tests(result)
    return result.rules_version if is_judged_otherwise else 1


def _runs_other_tests(result: Result) -> bool:
    return result.analysis.quantile is not None or result.analysis.platform in _REMODELLED_PLATFORMS
