"""What an experiment's owner is told."""

from typing import Literal

from aavalid.messages.experiment_rows import result_counts, without_segments
from aavalid.messages.formats import counted, percent
from aavalid.messages.observations import chance
from aavalid.messages.problems import PROBLEM_TITLES
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result

Status = Literal["problem", "doubtful", "unchecked", "sound"]


def finding_sentences(experiment: ExperimentResult) -> dict[str, str]:
    """A sentence for each key of `experiment.findings`."""
    kinds = dict.fromkeys(problem.kind for problem in experiment.serious_problems)
    problems = [" ".join(each.sentence for each in experiment.serious_problems if each.kind == kind) for kind in kinds]
    return dict(zip(experiment.findings, [*problems, *map(_does_not_hold, experiment.false_results)], strict=True))


def _does_not_hold(result: Result) -> str:
    observed = result.observed
    assert observed is not None
    claim = "" if observed.chance_to_win is None else f", with a chance to win of {chance(observed.chance_to_win)}"
    return (
        f"{result.metric} looks {observed.outcome} in {observed.treatment}{claim}, but that does not hold: "
        f"{percent(observed.randomisation_p_value)} of A/A tests look as strong."
    )


def status(experiment: ExperimentResult) -> Status:
    if experiment.serious_problems:
        return "problem"
    if experiment.false_results:
        return "doubtful"
    return "unchecked" if experiment.is_unchecked else "sound"


def headline(experiment: ExperimentResult) -> str:
    """One short sentence, for a list of experiments."""
    if experiment.error:
        return f"Not checked: {experiment.error}"
    if experiment.serious_problems:
        titles = dict.fromkeys(PROBLEM_TITLES[problem.kind] for problem in experiment.serious_problems)
        return " ".join(f"{title}." for title in titles)
    whole = without_segments(experiment)
    errors = len({result.metric for result in whole if result.verdict == "error"})
    unchecked = f" {counted(errors, 'metric')} could not be checked." if errors else ""
    if false := len(experiment.false_results):
        return f"{counted(false, 'significant result')} {'does' if false == 1 else 'do'} not hold.{unchecked}"
    if errors:
        rest = _significant(experiment) if any(result.observed for result in whole) else ""
        return f"{unchecked.strip()} No problem was found in its assignment{rest}."
    return f"No problem was found{_significant(experiment)}."


def _significant(experiment: ExperimentResult) -> str:
    tested, significant, held = result_counts(experiment)
    if not significant:
        return ", and no result is significant" if tested else ", and there is no result yet"
    if held:
        return f", and {counted(held, 'significant result')} {'holds' if held == 1 else 'hold'}"
    verb = "is" if significant == 1 else "are"
    return f". {significant} of {counted(tested, 'result')} {verb} significant, which may be chance"
