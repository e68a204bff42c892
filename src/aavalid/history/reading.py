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
from aavalid.history.movement import what_moved
from aavalid.history.queries import fetch_table
from aavalid.history.snapshot import Definition, Listing
from aavalid.model.tracked import Edit, TrackedResult

Row = dict[str, Any]


def nights(ledger: Ledger, metric_names: Iterable[str], first: date, last: date) -> pa.Table:
    """Rows of the `changes` view, in order of metric, segment, split and date."""
    return fetch_table(ledger.db, "nights", metrics=list(metric_names), first=first, last=last)


def to_results(
    ledger: Ledger, rows: Sequence[Row], listings: Mapping[str, Listing] | None = None
) -> dict[int, TrackedResult]:
    """By result ID, with no draws. Names and acknowledgements are those of the listings, or else of today's catalog."""
    listed = listings_of(ledger.catalog) if listings is None else listings
    baselines = {row["result_id"]: row["last_valid_id"] for row in rows if row["broken_since"] and row["last_valid"]}
    before_edit = {row["result_id"]: row["last_judged_id"] for row in rows if row["redefined"]}
    stored = _stored(ledger, {row["result_id"] for row in rows} | set(baselines.values()))
    defined = definitions(ledger, {*baselines, *baselines.values(), *before_edit, *before_edit.values()})
    pins = ledger.db.execute("SELECT metric, reason, until, written_after FROM acknowledgements").fetchall()
    written_after = {tuple(key): day for *key, day in pins}

    def acknowledged_until(row: Row, listing: Listing) -> date | None:
        if (note := listing.acknowledged) is None or row["broken_since"] is None:
            return None
        covers = row["broken_since"] <= written_after.get((row["metric"], note.reason, note.until), date.max)
        return note.until if covers else None

    def edits(result_id: int, earlier: dict[int, int]) -> tuple[Edit, ...]:
        return edits_between(defined[earlier[result_id]], defined[result_id]) if result_id in earlier else ()

    def completed(row: Row) -> TrackedResult:
        result_id, listing = row["result_id"], listed.get(row["metric"]) or Listing(name=row["metric"])
        result, baseline = stored[result_id], baselines.get(result_id)
        return replace(
            result,
            key=replace(result.key, metric=listing.name),
            change=row["change"],
            redefined=row["redefined"],
            broken_since=row["broken_since"],
            suspect=row["suspect"],
            moved=what_moved(stored[baseline], result) if baseline else None,
            edits=edits(result_id, baselines) or edits(result_id, before_edit) or None,
            acknowledged_until=acknowledged_until(row, listing),
        )

    return {row["result_id"]: completed(row) for row in rows}


def definitions(ledger: Ledger, result_ids: Iterable[int]) -> dict[int, Definition]:
    query = (
        "SELECT fields, list(result_id) FROM summaries JOIN definitions USING (definition_id) "
        "WHERE result_id IN (SELECT unnest(?::BIGINT[])) GROUP BY fields"
    )
    found: dict[int, Definition] = {}
    for text, its_results in ledger.db.execute(query, [list(result_ids)]).fetchall():
        found |= dict.fromkeys(its_results, Definition(**json.loads(text)))
    return found


def as_failed_rerun(result: TrackedResult) -> TrackedResult:
    """Only an error or a suspect result gives way to an earlier one of its date."""
    return replace(result, suspect=result.verdict != "error")


def _stored(ledger: Ledger, result_ids: set[int]) -> dict[int, TrackedResult]:
    texts = {result_id: ledger.added_fields[result_id] for result_id in result_ids & ledger.added_fields.keys()}
    if missing := result_ids - texts.keys():
        # A literal list is tested inside the scan, so the other rows' text is never unpacked.
        listed = ", ".join(map(str, sorted(missing)))
        texts.update(ledger.db.execute(f"FROM history.details WHERE result_id IN ({listed})").fetchall())
    return {result_id: TrackedResult.from_dict(json.loads(text)) for result_id, text in texts.items()}
