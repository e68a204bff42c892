"""HTML for a notebook's output cell. It has no script or ID, and its styles reach only its own element."""

from collections.abc import Iterable

from aavalid.model.results import Result
from aavalid.model.tracked import TrackedResult
from aavalid.reports.commands import for_notebook
from aavalid.reports.templating import render


def result_html(result: Result) -> str:
    return results_html([result])


def results_html(results: Iterable[Result]) -> str:
    return render("notebook.html", results=[TrackedResult.of(result) for result in results], snippets=for_notebook)
