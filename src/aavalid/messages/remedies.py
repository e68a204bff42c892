"""Remedies and their costs, in sentences."""

from aavalid.messages.formats import listed, percent
from aavalid.model.remedies import EXAMPLE_LIFT, Remedy
from aavalid.model.tracked import TrackedResult

_ADVISED_REMEDIES = 2
_NAMED_SERIES = 3
_NOTABLE_CHANGE = 0.05  # In a lift. Less is within the simulation's noise, or lost in rounding.


def advice(result: TrackedResult) -> str:
    """What to do."""
    if result.remedies is None or result.suspect:
        return ""
    is_rare = result.cause == "rare_event"
    if result.ruled_out_remedies:
        best = result.ruled_out_remedies[0]
        return f"No remedy that you can apply is valid. It would work to {_offer(best)}, but {best.ruled_out_by}."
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
        if change is not None and abs(change) >= _NOTABLE_CHANGE:
            compared = f", {percent(abs(change))} {'larger' if change > 0 else 'smaller'} than now"
        costs.append(f"detects an effect of {percent(remedy.detectable_lift)}{compared}")
    else:
        costs.append("detects no relative lift")
    return "; ".join(costs)


def _offer(remedy: Remedy) -> str:
    proven_rate = f"{percent(remedy.false_positive_rate)} false positives"
    return f"{remedy.description} ({'; '.join([proven_rate, *_caveats(remedy)])})"


def _caveats(remedy: Remedy) -> list[str]:
    caveats = _cap_costs(remedy)
    if remedy.changes_question:
        caveats.append("it no longer compares means" if not caveats else "that changes the question")
    if remedy.replaced_splits:
        verb = "is" if len(remedy.replaced_splits) == 1 else "are"
        caveats.append(f"a change of plan, since {listed(list(remedy.replaced_splits))} {verb} no longer checked")
    if (traffic := remedy.traffic_change or 0) > 0:
        caveats.append(f"it needs {_times(traffic)} the traffic")
    if (exposure := remedy.exposure_change or 0) > 0:
        caveats.append(f"it exposes {_times(exposure)} as many IDs to the treatment")
    if remedy.extrapolated:
        caveats.append("an optimistic extrapolation")
    if broken := remedy.leaves_broken:
        more = [f"{len(broken) - _NAMED_SERIES} more"] if broken[_NAMED_SERIES:] else []
        caveats.append(f"it leaves {listed([*broken[:_NAMED_SERIES], *more])} broken")
    if remedy.lasts is False:
        caveats.append("it holds tonight, but may not last")
    return caveats


def _cap_costs(remedy: Remedy) -> list[str]:
    total, negative = remedy.removed_share, remedy.removed_negative_share
    effects = [f"removes {percent(negative)} of the refunds or other negative values"] if negative else []
    if total is not None and total != negative:
        effects.append(
            f"removes {percent(total)} of the total" if total >= 0 else f"adds {percent(-total)} to the total"
        )
    costs = [f"the cap {', and '.join(effects)}"] if effects else []
    if (ratio := remedy.ratio_change) is not None:
        costs.append(f"it {'raises' if ratio > 0 else 'lowers'} the ratio by {percent(abs(ratio))}")
    if (hidden := remedy.hidden_lift_share) is not None and abs(hidden) >= _NOTABLE_CHANGE:
        costs.append(f"a true change of {percent(EXAMPLE_LIFT)} reads as {percent(EXAMPLE_LIFT * (1 - hidden))}")
    return costs


def _times(change: float) -> str:
    return f"{1 + change:,.0f} times" if change >= 9 else f"{1 + change:.2g} times"
