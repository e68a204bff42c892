"""What an experiment's owner is told."""

from aavalid.messages.formats import p_value
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result


def finding_sentences(experiment: ExperimentResult) -> dict[str, str]:
    """A sentence for each key of `experiment.findings`."""
    kinds = dict.fromkeys(problem.kind for problem in experiment.problems)
    problems = [" ".join(each.sentence for each in experiment.problems if each.kind == kind) for kind in kinds]
    return dict(zip(experiment.findings, [*problems, *map(_does_not_hold, experiment.false_results)], strict=True))


def _does_not_hold(result: Result) -> str:
    observed = result.observed
    assert observed is not None
    return (
        f"{result.metric} looks {observed.outcome} in {observed.treatment}, but that does not hold: "
        f"the randomisation test gives {p_value(observed.randomisation_p_value or 0)}."
    )
