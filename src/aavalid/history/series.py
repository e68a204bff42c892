"""Builds a snapshot from the stored nights."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from datetime import UTC, date, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.history.definitions import definition_of, edits_between
from aavalid.history.experiments import stored_experiments
from aavalid.history.ledger import Ledger
from aavalid.history.listings import last_listings, listings_of, listings_on
from aavalid.history.reading import definitions, failed_reruns, nights_until, results_at
from aavalid.history.snapshot import Listing, Redefinition, Series, Snapshot, Timeline
from aavalid.messages.tracked import describe_shortfall
from aavalid.model.splits import Comparison
from aavalid.model.tracked import Edit, Shortfall, TrackedResult


def take_snapshot(ledger: Ledger, as_of: date | None) -> Snapshot:
    """With no date, the newest results under today's catalog. With one, the catalog too is as it stood."""
    last = as_of or date.max
    query = "SELECT metric, max(as_of) FROM summaries WHERE as_of <= ? GROUP BY ALL ORDER BY ALL"
    last_checked: dict[str, date] = dict(ledger.db.execute(query, [last]).fetchall())
    listings = listings_on(ledger, as_of, last_checked) if as_of else listings_of(ledger.catalog)
    by_name = {listing.name: listing for listing in listings.values()}
    everything = []
    if last_checked:
        everything = list(_series(ledger, nights_until(ledger, last_checked, last), listings, is_past=bool(as_of)))
    is_current = _CurrentSeries(by_name, everything, is_past=as_of is not None)

    places = {name: place for place, name in enumerate(by_name)}
    current = sorted(
        filter(is_current, everything), key=lambda one: (places[one.latest.key.metric], *is_current.order(one))
    )
    retired = {name: day for name, day in last_checked.items() if name not in listings and name not in ledger.new_names}
    last_entries = last_listings(ledger, last) if retired else {}
    experiments = stored_experiments(ledger, last)
    dates = [*last_checked.values(), *(each.latest.as_of for each in experiments if each.latest.as_of)]
    return Snapshot(
        as_of=as_of or max(dates, default=datetime.now(UTC).date()),
        series=tuple(current),
        listings=by_name,
        departed=tuple(one.latest for one in everything if not is_current(one)),
        retired=retired,
        retired_listings={
            name: last_entries[name][1] if name in last_entries else Listing(name=name) for name in retired
        },
        renamed=ledger.renamed(),
        is_past=as_of is not None,
        experiments=experiments,
    )


class _CurrentSeries:
    """Tells which series are current. A metric or a split can leave the catalog, and a level can leave the data."""

    def __init__(self, listings: Mapping[str, Listing], everything: list[Series], *, is_past: bool) -> None:
        self._listings, self._is_past = listings, is_past
        self._last_run: dict[str, date] = {}
        self._last_judged: dict[tuple[str, Comparison], date] = {}
        for one in everything:
            key = one.latest.key
            self._last_run[key.metric] = max(one.latest.night, self._last_run.get(key.metric, date.min))
            if one.judged and not key.segment:
                self._last_judged[key.metric, key.comparison] = one.judged.night

    def __call__(self, series: Series) -> bool:
        key, day = series.latest.key, series.latest.night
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
        comparisons = [*self._listings[key.metric].comparisons, key.comparison]
        return series.latest.segment or "", comparisons.index(key.comparison)


class _Picks(NamedTuple):
    """The rows of one series whose whole results are needed."""

    latest: int
    judged: int | None
    last_valid: int | None
    last_worsened: int | None
    edited: list[tuple[int, int]]
    """The rows before and after each edit."""


def _series(ledger: Ledger, nights: pa.Table, listings: Mapping[str, Listing], *, is_past: bool) -> Iterator[Series]:
    spans, columns = _spans(nights), _timeline_columns(nights)
    picks = [_picks(columns, start, stop) for start, stop in spans]
    wanted = {row for own in picks for row in (*own[:4], *(before for before, _ in own.edited))}
    at = results_at(ledger, nights, sorted(row for row in wanted if row is not None), listings)
    result_ids = nights["result_id"].to_numpy()
    defined = definitions(ledger, result_ids[[*at, *np.flatnonzero(columns["redefined"])]].tolist())
    failed = failed_reruns(ledger)
    today = {} if is_past else {name: definition_of(ledger.catalog, name) for name in ledger.catalog.metrics}

    def result(row: int | None) -> TrackedResult | None:
        return None if row is None else at[row]

    def failed_rerun(row: int) -> TrackedResult | None:
        key = at[row].key  # A report of a past date has the name of that date.
        rerun = failed.get((replace(key, metric=nights["metric"][row].as_py()), at[row].as_of))
        return rerun and replace(rerun, key=key)

    def pending_edits(row: int | None) -> tuple[Edit, ...]:
        if row is None or (definition := today.get(at[row].key.metric)) is None:
            return ()
        return edits_between(defined[result_ids[row]], definition)

    for (start, stop), own in zip(spans, picks, strict=True):
        yield Series(
            latest=at[own.latest],
            judged=result(own.judged),
            last_valid=result(own.last_valid),
            last_worsened=result(own.last_worsened),
            definition=defined[result_ids[own.latest]],
            timeline=Timeline(**{name: column[start:stop] for name, column in columns.items()}),
            redefinitions=tuple(
                Redefinition(
                    columns["as_of"][after].item(),
                    edits_between(defined[result_ids[before]], defined[result_ids[after]]),
                    at[before],
                )
                for before, after in own.edited
            ),
            failed_rerun=failed_rerun(own.latest),
            pending_edits=pending_edits(own.judged),
        )


def _picks(columns: Mapping[str, NDArray[Any]], start: int, stop: int) -> _Picks:
    def last(flags: NDArray[np.bool_], before: int) -> int | None:
        found = np.flatnonzero(flags[: before - start])
        return start + int(found[-1]) if len(found) else None

    own = {name: columns[name][start:stop] for name in ("judged", "verdict", "redefined", "worsened", "broken_since")}
    judged = last(own["judged"], stop)
    in_open_episode = own["broken_since"] == columns["broken_since"][judged or start]
    redefined = (start + np.flatnonzero(own["redefined"])).tolist()
    return _Picks(
        latest=stop - 1,
        judged=judged,
        last_valid=last(own["judged"] & (own["verdict"] == "valid"), judged or start),
        last_worsened=last(own["worsened"] & in_open_episode, stop),
        edited=[(last(own["judged"], row) or start, row) for row in redefined],
    )


def _timeline_columns(nights: pa.Table) -> dict[str, NDArray[Any]]:
    columns = {column.name: _to_numpy(nights[column.name]) for column in fields(Timeline) if column.name != "reason"}
    unchecked = np.flatnonzero(~columns["judged"])
    columns["reason"] = np.full(len(nights), "", dtype=object)
    columns["reason"][unchecked] = [
        row["error_reason"] or describe_shortfall(row["shortfall"] and Shortfall(**row["shortfall"]))
        for row in nights.select(["error_reason", "shortfall"]).take(unchecked).to_pylist()
    ]
    return columns


def _spans(table: pa.Table) -> list[tuple[int, int]]:
    """Where each series starts and stops in the sorted rows."""
    keys = ["metric", "segment", "split"]
    sizes = table.group_by(keys).aggregate([([], "count_all")]).sort_by([(name, "ascending") for name in keys])
    return list(pairwise([0, *np.cumsum(sizes["count_all"]).tolist()]))


def _to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    if pa.types.is_string(column.type):
        coded = pc.fill_null(column, "").combine_chunks().dictionary_encode()
        return np.asarray(np.array(coded.dictionary.to_pylist(), dtype=np.str_)[coded.indices.to_numpy()])
    return np.asarray(pc.fill_null(column, False) if pa.types.is_boolean(column.type) else column)
