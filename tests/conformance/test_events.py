import pytest

from tests.conformance.comparing import assert_conforms
from tests.sources.event_oracle import METRICS, with_looks

QUERY = "SELECT * FROM events WHERE seen >= :start AND seen < :end"
EVENTS = {"grain": "event", "event_time": "seen", "window_days": 18}
ENTRIES = "SELECT id, entry_time, MOD(id, 2) AS side FROM entries WHERE entry_time >= :start"
ENTERED = EVENTS | {"population": {"query": ENTRIES}}
GAPPY = {nulls: {"column": "gappy", "aggregate": "mean", "nulls": nulls} for nulls in ("zero", "drop")}
SUM = {"column": "x", "aggregate": "sum"}


def test_every_key_from_the_first_event(engine, duck):
    metrics = METRICS | GAPPY | {"null": GAPPY["zero"] | {"nulls": "error"}, "wrong": SUM | {"filter": "knd = 1"}}
    assert_conforms(engine, duck, QUERY, metrics, failing=["null", "wrong"], **EVENTS)


def test_every_key_by_day_with_a_population(engine, duck):
    metrics = METRICS | GAPPY | {"sides": SUM | {"segments": "side", "covariates": "side"}}
    assert_conforms(engine, duck, QUERY, with_looks(metrics), **ENTERED)


def test_a_switchback(engine, duck):
    metrics = with_looks({"x": SUM | {"strata": "id", "segments": "id"}})
    assert_conforms(engine, duck, QUERY, metrics, period="1d", washout="1h", **EVENTS)


def test_dated_events_beside_timed_entries(engine, duck):
    day = "DATE(seen)" if engine.kind == "sqlite" else "CAST(seen AS DATE)"
    query = f"SELECT id, {day} AS seen, x FROM ({QUERY}) AS recent"
    found = assert_conforms(engine, duck, query, {"x": SUM | {"window": "2d"}}, **ENTERED)
    assert found.source.layout.timeline.dates_only


def test_collapsed_events(engine, duck):
    metrics = {name: METRICS[name] for name in ("converted", "average", "order_value")}
    assert_conforms(engine, duck, QUERY, metrics | {"sides": SUM | {"segments": "side"}}, collapse=True, **ENTERED)


@pytest.mark.parametrize(
    ("query", "source", "message"),
    [
        ("SELECT * FROM events WHERE id < 0", {}, "has no rows"),
        ("SELECT * FROM events WHERE id < 0", EVENTS, "has no rows"),
        ("SELECT NULLIF(id, 1) AS id, seen, x FROM events", ENTERED, "is NULL in"),
        ("SELECT * FROM events", {"collapse": True}, "has a repeated ID"),
        ("SELECT * FROM events", {"max_rows": 50}, "more than 50 rows"),
    ],
    ids=["no IDs", "no events", "NULL ID", "repeated ID", "too many"],
)
def test_a_broken_source_has_duckdbs_error(engine, duck, query, source, message):
    metrics = {"x": SUM if "grain" in source else {"column": "x"}}
    found, expected = (each.fault(query, metrics, **source) for each in (engine, duck))
    assert message in found
    assert found.lower() == expected.lower()
