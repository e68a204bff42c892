"""HTML for a notebook's output cell. It has no script or ID, and its styles reach only its own element."""

from collections.abc import Iterable, Sequence

from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.results import Result
from aavalid.reports.commands import for_notebook
from aavalid.reports.experiment_page import ExperimentView
from aavalid.reports.templating import render


def results_html(
    results: Sequence[Result], experiment: ExperimentResult | None = None, notes: Iterable[str] = ()
) -> str:
    view = experiment and ExperimentView(experiment)
    return render("notebook.html", results=results, snippets=for_notebook, experiment=view, notes=notes)
