import math
import random
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pytest

ALL = "SELECT * FROM t"
ENTRY = {"grain": "event", "event_time": "seen", "population": {"query": "SELECT * FROM entries;"}}
AGGREGATES = {name: {"column": "x", "aggregate": name} for name in ("sum", "count", "mean", "max", "any")}
METRICS = AGGREGATES | {"rows": {"aggregate": "count"}, "naive": {"column": "x", "per": "event", "test": "naive"}}


def under(nulls):
    return {name: keys | {"nulls": nulls} for name, keys in METRICS.items()}


def squares(values):
    mean = sum(map(Fraction, values)) / len(values)
    return float(sum((Fraction(value) - mean) ** 2 for value in values))


@pytest.mark.parametrize("nulls", ["zero", "drop"])
@pytest.mark.parametrize("declared", ["FLOAT8", "INT"])
def test_aggregates_match_plain_python(warehouse, nulls, declared):
    rng = random.Random(0)
    draw = (lambda: rng.gauss(-1, 3)) if declared == "FLOAT8" else (lambda: rng.randint(-9, 4))
    rows = [(rng.randrange(60), rng.choice([None, 0, draw(), draw()])) for _ in range(200)]
    warehouse.table("t", f"id INT, x {declared}", rows)
    events = defaultdict(list)
    for key, value in warehouse.execute(ALL):
        if value is not None or nulls == "zero":
            events[key].append(value or 0)

    def each(function):
        return pytest.approx({key: function(values) for key, values in events.items()}, rel=1e-13, abs=0)

    reading = warehouse.read(ALL, under(nulls), grain="event")
    present = Counter(key for key, value in rows if value is not None)
    assert reading.by_id("sum") == reading.by_id("naive") == each(math.fsum)
    assert reading.by_id("mean") == each(lambda values: math.fsum(values) / len(values))
    assert reading.by_id("max") == each(max)
    assert reading.by_id("any") == each(lambda values: float(any(values)))
    assert reading.by_id("count") == {key: present[key] for key in events}
    assert reading.by_id("rows") == Counter(key for key, _ in rows)
    assert reading.by_id("naive", "denominators") == each(len)
    assert reading.by_id("naive", "event_squares") == each(squares)


def test_float_sums_are_the_same_in_any_order(warehouse):
    rng = random.Random(1)
    rows = [(n % 3, rng.gauss(0, 1) * 10 ** rng.randint(-6, 6)) for n in range(300)]
    rows += [(3, 0.1), (3, 1234.56), (3, -0.1), (3, -1234.56)]
    found, plain_sums = [], set()
    for _ in range(3):
        rng.shuffle(rows)
        warehouse.table("t", "id INT, x FLOAT8", rows)
        reading = warehouse.read(ALL, METRICS, grain="event")
        found.append((reading.by_id("sum"), reading.by_id("naive", "event_squares")))
        plain_sums.add(tuple(warehouse.execute("SELECT SUM(x) FROM t GROUP BY id ORDER BY id")))
    assert found[0] == found[1] == found[2]
    assert found[0][0][3] == 0, "a full refund is exactly zero"
    assert len(plain_sums) > 1 or warehouse.kind == "sqlite", "the rows should be ones whose order matters to SUM"


def test_squares_keep_their_digits_beside_a_large_mean(warehouse):
    values = [1e9 + 0.25, 1e9 + 1.5, 1e9 - 0.75]
    warehouse.table("t", "id INT, x FLOAT8", [(1, value) for value in values])
    found = warehouse.read(ALL, METRICS, grain="event").by_id("naive", "event_squares")
    assert found == {1: pytest.approx(squares(values), rel=1e-14)}


def test_typed_events(typed):
    rows = [(1, "0.1", True, "90 seconds", "a"), (1, "0.2", True, "1 day", "b"), (2, "5", False, "0.5 seconds", "a")]
    typed.table("t", "id INT, money NUMERIC(9, 2), flag BOOLEAN, span INTERVAL, page TEXT", rows)
    metrics = {name: {"column": name, "aggregate": "sum"} for name in ("money", "flag", "span")}
    metrics["pages"] = {"column": "page", "aggregate": "count", "segments": "flag"}
    reading = typed.read(ALL, metrics, grain="event")
    assert reading.by_id("money") == {1: 0.3, 2: 5}
    assert reading.by_id("flag") == {1: 2, 2: 0}
    assert reading.by_id("span") == {1: 86_490, 2: 0.5}
    assert reading.by_id("pages") == {1: 2, 2: 1}
    assert reading.levels("pages", "flag") == {1: "true", 2: "false"}


def test_a_ratio_drops_an_event_from_both_columns(warehouse):
    warehouse.table("t", "id INT, a FLOAT8, b INT", [(1, 1, 10), (1, 2, None), (1, None, 40), (2, None, 5)])
    ratio = {"numerator": "a", "denominator": "b", "aggregate": "sum"}
    reading = warehouse.read(ALL, {nulls: ratio | {"nulls": nulls} for nulls in ("zero", "drop")}, grain="event")
    assert (reading.by_id("drop"), reading.by_id("drop", "denominators")) == ({1: 1}, {1: 10})
    assert (reading.by_id("zero"), reading.by_id("zero", "denominators")) == ({1: 3, 2: 0}, {1: 50, 2: 5})


@pytest.mark.parametrize("second", ["FR", None])
def test_a_segment_must_be_constant_per_id(warehouse, second):
    warehouse.table("t", "id INT, x INT, country TEXT", [(1, 1, "UK"), (1, 1, second), (2, 1, None), (2, 1, None)])
    metrics = {"x": METRICS["sum"] | {"segments": "country"}, "plain": METRICS["sum"]}
    reading = warehouse.read(ALL, metrics, grain="event", pre_experiment=["country"])
    assert "differs between the rows of 1 ID" in reading.fault("x")
    assert reading.data("plain").candidate_covariates == {}


def test_an_event_needs_an_id(warehouse):
    warehouse.table("t", "id INT, x INT", [(None, 1), (None, 1), (2, 1)])
    assert "NULL in 2 rows" in warehouse.fault(ALL, METRICS, grain="event")


@pytest.fixture
def entered(warehouse):
    entries = [
        (1, "2024-02-20 12:00:00", "UK", 5),
        (1, "2024-02-10 12:00:00", "UK", 5),
        (2, "2024-02-15 00:00:00", None, 6),
        (3, "2024-03-01 00:00:00", "FR", 7),  # too late
        (5, "2024-02-29 00:00:00", "UK", 8),
    ]
    events = [
        (1, "2024-02-10 11:59:59", 100),  # before entry
        (1, "2024-02-10 12:00:00", 1),
        (1, "2024-02-29 23:59:59", 2),
        (1, "2024-03-01 00:00:00", 200),  # past the window
        (2, "2024-02-14 00:00:00", None),  # before entry, so its NULL breaks no rule
        (3, "2024-03-02 00:00:00", 300),
        (4, "2024-02-20 00:00:00", 400),  # never entered
    ]
    warehouse.table("entries", "id INT, entry_time TIMESTAMP, country TEXT, earlier INT", entries)
    warehouse.table("t", "id INT, seen TIMESTAMP, x FLOAT8", events)
    return warehouse


def test_each_id_counts_once_from_its_first_entry(entered):
    reading = entered.read(ALL, METRICS, **ENTRY)
    assert reading.by_id("sum") == reading.by_id("naive") == {1: 3, 2: 0, 5: 0}
    assert (
        reading.by_id("count") == reading.by_id("rows") == reading.by_id("naive", "denominators") == {1: 2, 2: 0, 5: 0}
    )
    assert reading.by_id("any") == {1: 1, 2: 0, 5: 0}
    assert reading.by_id("mean") == {1: 1.5}
    assert reading.by_id("max") == {1: 2}


def test_the_population_brings_segments_and_covariates(entered):
    metrics = {"x": METRICS["sum"] | {"segments": "Country"}, "y": METRICS["sum"] | {"covariates": "earlier"}}
    reading = entered.read(ALL, metrics, pre_experiment=["earlier"], **ENTRY)
    assert reading.levels("x", "Country") == {1: "UK", 2: "(null)", 5: "UK"}
    assert dict(zip(reading.by_id("y"), reading.data("y").covariates["earlier"], strict=True)) == {1: 5, 2: 6, 5: 8}
    assert np.array_equal(reading.data("x").candidate_covariates["earlier"], reading.data("y").covariates["earlier"])
    assert reading.data("y").candidate_covariates == {}


@pytest.mark.parametrize("nulls", ["error", "zero", "drop"])
def test_nothing_adjusts_for_a_column_that_ids_without_events_lack(entered, nulls):
    query, total = "SELECT *, 'app' AS device, 30 AS age FROM t", METRICS["sum"] | {"nulls": nulls}
    refused = {"level": {"covariates": "device"}, "number": {"covariates": "age"}, "stratum": {"strata": "device"}}
    metrics = {name: total | keys for name, keys in refused.items()}
    metrics["segments"] = total | {"segments": ["device", "country"]}
    metrics["mean"] = METRICS["mean"] | {"covariates": "age", "segments": "device", "nulls": "drop"}
    reading = entered.read(query, metrics, pre_experiment=["age", "earlier"], **ENTRY)
    for name in refused:
        assert "comes from the events, so IDs with no event lack it" in reading.fault(name)
    assert reading.data("segments").pre_experiment.keys() == {"earlier", "country"}
    # A mean leaves out the IDs that have no event.
    assert reading.data("mean").pre_experiment.keys() == {"age", "earlier", "device"}


def test_a_segment_that_many_ids_without_events_lack_is_refused(warehouse):
    warehouse.table("entries", "id INT, entry_time TIMESTAMP", [(id, "2024-02-10 12:00:00") for id in range(40)])
    warehouse.table("t", "id INT, seen TIMESTAMP, x FLOAT8", [(id, "2024-02-11 12:00:00", id) for id in range(10)])
    metrics = {name: METRICS[name] | {"segments": "device"} for name in ("sum", "mean")}
    reading = warehouse.read("SELECT *, 'app' AS device FROM t", metrics, **ENTRY)
    assert "30 IDs with no event lack it" in reading.fault("sum")
    assert set(reading.levels("mean", "device").values()) == {"app"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE entries SET id = NULL WHERE id = 1", "NULL in 2 population rows"),
        ("UPDATE entries SET entry_time = NULL WHERE id = 2", "'entry_time' has no time in 1 row"),
        ("UPDATE t SET seen = NULL WHERE id = 1", "'seen' has no time in 4 rows"),
        ("DELETE FROM entries WHERE id <> 3", "population before the window's end has no rows"),
        ("DELETE FROM t", "no rows"),
        ("ALTER TABLE entries RENAME COLUMN entry_time TO entry_times", "in the population query, there is no column"),
    ],
)
def test_rows_that_a_join_would_lose_are_refused(entered, change, message):
    entered.execute(change)
    assert message in entered.fault(ALL, METRICS, **ENTRY)


def test_ids_of_different_types_are_not_joined(typed):
    typed.table("entries", "id TEXT, entry_time DATE", [("007", "2024-02-01")])
    typed.table("t", "id INT, seen DATE, x INT", [(7, "2024-02-02", 1)])
    assert "cast both to the same type" in typed.fault(ALL, METRICS, **ENTRY)


def test_an_id_with_no_events_has_no_level_from_them(entered):
    reading = entered.read("SELECT *, 'web' AS door FROM t", {"x": METRICS["sum"] | {"segments": "door"}}, **ENTRY)
    assert reading.levels("x", "door") == {1: "web", 2: "(null)", 5: "(null)"}
