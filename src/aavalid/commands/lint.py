"""Tries a catalog against its warehouse without reading its sources."""

from collections.abc import Iterator
from datetime import date
from itertools import islice

from apprise import Apprise

from aavalid.analysis.calling import CustomFunction
from aavalid.catalog.faults import Fault
from aavalid.catalog.loading import owner_faults
from aavalid.commands.experiments.listing import lint_exposures
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.extract import check_columns, statements
from aavalid.sources.warehouse.queries import Queries
from aavalid.sources.warehouse.sql_text import source_binds


def lint_notes(catalog: Catalog) -> Iterator[str]:
    """What runs, but is probably not what was meant."""
    for name, reason in catalog.unsupported.items():
        yield f"{name} is imported, but can't be checked: {reason}."
    yield from map(str, owner_faults(catalog))
    used = {metric.source for metric in catalog.metrics.values()}
    for name, source in catalog.sources.items():
        if name not in used:
            yield f"No metric uses the source {name}."
        elif source.window_days and "start" not in source_binds(source):
            yield f"The SQL of {name} doesn't bind :start, so its window_days has no effect."


def lint_faults(catalog: Catalog, as_of: date) -> Iterator[Fault]:
    yield from _warehouse_faults(catalog, as_of)
    for name, metric in catalog.metrics.items():
        if metric.has_custom_test:
            try:
                CustomFunction(metric.test)
            except DataError as error:
                yield Fault(("metrics", name, "test"), str(error))
    for owner, channels in catalog.alerts.by_owner.items():
        for position, url in enumerate(channels.urls):
            if not Apprise().add(url.get_secret_value()):
                key = ("alerts", "urls", position) if owner is None else ("alerts", "owners", owner)
                yield Fault(key, "Apprise can't use this URL; check its scheme and its tokens")


def _warehouse_faults(catalog: Catalog, as_of: date) -> Iterator[Fault]:
    # Someone is waiting for the answer, so a warehouse that is down is not tried again.
    sources = {name: source.model_copy(update={"retries": 0}) for name, source in catalog.sources.items()}
    catalog = catalog.model_copy(update={"sources": sources})
    try:
        for source in islice(sources.values(), 1):
            Queries(catalog, source, as_of).first_rows("SELECT 1 AS one", 0)
    except DataError as error:  # Every source would repeat it.
        yield Fault(("warehouse",), str(error))
        return
    for source_name in sources:
        try:
            for name, problem in check_columns(catalog, source_name, _metrics_of(catalog, source_name), as_of).items():
                yield Fault(("metrics", name), problem)
        except DataError as error:
            yield Fault(("sources", source_name), str(error))
    yield from (Fault(("exposures",), error) for error in lint_exposures(catalog, as_of))


def sql_script(catalog: Catalog, as_of: date) -> Iterator[str]:
    """Each statement with which a run reads rows, ready to paste into the warehouse's own client."""
    for source_name in catalog.sources:
        if names := _metrics_of(catalog, source_name):
            for sql in statements(catalog, source_name, names, as_of):
                yield f"-- {source_name}, for {', '.join(names)}\n{sql};\n\n"


def _metrics_of(catalog: Catalog, source_name: str) -> list[str]:
    return [name for name, metric in catalog.metrics.items() if metric.source == source_name]
