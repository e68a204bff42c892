"""A night on which an import's API gives no answer. Its metrics are errors that night, as when a warehouse is down."""

from datetime import date
from pathlib import Path

from aavalid.catalog.imports.compiled import UnavailableError
from aavalid.catalog.loading import load_catalog
from aavalid.history.ledger import Ledger
from aavalid.history.listings import last_listings
from aavalid.history.reading import definitions
from aavalid.history.snapshot import Definition, Listing
from aavalid.history.store import History
from aavalid.model.catalog import Catalog, ImportedMetric
from aavalid.model.source import Source


def load_for_night(path: Path) -> Catalog:
    """If the API fails, its metrics are taken from the last night's catalog, and are listed in `unavailable`.

    So their owners are told, and none is retired or redefined. With no earlier night, the API's error is raised.
    """
    try:
        return load_catalog(path)
    except UnavailableError as outage:
        rest = outage.rest
        if rest is None or not (history := History(rest)).exists():
            raise
        with history.reading() as ledger:
            known = {name: entry for name, entry in _last_imported(ledger).items() if name not in rest.metrics}
        if not known:
            raise
        metrics = {name: _metric(listing, definition) for name, (listing, definition) in known.items()}
        sources = {definition.source: _source(definition) for _, definition in known.values()}
        found = {"metrics": metrics | rest.metrics, "sources": sources | rest.sources}
        return rest.model_copy(update=found | {"unavailable": dict.fromkeys(metrics, str(outage))})


def _last_imported(ledger: Ledger) -> dict[str, tuple[Listing, Definition]]:
    listings = last_listings(ledger, date.max)
    last_night = max((as_of for as_of, _ in listings.values()), default=None)
    query = "SELECT metric, arg_max(result_id, (as_of, result_id)) FROM summaries GROUP BY metric"
    newest = dict(ledger.db.execute(query).fetchall())
    stored = definitions(ledger, newest.values())
    return {
        name: (listing, stored[newest[name]])
        for name, (as_of, listing) in listings.items()
        if as_of == last_night and listing.platform_id and name in newest
    }


def _metric(listing: Listing, definition: Definition) -> ImportedMetric:
    labels = {
        key: getattr(listing, key) for key in ("owner", "tags", "description", "acknowledged", "splits", "segments")
    }
    own = {"source": definition.source, "imported_id": listing.platform_id}
    return ImportedMetric.model_validate(definition.metric_keys | labels | own)


def _source(definition: Definition) -> Source:
    keys = dict(definition.source_keys or {})
    entry_time = keys.pop("entry_time", None)
    population = definition.population_sql and {"query": definition.population_sql, "entry_time": entry_time}
    return Source.model_validate(keys | {"query": definition.sql, "population": population})
