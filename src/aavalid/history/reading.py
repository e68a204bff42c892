"""Turns stored rows back into results, with what the change rules derive."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import pyarrow as pa

from aavalid.history.definitions import edits_between
from aavalid.history.ledger import Ledger
from aavalid.history.listings import listings_of
from aavalid.history.long_run import long_runs
from aavalid.history.movement import what_moved
from aavalid.history.queries import fetch_table
from aavalid.history.snapshot import Definition, Listing
from aavalid.history.upgrades import counts_other_ids
from aavalid.model.series import SeriesKey
from aavalid.model.tracked import Shortfall, TrackedResult, Worsening

Row = dict[str, Any]


def nights_until(ledger: Ledger, metric_names: Iterable[str], last: date) -> pa.Table:
    """A row for each stored result up to a date, in order of metric, segment, split and date."""
    return fetch_table(ledger.db, "nights", metrics=list(metric_names), last=last)


def results_at(
    ledger: Ledger, nights: pa.Table, positions: Sequence[int], listings: Mapping[str, Listing] | None = None
) -> dict[int, TrackedResult]:
    """The results of those rows, with no draws. Names and acknowledgements are the listings', or else today's."""
    rows = nights.take(pa.array(positions, pa.int64())).to_pylist()
    results = dict(zip(positions, _tracked(ledger, rows, listings), strict=True))
    found = long_runs(nights, results, lambda result_ids: stored_results(ledger, result_ids))
    return {position: replace(result, long_run=found.get(position)) for position, result in results.items()}


def _tracked(ledger: Ledger, rows: Sequence[Row], listings: Mapping[str, Listing] | None) -> list[TrackedResult]:
    listed = listings_of(ledger.catalog) if listings is None else listings
    baselines = {row["result_id"]: _baseline_id(row) for row in rows}
    last_judged = {row["result_id"]: row["last_judged_id"] for row in rows if row["redefined"] or row["suspect"]}
    stored = stored_results(ledger, set(baselines) | {earlier for earlier in baselines.values() if earlier})
    compared = [(later, earlier) for later, earlier in [*baselines.items(), *last_judged.items()] if earlier]
    defined = definitions(ledger, {result_id for pair in compared for result_id in pair})
    recorded = ledger.db.execute("SELECT metric, reason, until, written_after FROM acknowledgements").fetchall()
    written_after = {tuple(key): day for *key, day in recorded}

    def acknowledged_until(row: Row, listing: Listing) -> date | None:
        if (note := listing.acknowledged) is None or row["broken_since"] is None:
            return None
        covers = row["broken_since"] <= written_after.get((row["metric"], note.reason, note.until), date.max)
        return note.until if covers else None

    def completed(row: Row) -> TrackedResult:
        result_id, listing = row["result_id"], listed.get(row["metric"]) or Listing(name=row["metric"])
        result, baseline_id = stored[result_id], baselines[result_id]
        baseline = stored[baseline_id] if baseline_id else None
        earlier_ids = filter(None, [baseline_id, last_judged.get(result_id)])
        edits = (edits_between(defined[earlier_id], defined[result_id]) for earlier_id in earlier_ids)
        return replace(
            result,
            key=replace(result.key, metric=listing.name),
            **{name: row[name] for name in ("change", "redefined", "broken_since", "onset", "worsened", "suspect")},
            worsened_from=_worsening(baseline, result, row["has_new_cause"]) if baseline and row["worsened"] else None,
            shortfall=row["shortfall"] and Shortfall(**row["shortfall"]),
            moved=what_moved(baseline, result) if baseline and _is_comparable(baseline, result) else None,
            edits=next(filter(None, edits), None),
            acknowledged_until=acknowledged_until(row, listing),
        )

    return [completed(row) for row in rows]


def _baseline_id(row: Row) -> int | None:
    """The night that a broken one is compared with. There is none if only an upgrade changed the verdict."""
    if not row["broken_since"] or row["change"] == "rejudged":
        return None
    baseline_id: int | None = row["worse_than_id"] or row["last_valid_id"]
    return baseline_id


def _is_comparable(before: TrackedResult, now: TrackedResult) -> bool:
    """An upgrade that counts other IDs moves every figure, though the data is as it was."""
    return before.rules_version == now.rules_version or not (counts_other_ids(before) or counts_other_ids(now))


def _worsening(before: TrackedResult, now: TrackedResult, has_new_cause: bool) -> Worsening:
    return Worsening(
        as_of=before.night,
        cause=before.cause,
        false_positive_rate=before.metric_rates.false_positive_rate,
        has_new_cause=has_new_cause,
        was_earlier_release=before.rules_version < now.rules_version,
    )


def definitions(ledger: Ledger, result_ids: Iterable[int]) -> dict[int, Definition]:
    query = (
        "SELECT fields, list(result_id) FROM summaries JOIN definitions USING (definition_id) "
        "WHERE result_id IN (SELECT unnest(?::BIGINT[])) GROUP BY fields"
    )
    found: dict[int, Definition] = {}
    for text, its_results in ledger.db.execute(query, [list(result_ids)]).fetchall():
        found |= dict.fromkeys(its_results, Definition(**json.loads(text)))
    return found


def failed_reruns(ledger: Ledger) -> dict[tuple[SeriesKey, date | None], TrackedResult]:
    """The errors and suspect results of reruns that did not replace a better result, under today's names."""
    found = {}
    for metric, text, shortfall in ledger.db.execute("SELECT metric, fields, shortfall FROM failed_reruns").fetchall():
        result = TrackedResult.from_dict(json.loads(text))
        key, is_suspect = replace(result.key, metric=metric), result.verdict != "error"
        found[key, result.as_of] = replace(
            result, key=key, suspect=is_suspect, shortfall=shortfall and Shortfall(**shortfall)
        )
    return found


def stored_results(ledger: Ledger, result_ids: set[int]) -> dict[int, TrackedResult]:
    """As they were stored, with nothing derived."""
    texts = ledger.stored_json(result_ids)
    return {result_id: TrackedResult.from_dict(json.loads(text)) for result_id, text in texts.items()}
