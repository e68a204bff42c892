"""What each key on event rows means, written plainly in pandas."""

from datetime import date

import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
PURCHASE, SMALL = "kind = 'buy'", "x < 3"
FILTERS = {PURCHASE: lambda rows: rows.kind == "buy", SMALL: lambda rows: rows.x < 3}
ORDER_VALUE = {
    "numerator": {"column": "x", "aggregate": "sum"},
    "denominator": {"column": "item", "aggregate": "count_distinct"},
}
METRICS = {
    "revenue": {"column": "x", "aggregate": "sum", "filter": PURCHASE},
    "converted": {"aggregate": "any", "filter": PURCHASE, "window": "72h"},
    "retained": {"aggregate": "any", "delay": "7d", "window": "1d"},
    "returned": {"aggregate": "count", "delay": "36h"},
    "in_progress": {"aggregate": "count", "delay": "2d", "window": "4d", "in_progress": "include"},
    "products": {"column": "item", "aggregate": "count_distinct"},
    "largest": {"column": "x", "aggregate": "max", "filter": SMALL},
    "largest_or_zero": {"column": "x", "aggregate": "max", "filter": SMALL, "no_events": "zero"},
    "average": {"column": "x", "aggregate": "mean", "filter": PURCHASE, "window": "2d"},
    "order_value": ORDER_VALUE | {"filter": PURCHASE},
    "share": {"numerator": {"filter": SMALL}, "denominator": {}, "aggregate": "count", "filter": PURCHASE},
    "naive": {"column": "x", "per": "event", "test": "naive", "filter": PURCHASE},
    "cuped": {"column": "x", "aggregate": "sum", "filter": PURCHASE, "pre_period_days": 9},
    "cuped_ratio": ORDER_VALUE | {"pre_period_days": 4, "window": "5d"},
    "p90": {"column": "x", "per": "event", "quantile": 0.9, "filter": PURCHASE},
    "early_median": {"column": "x", "per": "event", "quantile": 0.5, "window": "30h"},
}
SPANS = {
    "all": (date(2024, 2, 12), date(2024, 3, 1)),
    "unseen": (date(2024, 2, 12), date(2024, 3, 1)),
    "even": (date(2024, 2, 14), date(2024, 2, 27)),
    "it's odd": (date(2024, 2, 12), date(2024, 2, 29)),
}
EXPOSURES = """
    SELECT 'all' AS experiment, id, entry_time FROM entries WHERE entry_time < :end
    UNION ALL SELECT 'ALL', id + 1, entry_time FROM entries
    UNION ALL SELECT CASE WHEN MOD(id, 2) = 0 THEN 'even' ELSE 'it''s odd' END, id, entry_time FROM entries"""


def exposed(entries, experiment):
    """Each ID's first exposure to an experiment of EXPOSURES."""
    start, end = map(pd.Timestamp, SPANS[experiment])
    is_in = (experiment == "all") | (entries.id % 2 == (experiment != "even"))
    return entries[is_in & (entries.entry_time >= start) & (entries.entry_time < end)].groupby("id").entry_time.min()


def with_looks(metrics):
    return {f"{name} by day": keys | {"looks": "daily"} for name, keys in metrics.items()}


def shop(ids=40, events=500):
    """Events from 1 February 2024 to 3 March, on the hour so that some fall on a window's very edge; and entries."""
    rng = np.random.default_rng(0)

    def times(first, days, count):
        return pd.Timestamp(first) + pd.to_timedelta(rng.integers(0, days * 4, count) * 6, unit="h")

    rows = {
        "id": rng.zipf(1.3, events) % ids,
        "seen": times("2024-02-01", 32, events),
        "x": rng.normal(3, 4, events).round(1),
        "kind": rng.choice(["buy", "view"], events),
        "item": rng.choice(list("abcdef"), events),
    }
    entries = {"id": rng.integers(0, ids + 5, ids * 2), "entry_time": times("2024-02-12", 20, ids * 2)}
    return pd.DataFrame(rows), pd.DataFrame(entries)


def chosen(events, settings, measure):
    if settings.nulls == "drop":
        same = [other.column for other in settings.measures if other.filters == measure.filters and other.column]
        events = events.dropna(subset=same)
    for sql in measure.filters:
        events = events[FILTERS[sql](events)]
    return events


def values_of(events, ids, settings):
    """A column for each of the metric's arrays. NaN where an ID has no value."""
    columns = []
    for measure in settings.measures:
        rows = chosen(events, settings, measure)
        column = rows[measure.column] if measure.column else pd.Series(1, rows.index)
        groups = (column.fillna(0) if measure.needs_numbers else column).groupby(rows.id)
        if measure.aggregate is None:
            found = [groups.sum(), groups.count()]
            if settings.needs_event_squares:
                found.append(groups.var(ddof=0) * groups.count())
        else:
            found = [groups.agg({"count_distinct": "nunique"}.get(measure.aggregate, measure.aggregate))]
        is_dropped = measure.aggregate in ("mean", "max") and settings.no_events == "drop"
        columns += [each.astype(float).reindex(ids, fill_value=np.nan if is_dropped else 0) for each in found]
    return pd.concat(columns, axis=1, ignore_index=True)


def known_at(events, entries, settings, moment):
    """The IDs that are in the analysis just before `moment`, with their values; and the events that count."""
    delay, window = (pd.Timedelta(seconds=d.seconds if d else 0) for d in (settings.delay, settings.window))
    is_closed = entries + delay + window <= moment if settings.window else entries + delay < moment
    ids = entries.index[entries < moment if settings.in_progress == "include" else is_closed]
    since = events.seen - entries.reindex(events.id).to_numpy()
    counted = events[(events.seen < moment) & (since >= delay) & ((since < delay + window) | (not settings.window))]
    return values_of(counted, ids, settings).dropna(), counted[counted.id.isin(ids)]


def assert_matches(data, ids, settings, events, entries, start, end, days=None):
    """`events` has the earlier ones too, and `entries` has each ID's first entry. `ids` are those of `data`."""
    start, end, ids = pd.Timestamp(start), pd.Timestamp(end), np.asarray(ids)
    later = events[events.seen >= start]

    def check(holder, entries_used, owners, moment):
        expected, counted = known_at(later, entries, settings, moment)
        arrays = [a[entries_used] for a in (holder.values, holder.denominators, holder.event_squares) if a is not None]
        assert sorted(owners) == sorted(expected.index)
        np.testing.assert_allclose(np.transpose(arrays), expected.loc[owners], rtol=1e-11, atol=1e-9)
        if data.events:
            known = slice(None) if holder is data else data.events.days < (moment - start).days
            rows = chosen(counted, settings, settings.measures[0])
            found = zip(ids[data.events.rows[known]], data.events.values[known], strict=True)
            assert sorted(found) == sorted(zip(rows.id, rows.x.fillna(0), strict=True))

    check(data, slice(None), ids, end)
    assert data.dropped_ids == len(entries) - len(ids)
    assert (data.events is not None, data.activity is not None) == (settings.is_event_quantile, bool(settings.looks))
    if settings.pre_period_days:
        before = entries.reindex(events.id).to_numpy() - events.seen
        earlier = events[(before > 0 * DAY) & (before <= settings.pre_period_days * DAY)]
        found = np.transpose([data.covariates[name] for name in settings.pre_period_names])
        np.testing.assert_allclose(found, values_of(earlier, ids, settings), rtol=1e-11, atol=1e-9)
        assert found.any()
    if activity := data.activity:
        assert (activity.first_day, activity.day_count) == (start.date(), (end - start).days)
        assert (np.diff(activity.rows * activity.day_count + activity.days) > 0).all()
        assert 0 <= activity.days.min() <= activity.days.max() < activity.day_count
        for day in days or range(activity.day_count):
            known = np.flatnonzero(activity.days <= day)
            latest = known[np.diff(activity.rows[known], append=-1) != 0]
            check(activity, latest, ids[activity.rows[latest]], start + (day + 1) * DAY)
        assert np.array_equal(activity.values[np.diff(activity.rows, append=-1) != 0], data.values)
