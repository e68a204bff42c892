"""Builds a snapshot from the stored nights."""

import json
from dataclasses import fields
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.history.ledger import Ledger
from aavalid.history.reading import Row, nights, to_results
from aavalid.history.snapshot import Definition, Series, Snapshot, Timeline
from aavalid.model.catalog import Catalog


def split_labels(catalog: Catalog, metric_name: str) -> list[str]:
    return [comparison.label for split in catalog.metrics[metric_name].splits for comparison in split.comparisons]


def take_snapshot(ledger: Ledger, as_of: date | None) -> Snapshot:
    catalog, last = ledger.catalog, as_of or date.max
    query = "SELECT metric, max(as_of) FROM summaries WHERE as_of <= ? GROUP BY ALL ORDER BY ALL"
    last_dates: dict[str, date] = dict(ledger.db.execute(query, [last]).fetchall())
    known = catalog.metrics.keys() | ledger.new_names.keys()
    return Snapshot(
        as_of=as_of or max(last_dates.values(), default=datetime.now(UTC).date()),
        series=_series(ledger, nights(ledger, catalog.metrics, date.min, last)) if last_dates else (),
        retired={name: day for name, day in last_dates.items() if name not in known},
    )


def _series(ledger: Ledger, table: pa.Table) -> tuple[Series, ...]:
    spans = _spans(table)
    columns = {column.name: _to_numpy(table[column.name]) for column in fields(Timeline)}
    is_judged = table["judged"].to_numpy()
    is_valid = is_judged & (columns["verdict"] == "valid")
    picks = []
    for start, stop in spans:
        judged = _last(is_judged, start, stop)
        picks.append((stop - 1, judged, _last(is_valid, start, judged or start)))
    positions = sorted({position for pick in picks for position in pick if position is not None})
    rows = dict(zip(positions, table.take(pa.array(positions, pa.int64())).to_pylist(), strict=True))
    results = to_results(ledger, list(rows.values()))
    at = {position: results[row["result_id"]] for position, row in rows.items()}
    definitions = dict(ledger.db.execute("SELECT definition_id, fields FROM definitions").fetchall())
    last_judged = {
        (row["metric"], row["split"]): row["as_of"] for row in rows.values() if row["judged"] and not row["segment"]
    }
    series = [
        Series(
            latest=at[latest],
            judged=None if judged is None else at[judged],
            last_valid=None if valid is None else at[valid],
            definition=Definition(**json.loads(definitions[rows[latest]["definition_id"]])),
            timeline=Timeline(**{name: column[start:stop] for name, column in columns.items()}),
        )
        for (start, stop), (latest, judged, valid) in zip(spans, picks, strict=True)
        if _is_current(ledger.catalog, rows[latest], last_judged)
    ]
    return _in_catalog_order(ledger.catalog, series)


def _is_current(catalog: Catalog, latest: Row, last_judged: dict[tuple[str, str], date]) -> bool:
    """A split can leave the catalog, and a segment's level can leave the data."""
    name, segment, split = latest["metric"], latest["segment"], latest["split"]
    if split not in split_labels(catalog, name):
        return False
    is_declared = segment.lower().startswith(tuple(f"{column.lower()}=" for column in catalog.metrics[name].segments))
    return not segment or (is_declared and latest["as_of"] >= last_judged.get((name, split), date.min))


def _in_catalog_order(catalog: Catalog, series: list[Series]) -> tuple[Series, ...]:
    places = {name: place for place, name in enumerate(catalog.metrics)}

    def place(one: Series) -> tuple[int, str, int]:
        name = one.latest.catalog_metric
        return places[name], one.latest.segment or "", split_labels(catalog, name).index(one.latest.split)

    return tuple(sorted(series, key=place))


def _spans(table: pa.Table) -> list[tuple[int, int]]:
    """Where each series starts and stops in the sorted rows."""
    keys = table.select(["metric", "segment", "split"])
    sizes = keys.group_by(keys.column_names).aggregate([([], "count_all")])
    sizes = sizes.sort_by([(name, "ascending") for name in keys.column_names])
    return list(pairwise([0, *np.cumsum(sizes["count_all"]).tolist()]))


def _last(flags: NDArray[np.bool_], start: int, stop: int) -> int | None:
    found = np.flatnonzero(flags[start:stop])
    return start + int(found[-1]) if len(found) else None


def _to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    if pa.types.is_string(column.type):
        coded = pc.fill_null(column, "").combine_chunks().dictionary_encode()
        return np.asarray(np.array(coded.dictionary.to_pylist(), dtype=np.str_)[coded.indices.to_numpy()])
    return np.asarray(pc.fill_null(column, False) if pa.types.is_boolean(column.type) else column)
