"""One self-contained page, for results that are not stored: those of `check` and of `plan`."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from aavalid.commands import plan_answers
from aavalid.commands.plan import Plan
from aavalid.model.catalog import Catalog
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result, severity
from aavalid.reports.commands import CatalogCommands, for_check, for_plan
from aavalid.reports.experiment_page import ExperimentView
from aavalid.reports.templating import render


def render_single(
    results: Iterable[Result],
    title: str,
    *,
    notes: Sequence[str] = (),
    command: str | None = None,
    experiment: ExperimentResult | None = None,
) -> str:
    """`command` is the one that made the results."""
    return render(
        "single.html",
        results=sorted(results, key=lambda result: (not result.is_broken, severity(result))),
        title=title,
        notes=notes,
        command=command,
        experiment=experiment and ExperimentView(experiment),
        snippets=for_check,
        made_on=datetime.now(UTC).date(),
    )


def render_plan(plan: Plan, catalog: Catalog, command: str | None) -> str:
    return render(
        "plan.html",
        results=plan.results,
        plan=plan,
        folder=CatalogCommands(catalog).folder,
        plan_answers=plan_answers,
        answers=plan_answers.answers(plan),
        command=command,
        experiment=None,
        snippets=for_plan,
        made_on=datetime.now(UTC).date(),
    )
