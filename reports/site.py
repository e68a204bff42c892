"""The nightly report: an index, a page per metric, and results.json."""

from collections.abc import Iterator
from datetime import date

from aavalid.history.snapshot import Snapshot
from aavalid.history.store import History
from aavalid.messages.page_names import experiment_page_path, page_path
from aavalid.messages.results_json import results_json
from aavalid.model.catalog import Catalog
from aavalid.model.grouping import grouped
from aavalid.reports.checks import all_checks
from aavalid.reports.commands import CatalogCommands
from aavalid.reports.experiment_list import ExperimentList
from aavalid.reports.experiment_page import experiment_pages, renamed_experiments
from aavalid.reports.health import trend_of
from aavalid.reports.metric_page import gone_pages, metric_pages
from aavalid.reports.overview import Overview
from aavalid.reports.publish import INDEX, RESULTS, publish
from aavalid.reports.templating import render
from aavalid.storage.location import Location


def render_history(
    catalog: Catalog, history: History, as_of: date | None = None, out_dir: Location | None = None
) -> Location:
    folder = out_dir or catalog.report_dir

    def files() -> Iterator[tuple[str, str]]:
        # `publish` starts this once it has the folder, so that of two overlapping runs the later never shows less.
        snapshot = history.snapshot(as_of)
        yield from site_files(catalog, snapshot, _current_index(catalog, folder) if as_of else None)

    publish(folder, files())
    return folder / INDEX


def _current_index(catalog: Catalog, folder: Location) -> str | None:
    if folder.parent == catalog.report_dir:
        return f"../{INDEX}"
    is_web = (catalog.report_url or "").startswith(("https://", "http://"))
    return catalog.report_url if is_web and folder != catalog.report_dir else None


def site_files(catalog: Catalog, snapshot: Snapshot, current_index: str | None = None) -> Iterator[tuple[str, str]]:
    """The address and the text of each file. `current_index` leads from a past report to the current one."""

    def page(address: str, template: str, **view: object) -> tuple[str, str]:
        return address, render(
            template,
            address=address,
            as_of=snapshot.as_of,
            strips=index.strips,
            commands=CatalogCommands(catalog),
            current_index=current_index,
            **view,
        )

    checks = all_checks(snapshot, catalog.stale_after_days)
    index, latest = Overview(checks), [series.latest for series in snapshot.series]
    unsupported = {} if snapshot.is_past else catalog.unsupported
    owned = grouped(checks, lambda check: check.listing.owner or "")
    yield page(
        INDEX,
        "index.html",
        view=index,
        snapshot=snapshot,
        shown=latest,
        trends_by_owner={owner: trend_of(own) for owner, own in {**owned, "": checks}.items()},
        experiments=ExperimentList.of(snapshot, catalog.stale_after_days),
        unsupported=unsupported,
        stale_after_days=catalog.stale_after_days,
    )
    yield RESULTS, results_json(latest, [stored.latest for stored in snapshot.experiments] or None)
    for view in metric_pages(catalog, snapshot, checks):
        shown = [check.result for check in view.checks if check.result]
        yield page(view.worst.page, "metric.html", view=view, shown=shown)
    for address, experiment in experiment_pages(snapshot):
        yield page(address, "experiment_page.html", view=experiment)
    for gone in gone_pages(catalog, snapshot, checks):
        yield page(page_path(gone.name), "gone.html", gone=gone, path_of=page_path)
    for gone in renamed_experiments(catalog, snapshot):
        yield page(experiment_page_path(gone.name), "gone.html", gone=gone, path_of=experiment_page_path)
