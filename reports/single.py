"""One self-contained page, for results that have no catalog or history."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from aavalid.model.results import Result, severity
from aavalid.model.tracked import TrackedResult
from aavalid.reports.commands import for_check, for_plan
from aavalid.reports.templating import render


def render_single(
    results: Iterable[Result],
    title: str,
    *,
    notes: Sequence[str] = (),
    overview: Sequence[Mapping[str, str]] = (),
    command: str | None = None,
) -> str:
    """`overview` has a row per result, by heading. It replaces the summary table, and keeps the results' order."""
    results = map(TrackedResult.of, results)
    return render(
        "single.html",
        results=list(results) if overview else sorted(results, key=severity),
        title=title,
        notes=notes,
        overview=overview,
        address=None,
        command=command,
        made_on=datetime.now(UTC).date(),
        snippets=for_plan if overview else for_check,
    )
