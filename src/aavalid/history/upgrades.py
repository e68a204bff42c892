"""How the rules that give verdicts differ from their last version.

A release that changes verdicts raises `RULES_VERSION`, and rewrites these two functions. The change rules then mark a
series as `rejudged`, and not as regressed or recovered, where the upgrade alone is the reason.
"""

from aavalid.model.results import Result
from aavalid.stats.limits import Verdict


def previous_rules_verdict(result: Result) -> Verdict | None:
    """What the last version would have said of the same data. None where its A/A tests were others."""
    return None if result.analysis.quantile is not None else result.promise_verdict


def oldest_comparable_rules(result: Result) -> int:
    """The first version whose verdicts and rates mean the same for this analysis as this result's do."""
    is_judged_otherwise = result.last_look or result.plain_test or result.analysis.quantile is not None
    return result.rules_version if is_judged_otherwise else 1
