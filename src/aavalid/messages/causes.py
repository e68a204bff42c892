"""Each cause in a sentence."""

from collections.abc import Callable

from aavalid.messages.formats import counted, listed, number, percent
from aavalid.model.results import Cause, Evidence, Result
from aavalid.stats.rules import RULES

_NUMBER_WORDS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten")
_NOTABLE_SHARE = 0.1
_UNEQUAL = 0.7  # Effective clusters, as a share of all, below which their sizes are worth naming


def _outliers(result: Result, evidence: Evidence) -> str:
    held, extreme = percent(evidence.extreme_share), number(evidence.top_values[0])
    if evidence.top_denominators:
        below = evidence.top_denominators[0]
        extreme += f" over {counted(round(below), 'event') if result.analysis.per == 'event' else number(below)}"
    if evidence.extreme_ids == 1:
        return f"One ID, with a value of about {extreme}, holds {held} of the variance."
    count = _NUMBER_WORDS[evidence.extreme_ids or 0]
    return f"{count} IDs, the most extreme at about {extreme}, hold {held} of the variance."


def _constant(result: Result, evidence: Evidence) -> str:
    """Any other constant metric is explained by the result's reason."""
    return "" if evidence.stuck_at is None else f"The quantile is stuck at {number(evidence.stuck_at)}."


def _skew(result: Result, evidence: Evidence) -> str:
    share = evidence.top_variance_shares[0]
    top = f" One ID holds {percent(share)} of the variance." if share >= _NOTABLE_SHARE else ""
    return f"It is too skewed for this size and split: its skewness is {number(evidence.skewness)}.{top}"


def _rare_event(result: Result, evidence: Evidence) -> str:
    if result.analysis.quantile is not None:
        text = f"few {'IDs' if result.analysis.per == 'id' else 'events'} lie beyond the quantile"
        return "" if text in (result.reason or "") else f"Too {text}."
    if evidence.zero_share < 0.5:
        return "Nearly every ID has the same value."
    count = evidence.nonzero_ids
    return f"The event is rare: only {count:,} of {result.ids:,} IDs {'is' if count == 1 else 'are'} non-zero."


def _mixed_population(result: Result, evidence: Evidence) -> str:
    share = evidence.explained_variance[evidence.mixed_by or ""]
    return f"It mixes unlike populations: {evidence.mixed_by} explains {percent(share)} of the variance."


def _dependent_rows(result: Result, evidence: Evidence) -> str:
    effect = number(evidence.design_effect or 0)
    return f"An ID's events are not independent: the true variance is {effect} times what the test assumes."


def _peeking(result: Result, evidence: Evidence) -> str:
    looks = result.looks
    assert looks is not None
    if RULES[result.analysis.inference].allows_peeking:
        return f"The early looks have too little data for the test; it is safe to look from day {looks.safe_from_day}."
    once = percent(looks.rates_from_day[-1])
    return f"Each look is another chance of a false result, for any metric; one look at the end gives {once}."


def _few_clusters(result: Result, evidence: Evidence) -> str:
    size = result.analysis.size or round((result.ids or 0) * result.key.comparison.all_arms / 100)
    effective = evidence.effective_clusters or 0
    if effective < _UNEQUAL * size:
        return f"The {size:,} clusters are so unequal in size that they weigh as only {number(effective)} equal ones."
    return f"There are too few units to randomise: only {size:,}."


def _ignored_strata(result: Result, evidence: Evidence) -> str:
    text = f"Arms are balanced within {listed(result.analysis.strata)}, and the test ignores that"
    if evidence.design_effect is None:
        return f"{text}."
    return f"{text}: the true variance is {percent(evidence.design_effect)} of what it assumes."


def _noisy_baseline(result: Result, evidence: Evidence) -> str:
    return "Control's level is too uncertain to divide by; as a difference, the metric is valid."


def _unknown(result: Result, evidence: Evidence) -> str:
    if result.verdict == "untestable":
        return ""  # Its reason has said why.
    return result.analysis.method.weakness or "Outliers, skew and rare events don't explain it."


CAUSES: dict[Cause | None, Callable[[Result, Evidence], str]] = {
    "outliers": _outliers,
    "constant": _constant,
    "skew": _skew,
    "rare_event": _rare_event,
    "mixed_population": _mixed_population,
    "dependent_rows": _dependent_rows,
    "peeking": _peeking,
    "few_clusters": _few_clusters,
    "ignored_strata": _ignored_strata,
    "noisy_baseline": _noisy_baseline,
    "unknown": _unknown,
}
