"""Results in plain sentences, which the terminal, the report and the alerts share."""

from dataclasses import replace

from aavalid.messages.causes import CAUSES
from aavalid.messages.descriptions import effect_name, pending_change, qualified_name
from aavalid.messages.formats import counted, percent, with_full_stop
from aavalid.messages.harm import harm, power_loss
from aavalid.messages.observations import observed_text
from aavalid.messages.remedies import advice
from aavalid.messages.tracked import history_text, shortfall_text
from aavalid.model.analysis import Analysis
from aavalid.model.platforms import PLATFORMS
from aavalid.model.results import Result
from aavalid.model.settings import MIN_SEGMENT_IDS
from aavalid.model.tracked import TrackedResult


def sentence(result: Result) -> str:
    return " ".join(lines(result))


def lines(result: Result, beside_scorecard: bool = False) -> list[str]:
    """What is wrong, why, what to do, and any notes."""
    return list(filter(None, [headline(result), explanation(result), advice(result), *notes(result, beside_scorecard)]))


def headline(result: Result) -> str:
    """What is wrong, if anything."""
    result = TrackedResult.of(result)
    subject = _subject(result)
    if result.verdict == "error":
        return f"{result.metric} could not be checked: {with_full_stop(result.reason or '')}"
    if result.suspect:
        return f"{result.metric} at {result.split} was not judged. {shortfall_text(result)}"
    if result.verdict == "untestable":
        return f"{subject} can't be tested: {result.reason}."
    apart = ""
    if _is_without_peeking(result):
        apart = "with no peeking, " if result.verdict == "valid" else "even with no peeking, "
    extrapolated = " The planned size is above the data's, so this is optimistic." if result.extrapolated else ""
    if result.verdict == "invalid" and (result.failure == "conservative" or _is_hidden_by_rule(result)):
        return f"{subject} costs power: {apart}{power_loss(result)}{_reservation(result)}.{extrapolated}"
    opening = {
        "valid": f"{subject} is valid",
        "borderline": f"Take care with {subject}",
        "invalid": f"Don't use {subject}",
    }[result.verdict]
    return f"{opening}: {apart}{harm(result)}{_reservation(result)}.{extrapolated}"


def explanation(result: Result) -> str:
    """The cause of the fault, if one was found."""
    if TrackedResult.of(result).suspect or result.cause not in CAUSES or not result.evidence:
        return ""
    return CAUSES[result.cause](result, result.evidence)


def notes(result: Result, beside_scorecard: bool = False) -> list[str]:
    """What else a reader should know. A scorecard gives a metric's real result, but not a segment's or control's."""
    result = TrackedResult.of(result)
    if result.suspect:
        return []
    is_on_scorecard = beside_scorecard and not (result.segment or (result.observed and result.observed.control_alone))
    observed = "" if is_on_scorecard else observed_text(result)
    parts = [_at_last_look(result), history_text(result), observed, _relative_warning(result)]
    if result.dropped_ids:
        total = result.dropped_ids + (result.ids or 0)
        has_window = result.analysis.window or result.analysis.delay
        why = "whose window is still open, or which have" if has_window else "which have"
        parts.append(f"It leaves out {result.dropped_ids:,} of {total:,} IDs, {why} no value.")
    if levels := result.unchecked_segments:
        verb = "is" if levels == 1 else "are"
        parts.append(f"{counted(levels, 'segment level')} with under {MIN_SEGMENT_IDS} IDs {verb} not checked apart.")
    return [part for part in (*parts, pending_change(result.analysis)) if part]


def expected_text(result: Result) -> str:
    """How many false positives the rule promises, and for a Bayesian rule why."""
    analysis, nominal = result.analysis, f"{100 * result.alpha:g}%"
    if analysis.inference != "bayesian":
        bound = "at most " if analysis.promise == "at_most_alpha" else ""
        return f"The test promises that {bound}{nominal} of A/A tests come out significant."
    tail = 100 * result.alpha / (2 if analysis.is_two_sided else 1)
    above, below = f"above {100 - tail:g}%", f"below {tail:g}%"
    when = {"two-sided": f"{above} or {below}", "greater": above, "less": below}[analysis.alternative]
    rule = f"A result counts as significant when its chance to win is {when}."
    if analysis.promise == "alpha":
        return f"{rule} With a flat prior, that happens by chance in {nominal} of A/A tests."
    return f"{rule} A prior or a minimum lift makes that rarer, so it should happen in at most {nominal} of A/A tests."


def sensitivity_text(result: Result) -> str:
    found, effect = result.sensitivity, effect_name(result.analysis)
    if found is None:
        return ""
    if found.formula_lift is None:
        text = "Its level is zero or never moves, so there is no relative lift to detect."
    elif found.detectable_lift is None:
        text = f"No {effect} is detected with 80% power, though the formula promises {percent(found.formula_lift)}."
    else:
        text = (
            f"It detects a {effect} of {percent(found.detectable_lift)} with 80% power "
            f"(the formula says {percent(found.formula_lift)})."
        )
    if found.coverage is not None:
        text += f" Its {100 * (1 - result.alpha):g}% interval holds the true effect in {found.coverage:.1%} of tests."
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
        note = ", an optimistic estimate beyond the data" if is_extrapolated else ""
        text = f"At {result.split} it stays valid from {safe.valid_from:,} IDs{note}."
    if safe.rule_of_thumb_size:
        rule = "355 \N{MULTIPLICATION SIGN} skewness² IDs in the smaller arm"
        text += f" The rule of {rule} asks for {safe.rule_of_thumb_size:,} in all."
    if safe.most_uneven_split is None:
        return f"{text} At the planned size, not even equal arms are valid."
    return f"{text} At the planned size, the most uneven valid split is {safe.most_uneven_split}."


def _is_without_peeking(result: Result) -> bool:
    """Whether it comes from `without_peeking`, so that its rates are those of the last look."""
    return result.analysis.looks is not None and result.looks is None and result.false_positive_rate is not None


def _subject(result: Result) -> str:
    """The effect and the rule are left out if they are the platform's defaults, since its name implies them."""
    analysis, ending = result.analysis, ""
    if _is_without_peeking(result):
        analysis = replace(analysis, looks=None, first_look=None)
    if analysis.platform:
        platform = PLATFORMS[analysis.platform]
        usual = {
            key: getattr(Analysis, key)
            for key in ("effect", "inference")
            if getattr(analysis, key) == platform.defaults.get(key)
        }
        analysis, ending = replace(analysis, **usual), f" on {platform.title}"
    return qualified_name(replace(result, analysis=analysis)) + ending


def _is_hidden_by_rule(result: Result) -> bool:
    return result.fails_plain_test and result.failure != "inflated"


def _at_last_look(result: Result) -> str:
    """Where the team peeks, the headline gives the rate over all looks, and the metric's own fault is smaller."""
    own = result.last_look
    if own is None or own.failure is None or not result.has_settings_fault:
        return ""
    found = power_loss(result.without_peeking()) if result.fails_plain_test else harm(result, own)
    return f"Apart from peeking it is {own.verdict}: at the last look, {found}."


def _reservation(result: Result) -> str:
    if result.reason:
        return f"{', and' if result.failure else ', but'} {result.reason}"
    found = result.sensitivity
    if result.verdict == "valid" and found and found.detectable_lift is None:
        reach = "drop, up to 100%" if result.analysis.alternative == "less" else "lift, up to 1,000%"
        return (
            f", but it can't detect any {reach}" if found.formula_lift else ", but it has no level to detect a lift on"
        )
    return ""


def _relative_warning(result: Result) -> str:
    """Most platforms show a relative lift, whether or not the catalog says so."""
    for other in result.other_analyses or ():
        if other.effect == "relative" and other.verdict == "invalid" and not result.is_broken:
            return f"As a relative lift, which many platforms show, it is invalid: {harm(result, other)}."
    return ""
