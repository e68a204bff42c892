"""Remedies and their costs, in sentences."""

from aavalid.messages.formats import percent
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result

_ADVISED_REMEDIES = 2


def advice(result: Result) -> str:
    """What to do."""
    if result.remedies is None or result.suspect:
        return ""
    is_rare = result.cause == "rare_event"
    if not result.remedies:
        if is_rare and result.is_broken:
            return "Don't use this metric: no remedy comes out valid."
        if result.cause == "constant" and not result.analysis.is_capped and result.analysis.quantile is None:
            return "Check the query and the load."
        return "None of the remedies that were tried comes out valid."
    text = ", or ".join(_offer(remedy) for remedy in result.remedies[:_ADVISED_REMEDIES])
    needs_more_ids = is_rare and "size" in result.remedies[0].settings
    return f"{text[0].upper()}{text[1:]}{', or drop the metric' if needs_more_ids else ''}."


def remedy_cost(remedy: Remedy) -> str:
    costs = _caveats(remedy)
    if remedy.detectable_lift is not None:
        change = remedy.detectable_lift_change
        compared = ""
        if change is not None and abs(change) >= 0.05:
            compared = f", {percent(abs(change))} {'larger' if change > 0 else 'smaller'} than now"
        costs.append(f"detects an effect of {percent(remedy.detectable_lift)}{compared}")
    return "; ".join(costs)


def _offer(remedy: Remedy) -> str:
    return f"{remedy.description} ({'; '.join([_proven_rate(remedy), *_caveats(remedy)])})"


def _proven_rate(remedy: Remedy) -> str:
    return f"{percent(remedy.false_positive_rate)} false positives"


def _caveats(remedy: Remedy) -> list[str]:
    caveats = []
    if remedy.removed_share is not None:
        effect = "removes {} of" if remedy.removed_share >= 0 else "adds {} to"
        caveats.append(f"the cap {effect.format(percent(abs(remedy.removed_share)))} the total")
    if remedy.ratio_change is not None:
        caveats.append(
            f"it {'raises' if remedy.ratio_change > 0 else 'lowers'} the ratio by {percent(abs(remedy.ratio_change))}"
        )
    if remedy.changes_question:
        caveats.append("it no longer compares means")
    if remedy.extrapolated:
        caveats.append("an optimistic extrapolation")
    return caveats
