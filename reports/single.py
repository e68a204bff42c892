"""One self-contained page, for results that are not stored: those of `check` and of `plan`."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from aavalid.commands import plan_answers
from aavalid.commands.plan import Plan
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.findings import findings
from aavalid.model.results import Result, severity
from aavalid.model.tracked import TrackedResult
from aavalid.reports.commands import CatalogCommands, for_check, for_plan
from aavalid.reports.experiment_page import ExperimentView
from aavalid.reports.templating import render


def render_single(
    results: Iterable[Result],
    title: str,
    *,
    notes: Sequence[str] = (),
    command: str | None = None,
    experiments: Sequence[ExperimentResult] = (),
) -> str:
    """`command` is the one that made the results."""
    views = [ExperimentView(experiment) for experiment in experiments]
    worst_first = sorted(results, key=lambda result: (not result.is_broken, severity(result)))
    return _render(
        "single.html", worst_first, title=title, notes=notes, command=command, experiments=views, snippets=for_check
    )


def render_plan(plan: Plan, catalog: Catalog, command: str | None = None) -> str:
    return _render(
        "plan.html",
        plan.results,
        plan=plan,
        folder=CatalogCommands(catalog).folder,
        plan_answers=plan_answers,
        answers=plan_answers.answers(plan),
        command=command,
        experiments=(),
        snippets=for_plan,
    )


def _render(template: str, results: Sequence[Result], **view: object) -> str:
    tracked = [TrackedResult.of(result) for result in results]
    today = datetime.now(UTC).date()
    return render(template, results=tracked, findings=findings(results), made_on=today, address=None, **view)
