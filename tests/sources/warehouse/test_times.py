import pytest
from sqlglot import ParseError, parse_one

from aavalid.errors import DataError
from aavalid.sources.warehouse.extract import check_columns
from tests.sources.warehouse.helpers import AS_OF

ENTRY = {"grain": "event", "event_time": "seen", "population": {"query": "SELECT * FROM entries"}}
SUM = {"x": {"column": "x", "aggregate": "sum"}}
NOT_ISO = [1_800_000_000, "1800000000", "12/01/2026", "20240201", ""]


def load(warehouse, declared, clock=""):
    warehouse.table("entries", "id INT, entry_time TIMESTAMP", [(1, "2024-02-10 15:00:00")])
    warehouse.table(
        "t", f"id INT, seen {declared}, x INT", [(1, f"2024-02-{9 + n:02}{clock}", 10**n) for n in range(3)]
    )


def test_dated_events_count_from_the_day_of_entry(warehouse):
    load(warehouse, "DATE")
    metrics = SUM | {"day": SUM["x"] | {"window": "24h"}, "hour": SUM["x"] | {"window": "1h"}}
    reading = warehouse.read("SELECT * FROM t", metrics, **ENTRY)
    assert (reading.by_id(), reading.by_id("day")) == ({1: 110}, {1: 10})
    assert "`window: 1h` needs times of day" in reading.fault("hour")
    assert list(check_columns(reading.catalog, "s", metrics, AS_OF)) == ["hour"]
    assert "needs times of day" in warehouse.fault(
        "SELECT * FROM t", SUM, grain="event", event_time="seen", period="4h"
    )


def test_timestamps_cut_to_midnight_are_refused_beside_entries_with_times(warehouse):
    load(warehouse, "TIMESTAMP", " 00:00:00")
    assert "is always midnight" in warehouse.fault("SELECT * FROM t", SUM, **ENTRY)


def test_times_compare_as_instants_to_the_microsecond(typed):
    typed.table("entries", "id INT, entry_time TIMESTAMPTZ", [(1, "2024-02-11 00:00:00.000002+09")])
    typed.table("t", "id INT, seen TIMESTAMP, x INT", [(1, f"2024-02-10 15:00:00.00000{n}", 10**n) for n in (1, 2, 3)])
    assert typed.read("SELECT * FROM t", SUM, **ENTRY).by_id() == {1: 1100}


@pytest.mark.parametrize("time", NOT_ISO)
@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("SELECT id, SUM(x) AS x FROM t WHERE seen < :end GROUP BY id", {}),
        ("SELECT id, x FROM t WHERE t.seen BETWEEN :start AND (:end)", {"window_days": 9}),
        ("SELECT id, (SELECT COUNT(*) FROM t AS u WHERE DATE(:end, '-1 day') >= u.seen) AS x FROM t", {}),
        ("SELECT id, SUM(CASE WHEN seen < :end THEN x END) AS x FROM t GROUP BY id", {}),
        ("SELECT * FROM t", {"grain": "event", "event_time": "seen"}),
    ],
)
def test_sqlite_times_that_would_compare_wrongly_are_refused(sqlite, time, query, source):
    sqlite.table("t", "id, x, seen", [(1, 1, "2024-02-28 10:00"), (2, 1, time)])
    metrics = SUM if "grain" in source else None
    assert "seen holds a time that is not text such as" in sqlite.fault(query, metrics, **source)
    with pytest.raises(DataError, match="would compare wrongly"):
        check_columns(sqlite.catalog(query, metrics, **source), "s", ["x"], AS_OF)


@pytest.mark.parametrize("test", ["DATETIME(seen, 'unixepoch') < :end", "seen < CAST(STRFTIME('%s', :end) AS INT)"])
def test_sqlite_epochs_work_once_converted(sqlite, test):
    sqlite.table("t", "id, x, seen", [(1, 1, 1_700_000_000), (2, 1, 1_800_000_000), (3, 1, None)])
    assert sqlite.read(f"SELECT id, x FROM t WHERE {test}").by_id() == {1: 1}


def test_a_filter_on_sqlite_compares_only_real_times(sqlite):
    sqlite.table("t", "id, x, paid", [(1, 1, 1_800_000_000)])
    reading = sqlite.read("SELECT * FROM t", {"x": SUM["x"] | {"filter": "paid < :end"}}, grain="event")
    assert "would compare wrongly" in reading.fault()


def test_sqlite_refuses_to_compare_a_time_with_an_offset_as_text(sqlite):
    times = ["2024-02-29 20:00:00-08:00", "2024-03-01T05:00:00+05:30", "2024-02-29 10:00:00.5+00:00"]
    sqlite.table("t", "id INT, x INT, seen TEXT", [(n, 1, time) for n, time in enumerate(times)])
    for n in (0, 1):
        assert "DATETIME(t) for a time with an offset" in sqlite.fault(
            f"SELECT * FROM t WHERE id = {n} AND seen < :end"
        )
    assert sqlite.read("SELECT * FROM t WHERE DATETIME(seen) < :end").by_id() == {1: 1, 2: 1}
    assert sqlite.read("SELECT * FROM (SELECT * FROM t LIMIT 1 OFFSET 2) WHERE seen < :end").by_id() == {2: 1}


def test_sqlite_shows_its_own_error_in_a_query_whose_times_are_tried(sqlite):
    sqlite.table("t", "id, x, seen", [(1, "{", "2024-02-28")])
    assert "malformed" in sqlite.fault("SELECT id, JSON(x) AS x FROM t WHERE seen < :end")


def test_sqlite_runs_a_query_that_sqlglot_cannot_parse_and_still_checks_its_event_times(sqlite):
    query, source = "SELECT id, seen, CAST(x AS ANY OLD INT) AS x FROM t", {"grain": "event", "event_time": "seen"}
    with pytest.raises(ParseError):
        parse_one(query, "sqlite")
    sqlite.table("t", "id, x, seen", [(1, 2, "2024-02-28")])
    assert sqlite.read(query, SUM, **source).by_id() == {1: 2}
    sqlite.table("t", "id, x, seen", [(1, 2, 1_700_000_000)])
    assert "would compare wrongly" in sqlite.fault(query, SUM, **source)


def test_an_event_time_must_be_a_time(typed):
    typed.table("t", "id INT, x INT, seen TEXT", [(1, 2, "2024-02-28")])
    assert "cast it to a timestamp" in typed.fault("SELECT * FROM t", SUM, grain="event", event_time="seen")


def test_a_dialect_that_we_do_not_know_has_its_times_read_in_standard_sql(postgres, monkeypatch):
    monkeypatch.setattr("aavalid.sources.warehouse.queries.dialect_of", lambda _: "")
    load(postgres, "TIMESTAMP", " 16:00:00")
    assert postgres.read("SELECT * FROM t", SUM, **ENTRY).by_id() == {1: 110}
