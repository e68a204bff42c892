from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from aavalid.analysis.table_check import table_source
from aavalid.errors import DataError
from aavalid.sources.tables import from_table
from aavalid.sources.warehouse import queries
from aavalid.sources.warehouse.extract import WhereColumnError, check_columns, extract, statements
from tests.sources.event_oracle import METRICS, PURCHASE, assert_matches, shop, with_looks
from tests.sources.warehouse.helpers import AS_OF

START = "2024-02-12"
QUERY = "SELECT * FROM t WHERE seen >= :start AND seen < :end"
EVENTS = {"grain": "event", "event_time": "seen", "window_days": 18}
ENTERED = EVENTS | {"population": {"query": "SELECT * FROM entries WHERE entry_time >= :start"}}
COUNT = {"x": {"aggregate": "count"}}


def load(warehouse, events, entries):
    def rows(frame):
        times = frame.select_dtypes("datetime").apply(lambda column: column.dt.strftime("%Y-%m-%d %H:%M:%S"))
        return frame.assign(**times).astype(object).where(frame.notna(), None).to_numpy().tolist()

    warehouse.table("t", "id INT, seen TIMESTAMP, x FLOAT8, kind TEXT, item TEXT", rows(events))
    warehouse.table("entries", "id INT, entry_time TIMESTAMP", rows(entries))


def first_times(frame, column):
    return frame[(frame[column] >= START) & (frame[column] < pd.Timestamp(AS_OF))].groupby("id")[column].min()


def assert_all_match(reading, events, entered, days):
    for name, settings in reading.metrics.items():
        ids = reading.source.metric_ids(settings).to_pylist()
        assert_matches(reading.data(name), ids, settings, events, entered, START, AS_OF, days)


@pytest.mark.parametrize("source", [EVENTS, ENTERED], ids=["first event", "population"])
def test_every_key_matches_pandas(warehouse, source):
    events, entries = shop()
    load(warehouse, events, entries)
    entered = first_times(entries, "entry_time") if source is ENTERED else first_times(events, "seen")
    assert_all_match(warehouse.read(QUERY, METRICS, **source), events, entered, None)
    assert_all_match(warehouse.read(QUERY, with_looks(METRICS), **source), events, entered, [2, 8])


@pytest.mark.parametrize("nulls", ["zero", "drop"])
def test_nulls_with_every_key(duck, nulls):
    events, entries = shop()
    events.loc[::5, "x"], events.loc[::7, "item"] = None, None
    load(duck, events, entries)
    metrics = with_looks({name: keys | {"nulls": nulls} for name, keys in METRICS.items()})
    assert_all_match(duck.read(QUERY, metrics, **ENTERED), events, first_times(entries, "entry_time"), [5])


@pytest.mark.parametrize("source", [EVENTS, ENTERED], ids=["first event", "population"])
def test_a_metric_is_the_same_alone_as_beside_others_and_in_any_row_order(duck, source):
    events, entries = shop()
    load(duck, events, entries)
    metrics = METRICS | with_looks(METRICS)
    together = duck.read(QUERY, metrics, **source)
    load(duck, events[::-1], entries[::-1])
    for name in ("revenue", "cuped_ratio", "naive by day", "largest by day", "p90 by day"):
        alone = duck.read(QUERY, {name: metrics[name]}, **source)
        assert alone.by_id(name) == together.by_id(name)
        for field in ("activity", "events"):
            np.testing.assert_equal(*(getattr(getattr(r.data(name), field), "__dict__", 0) for r in (alone, together)))


def test_a_pre_period_leaves_alone_what_the_query_computes_from_its_start(duck):
    load(duck, *shop())
    query = "SELECT *, (seen::DATE - :start) AS age FROM t WHERE seen >= :start"
    age = {"x": {"column": "age", "aggregate": "max"}}
    assert duck.read(query, age | {"c": METRICS["cuped"]}, **EVENTS).by_id() == duck.read(query, age, **EVENTS).by_id()


def test_a_pre_period_with_no_events_and_a_window_that_never_closes_are_errors(duck):
    load(duck, *shop())
    metrics = {"x": METRICS["cuped"], "open": {"aggregate": "count", "window": "19d"}}
    reading = duck.read(f"{QUERY} AND seen >= '{START}'", metrics, **EVENTS)
    assert "no ID has an event in the 9 days before its entry" in reading.fault("x")
    assert "every ID's window is still open" in reading.fault("open")


@pytest.mark.parametrize("source", [EVENTS, ENTERED])
def test_a_sound_event_source_is_read_by_one_statement_which_lint_can_list(duck, monkeypatch, source):
    load(duck, *shop())
    sent, read = [], queries.read
    monkeypatch.setattr(queries, "read", lambda *args, **keys: sent.append(args[2]) or read(*args, **keys))
    catalog = duck.read(QUERY, {name: METRICS[name] for name in ("revenue", "retained")}, **source).catalog
    sent.clear()
    extract(catalog, "s", catalog.metrics, AS_OF)
    reads = [sql for sql in sent if not sql.endswith("LIMIT 0")]
    assert len(reads) == reads[0].count("FROM t WHERE seen") == 1
    assert reads == statements(catalog, "s", catalog.metrics, AS_OF)


def test_looks_end_with_the_data_where_the_query_has_no_end(duck):
    duck.table("t", "id INT, seen TIMESTAMP", [(1, "2011-01-03 10:00"), (2, "2011-01-05 23:59")])
    activity = duck.read("FROM t", with_looks(COUNT), **EVENTS).data("x by day").activity
    assert (str(activity.first_day), activity.day_count, activity.days.tolist()) == ("2011-01-03", 3, [0, 2])
    assert "over the limit of 3,660" in duck.read("FROM t WHERE seen < :end", with_looks(COUNT), **EVENTS).fault(
        "x by day"
    )


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("1 = 1; DROP TABLE t", "not one SQL condition"),
        ("x > 0) THEN 1 END, (1", "not one SQL condition"),
        ("id IN (SELECT id FROM entries)", "has a subquery"),
        ("SUM(x) > 0", "only the row's own columns"),
        ("random() < 0.5", "only the row's own columns"),
        ("nextval('tickets') > 0", "only"),
        ("pg_read_file('absent.txt') <> ''", "only standard functions"),
        ("knd = 'buy'", "did you mean 'kind'"),
        ('kind = "buy"', "text takes single quotes"),
    ],
)
def test_a_bad_filter_fails_its_own_metric_only(warehouse, sql, message):
    warehouse.table("t", "id INT, x INT, kind TEXT", [(1, 2, "buy"), (1, 3, None), (2, 4, "view")])
    metrics = {"x": COUNT["x"] | {"filter": sql}, "good": COUNT["x"] | {"filter": "KIND LIKE 'b%' OR x > 9"}}
    reading = warehouse.read("SELECT * FROM t", metrics, grain="event")
    assert message in reading.fault("x")
    assert reading.by_id("good") == {1: 1, 2: 0}
    assert check_columns(reading.catalog, "s", metrics, AS_OF) == {"x": reading.fault("x")}


def test_a_filter_that_the_warehouse_cannot_plan_fails_its_own_metric_only(typed):
    load(typed, *shop())
    metrics = {"x": COUNT["x"] | {"filter": "seen > 3"}, "last": COUNT["x"] | {"filter": "seen >= :end - 2"}}
    reading = typed.read(QUERY, metrics, **EVENTS)
    assert "in the filter, the warehouse answered" in reading.fault("x")
    assert reading.data("last").values.sum() == shop()[0].seen.between("2024-02-28", "2024-02-29 23:59").sum()


def test_where_chooses_from_the_population_or_else_from_the_rows(warehouse):
    events, entries = shop()
    load(warehouse, events, entries)

    def values(source, where):
        catalog = warehouse.catalog(QUERY, COUNT, **source)
        return extract(catalog, "s", ["x"], AS_OF, where=where).metric_data(catalog.metrics["x"]).values

    assert values(EVENTS, PURCHASE).sum() == events[events.kind == "buy"].seen.between(START, "2024-02-29 23:59").sum()
    assert len(values(ENTERED, "id < 9")) == (first_times(entries, "entry_time").index < 9).sum()
    for source, where in [(EVENTS, "region = 'UK'"), (ENTERED, PURCHASE)]:
        with pytest.raises(WhereColumnError, match="there is no column"):
            values(source, where)
    with pytest.raises(DataError, match="not one SQL condition") as caught:
        values(EVENTS, "x >")
    assert not isinstance(caught.value, WhereColumnError)


def test_a_switchback_has_a_unit_for_each_id_in_each_period(warehouse):
    times = ["00:14:59", "00:15:00", "03:59:59", "04:00:00", "04:20:00", "08:01:00"]
    rows = [(7, f"2024-02-20 {time}", 10**n, int(time[:2]) // 4) for n, time in enumerate(times)]
    warehouse.table("t", "id INT, seen TIMESTAMP, x INT, slot INT", [*rows, (9, "2024-02-21 05:00:00", 5, 1)])
    metric = {"column": "x", "aggregate": "sum", "strata": "slot", "covariates": "id", "looks": "daily"}
    metrics = {"x": metric, "varying": {"aggregate": "count", "segments": "x"}}
    reading = warehouse.read(QUERY, metrics, period="4h", washout="15m", **EVENTS)
    assert reading.by_id() == {
        "7 from 2024-02-20 00:00:00": 110,
        "7 from 2024-02-20 04:00:00": 10_000,
        "9 from 2024-02-21 04:00:00": 5,
    }
    data = reading.data()
    assert (data.strata["slot"].codes.tolist(), data.covariates["id"].levels) == ([0, 1, 1], ("7", "9"))
    assert data.activity.days.tolist() == [8, 8, 9]
    assert "differs between the rows of 1 unit" in reading.fault("varying")


def test_more_totals_than_postgres_allows_in_a_statement_are_read_in_turns(postgres):
    query = f"SELECT 1 AS id, DATE '2024-02-20' AS seen, {', '.join(f'{n}::float8 AS c{n}' for n in range(140))}"
    metrics = {n: {"column": n, "aggregate": "sum", "looks": "daily"} for n in map("c{}".format, range(140))}
    reading = postgres.read(query, metrics, **EVENTS)
    assert [reading.data(name).activity.values.item() for name in metrics] == list(range(140))


@pytest.mark.parametrize("nulls", ["zero", "drop"])
@pytest.mark.parametrize("declared", ["DOUBLE", "DECIMAL(18, 3)", "BIGINT"])
def test_a_frame_gives_what_a_warehouse_gives_to_the_last_bit(duck, nulls, declared):
    events, entries = shop()
    events["x"] *= np.random.default_rng(0).lognormal(0, 4, len(events))
    events.loc[::5, "x"], events.loc[::7, "item"] = None, None
    load(duck, events[events.seen < pd.Timestamp(AS_OF)], entries)
    query = f"SELECT * REPLACE (x::{declared} AS x) FROM t"
    metrics = with_looks({name: keys | {"nulls": nulls} for name, keys in METRICS.items() if "cuped" not in name})
    reading = duck.read(query, metrics, **EVENTS)
    with duck.connect() as connection:
        table = connection.sql(query).to_arrow_table()
    frame = from_table(table, table_source(id="id", event_time="seen"), reading.metrics.values())
    for name, settings in reading.metrics.items():
        np.testing.assert_equal(asdict(frame.metric_data(settings)), asdict(reading.data(name)), err_msg=name)
