"""What the flows ask of a ledger."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.history.definitions import definition_of
from aavalid.history.ledger import Ledger
from aavalid.history.listings import listings_of, record_listings
from aavalid.history.queries import run_sql
from aavalid.history.reading import failed_reruns, nights_until, results_at, stored_results
from aavalid.model.remedies import Remedy
from aavalid.model.results import Result
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import TrackedResult


def add_and_track(ledger: Ledger, batch: pa.Table, results: Sequence[Result]) -> list[TrackedResult]:
    """Adds the batch of these results, and gives them back, draws included, with what history says of each."""
    if not results:
        ledger.add(batch)  # It may hold experiments.
        return []
    dates = batch["as_of"].unique().to_pylist()
    record_listings(ledger, dates)
    result_ids = ledger.add(batch)
    nights = nights_until(ledger, batch["metric"].unique().to_pylist(), max(dates))
    all_ids = nights["result_id"].to_numpy()
    added = results_at(ledger, nights, np.flatnonzero(all_ids >= result_ids.start).tolist())
    tracked = {all_ids[position]: result for position, result in added.items()}
    failed = failed_reruns(ledger) if len(tracked) < len(results) else {}
    return [
        replace(
            tracked.get(result_id) or failed[result.key, result.as_of],
            p_values=result.p_values,
            differences=result.differences,
        )
        for result_id, result in zip(result_ids, results, strict=True)
    ]


def results_on(ledger: Ledger, dates: Collection[date], metric_names: Iterable[str]) -> list[TrackedResult]:
    """In order of date, with no draws. Segments come with their metric."""
    if not dates:
        return []
    nights = nights_until(ledger, metric_names, max(dates))
    positions = np.flatnonzero(pc.is_in(nights["as_of"], pa.array(list(dates))).to_numpy()).tolist()
    return sorted(results_at(ledger, nights, positions).values(), key=lambda result: result.as_of or date.min)


def checked(ledger: Ledger, dates: Collection[date]) -> set[tuple[str, date]]:
    """The metrics and dates that have, at every split, a result that is neither an error nor suspect."""
    found = run_sql(ledger.db, "checked", dates=list(dates)).fetchall()
    listings = listings_of(ledger.catalog).items()
    wanted = {name: {comparison.label for comparison in listing.comparisons} for name, listing in listings}
    return {(name, day) for name, day, splits in found if name in wanted and wanted[name] <= set(splits)}


def last_remedies(ledger: Ledger, metric_names: Iterable[str], as_of: date) -> dict[SeriesKey, tuple[Remedy, ...]]:
    """For each episode that is open before that date, the remedies of the last night that had any."""
    ever_broken = {name for (name,) in run_sql(ledger.db, "ever_broken").fetchall()}
    if not (names := [name for name in metric_names if name in ever_broken]):
        return {}
    rows = run_sql(ledger.db, "open_episodes", metrics=names, before=as_of).fetchall()
    stored = stored_results(ledger, {result_id for result_id, _ in rows})
    return {
        replace(stored[result_id].key, metric=metric): remedies
        for result_id, metric in rows
        if (remedies := stored[result_id].without_peeking().remedies)
    }


def changed_metrics(ledger: Ledger) -> list[str]:
    """Those that are new, or differ from their newest stored result in definition, or have a new split or segment."""
    stored = {(metric, split): rest for metric, split, *rest in run_sql(ledger.db, "newest_definitions").fetchall()}

    def is_changed(name: str) -> bool:
        metric, fingerprint = ledger.catalog.metrics[name], definition_of(ledger.catalog, name).fingerprint
        labels = [comparison.label for split in metric.splits for comparison in split.comparisons]
        return any(
            stored_fingerprint != fingerprint or not set(metric.segments) <= set(segment_columns.split(","))
            for stored_fingerprint, segment_columns in (stored.get((name, label), (None, "")) for label in labels)
        )

    return [name for name in ledger.catalog.metrics if is_changed(name)]
