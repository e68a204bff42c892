"""What history says of a result, in sentences. Each function gives '' where it has nothing to say."""

from aavalid.messages.edits import edits_text
from aavalid.messages.formats import counted, listed, number, percent
from aavalid.model.tracked import FEWEST_WINDOWS, LongRun, Movement, Shortfall, TrackedResult

_MOVEMENT_NAMES = {
    "ids": "the number of IDs",
    "zero_share": "the share of zeros",
    "largest_value": "the largest value",
    "skewness": "skewness",
}


def history_text(result: TrackedResult) -> str:
    """Everything that history says of a result that was judged."""
    parts = rejudged_text, worsened_text, edits_text, moved_text, long_run_text
    return " ".join(filter(None, (part(result) for part in parts)))


def rejudged_text(result: TrackedResult) -> str:
    if result.onset == "rejudged":
        if not result.starts_episode:
            return f"It has counted as broken since {result.broken_since}, because {upgrade_clause(result)}."
        return f"It counts as broken only because {upgrade_clause(result)}."
    if result.change == "rejudged":
        return f"It no longer counts as broken, only because {upgrade_clause(result)}."
    return ""


def upgrade_clause(result: TrackedResult) -> str:
    """What the upgrade changed that starts or ends an episode of this series."""
    analysis = result.analysis
    if analysis.looks and analysis.promise == "alpha" and not result.broken_since:
        change = "counts peeking as a fault of the settings"
    elif analysis.in_progress == "include" and (analysis.window or analysis.delay):
        change = "counts the IDs whose window is still open, as the platform does"
    elif result.fails_plain_test:
        change = "sees a loss of power that a cautious rule hides"
    else:
        change = "judges such metrics differently"
    return f"aavalid was upgraded, and now {change}"


def worsened_text(result: TrackedResult) -> str:
    if (before := result.worsened_from) is None:
        return ""
    if before.has_new_cause:
        cause = cause_name(before.cause)
        if before.was_earlier_release:
            return f"Before aavalid was upgraded, it counted as broken for another cause, {cause}."
        return f"It was broken already, but this cause is new: on {before.as_of}, the cause was {cause}."
    if result.metric_verdict == "untestable":
        return f"It was broken already, but it could still be tested on {before.as_of}."
    text = f"It was broken already, and its error has at least doubled since {before.as_of}"
    if result.metric_rates.failure in ("conservative", "non_uniform"):  # The rate is not what went wrong.
        return f"{text}."
    return f"{text}, when it had {percent(before.false_positive_rate)} false positives."


def moved_text(result: TrackedResult) -> str:
    if not result.moved:
        return ""
    since = result.worsened_from.as_of if result.worsened_from else "the last valid night"
    return f"Since {since}, {listed([movement_text(movement) for movement in result.moved])}."


def movement_text(movement: Movement) -> str:
    before, now = (
        f"{100 * value:.4g}%" if movement.name == "zero_share" else number(value)
        for value in (movement.before, movement.now)
    )
    verb = "rose" if movement.now > movement.before else "fell"
    return f"{_MOVEMENT_NAMES[movement.name]} {verb} from {before} to {now}"


def long_run_text(result: TrackedResult) -> str:
    """For a metric that is valid tonight but not in the long run, and for one that lost power tonight."""
    if (long_run := result.long_run) is None or long_run.windows < FEWEST_WINDOWS:
        return ""
    if result.is_broken_in_long_run:
        text = (
            f"It is not valid in the long run: it was broken in {_windows(long_run.broken_windows, long_run)}, "
            f"and averages {_mean_rates(long_run)}."
        )
        remedy = long_run.remedy
        return f"{text} On {long_run.remedy_as_of}, it worked to {remedy.description}." if remedy else text
    if not (result.is_metric_broken and result.metric_rates.failure == "conservative"):
        return ""
    if long_run.conservative_windows == 1:
        return f"This is the only one of its last {long_run.windows:,} separate windows in which it lost power."
    return f"It has lost power like this in {_windows(long_run.conservative_windows, long_run)}."


def shortfall_text(result: TrackedResult) -> str:
    """Why the load is suspect, as a sentence that holds for every metric with the same shortfall."""
    if not result.suspect:
        return ""
    text = describe_shortfall(result.shortfall)
    if result.edits:
        text += f" {edits_text(result)} If that explains it, run this date again with `min_ids_ratio: 0`, once."
    return text


def describe_shortfall(shortfall: Shortfall | None) -> str:
    if shortfall is None:  # An earlier release did not note which count was short.
        return "There are far fewer IDs than usual, so the load may be partial."
    ids, usual, segment = counted(shortfall.ids, "ID"), f"{shortfall.usual_ids:,}", shortfall.segment
    return {
        "source": f"The source loaded {ids}, where {usual} is usual, so the load may be partial.",
        "values": f"The source loaded as usual, but only {ids} had a value, where {usual} is usual. "
        "A column may have failed to load.",
        "nonzero": f"Only {ids} had a value other than zero, where {usual} is usual. "
        "A column may have failed to load, so this is not yet taken for a recovery.",
        "segment": f"The segment {segment} has {ids}, where {usual} is usual, so some of its rows may be missing.",
        "missing_segment": f"The segment {segment}, which usually has {usual} IDs, is gone or nearly so. "
        "Its rows may have failed to load.",
    }[shortfall.of]


def cause_name(cause: str | None) -> str:
    return (cause or "unknown").replace("_", " ")


def _windows(count: int, long_run: LongRun) -> str:
    return f"{count:,} of its last {long_run.windows:,} separate windows"


def _mean_rates(long_run: LongRun) -> str:
    directions = f"{percent(long_run.lower_rate)} as losses and {percent(long_run.higher_rate)} as wins"
    return f"{percent(long_run.false_positive_rate)} false positives ({directions})"
