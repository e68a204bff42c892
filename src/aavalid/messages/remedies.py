"""Remedies and their costs, in sentences. Every remedy is valid, so what tells them apart is what they cost."""

from aavalid.messages.formats import listed, percent
from aavalid.model.remedies import EXAMPLE_LIFT, Remedy
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult

_NAMED_SERIES = 3
_NOTABLE_CHANGE = 0.05  # In a lift. Less is within the simulation's noise, or lost in rounding.


def advice(result: Result) -> str:
    """What to do: the first remedy, with its cost in power and whatever else could rule it out."""
    if result.remedies is None or TrackedResult.of(result).suspect:
        return ""
    if not result.remedies:
        return _without_remedy(result)
    first = result.remedies[0]
    needs_more_ids = result.cause == "rare_event" and "size" in first.settings
    action = f"{first.description[0].upper()}{first.description[1:]}{', or drop the metric' if needs_more_ids else ''}"
    power = _power(first, "drop" if result.analysis.alternative == "less" else "lift")
    if first.capped_share and first.detectable_lift:
        power += f", but none that is all in the top {percent(first.capped_share)} of IDs"
    return f"{action}. It then {'; '.join([power, *_caveats(first)])}."


def remedy_cost(remedy: Remedy) -> str:
    """All of its costs, as clauses."""
    top = remedy.capped_share and f"a lift that is all in the top {percent(remedy.capped_share)} of IDs reads as 0%"
    return "; ".join(filter(None, [f"it {_power(remedy, 'lift')}", further_cost(remedy), top or "", *_caveats(remedy)]))


def further_cost(remedy: Remedy) -> str:
    """The costs that `advice` leaves out, as clauses."""
    costs = _cap_costs(remedy)
    if remedy.replaced_splits:
        verb = "is" if len(remedy.replaced_splits) == 1 else "are"
        costs.append(f"a change of plan, since {listed(list(remedy.replaced_splits))} {verb} no longer checked")
    return "; ".join(costs)


def _without_remedy(result: Result) -> str:
    if result.ruled_out_remedies:
        best = result.ruled_out_remedies[0]
        return f"No remedy that you can apply is valid. It would work to {best.description}, but {best.ruled_out_by}."
    if result.cause == "rare_event" and result.is_broken:
        return "Don't use this metric: no remedy comes out valid."
    if result.cause == "constant" and not result.analysis.is_capped and result.analysis.quantile is None:
        return "Check the query and the load."
    return "None of the remedies that were tried comes out valid."


def _power(remedy: Remedy, effect: str) -> str:
    lift, change = remedy.detectable_lift, remedy.detectable_lift_change
    if lift is None:
        return f"detects no relative {effect}"
    is_notable = change is not None and abs(change) >= _NOTABLE_CHANGE
    return f"detects a {effect} of {percent(lift)}" + (
        f", against {percent(lift / (1 + change))} now" if change and is_notable else ""
    )


def _caveats(remedy: Remedy) -> list[str]:
    caveats = []
    if remedy.changes_question:
        is_cap = remedy.removed_share is not None
        caveats.append("so hard a cap changes the question" if is_cap else "it no longer compares means")
    if (traffic := remedy.traffic_change or 0) > 0:
        caveats.append(f"it needs {_times(traffic)} the traffic")
    elif (exposure := remedy.exposure_change or 0) > 0:
        caveats.append(f"it exposes {_times(exposure)} as many IDs to the treatment")
    if remedy.extrapolated:
        caveats.append("that is an optimistic extrapolation")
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
        seen = percent(EXAMPLE_LIFT * (1 - hidden))
        costs.append(f"a true change of {percent(EXAMPLE_LIFT)} reads as {seen} if every ID changes alike")
    return costs


def _times(change: float) -> str:
    return f"{1 + change:,.0f} times" if change >= 9 else f"{1 + change:.2g} times"
