"""Builds a snapshot from the stored nights."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.history.definitions import edits_between
from aavalid.history.ledger import Ledger
from aavalid.history.listings import last_listings, listings_of, listings_on
from aavalid.history.reading import as_failed_rerun, definitions, nights, to_results
from aavalid.history.snapshot import Listing, Redefinition, Series, Snapshot, Timeline
from aavalid.model.splits import Comparison
from aavalid.model.tracked import TrackedResult


def take_snapshot(ledger: Ledger, as_of: date | None) -> Snapshot:
    """With no date, the newest results under today's catalog. With one, the catalog too is as it stood."""
    last = as_of or date.max
    query = "SELECT metric, max(as_of) FROM summaries WHERE as_of <= ? GROUP BY ALL ORDER BY ALL"
    last_checked: dict[str, date] = dict(ledger.db.execute(query, [last]).fetchall())
    listings = listings_on(ledger, as_of, last_checked) if as_of else listings_of(ledger.catalog)
    by_name = {listing.name: listing for listing in listings.values()}
    everything = list(_series(ledger, nights(ledger, last_checked, date.min, last), listings)) if last_checked else []
    is_listed = _Listed(by_name, everything, is_past=as_of is not None)

    places = {name: place for place, name in enumerate(by_name)}
    current = sorted(
        filter(is_listed, everything), key=lambda one: (places[one.latest.key.metric], *is_listed.order(one))
    )
    retired = {name: day for name, day in last_checked.items() if name not in listings and name not in ledger.new_names}
    last_entries = last_listings(ledger, last) if retired else {}
    return Snapshot(
        as_of=as_of or max(last_checked.values(), default=datetime.now(UTC).date()),
        series=tuple(current),
        listings=by_name,
        departed=tuple(one.latest for one in everything if not is_listed(one)),
        retired=retired,
        retired_listings={
            name: last_entries[name][1] if name in last_entries else Listing(name=name) for name in retired
        },
        renamed=dict(ledger.db.execute("SELECT earlier, metric FROM renames").fetchall()) | ledger.new_names,
        is_past=as_of is not None,
    )


class _Listed:
    """Whether a series still counts. A metric or a split can leave the catalog, and a level can leave the data."""

    def __init__(self, listings: Mapping[str, Listing], everything: list[Series], *, is_past: bool) -> None:
        self._listings, self._is_past = listings, is_past
        self._last_run: dict[str, date] = {}
        self._last_judged: dict[tuple[str, Comparison], date] = {}
        for one in everything:
            key = one.latest.key
            self._last_run[key.metric] = max(_day(one.latest), self._last_run.get(key.metric, date.min))
            if one.judged and not key.segment:
                self._last_judged[key.metric, key.comparison] = _day(one.judged)

    def __call__(self, series: Series) -> bool:
        key, day = series.latest.key, _day(series.latest)
        if (listing := self._listings.get(key.metric)) is None:
            return False
        if self._is_past and day == self._last_run[key.metric]:
            return True  # It was checked, even if the catalog of that night was not recorded.
        if key.comparison not in listing.comparisons:
            return False
        if key.segment is None:
            return True
        is_declared = key.segment.column.lower() in map(str.lower, listing.segments)
        return is_declared and day >= self._last_judged.get((key.metric, key.comparison), date.min)

    def order(self, series: Series) -> tuple[str, int]:
        key = series.latest.key
        return series.latest.segment or "", [*self._listings[key.metric].comparisons, key.comparison].index(
            key.comparison
        )


def _day(result: TrackedResult) -> date:
    return result.as_of or date.min


def _series(ledger: Ledger, table: pa.Table, listings: Mapping[str, Listing]) -> Iterator[Series]:
    spans = _spans(table)
    columns = {column.name: _to_numpy(table[column.name]) for column in fields(Timeline)}
    is_judged = columns["judged"]
    is_valid = is_judged & (columns["verdict"] == "valid")
    picks, wanted = [], set()
    for start, stop in spans:
        judged = _last(is_judged, start, stop)
        valid = _last(is_valid, start, judged or start)
        redefined = (start + np.flatnonzero(columns["redefined"][start:stop])).tolist()
        edited = [(_last(is_judged, start, position) or start, position) for position in redefined]
        picks.append((stop - 1, judged, valid, edited))
        wanted |= {stop - 1, judged, valid, *(before for before, _ in edited)}
    positions = sorted(position for position in wanted if position is not None)
    rows = dict(zip(positions, table.take(pa.array(positions, pa.int64())).to_pylist(), strict=True))
    results = to_results(ledger, list(rows.values()), listings)
    at = {position: results[row["result_id"]] for position, row in rows.items()}
    result_ids = table["result_id"].to_numpy()
    defined = definitions(ledger, result_ids[[*positions, *np.flatnonzero(columns["redefined"])]].tolist())
    failed_reruns = {tuple(key): text for *key, text in ledger.db.execute("FROM failed_reruns").fetchall()}

    for (start, stop), (latest, judged, valid, edited) in zip(spans, picks, strict=True):
        rerun = failed_reruns.get(tuple(rows[latest][name] for name in ("metric", "segment", "split", "as_of")))
        yield Series(
            latest=at[latest],
            judged=None if judged is None else at[judged],
            last_valid=None if valid is None else at[valid],
            definition=defined[result_ids[latest]],
            timeline=Timeline(**{name: column[start:stop] for name, column in columns.items()}),
            redefinitions=tuple(
                Redefinition(
                    columns["as_of"][after].item(),
                    edits_between(defined[result_ids[before]], defined[result_ids[after]]),
                    at[before],
                )
                for before, after in edited
            ),
            failed_rerun=rerun
            and as_failed_rerun(replace(TrackedResult.from_dict(json.loads(rerun)), key=at[latest].key)),
        )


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
