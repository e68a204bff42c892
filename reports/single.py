"""One self-contained page, for results that have no catalog or history."""

from collections.abc import Iterable

from aavalid.reports.templating import render
from aavalid.results import Result, severity


def render_single(results: Iterable[Result], title: str) -> str:
    return render("single.html", results=sorted(results, key=severity), title=title, address=None)
