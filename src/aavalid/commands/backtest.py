"""Judges a catalog's metrics in past windows, without an edit and with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from aavalid.analysis.table_check import TableCheck
from aavalid.commands.catalog_edits import CatalogEdit
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog, Metric
from aavalid.model.results import Result
from aavalid.sources.warehouse.extract import extract
from aavalid.sources.warehouse.sql_text import source_binds

DAYS_APART = 7


@dataclass(frozen=True)
class WindowResults:
    """The edited metrics' results in one window."""

    as_of: date
    before: list[Result]
    after: list[Result]

    def judged_by(self, view: Callable[[Result], Result]) -> "WindowResults":
        return WindowResults(self.as_of, list(map(view, self.before)), list(map(view, self.after)))


def backtest_dates(catalog: Catalog, names: Iterable[str], as_of: date, windows: int) -> list[date]:
    """`as_of`, and then earlier dates, if any source's SQL has dates in it."""
    sources = [catalog.sources[source] for source in {catalog.metrics[name].source for name in names}]
    has_dates = any(source_binds(source) & {"start", "end"} for source in sources)
    return [as_of - timedelta(days=DAYS_APART * weeks) for weeks in range(1 + (windows if has_dates else 0))]


def check_window(draft: CatalogEdit, as_of: date, advance: Callable[[], None] = lambda: None) -> WindowResults:
    """With the settings that the edited catalog really gives."""
    versions = [
        {name: catalog.metrics[name].model_copy(update={"diagnose": False}) for name in draft.names}
        for catalog in (draft.before, draft.after)
    ]
    both = draft.after.model_copy(update={"sources": draft.before.sources | draft.after.sources})
    return WindowResults(as_of, *check_versions(both, versions, as_of, advance))


def check_versions(
    catalog: Catalog, versions: Sequence[Mapping[str, Metric]], as_of: date, advance: Callable[[], None]
) -> list[list[Result]]:
    """The results of each version of the metrics. One query per source serves all versions."""
    results: list[list[Result]] = [[] for _ in versions]
    for source in dict.fromkeys(metric.source for version in versions for metric in version.values()):
        parts = [{name: one for name, one in version.items() if one.source == source} for version in versions]
        wanted = {f"{place}:{name}": metric for place, part in enumerate(parts) for name, metric in part.items()}
        try:
            data, faults = extract(catalog.model_copy(update={"metrics": wanted}), source, wanted, as_of), {}
        except DataError as error:
            data, faults = None, {name: str(error) for part in parts for name in part}
        for found, part in zip(results, parts, strict=True):
            found += TableCheck(part, data, faults).run(advance)
    return [[result.dated(as_of) for result in found] for found in results]
