from itertools import product

import pytest
from sqlglot import exp

from aavalid.sources.warehouse.extract import check_columns
from aavalid.sources.warehouse.urls import dialect_of, parse_url
from tests.conformance.comparing import assert_conforms, assert_same
from tests.sources.event_oracle import EXPOSURES, METRICS, SPANS, with_looks
from tests.sources.warehouse.helpers import AS_OF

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


def test_experiments_from_an_exposure_table(engine, duck):
    metrics = with_looks({name: METRICS[name] for name in ("converted", "cuped", "in_progress")})
    exposures = EXPOSURES.replace("'it''s odd'", exp.Literal.string("it's odd").sql(dialect_of(parse_url(engine.url))))
    found = engine.experiments(QUERY, metrics, exposures, SPANS, **EVENTS)
    expected = duck.experiments(QUERY, metrics, EXPOSURES, SPANS, **EVENTS)
    assert found.keys() == expected.keys() == {"all", "even", "it's odd"}
    for experiment, name in product(expected, metrics):
        assert_same(found[experiment], expected[experiment], name)


def test_a_filter_that_the_warehouse_cannot_run_fails_no_other_metric(engine, duck):
    """Some warehouses refuse to plan it, some fail on a row, and some find it false."""
    metrics = {"x": SUM | {"filter": "LENGTH(kind) = 3"}, "wrong": SUM | {"filter": "kind = 10"}}
    found, expected = (each.read(QUERY, metrics, **EVENTS) for each in (engine, duck))
    assert_same(found, expected, "x")
    if faults := check_columns(found.catalog, "s", metrics, AS_OF):
        assert list(faults) == ["wrong"]
        # What follows is the warehouse's own text, which may name the job.
        assert faults["wrong"].split(" (")[0] == found.fault("wrong").split(" (")[0]
    else:
        assert not found.data("wrong").values.any()


def test_a_switchback(engine, duck):
    metrics = with_looks({"x": SUM | {"strata": "id", "segments": "id"}})
    assert_conforms(engine, duck, QUERY, metrics, period="1d", washout="1h", **EVENTS)


def test_dated_events_beside_timed_entries(engine, duck):
    day = "DATE(seen)" if engine.kind == "sqlite" else "CAST(seen AS DATE)"
    query = f"SELECT id, {day} AS seen, x FROM ({QUERY}) AS recent"
    found = assert_conforms(engine, duck, query, {"x": SUM | {"window": "2d"}}, **ENTERED)
    assert found.source.layout.timeline.dates_only


@pytest.mark.parametrize(
    ("query", "source", "message"),
    [
        ("SELECT * FROM events WHERE id < 0", {}, "has no rows"),
        ("SELECT * FROM events WHERE id < 0", EVENTS, "has no rows"),
        ("SELECT NULLIF(id, 1) AS id, seen, x FROM events", ENTERED, "is NULL in"),
        ("SELECT * FROM events", {"sample_ids": 10_000}, "has a repeated ID"),
        ("SELECT * FROM events", {"max_rows": 50}, "more than 50 rows"),
    ],
    ids=["no IDs", "no events", "NULL ID", "repeated ID", "too many"],
)
def test_a_broken_source_has_duckdbs_error(engine, duck, query, source, message):
    metrics = {"x": SUM if "grain" in source else {"column": "x"}}
    found, expected = (each.fault(query, metrics, **source) for each in (engine, duck))
    assert message in found
    assert found.lower() == expected.lower()
