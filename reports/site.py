"""The nightly report: an index, a page per metric, and results.json."""

from collections.abc import Iterator
from datetime import date

from aavalid.history.snapshot import Snapshot
from aavalid.history.store import History
from aavalid.messages.page_names import page_path
from aavalid.messages.results_json import results_json
from aavalid.model.catalog import Catalog
from aavalid.reports.checks import all_checks
from aavalid.reports.commands import CatalogCommands
from aavalid.reports.metric_page import gone_pages, metric_pages
from aavalid.reports.overview import overview
from aavalid.reports.publish import INDEX, RESULTS, holding, publish
from aavalid.reports.templating import render
from aavalid.storage.location import Location


def render_history(
    catalog: Catalog, history: History, as_of: date | None = None, out_dir: Location | None = None
) -> Location:
    """Reads the history only once it has the folder, so that of two overlapping runs the later never shows less."""
    with holding(out_dir or catalog.report_dir):
        return render_site(catalog, history.snapshot(as_of), out_dir)


def render_site(catalog: Catalog, snapshot: Snapshot, out_dir: Location | None = None) -> Location:
    folder = out_dir or catalog.report_dir
    publish(folder, site_files(catalog, snapshot))
    return folder / INDEX


def site_files(catalog: Catalog, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The address and the text of each file."""

    def page(address: str, template: str, **view: object) -> tuple[str, str]:
        return address, render(
            template,
            address=address,
            as_of=snapshot.as_of,
            strips=index.strips,
            commands=CatalogCommands(catalog),
            **view,
        )

    checks = all_checks(snapshot, catalog.stale_after_days)
    index, latest = overview(checks), [series.latest for series in snapshot.series]
    unsupported = {} if snapshot.is_past else catalog.unsupported
    yield page(
        INDEX,
        "index.html",
        view=index,
        snapshot=snapshot,
        shown=latest,
        unsupported=unsupported,
        stale_after_days=catalog.stale_after_days,
    )
    yield RESULTS, results_json(latest)
    for view in metric_pages(catalog, snapshot, checks):
        shown = [check.result for check in view.checks if check.result]
        yield page(view.lead.page, "metric.html", view=view, shown=shown)
    for gone in gone_pages(catalog, snapshot, checks):
        yield page(page_path(gone.name), "gone.html", gone=gone)
