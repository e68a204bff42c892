"""Results in plain sentences. The terminal, the report and the alerts all speak through these."""

from collections.abc import Callable, Iterator, Sequence

from aavalid.model.analysis import Analysis
from aavalid.model.platforms import PLATFORMS
from aavalid.model.results import Cause, Evidence, Movement, Remedy, Result
from aavalid.model.settings import MIN_SEGMENT_IDS
from aavalid.stats.designs import DESIGNS
from aavalid.stats.methods import METHODS
from aavalid.stats.rules import RULES

_ADVISED_REMEDIES = 2
_NAMED_LEVELS = 3
_NUMBER_WORDS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten")


def sentence(result: Result) -> str:
    return " ".join(part for part in (headline(result), explanation(result), advice(result)) if part)


def describe(result: Result) -> str:
    """The check in words: its statistic, unit, test and design, such as 'p95 of latency per event, Mood's test'."""
    analysis = result.analysis
    parts = [statistic_text(analysis), *_adjustments(analysis)]
    if analysis.effect == "relative":
        parts.append("relative lift")
    parts.append(analysis.method.title if analysis.test in METHODS else f"the custom test {analysis.test}")
    if not analysis.is_two_sided:
        parts.append("one-sided")
    if analysis.looks:
        parts.append(
            f"{analysis.looks} looks" + (f" from day {analysis.first_look}" if analysis.first_look != 1 else "")
        )
    if analysis.inference != Analysis.inference:
        parts.append(RULES[analysis.inference].title)
    if analysis.assignment != Analysis.assignment:
        parts.append(
            DESIGNS[analysis.assignment].title + (f" within {_listed(analysis.strata)}" if analysis.strata else "")
        )
    if analysis.platform:
        parts.append(f"as on {PLATFORMS[analysis.platform].title}")
    return ", ".join(parts)


def statistic_text(analysis: Analysis) -> str:
    """Such as 'mean of revenue per ID'."""
    if analysis.statistic == "ratio":
        return f"ratio of {analysis.numerator} to {analysis.denominator}"
    statistic = "mean" if analysis.quantile is None else f"p{100 * analysis.quantile:g}"
    measured = analysis.column or "events"
    if analysis.aggregate not in (None, "sum"):
        measured = f"{analysis.aggregate}({measured})"
    return f"{statistic} of {measured} per {'ID' if analysis.per == 'id' else 'event'}"


def _adjustments(analysis: Analysis) -> Iterator[str]:
    if caps := [
        cap if isinstance(cap, str) else f"{cap:,g}" for cap in (analysis.lower_cap, analysis.cap) if cap is not None
    ]:
        yield f"capped {'from below ' if analysis.cap is None else ''}at {_listed(caps)}"
    if analysis.transform:
        yield analysis.transform
    if analysis.covariates:
        yield f"adjusted for {_listed(analysis.covariates)}"


def headline(result: Result) -> str:
    """What is wrong, if anything."""
    subject = f"{result.metric} at {result.split}"
    if result.verdict == "error":
        return f"{result.metric} could not be checked: {_stop(result.reason or '')}"
    if result.suspect:
        return f"{subject} was not judged: {result.ids:,} IDs are far fewer than usual, so the load may be partial."
    if result.verdict == "untestable":
        return f"{subject} can't be tested: {result.reason}."
    opening = {
        "valid": f"{subject} is valid",
        "borderline": f"Take care with {subject}",
        "invalid": f"Don't use {subject}",
    }[result.verdict]
    extrapolated = " The planned size is above the data's, so this is optimistic." if result.extrapolated else ""
    return f"{opening}: {_harm(result)}.{extrapolated}"


def explanation(result: Result) -> str:
    """Why, and for a regression what moved."""
    if result.suspect:
        return ""
    parts = [_CAUSES[result.cause](result, result.evidence)] if result.cause in _CAUSES and result.evidence else []
    if result.moved:
        parts.append(f"Since the last valid night, {_listed([movement_text(moved) for moved in result.moved])}.")
    if levels := result.unchecked_segments:
        named = [*levels[:_NAMED_LEVELS], *([f"{len(levels) - _NAMED_LEVELS} more"] if levels[_NAMED_LEVELS:] else [])]
        parts.append(f"Not checked apart, with under {MIN_SEGMENT_IDS} IDs: {_listed(named)}.")
    return " ".join(filter(None, parts))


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


def sensitivity_text(result: Result) -> str:
    found = result.sensitivity
    if found is None:
        return ""
    if found.formula_lift is None:
        text = "Its level is zero or never moves, so there is no relative lift to detect."
    elif found.detectable_lift is None:
        text = f"No lift is detected with 80% power, though the formula promises {percent(found.formula_lift)}."
    else:
        kind = "drop" if result.analysis.alternative == "less" else "lift"
        text = (
            f"It detects a {kind} of {percent(found.detectable_lift)} with 80% power "
            f"(the formula says {percent(found.formula_lift)})."
        )
    if found.coverage is not None:
        text += f" Its {100 * (1 - result.alpha):g}% interval holds the true effect in {found.coverage:.1%} of splits."
    return text


def safe_range_text(result: Result) -> str:
    safe = result.safe_range
    if safe is None:
        return ""
    if safe.valid_from is None:
        text = (
            f"At {result.split} it does not stay valid from any size that was tried, up to {safe.curve[-1].size:,} IDs."
        )
    else:
        is_extrapolated = any(point.extrapolated for point in safe.curve if point.size == safe.valid_from)
        note = ", by an optimistic extrapolation" if is_extrapolated else ""
        text = f"At {result.split} it stays valid from {safe.valid_from:,} IDs{note}."
    if safe.rule_of_thumb_size:
        text += f" The rule of 355 \N{MULTIPLICATION SIGN} skewness² per arm asks for {safe.rule_of_thumb_size:,}."
    if safe.most_uneven_split is None:
        return f"{text} At the planned size, not even equal arms are valid."
    return f"{text} At the planned size, the most uneven valid split is {safe.most_uneven_split}."


def movement_text(movement: Movement) -> str:
    name, shown = {
        "ids": ("the number of IDs", number),
        "zero_share": ("the share of zeros", lambda share: f"{100 * share:.4g}%"),
        "largest_value": ("the largest value", number),
        "skewness": ("skewness", number),
    }[movement.name]
    verb = "rose" if movement.now > movement.before else "fell"
    return f"{name} {verb} from {shown(movement.before)} to {shown(movement.now)}"


def percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    size = abs(share)
    if 0 < size < 1e-5:
        return "under 0.001%"
    if 0.995 <= size < 1:
        return f"{min(size, 0.999):.1%}" if share > 0 else f"{share:.1%}"
    return f"{100 * share:.2g}%" if size < 0.00995 else f"{share:.1%}" if size < 0.0995 else f"{share:,.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _harm(result: Result) -> str:
    rate, lower, higher = result.false_positive_rate or 0, result.lower_rate or 0, result.higher_rate or 0
    found, nominal = f"{percent(rate)} of A/A tests come out significant", f"{100 * result.alpha:g}%"
    if result.failure == "inflated":
        leaning = max(lower, higher) / rate if result.analysis.is_two_sided else 0
        side = "losses" if lower > higher else "wins"
        if leaning > 0.7:
            return f"{found}, {'nearly all' if leaning > 0.9 else 'mostly'} as {side}"
        return f"{found}, where {nominal} should"
    if result.failure == "lopsided":
        rates = f"{percent(lower)} false losses and {percent(higher)} false wins"
        return f"A/A tests give {rates}, where each should be {50 * result.alpha:g}%"
    if result.failure == "conservative":
        found = f"only {found}" if rate else "no A/A test comes out significant"
        return f"{found}, where {nominal} should, so real effects will be missed"
    if result.failure == "non_uniform":
        return f"{found}, but the p-values are off by up to {result.ks_distance:.2f}"
    return f"{found}, but {result.reason}" if result.reason else found


def _outliers(result: Result, evidence: Evidence) -> str:
    held, extreme = percent(evidence.extreme_share), number(evidence.top_values[0])
    if evidence.top_denominators:
        extreme += f" over {number(evidence.top_denominators[0])}"
    if evidence.extreme_ids == 1:
        return f"One ID, with a value of {extreme}, holds {held} of the variance."
    count = _NUMBER_WORDS[evidence.extreme_ids or 0]
    return f"{count} IDs, the most extreme at {extreme}, hold {held} of the variance."


def _constant(result: Result, evidence: Evidence) -> str:
    """Any other constant's reason has said why."""
    return "" if evidence.stuck_at is None else f"The quantile is stuck at {number(evidence.stuck_at)}."


def _skew(result: Result, evidence: Evidence) -> str:
    share = evidence.top_variance_shares[0]
    top = f"; one ID holds {percent(share)} of the variance" if share >= 0.1 else ""
    return f"It is too skewed for this size and split (skewness {number(evidence.skewness)}){top}."


def _rare_event(result: Result, evidence: Evidence) -> str:
    if result.analysis.quantile is not None:
        return "Too few IDs lie beyond the quantile."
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


def _unknown(result: Result, evidence: Evidence) -> str:
    if result.verdict == "untestable":
        return ""  # Its reason has said why.
    return result.analysis.method.weakness or "Outliers, skew and rare events don't explain it."


_CAUSES: dict[Cause | None, Callable[[Result, Evidence], str]] = {
    "outliers": _outliers,
    "constant": _constant,
    "skew": _skew,
    "rare_event": _rare_event,
    "mixed_population": _mixed_population,
    "dependent_rows": _dependent_rows,
    "unknown": _unknown,
}


def _offer(remedy: Remedy) -> str:
    return f"{remedy.description} ({'; '.join([percent(remedy.false_positive_rate), *_caveats(remedy)])})"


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


def _listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _stop(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
