"""Tries a catalog against its warehouse without reading a row."""

from collections.abc import Iterator
from datetime import date

from apprise import Apprise

from aavalid.analysis.custom_test import load_test
from aavalid.catalog.faults import Fault
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.extract import check_columns
from aavalid.sources.warehouse.sql_text import binds


def lint_notes(catalog: Catalog) -> Iterator[str]:
    """What runs, but is probably not what was meant."""
    used = {metric.source for metric in catalog.metrics.values()}
    for name, source in catalog.sources.items():
        queries = [part.query for part in (source, source.population) if part]
        if name not in used:
            yield f"No metric uses the source {name}."
        elif source.window_days and not any("start" in binds(query) for query in queries):
            yield f"The SQL of {name} doesn't bind :start, so its window_days has no effect."


def lint_faults(catalog: Catalog, as_of: date) -> Iterator[Fault]:
    for source_name, source in catalog.sources.items():
        names = [name for name, metric in catalog.metrics.items() if metric.source == source_name]
        # Someone is waiting for the answer, so a warehouse that is down is not tried again.
        at_once = catalog.model_copy(update={"sources": {source_name: source.model_copy(update={"retries": 0})}})
        try:
            for name, problem in check_columns(at_once, source_name, names, as_of).items():
                yield Fault(("metrics", name), problem)
        except DataError as error:
            yield Fault(("sources", source_name), str(error))
    for name, metric in catalog.metrics.items():
        if metric.has_custom_test:
            try:
                load_test(metric.test)
            except DataError as error:
                yield Fault(("metrics", name, "test"), str(error))
    for position, url in enumerate(catalog.alerts.urls):
        if not Apprise().add(url.get_secret_value()):
            yield Fault(("alerts", "urls", position), "Apprise can't use this URL; check its scheme and its tokens")
