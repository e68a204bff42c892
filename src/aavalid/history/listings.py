"""The catalog as it stood on each night, for reports of past dates."""

from collections.abc import Collection
from dataclasses import fields, replace
from datetime import UTC, date, datetime

import pyarrow as pa

from aavalid.history.definitions import digest
from aavalid.history.ledger import Ledger
from aavalid.history.queries import run_sql
from aavalid.history.snapshot import Listing
from aavalid.model.alerting import Acknowledgement
from aavalid.model.catalog import Catalog
from aavalid.model.results import adapter


def listings_of(catalog: Catalog) -> dict[str, Listing]:
    copied = [field.name for field in fields(Listing) if field.name != "name"]
    return {
        name: Listing(name=name, **{key: getattr(metric, key) for key in copied})
        for name, metric in catalog.metrics.items()
    }


def record_listings(ledger: Ledger, dates: Collection[date]) -> None:
    """Records today's catalog for those dates that are new. Call it before their results are added."""
    texts = {name: adapter(Listing).dump_json(each).decode() for name, each in listings_of(ledger.catalog).items()}
    columns = {"metric": [*texts], "definition_id": [*map(digest, texts.values())], "fields": [*texts.values()]}
    ledger.db.register("listed", pa.table(columns))
    run_sql(ledger.db, "insert_listings", dates=list(dates), today=datetime.now(UTC).date())


def last_listings(ledger: Ledger, day: date) -> dict[str, tuple[date, Listing]]:
    """By today's name: each metric's last entry up to a date, and the night of that entry."""
    rows = run_sql(ledger.db, "listings", last=day).fetchall()
    return {metric: (as_of, adapter(Listing).validate_json(text)) for metric, as_of, text in rows}


def listings_on(ledger: Ledger, day: date, last_checked: dict[str, date]) -> dict[str, Listing]:
    """The catalog as it stood on a date, by today's names.

    Format 1 and backfills record no catalog, so a metric that they checked is listed as it is today.
    """
    entries = last_listings(ledger, day)
    recorded_on = max((as_of for as_of, _ in entries.values()), default=date.min)
    listings = {metric: listing for metric, (as_of, listing) in entries.items() if as_of == recorded_on}

    query = "SELECT DISTINCT metric FROM summaries WHERE as_of >= ?"
    ran_since = {name for (name,) in ledger.db.execute(query, [max(last_checked.values(), default=day)]).fetchall()}
    query = "SELECT metric, reason, until FROM acknowledgements WHERE written_after < ? ORDER BY written_after"
    recorded = ledger.db.execute(query, [day]).fetchall()
    acknowledged = {name: Acknowledgement(reason=reason, until=until) for name, reason, until in recorded}
    today = listings_of(ledger.catalog)
    for name, checked_on in last_checked.items():
        if name not in listings and checked_on >= recorded_on and (name in today or name in ran_since):
            listing = today.get(name, Listing(name=name))
            listings[name] = replace(listing, acknowledged=acknowledged.get(name), splits=(), segments=())
    return listings
