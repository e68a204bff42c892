"""An experiment's results as a product manager reads them. The terminal and the page both show these."""

from dataclasses import dataclass
from typing import Literal

from aavalid.messages.formats import capitalized, counted, number, percent, with_full_stop
from aavalid.messages.harm import harm
from aavalid.messages.observations import chance
from aavalid.messages.problems import arm_sizes
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.observed import Observed
from aavalid.model.results import Result

Tone = Literal["valid", "borderline", "invalid", "error", "unchecked"]
"""The verdict whose colour and icon it takes."""

_NOTHING = "\N{EN DASH}"
_ALMOST_NONE = 0.001
_VISIBLE_GAP = 0.005
_UNEVEN_KEEPING = 1.05  # One arm keeps this many times the other's share of its IDs.


@dataclass(frozen=True)
class Trust:
    tone: Tone
    answer: str
    reason: str = ""


@dataclass(frozen=True)
class ScorecardRow:
    result: Result
    treatment: str
    control_level: str
    treatment_level: str
    lift: str
    outcome: str
    """What the team's platform shows now: higher, lower or unclear."""
    chance_to_win: str
    trust: Trust
    caveat: str = ""


def rows(experiment: ExperimentResult) -> list[ScorecardRow]:
    """In the scorecard's order, without segments: we check results, and don't slice effects."""
    whole, arms = without_segments(experiment), list(experiment.arms)
    return [_row(result, experiment, arms[result.key.comparison.arm] if arms else "") for result in whole]


def arms_text(experiment: ExperimentResult) -> str:
    names, sizes = list(experiment.arms), list(experiment.arms.values())
    return f"{counted(sum(sizes), 'ID')}: {arm_sizes(names, sizes)}" if sizes else ""


def result_counts(experiment: ExperimentResult) -> tuple[int, int, int]:
    """How many results have a p-value, how many are significant, and how many stay so when adjusted for all."""
    tested = [
        (r.observed, r.alpha) for r in without_segments(experiment) if r.observed and r.observed.p_value is not None
    ]
    held = [(observed.adjusted_p_value or 1) <= alpha for observed, alpha in tested if observed.stands_out]
    return len(tested), len(held), sum(held)


def chance_text(experiment: ExperimentResult) -> str:
    """What chance alone gives on a scorecard of this size, and how the real results compare."""
    tested, significant, held = result_counts(experiment)
    if tested < 2 or experiment.any_significant_rate is None:
        return ""
    text = (
        f"With {tested} results, {percent(experiment.any_significant_rate)} of A/A tests show at least one "
        f"significant result by chance, and {percent(experiment.any_win_rate)} show at least one that is higher."
    )
    if not significant or experiment.serious_problems:
        return text
    here = f"Here {significant} {'is' if significant == 1 else 'are'} significant"
    if not held:
        return f"{text} {here}, which is what chance gives."
    which = ("it" if held == 1 else "each") if held == significant else f"{held} of them"
    return f"{text} {here}, and {which} {'are' if 1 < held < significant else 'is'} stronger than chance gives."


def without_segments(experiment: ExperimentResult) -> list[Result]:
    return [result for result in experiment.results if not result.segment]


def _row(result: Result, experiment: ExperimentResult, treatment: str) -> ScorecardRow:
    observed = result.observed
    if observed is None:
        return ScorecardRow(result, treatment, _NOTHING, _NOTHING, _NOTHING, "", "", _no_result(result))
    control_level, treatment_level = _levels(result, observed)
    lift = _NOTHING if observed.lift is None else f"{'-' if observed.lift < 0 else '+'}{_size(abs(observed.lift))}"
    return ScorecardRow(
        result,
        treatment,
        control_level,
        treatment_level,
        lift,
        "unclear" if observed.faded else observed.outcome or "",
        "" if observed.chance_to_win is None else chance(observed.chance_to_win),
        _trust(result, observed, experiment),
        " ".join(filter(None, [_adjustment(result, observed), _selection(observed, experiment)])),
    )


def _size(lift: float) -> str:
    return f"{lift:.1%}" if lift < 0.9995 else f"{lift:,.0%}"


def _levels(result: Result, observed: Observed) -> list[str]:
    """A share of IDs is shown in percent. Other levels get a fourth digit, as lifts are often small."""
    levels, evidence = (observed.control_level, observed.treatment_level), result.evidence
    is_share = (
        result.analysis.statistic == "mean"
        and evidence is not None
        and evidence.largest_value == 1
        and abs(evidence.mean - (1 - evidence.zero_share)) < 0.005 * evidence.mean
    )
    return [_NOTHING if level is None else _share(level) if is_share else _level(level) for level in levels]


def _share(level: float) -> str:
    return f"{level:.1%}" if level >= 0.1 or not level else f"{100 * level:#.3g}%"


def _level(level: float) -> str:
    return number(level) if abs(level) >= 1_000 else f"{level:#.4g}" if level % 1 else f"{level:g}"


def _no_result(result: Result) -> Trust:
    reason = result.reason or "the test is undefined on these arms"
    reason = with_full_stop(capitalized(reason))
    return (
        Trust("error", "Not checked", reason) if result.verdict == "error" else Trust("unchecked", "No result", reason)
    )


def _trust(result: Result, observed: Observed, experiment: ExperimentResult) -> Trust:
    if observed.p_value is None:
        return _no_result(result)
    if experiment.serious_problems:
        return Trust("invalid", "No", "The experiment has a problem.")
    if observed.randomisation_p_value is None:
        return Trust("borderline", "Take care", "It could not be compared with A/A tests.")
    as_strong = f"{percent(observed.randomisation_p_value)} of A/A tests look as strong"
    if observed.stands_out:
        tested, _, _ = result_counts(experiment)
        return _trust_in_effect(result, observed, tested, as_strong)
    if observed.faded:
        return Trust("valid", "Yes", f"It looked {observed.outcome} on day {observed.day}, and no longer does.")
    # A cautious rule waits for more evidence than one look needs, on purpose.
    if not observed.holds and not observed.close_call and result.analysis.promise == "alpha":
        return Trust("borderline", "Take care", f"The test may have missed an effect: only {as_strong}.")
    if result.metric_verdict == "invalid":
        return Trust(
            "borderline", "Take care", f"The test is not valid on these IDs: {harm(result.without_peeking())}."
        )
    if observed.p_value < result.alpha:
        return Trust("valid", "Yes", "The lift is too small to count, so it is a draw.")
    lift = result.detectable_lift
    reach = f" A real one of under {percent(lift)} may not show." if lift else ""
    return Trust("valid", "Yes", f"The lift may be chance.{reach}")


def _trust_in_effect(result: Result, observed: Observed, results: int, as_strong: str) -> Trust:
    if observed.is_false_result:
        why = "as the team looks many times" if result.has_settings_fault and not result.is_metric_broken else ""
        return Trust("invalid", "No", f"It doesn't hold: {as_strong}{f', {why}' if why else ''}.")
    if not observed.holds:
        return Trust("borderline", "Take care", f"It is a close call: {as_strong}.")
    if (adjusted := observed.adjusted_p_value or 0) > result.alpha:
        among = f"Among {results} results, chance gives one as strong {percent(adjusted)} of the time."
        return Trust("borderline", "If planned", f"It holds if it was the one result to watch. {among}")
    if (observed.randomisation_p_value or 0) < _ALMOST_NONE:
        as_strong = "almost no A/A test looks as strong"
    caveat = " Go by that, since the test's own p-value is not valid here." if result.verdict == "invalid" else ""
    return Trust("valid", "Yes", f"It holds: {as_strong}.{caveat}")


def _adjustment(result: Result, observed: Observed) -> str:
    """A note on covariate adjustment, given only if dividing the two levels would give a different lift."""
    control, treatment, analysis = observed.control_level, observed.treatment_level, result.analysis
    if not analysis.is_adjusted or not control or treatment is None or observed.lift is None:
        return ""
    differs = abs((treatment - control) / abs(control) - observed.lift) > _VISIBLE_GAP
    return "The lift is adjusted for what the IDs did before, and the levels are not." if differs else ""


def _selection(observed: Observed, experiment: ExperimentResult) -> str:
    """A mean of orders compares buyers with buyers, who may be different people if the treatment changes who buys."""
    control, treatment = (
        ids / experiment.arms[arm]
        for ids, arm in ((observed.control_ids, observed.control), (observed.treatment_ids, observed.treatment))
    )
    if not observed.stands_out or max(control, treatment) < _UNEVEN_KEEPING * min(control, treatment):
        return ""
    return (
        f"It counts only the IDs with a value: {percent(control)} of {observed.control} and "
        f"{percent(treatment)} of {observed.treatment}, who may be different kinds of people."
    )
