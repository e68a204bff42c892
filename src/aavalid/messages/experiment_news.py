"""What an experiment's owner is told."""

from typing import Literal

from aavalid.messages.formats import counted, p_value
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
    return (
        f"{result.metric} looks {observed.outcome} in {observed.treatment}, but that does not hold: "
        f"the randomisation test gives {p_value(observed.randomisation_p_value or 0)}."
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
    whole = [result for result in experiment.results if not result.segment]
    significant = sum(result.observed.stands_out for result in whole if result.observed)
    errors = len({result.metric for result in whole if result.verdict == "error"})
    unchecked = f" {counted(errors, 'metric')} could not be checked." if errors else ""
    if false := len(experiment.false_results):
        return f"{counted(false, 'significant result')} {'does' if false == 1 else 'do'} not hold.{unchecked}"
    if not significant:
        return f"No problem was found, and no result is significant.{unchecked}"
    held = f"{counted(significant, 'significant result')} {'holds' if significant == 1 else 'hold'}"
    return f"No problem was found, and {held}.{unchecked}"
