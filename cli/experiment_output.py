"""Real experiments, as the terminal shows them."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from aavalid.cli import layout, output
from aavalid.messages import experiment_rows
from aavalid.messages.experiment_news import headline
from aavalid.messages.experiment_rows import ScorecardRow
from aavalid.messages.problems import NEXT_STEPS
from aavalid.model.experiment_results import ExperimentResult

_MOST_VERDICTS = 12  # A longer table of valid metrics would push the experiment off the screen.


def show_experiments(experiments: Sequence[ExperimentResult] | None) -> None:
    for experiment in experiments or ():
        output.show_parts(list(_parts(experiment)))


def show_headlines(experiments: Sequence[ExperimentResult] | None) -> None:
    """A line for each, where a report has the rest."""
    output.show_paragraphs(f"Experiment {each.name}: {headline(each)}" for each in experiments or ())


def show_with_verdicts(experiment: ExperimentResult) -> None:
    """A file's experiment, after its metrics' verdicts and remedies."""
    is_short = len(experiment.results) <= _MOST_VERDICTS
    results = [result for result in experiment.results if is_short or result.verdict != "valid"]
    output.show(results, as_json=False, experiments=[experiment])
    if not experiment.error:  # The verdicts have told it.
        output.show_parts(list(_parts(experiment, tells_errors=False)))


def _parts(experiment: ExperimentResult, tells_errors: bool = True) -> Iterator[RenderableType]:
    days = f", from {experiment.start} up to {experiment.end}" if experiment.start else ""
    yield layout.paragraph(f"\nExperiment {experiment.name}{days}", style="bold")
    if experiment.error:
        yield layout.paragraph(f"It could not be checked: {experiment.error}", style="magenta")
        return
    if not experiment.arms:
        yield layout.paragraph("It has only just begun, so there is nothing to check yet.")
        return
    yield layout.paragraph(f"{experiment_rows.arms_text(experiment)}.")
    rows = experiment_rows.rows(experiment)
    if rows:
        yield layout.table([_cells(row, len(experiment.arms) > 2) for row in rows])
    yield from _doubts(experiment, rows, tells_errors)
    for name, reason in experiment.unsupported_metrics.items():
        yield layout.paragraph(f"{name} can't be checked: {reason}")
    yield from map(layout.paragraph, filter(None, [experiment.not_checked, experiment_rows.chance_text(experiment)]))
    for problem in experiment.problems:
        label, style = ("Note", "") if problem.minor else ("Problem", "bold red")
        yield layout.paragraph(f"{label}: {problem.sentence}", style=style)
        if not problem.minor:
            yield layout.paragraph(NEXT_STEPS[problem.kind], 2)
    if not experiment.problems:
        yield layout.paragraph("No problem was found in how it was assigned or logged.")


def _doubts(experiment: ExperimentResult, rows: list[ScorecardRow], tells_errors: bool) -> Iterator[RenderableType]:
    """Why results can't be trusted. A reason that several share is told once."""
    doubts: dict[str, list[str]] = {}
    for row in rows:
        is_told = row.trust.tone == "valid" or (row.trust.tone == "invalid" and experiment.serious_problems)
        is_told = is_told or (row.trust.tone == "error" and not tells_errors)
        name = row.result.metric + (f" in {row.treatment}" if len(experiment.arms) > 2 else "")
        for text in filter(None, ["" if is_told else row.trust.reason, row.caveat]):
            doubts.setdefault(text, []).append(name)
    for text, names in doubts.items():
        yield layout.paragraph(f"{', '.join(names)}: {text}")


def _cells(row: ScorecardRow, names_treatment: bool) -> dict[str, str]:
    observed = row.result.observed
    p_values = (observed.p_value, observed.randomisation_p_value, observed.adjusted_p_value) if observed else [None] * 3
    own, by_chance, adjusted = ("" if p is None else "<0.0001" if p < 1e-4 else f"{p:.2g}" for p in p_values)
    return {
        "metric": row.result.metric,
        "arm": row.treatment if names_treatment else "",
        "control": row.control_level,
        "treated": row.treatment_level,
        "lift": row.lift,
        "result": row.outcome,
        "chance\nto win": row.chance_to_win,
        "p": "" if row.chance_to_win else own,
        "A/A\np": by_chance,
        "adjusted\np": adjusted,
        "trust": row.trust.answer.lower(),
    }
