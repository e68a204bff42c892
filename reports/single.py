"""One self-contained page, for results that have no catalog or history."""

from collections.abc import Iterable

from aavalid.model.results import Result, severity
from aavalid.reports.templating import render


def render_single(results: Iterable[Result], title: str) -> str:
    return render("single.html", results=sorted(results, key=severity), title=title, address=None)
