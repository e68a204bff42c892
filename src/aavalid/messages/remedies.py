"""Remedies and their costs, in sentences. Every remedy is valid, so what tells them apart is what they cost."""

from dataclasses import replace

from aavalid.messages.descriptions import effect_name
from aavalid.messages.formats import NOTABLE_CHANGE, SMALLEST_SHARE, capitalized, first_few, listed, percent
from aavalid.model.remedies import EXAMPLE_LIFT, Remedy, kinds_of, series_label
from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult


def advice(result: Result) -> str:
    return " ".join(advice_parts(result)).strip()


def advice_parts(result: Result) -> tuple[str, str]:
    """What to do: the first remedy, and then its cost in power and whatever else could rule it out."""
    if result.remedies is None or TrackedResult.of(result).suspect:
        return "", ""
    if not result.remedies:
        return _without_remedy(result), ""
    first = as_shown(result, result.remedies[0])
    action = capitalized(first.description)
    if result.cause == "rare_event" and "size" in result.remedies[0].settings:
        action += ", or drop the metric"
    effect = effect_name(result.analysis)
    power = _power(first, effect)
    if first.capped_share and first.detectable_lift:
        power += f", unless the {effect} is all in {_top_ids(first.capped_share)}"
    return f"{action}.", " ".join([f"It then {power}.", *_caveats(first)])


def as_shown(result: Result, remedy: Remedy) -> Remedy:
    """As it reads beside this result."""
    split, replaced = result.key.comparison.split.label, remedy.replaced_splits
    if replaced and split not in replaced:  # Its figures are those of this split, which stays.
        new = " and ".join(dict.fromkeys(replaced.values()))
        text = remedy.description.replace(new, f"{new} in place of {listed(list(replaced))}")
        remedy = replace(remedy, description=text)
    own = series_label(result.segment, replaced.get(split, split))  # A split's treatments share one label.
    broken = tuple(f"another arm of {label}" if label == own else label for label in remedy.leaves_broken)
    remedy = replace(remedy, leaves_broken=broken)
    # A real experiment is judged on the arms that it had. Another split or size is advice, with no option to type.
    if result.observed is None or not kinds_of(remedy.settings) & {"split", "size"}:
        return remedy
    return replace(remedy, description=f"in the next experiment, {remedy.description}", settings={}, replaced_splits={})


def remedy_cost(remedy: Remedy, effect: str = "lift") -> str:
    """All of its costs. `effect` is the metric's `effect_name`."""
    top = remedy.capped_share and f"A {effect} that is all in {_top_ids(remedy.capped_share)} reads as 0%."
    return " ".join(filter(None, [f"It {_power(remedy, effect)}.", further_cost(remedy), top or "", *_caveats(remedy)]))


def further_cost(remedy: Remedy) -> str:
    """The costs that `advice` leaves out."""
    costs = _cap_costs(remedy)
    if splits := list(remedy.replaced_splits):
        costs.append(
            f"This is a change of plan, since {listed(splits)} {'are' if splits[1:] else 'is'} no longer checked."
        )
    return " ".join(costs)


def _top_ids(share: float) -> str:
    return f"the top {percent(share)} of IDs" if share >= SMALLEST_SHARE else "the top few IDs"


def _without_remedy(result: Result) -> str:
    if result.ruled_out_remedies:
        best = result.ruled_out_remedies[0]
        return f"No remedy that you can apply is valid. It would work to {best.description}, but {best.ruled_out_by}."
    if result.cause == "rare_event" and result.is_broken:
        return "Don't use this metric: no remedy comes out valid."
    if result.cause == "few_clusters":
        return "Randomise more units: no other remedy comes out valid."
    if result.cause == "constant" and not result.analysis.is_capped and result.analysis.quantile is None:
        return f"Check the query{', the filter' if result.analysis.filter else ''} and the load."
    return "None of the remedies that were tried comes out valid."


def _power(remedy: Remedy, effect: str) -> str:
    lift, change = remedy.detectable_lift, remedy.detectable_lift_change
    if lift is None:
        return f"detects no relative {effect}"
    is_notable = change is not None and abs(change) >= NOTABLE_CHANGE
    return f"detects a {effect} of {percent(lift)}" + (
        f", against {percent(lift / (1 + change))} now" if change and is_notable else ""
    )


def _caveats(remedy: Remedy) -> list[str]:
    caveats = []
    if remedy.changes_question:
        is_cap = remedy.removed_share is not None
        caveats.append("A cap this low changes the question." if is_cap else "It no longer compares means.")
    if (traffic := remedy.traffic_change or 0) > 0:
        caveats.append(f"It needs {_times(traffic)} the traffic.")
    elif (exposure := remedy.exposure_change or 0) > 0:
        caveats.append(f"It exposes {_times(exposure)} as many IDs to the treatment.")
    if remedy.extrapolated:
        caveats.append("The data has fewer IDs than the experiment, so the estimate is optimistic.")
    if broken := remedy.leaves_broken:
        caveats.append(f"But it leaves {first_few(broken, 'other')} broken.")
    if remedy.lasts is False:
        caveats.append("It holds tonight, but may not last.")
    return caveats


def _cap_costs(remedy: Remedy) -> list[str]:
    total, negative = remedy.removed_share, remedy.removed_negative_share
    effects = [f"removes {percent(negative)} of the refunds or other negative values"] if negative else []
    if total is not None and total != negative:
        effects.append(
            f"removes {percent(total)} of the total" if total >= 0 else f"adds {percent(-total)} to the total"
        )
    costs = [f"The cap {', and '.join(effects)}."] if effects else []
    if (ratio := remedy.ratio_change) is not None:
        costs.append(f"It {'raises' if ratio > 0 else 'lowers'} the ratio by {percent(abs(ratio))}.")
    if (hidden := remedy.hidden_lift_share) is not None and abs(hidden) >= NOTABLE_CHANGE:
        seen = percent(EXAMPLE_LIFT * (1 - hidden))
        costs.append(f"If every ID changes alike, a true change of {percent(EXAMPLE_LIFT)} reads as {seen}.")
    return costs


def _times(change: float) -> str:
    return f"{1 + change:,.0f} times" if change >= 9 else f"{1 + change:.2g} times"
