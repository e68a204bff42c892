"""Turns stored rows back into results, with what the change rules derive."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import pyarrow as pa

from aavalid.history.format_1 import upgraded_result
from aavalid.history.ledger import Ledger
from aavalid.history.movement import what_moved
from aavalid.history.queries import fetch_table
from aavalid.model.results import Result

Row = dict[str, Any]


def nights(ledger: Ledger, metric_names: Iterable[str], first: date, last: date) -> pa.Table:
    """Rows of the `changes` view, in order of metric, segment, split and date."""
    return fetch_table(ledger.db, "nights", metrics=list(metric_names), first=first, last=last)


def to_results(ledger: Ledger, rows: Sequence[Row]) -> dict[int, Result]:
    """By result ID. They have no draws."""
    baselines = {row["result_id"]: row["last_valid_id"] for row in rows if row["broken_since"] and row["last_valid"]}
    stored = _stored(ledger, {row["result_id"] for row in rows} | set(baselines.values()))
    pins = ledger.db.execute("SELECT metric, reason, until, written_after FROM acknowledgements").fetchall()
    written_after = {tuple(key): day for *key, day in pins}
    notes = {name: metric.acknowledged for name, metric in ledger.catalog.metrics.items()}

    def acknowledged_until(row: Row) -> date | None:
        note = notes.get(row["metric"])
        if note is None or row["broken_since"] is None:
            return None
        covers = row["broken_since"] <= written_after.get((row["metric"], note.reason, note.until), date.max)
        return note.until if covers else None

    def completed(row: Row) -> Result:
        result, baseline = stored[row["result_id"]], baselines.get(row["result_id"])
        return replace(
            result,
            key=replace(result.key, metric=row["metric"]),
            change=row["change"],
            redefined=row["redefined"],
            broken_since=row["broken_since"],
            suspect=row["suspect"],
            moved=what_moved(stored[baseline], result) if baseline else None,
            acknowledged_until=acknowledged_until(row),
        )

    return {row["result_id"]: completed(row) for row in rows}


def _stored(ledger: Ledger, result_ids: set[int]) -> dict[int, Result]:
    texts = {result_id: ledger.added_fields[result_id] for result_id in result_ids & ledger.added_fields.keys()}
    if missing := result_ids - texts.keys():
        # A literal list is tested inside the scan, so the other rows' text is never unpacked.
        listed = ", ".join(map(str, sorted(missing)))
        texts.update(ledger.db.execute(f"FROM history.details WHERE result_id IN ({listed})").fetchall())
    return {
        result_id: Result.from_dict(json.loads(text if '"key":{' in text else upgraded_result(text)))
        for result_id, text in texts.items()
    }
