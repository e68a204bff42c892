"""A sampled source against the same source read whole."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sqlglot import parse_one
from sqlglot.optimizer.qualify import qualify

from aavalid.analysis.checks import analyse
from aavalid.errors import DataError
from aavalid.sources.query.layout import Layout
from aavalid.sources.query.value_sql import ROWS, ValueSql, with_steps
from aavalid.sources.sampling.sampler import sampling_statements
from aavalid.sources.warehouse.dialects import dialect_named
from aavalid.sources.warehouse.extract import check_columns
from aavalid.sources.warehouse.translation import translated
from tests.sources.event_oracle import METRICS, shop, with_looks
from tests.sources.warehouse.helpers import AS_OF, Reading, Warehouse
from tests.sources.warehouse.sampled import SampledReading, assert_samples, with_sample
from tests.stats.fits import RISK

IDS, SAMPLE_IDS, FIRST_ID = 100_000, 5_000, 7 * 10**12
USERS = "SELECT * FROM users"
EVENTS = {"grain": "event", "event_time": "seen", "window_days": 4}
CASES = {
    "heavy tail": {"column": "heavy", "splits": "90/10"},
    "small experiment": {"column": "heavy", "splits": "90/10", "size": 3_000},
    "larger experiment": {"column": "heavy", "splits": "90/10", "size": 400_000},
    "one outlier": {"column": "outlier", "effect": "relative"},
    "rare buyers": {"column": "rare", "splits": "80/20"},
    "tight ratio": {"numerator": "served", "denominator": "requests", "splits": "90/10"},
    "cuped": {"column": "tracked", "covariates": "heavy", "splits": "90/10"},
    "own caps": {"column": "heavy", "cap": "p99", "splits": "90/10", "size": 2_000},
    "small segment": {"column": "heavy", "segments": "tier", "splits": "80/20"},
    "ranks": {"column": "heavy", "test": "mann_whitney", "splits": "10/10", "simulations": 2_000},
    "quantile": {"column": "heavy", "quantile": 0.9, "test": "woodruff"},
}
EVENT_CASES = {
    "looks": {"column": "x", "aggregate": "sum", "looks": "daily", "splits": "90/10"},
    "quantile of events": {"column": "x", "per": "event", "quantile": 0.9, "looks": "daily", "simulations": 2_000},
    "naive quantile": {"column": "x", "per": "event", "quantile": 0.5, "test": "naive", "simulations": 2_000},
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    rng, warehouse = np.random.default_rng(0), Warehouse(f"duckdb:///{tmp_path_factory.mktemp('large')}/shop.duckdb")
    heavy, requests, first = rng.pareto(1.6, IDS), 20.0 + rng.poisson(30, IDS), np.arange(IDS) < 3
    users = {
        "id": FIRST_ID + np.arange(IDS),
        "heavy": heavy,
        "outlier": np.r_[3e4, rng.gamma(2, 10, IDS - 1)],
        "rare": rng.gamma(2, 20, IDS) * (rng.random(IDS) < 0.002),
        "requests": requests,
        "served": np.where(first, 0, requests - (rng.random(IDS) < 0.05)),
        "tracked": heavy + rng.normal(0, 0.1, IDS) + 15 * first,
        "tier": np.where(rng.random(IDS) < 0.003, "it's rare", "usual"),
    }
    owners = np.r_[np.zeros(300, int), rng.integers(0, IDS // 4, IDS // 2)]
    seen = np.datetime64("2024-02-26T00") + rng.integers(0, 96, len(owners))
    events = {"id": FIRST_ID + owners, "seen": seen, "x": heavy[owners] * rng.lognormal(0, 0.5, len(owners))}
    with duckdb.connect(warehouse.path) as connection:
        for name, frame in zip(
            ("users", "events", "shop", "entries"), (users, events, *shop(3_000, 9_000)), strict=True
        ):
            connection.from_df(pd.DataFrame(frame)).create(name)
    return warehouse


def assert_agree(name, sampled, whole):
    metric = whole.metrics[name]
    for ours, exact in zip(*(analyse(name, each.data(name), metric) for each in (sampled, whole)), strict=True):
        assert (ours.ids, ours.key) == (exact.ids, exact.key)
        for side in ("lower_rate", "higher_rate"):
            counts = [(round(getattr(each, side) * each.simulations), each.simulations) for each in (ours, exact)]
            assert stats.fisher_exact([[found, total - found] for found, total in counts]).pvalue > RISK, side
        assert ours.sensitivity.detectable_lift == pytest.approx(exact.sensitivity.detectable_lift, rel=0.15)


@pytest.mark.parametrize("name", [*CASES, *EVENT_CASES])
def test_rates_are_those_of_the_whole_source(large, name):
    query, source = (USERS, {}) if name in CASES else ("SELECT * FROM events", EVENTS)
    metrics = {name: {"diagnose": False, "simulations": 4_000} | (CASES | EVENT_CASES)[name]}
    sampled = SampledReading(large.catalog(query, metrics, **source), SAMPLE_IDS)
    whole = large.read(query, metrics, **source)
    assert sampled.data(name).is_sampled
    assert len(sampled.data(name).values) < 2 * SAMPLE_IDS
    assert_samples(sampled, whole, name)
    assert_agree(name, sampled, whole)


def test_an_outlier_is_named_and_capped_as_in_the_whole_source(large):
    metrics = {"x": {"column": "outlier"}}
    readings = SampledReading(large.catalog(USERS, metrics), SAMPLE_IDS), large.read(USERS, metrics)
    (ours,), (exact,) = (analyse("x", each.data(), each.metrics["x"]) for each in readings)
    assert (ours.verdict, ours.cause, ours.evidence.top_values) == ("invalid", "outliers", exact.evidence.top_values)
    assert ours.remedies[0].settings == exact.remedies[0].settings
    assert ours.remedies[0].removed_share == pytest.approx(exact.remedies[0].removed_share, rel=0.05)


def test_every_key_on_events_has_its_exact_counts(large):
    query, metrics = "SELECT * FROM shop WHERE seen >= :start AND seen < :end", METRICS | with_looks(METRICS)
    source = EVENTS | {"window_days": 18, "population": {"query": "SELECT * FROM entries WHERE entry_time >= :start"}}
    sampled, whole = SampledReading(large.catalog(query, metrics, **source), 300), large.read(query, metrics, **source)
    for name in metrics:
        assert_samples(sampled, whole, name)


@pytest.mark.parametrize(
    ("query", "metrics", "source"), [(USERS, CASES, {}), ("SELECT * FROM events", {"x": EVENT_CASES["looks"]}, EVENTS)]
)
def test_three_statements_send_no_id(large, query, metrics, source):
    sent = SampledReading(large.catalog(query, metrics, **source), SAMPLE_IDS, keep_ids=False).sent
    assert len(sent) == 3
    columns = [column for table in sent for column in table.columns if pa.types.is_integer(column.type)]
    assert not any(FIRST_ID <= (value or 0) < FIRST_ID + IDS for column in columns for value in column.to_pylist())


def test_a_source_no_larger_than_the_sample_is_simulated_exactly(large):
    query, metrics = f"{USERS} WHERE id < {FIRST_ID + 6_000}", {"x": {"column": "heavy", "diagnose": False}}
    readings = SampledReading(large.catalog(query, metrics), SAMPLE_IDS), large.read(query, metrics)
    (ours,), (exact,) = (analyse("x", each.data(), each.metrics["x"]) for each in readings)
    assert not readings[0].data().is_sampled
    np.testing.assert_array_equal(ours.p_values, exact.p_values)


@pytest.mark.parametrize(("value", "message"), [("NULL", "1 NULL value"), ("'inf'::DOUBLE", "1 infinite value")])
def test_one_bad_value_fails_its_metric_alone(large, value, message):
    query = f"SELECT *, CASE WHEN id = {FIRST_ID + 77} THEN {value} ELSE requests END AS x FROM users"
    sampled = SampledReading(large.catalog(query, {"x": {"column": "x"}, "other": {"column": "requests"}}), SAMPLE_IDS)
    assert message in sampled.fault("x")
    assert sampled.data("other").ids == IDS


@pytest.mark.parametrize(("extra", "message"), [(FIRST_ID, "repeated ID in 1 row"), ("NULL", "NULL in 1 row")])
def test_one_bad_id_fails_the_source(large, extra, message):
    with pytest.raises(DataError, match=message):
        SampledReading(large.catalog(f"SELECT id, heavy AS x FROM users UNION ALL SELECT {extra}, 1"), SAMPLE_IDS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"strata": "tier"}, "without `sample_ids`"), ({"segments": "rare"}, "levels"), ({"column": "tier"}, "tier")],
)
def test_what_cannot_be_sampled_is_refused_with_the_reason(large, keys, message):
    metrics = {"x": {"column": "heavy"} | keys, "other": {"column": "heavy"}}
    sampled = SampledReading(large.catalog(USERS, metrics), SAMPLE_IDS)
    assert message in sampled.fault("x")
    assert sampled.data("other").is_sampled


@pytest.mark.parametrize(
    ("query", "metrics", "source"),
    [
        (USERS, {"x": CASES["cuped"]} | CASES, {}),
        ("SELECT * FROM events", {"x": {"column": "x", "aggregate": "mean"}, "other": EVENT_CASES["looks"]}, EVENTS),
    ],
)
def test_other_metrics_leave_a_metrics_sample_alone(large, query, metrics, source):
    catalogs = (large.catalog(query, chosen, **source) for chosen in (metrics, {"x": metrics["x"]}))
    together, alone = (SampledReading(catalog, SAMPLE_IDS) for catalog in catalogs)
    assert together.by_id(field="counts") == alone.by_id(field="counts")


@pytest.mark.parametrize("nulls", ["error", "drop"])
def test_one_gap_keeps_an_unused_column_from_being_a_remedy(large, nulls):
    query = f"SELECT *, NULLIF(id, {FIRST_ID + 77}) % 50 AS gappy, NULLIF(id % 3, 0) AS sparse FROM users"
    catalog = large.catalog(
        query, {"x": {"column": "outlier", "nulls": nulls}}, pre_experiment=["sparse", "gappy", "rare"]
    )
    assert list(SampledReading(catalog, SAMPLE_IDS).data().candidate_covariates) == ["rare"]


def test_lint_refuses_a_custom_test_on_rows(large):
    metrics = {"rows": {"column": "heavy", "test": "scipy.stats:ttest_ind"}, "plain": {"column": "heavy"}}
    errors = check_columns(large.catalog(USERS, metrics, sample_ids=200_000), "s", metrics, AS_OF)
    assert list(errors) == ["rows"]
    assert "reads each ID's own row" in errors["rows"]


def test_totals_of_decimals_are_numbers(typed):
    typed.table("sales", "id INTEGER, x NUMERIC(12, 2)", [(row // 2, row / 4) for row in range(600)])
    catalog = typed.catalog("SELECT * FROM sales", {"x": {"column": "x", "aggregate": "sum"}}, grain="event")
    totals = SampledReading(catalog, 100).by_id()
    assert totals
    assert totals == {unit: unit + 0.25 for unit in totals}


@pytest.mark.parametrize(("keys", "source"), [({}, {}), ({"aggregate": "sum"}, {"grain": "event"})])
def test_text_is_not_taken_for_a_number_in_sqlite(sqlite, keys, source):
    """SQLite declares no types, and casts any text to a number."""
    rows = [(i, 1e6 if i == 78 else i % 7, "n/a" if i == 77 else i % 7, (None, "a", "b")[i % 3]) for i in range(20_000)]
    sqlite.table("t", "id INTEGER, x REAL, spoiled REAL, country TEXT", rows)
    metrics = {nulls: {"column": "x", "covariates": "country", "nulls": nulls} | keys for nulls in ("drop", "error")}
    catalog = sqlite.catalog("SELECT * FROM t", metrics | {"spoiled": {"column": "spoiled"} | keys}, **source)
    sampled, whole = Reading(with_sample(catalog, 500)), Reading(catalog)
    for name in metrics:
        assert_samples(sampled, whole, name)
        assert sampled.by_id(name, "counts").get(78) == 1
    assert "holds text" in sampled.fault("spoiled")


@pytest.mark.parametrize(("keys", "source"), [({}, {}), ({"aggregate": "sum"}, {"grain": "event"})])
def test_every_name_resolves_where_plain_names_are_upper_case(keys, source):
    """Snowflake's stand-in ignores case, so sqlglot resolves the names by Snowflake's rules."""
    catalog = Warehouse("snowflake://unused").catalog(
        "unused", {"x": {"column": "x", "segments": "c"} | keys}, **source
    )
    layout = Layout(pa.schema({"ID": pa.int64(), "X": pa.float64(), "C": pa.float64()}), "id", bool(source))
    values = ValueSql(layout, dialect_named("snowflake"))
    for select in sampling_statements(values, list(catalog.metrics.values())):
        sql = with_steps({ROWS: "SELECT 1 AS id, 2 AS x, 3 AS c"}, select, translated(select, values.dialect))
        qualify(parse_one(sql, "snowflake"), dialect="snowflake")


def test_nan_and_null_are_counted_as_one_segment(large):
    query = "SELECT id, heavy AS x, CASE id % 3 WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN 2.5 END AS score FROM users"
    catalog = large.catalog(query, {"x": {"column": "x", "segments": "score"}})
    assert_samples(SampledReading(catalog, SAMPLE_IDS), Reading(catalog), "x")


def test_a_level_that_the_warehouse_writes_in_two_ways_is_counted_once(large):
    query = "SELECT id, heavy AS x, ROUND((id % 10 - 3) / 10::DOUBLE) AS score FROM users"  # It has 0.0 and -0.0.
    catalog = large.catalog(query, {"x": {"column": "x", "segments": "score"}})
    assert_samples(SampledReading(catalog, SAMPLE_IDS), Reading(catalog), "x")


@pytest.mark.parametrize(
    ("usual", "keys", "message"),
    [("heavy * 100", {"transform": "log1p"}, "but 3 of them"), ("id % 3 // 2", {"test": "z"}, "other than 0 and 1")],
)
def test_a_value_that_the_analysis_refuses_is_found_though_it_is_not_extreme(large, usual, keys, message):
    query = f"SELECT id, CASE WHEN id < {FIRST_ID + 3} THEN -1 ELSE {usual} END AS x FROM users"
    sampled = SampledReading(large.catalog(query, {"x": {"column": "x", "diagnose": False} | keys}), SAMPLE_IDS)
    (result,) = analyse("x", sampled.data(), sampled.metrics["x"])
    assert message in (result.reason or "")
    assert list(sampled.by_id().values()).count(-1) == 3


def test_the_few_ids_of_a_slow_start_are_all_sent_for_the_first_looks(large):
    """Testers often enter days before the launch. A few weighted rows can't stand for them."""
    query = f"SELECT * FROM events WHERE seen >= '2024-02-28' OR id % {IDS} BETWEEN 1 AND 40"
    metrics = {"x": {"column": "x", "per": "event", "looks": "daily", "diagnose": False, "simulations": 2_000}}
    sampled, whole = (
        SampledReading(large.catalog(query, metrics, **EVENTS), 1_000),
        large.read(query, metrics, **EVENTS),
    )
    ours, exact = (each.data().activity for each in (sampled, whole))
    assert (ours.first_day, ours.day_count) == (exact.first_day, exact.day_count)
    assert sorted(ours.values[ours.days < 2]) == sorted(exact.values[exact.days < 2])
    assert_samples(sampled, whole, "x")
    assert_agree("x", sampled, whole)


def test_what_is_rare_in_a_segment_is_sent_though_it_is_usual_elsewhere(large):
    """Nearly all members log in, and only 20 guests do."""
    query = f"SELECT id, id % 5 < 2 AS guest, NOT guest OR id < {FIRST_ID + 50} AS x FROM users"
    catalog = large.catalog(query, {"x": {"column": "x", "segments": "guest"}})
    data = SampledReading(catalog, SAMPLE_IDS).data()
    guests = data.within(data.segments["guest"], 1)
    assert guests.counts[guests.values == 1].tolist() == [1] * 20
