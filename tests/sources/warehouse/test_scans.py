"""How often a source is really scanned. A function in its query counts the rows that DuckDB reads."""

import re

import duckdb
import pyarrow as pa
import pytest

from aavalid.sources.warehouse import queries
from aavalid.sources.warehouse.extract import extract
from tests.sources.event_oracle import METRICS, shop, with_looks
from tests.sources.warehouse.helpers import AS_OF, Warehouse
from tests.sources.warehouse.test_event_keys import EVENTS, load

IN_WINDOW = "SELECT * FROM counted WHERE seen >= :start AND seen < :end"
POPULATION = {"population": {"query": "SELECT * FROM entries"}}
KEYS = with_looks({name: METRICS[name] for name in ("revenue", "retained")})
CUPED = KEYS | {"cuped": METRICS["cuped"]}


@pytest.fixture
def scans(monkeypatch):
    """Each mention of a query is a scan of its own here, as it is in the warehouses that share the least."""
    events, entries = shop()
    seen = []
    with duckdb.connect() as connection:
        connection.register("events", events.assign(place=range(len(events))))
        connection.register("entries", entries)
        connection.create_function(
            "tally", lambda place: seen.append(place) or True, ["BIGINT"], "BOOLEAN", side_effects=True
        )
        # The limit keeps our filters from hiding the first row from the count.
        connection.execute("CREATE VIEW counted AS FROM (FROM events WHERE place > 0 OR tally(place) LIMIT 1000000)")
        connection.execute("SET TimeZone = 'UTC'; SET disabled_optimizers = 'common_subplan'")

        def read(url, source, sql, **keys):
            return pa.table(
                connection.sql(
                    re.sub(
                        r"(aavalid_\w+) AS \(SELECT",
                        r"\1 AS NOT MATERIALIZED (SELECT",
                        " ".join(sql.split()).replace("( SELECT", "(SELECT"),
                    )
                )
            )

        def count(query, metrics, **source):
            seen.clear()
            data = extract(
                catalog := Warehouse("duckdb:///unused").catalog(query, metrics, **source), "s", metrics, AS_OF
            )
            assert all(data.metric_data(metric).values.any() for metric in catalog.metrics.values())
            return len(seen)

        monkeypatch.setattr(queries, "read", read)
        yield count


@pytest.mark.parametrize("source", [EVENTS, EVENTS | POPULATION])
@pytest.mark.parametrize("metrics", [KEYS, CUPED])
def test_events_are_scanned_once_and_for_a_sample_three_times(scans, metrics, source):
    assert scans(IN_WINDOW, metrics, **source) == 1
    assert scans(IN_WINDOW, metrics, sample_ids=10_000, **source) == 3


def test_a_row_per_id_is_scanned_three_times_with_its_checks(scans):
    assert scans("SELECT place AS id, place % 7 AS x FROM counted", {"x": {"column": "x"}}, sample_ids=10_000) == 3


def test_each_table_of_an_imports_union_is_scanned_once(scans):
    select = "SELECT f.id, f.seen AS seen, x, kind FROM (FROM counted) AS f WHERE f.seen >= :start"
    assert scans(f"{select} UNION ALL {select}", {"cuped": METRICS["cuped"]}, **EVENTS) == 2


def test_what_takes_more_scans(scans):
    assert scans(IN_WINDOW, KEYS | {"p90": METRICS["p90"]}, sample_ids=10_000, **EVENTS) == 4
    assert scans(IN_WINDOW.replace("*", "*, seen::DATE - :start AS age"), CUPED, sample_ids=10_000, **EVENTS) == 6


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM t WHERE seen >= :start AND seen < :end",
        "SELECT id, x, seen - INTERVAL 2 DAY AS seen FROM t WHERE seen >= :start",
        "SELECT * REPLACE (seen - INTERVAL 2 DAY AS seen) FROM t WHERE seen >= :start",
        "SELECT id, seen, x / SUM(x) OVER () AS x FROM t WHERE seen >= :start",
        "SELECT id, MAX(seen) AS seen, SUM(x) AS x FROM t WHERE seen >= :start GROUP BY id",
        "SELECT * FROM t WHERE seen >= :start OR id < 9",
        "SELECT id, seen, x FROM t WHERE seen >= :start UNION ALL SELECT id, seen, x FROM t WHERE id < 9",
        "SELECT * FROM t WHERE seen >= :start AND seen < (SELECT MIN(seen::DATE) + 9 FROM t WHERE seen >= :start)",
        "SELECT * FROM t WHERE seen >= :start ORDER BY seen, id LIMIT 90",
    ],
)
def test_a_pre_period_leaves_other_metrics_alone_however_the_query_uses_its_start(duck, query):
    load(duck, *shop())
    alone = {"x": {"column": "x", "aggregate": "sum", "nulls": "zero"}}
    assert (
        duck.read(query, alone | {"c": alone["x"] | {"pre_period_days": 9}}, **EVENTS).by_id()
        == duck.read(query, alone, **EVENTS).by_id()
    )
