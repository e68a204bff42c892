from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from aavalid.commands.init import table_facts
from aavalid.commands.init.proposal import LARGE_IDS, propose_all
from aavalid.errors import DataError
from aavalid.sources.warehouse import connectors, queries
from aavalid.sources.warehouse.extract import check_columns, extract, statements
from aavalid.sources.warehouse.sql_text import select_all
from aavalid.sources.warehouse.urls import parse_url
from tests.sources.warehouse.helpers import AS_OF, Reading, Warehouse

ALL = "SELECT * FROM t"


def columns(*names, **keys):
    return {name: {"column": name} | keys for name in names}


def test_the_window_includes_its_start_and_not_its_end(warehouse):
    days = ["2024-02-27 23:59:59", "2024-02-28 00:00:00", "2024-02-29 23:59:59", "2024-03-01 00:00:00"]
    warehouse.table("t", "id INT, x INT, seen TIMESTAMP", [(n, n, day) for n, day in enumerate(days)])
    reading = warehouse.read("SELECT * FROM t WHERE seen >= :start AND seen<:end", window_days=2)
    assert reading.by_id() == {1: 1, 2: 2}


def test_sql_is_taken_as_people_write_it(warehouse):
    warehouse.table("t", "id INT, x INT, note TEXT", [(1, 7, "50% :end ?"), (2, 8, "other")])
    query = """
        -- note: don't bind :this; or :start
        WITH kept AS (SELECT * FROM t /* :that */ WHERE note LIKE '50%' AND note = '50% :end ?')
        SELECT id AS "ID", x % 4 AS " X " FROM kept ORDER BY id ; -- done
    """
    assert warehouse.read(query).by_id() == {1: 3}


def test_a_bind_can_be_cast_and_shifted(typed):
    typed.execute("SELECT 1")
    query = "SELECT 1 AS id, :end::date - CAST(:start AS DATE) AS x WHERE :end - INTERVAL '1 day' > :start"
    assert typed.read(query, window_days=28).by_id() == {1: 28}


def test_a_day_is_a_day_in_utc(typed):
    typed.table(
        "t", "id INT, x INT, seen TIMESTAMPTZ", [(1, 1, "2024-03-01 08:59:00+09"), (2, 2, "2024-02-29 19:00:00-05")]
    )
    assert typed.read("SELECT * FROM t WHERE seen < :end").by_id() == {1: 1}


def test_each_type_arrives_as_its_number(typed):
    typed.table(
        "t",
        "id INT, money NUMERIC(20, 3), flag BOOLEAN, span INTERVAL, small REAL, big BIGINT",
        [(1, "123456.789", True, "1 day 00:00:01.5", 0.5, 2**53), (2, "-9007199254740.995", False, "14 months", 2, -1)],
    )
    reading = typed.read(ALL, columns("money", "flag", "span", "small", "big"))
    assert reading.by_id("money") == {1: 123456.789, 2: -9007199254740.995}
    assert reading.by_id("flag") == {1: 1, 2: 0}
    assert reading.by_id("span") == dict(typed.execute("SELECT id, EXTRACT(EPOCH FROM span)::float8 FROM t"))
    assert reading.by_id("span")[1] == 86_401.5
    assert reading.by_id("small") == {1: 0.5, 2: 2}
    assert reading.by_id("big") == {1: 2**53, 2: -1}


@pytest.mark.parametrize(
    ("declared", "ids"),
    [
        ("BIGINT", [2**63 - 1, 2**63 - 2]),
        ("NUMERIC(25, 0)", [10**24 + 1, 10**24 + 2]),
        ("TEXT", ["007", "7"]),
        ("UUID", ["00000000-0000-0000-0000-0000000000ff", "00000000-0000-0000-0000-0000000000fe"]),
    ],
)
@pytest.mark.parametrize("grain", ["id", "event"])
def test_ids_that_a_float_would_merge_stay_apart(typed, declared, ids, grain):
    typed.table("t", f"id {declared}, x INT", [(ids[0], 1), (ids[1], 2)])
    metrics = columns("x", aggregate="sum" if grain == "event" else None)
    found = typed.read(ALL, metrics, grain=grain).by_id()
    assert {str(key): value for key, value in found.items()} == {str(ids[0]): 1, str(ids[1]): 2}


@pytest.mark.parametrize("sample_ids", [None, 10_000])
def test_an_enum_names_its_levels(typed, sample_ids):
    typed.execute("CREATE TYPE plan AS ENUM ('free', 'paid')")
    typed.table("t", "id INT, x INT, p plan", [(1, 1, "paid"), (2, 2, "free"), (3, 3, None)])
    data = typed.read(ALL, columns("x", segments="p"), sample_ids=sample_ids).data()
    assert data.segments["p"].levels == ("(null)", "free", "paid")


@pytest.mark.parametrize("sample_ids", [None, 10_000])
@pytest.mark.parametrize(
    ("rows", "query", "message"),
    [
        ([(987654, 1), (987654, 2), (987654, 2), (5, 3)], ALL, "repeated ID in 2 rows"),
        ([(None, 1), (None, 2), (987654, 2)], ALL, "NULL in 2 rows"),
        ([(987654, 1)], f"{ALL} WHERE x > 1", "no rows"),
        ([(987654, 1)], "SELECT id AS ids, x FROM t", "did you mean 'ids'"),
    ],
)
def test_rules_on_ids_fail_the_source(warehouse, rows, query, message, sample_ids):
    warehouse.table("t", "id INT, x INT", rows)
    fault = warehouse.fault(query, sample_ids=sample_ids)
    assert message in fault
    assert "987654" not in fault


@pytest.mark.parametrize(
    "source", [{}, {"sample_ids": 10_000}, {"grain": "event"}, {"grain": "event", "sample_ids": 10_000}]
)
def test_a_faulty_column_fails_its_own_metric_only(warehouse, source):
    rows = [(1, 1, "a", None), (2, 2, "b", None), (3, 2, "c", 4)]
    warehouse.table("t", "id INT, good INT, words TEXT, gaps INT", rows)
    metrics = columns("good", "words", "gaps", "gap", aggregate="sum" if "grain" in source else None)
    reading = warehouse.read(ALL, metrics, pre_experiment=["absent"], **source)
    assert set(reading.data("good").values) == {1, 2}
    assert "holds text" in reading.fault("words")
    assert "2 NULL values" in reading.fault("gaps")
    assert "did you mean 'gaps'" in reading.fault("gap")


@pytest.mark.parametrize("source", [{}, {"sample_ids": 10_000}, {"grain": "event"}])
def test_nan_is_null_and_infinity_is_refused(typed, source):
    rows = [(1, "NaN", "Infinity"), (2, "NaN", "-Infinity"), (3, 0, "Infinity"), (4, 5, "NaN")]
    typed.table("t", "id INT, x FLOAT8, y FLOAT8", rows)
    aggregate = {"aggregate": "sum" if "grain" in source else None}
    metrics = columns("x", **aggregate) | columns("y", nulls="drop", **aggregate)
    reading = typed.read(ALL, metrics | {"dropped": metrics["x"] | {"nulls": "drop"}}, **source)
    assert "2 NULL values" in reading.fault("x")
    assert "3 infinite values" in reading.fault("y")
    assert sorted(reading.data("dropped").values) == [0, 5]


@pytest.mark.parametrize("grain", ["id", "event"])
def test_postgres_numerics_can_be_nan_or_infinite_too(postgres, grain):
    postgres.table("t", "id INT, x NUMERIC, y NUMERIC", [(1, "NaN", "Infinity"), (2, 0.1, 1)])
    reading = postgres.read(ALL, columns("x", "y", aggregate="sum" if grain == "event" else None), grain=grain)
    assert "1 NULL value" in reading.fault("x")
    assert "1 infinite value" in reading.fault("y")


@pytest.mark.parametrize("source", [{}, {"grain": "event"}, {"sample_ids": 10_000}])
def test_postgres_money_is_not_taken_for_cents(postgres, source):
    postgres.table("t", "id INT, x MONEY, y NUMERIC", [(1, "1.50", 1.5), (2, "2.25", 2.25)])
    reading = postgres.read(ALL, columns("x", "y", aggregate="sum" if "grain" in source else None), **source)
    assert "cast the column" in reading.fault("x")
    assert sorted(reading.by_id("y").values()) == [1.5, 2.25]


def test_sqlite_columns_may_change_type_between_batches(sqlite, monkeypatch):
    monkeypatch.setattr(connectors, "BATCH_ROWS", 2)
    rows = [(1, None, 1), (2, None, 2), (3, 1, 3), (4, 2, 4), (5, 1.5, "n/a"), (6, 2**60, 6)]
    sqlite.table("t", "id, x, y", rows)
    reading = sqlite.read(ALL, columns("x", "y", nulls="zero"))
    assert reading.by_id() == {1: 0, 2: 0, 3: 1, 4: 2, 5: 1.5, 6: 2**60}
    assert "1 non-numeric value" in reading.fault("y")


def test_ids_are_kept_only_when_asked_for(duck):
    duck.table("t", "id INT, x INT", [(1, 2)])
    catalog = duck.catalog(ALL)
    assert extract(catalog, "s", ["x"], AS_OF).metric_ids(catalog.metrics["x"]) is None


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_missing_file_is_not_created(tmp_path, kind):
    assert "does not exist" in Warehouse(f"{kind}:///{tmp_path}/absent.db").fault(ALL)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_file_may_have_any_name_and_is_left_as_it_was(tmp_path, kind):
    warehouse = Warehouse(f"{kind}:///{tmp_path}/é shop #1.db")
    warehouse.table("t", "id INT, x INT", [(1, 2)])
    before = Path(warehouse.path).read_bytes()
    assert warehouse.read(ALL).by_id() == {1: 2}
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("query", ["DELETE FROM t RETURNING id, x", "DELETE FROM t; SELECT * FROM t"])
def test_only_a_select_runs(warehouse, query):
    warehouse.table("t", "id INT, x INT", [(1, 2)])
    warehouse.fault(query)
    assert warehouse.execute(ALL) == [(1, 2)]


def test_a_select_with_a_side_effect_is_refused(typed):
    typed.execute("CREATE SEQUENCE tickets")
    assert "read-only" in typed.fault("SELECT 1 AS id, nextval('tickets') AS x")
    assert typed.execute("SELECT nextval('tickets')") == [(1,)]


def test_columns_are_checked_without_running_the_query(typed):
    typed.table("t", "id INT, n TEXT", [(1, "not a number")])
    catalog = typed.catalog("SELECT id, CAST(n AS INT) AS x, n FROM t", columns("x", "n", "xx"))
    faults = check_columns(catalog, "s", catalog.metrics, AS_OF)
    assert faults.keys() == {"n", "xx"}
    assert "holds text" in faults["n"]
    with pytest.raises(DataError, match="pre_experiment"):
        check_columns(typed.catalog(ALL, pre_experiment=["absent"]), "s", [], AS_OF)


@pytest.mark.parametrize("name", ["order", "my table; --", 'say "hi"'])
def test_any_table_name_is_quoted(warehouse, name):
    warehouse.table('"{}"'.format(name.replace('"', '""')), "id INT, x INT", [(1, 2)])
    assert warehouse.read(select_all(warehouse.url, name)).by_id() == {1: 2}


@pytest.mark.parametrize(
    ("newest", "message"),
    [("2024-02-29 18:00:00", None), ("2024-02-29 17:00:00", "7.0 hours before"), (None, "one timestamp")],
)
def test_freshness(warehouse, newest, message):
    warehouse.table("t", "id INT, x INT, loaded TIMESTAMP", [(1, 2, newest)])
    freshness = {"query": "SELECT MAX(loaded) FROM t;", "max_lag_hours": 6}
    if message:
        assert message in warehouse.fault(ALL, freshness=freshness)
    else:
        assert warehouse.read(ALL, freshness=freshness).by_id() == {1: 2}


def test_freshness_minds_the_time_zone(typed):
    typed.execute("SELECT 1")
    freshness = {"query": "SELECT TIMESTAMPTZ '2024-03-01 02:00:00+09'", "max_lag_hours": 6}
    assert "2024-02-29 17:00 UTC" in typed.fault(ALL, freshness=freshness)


def test_duckdb_finds_files_beside_the_catalog(tmp_path):
    (tmp_path / "users.csv").write_text("id,x\n1,2\n")
    catalog = Warehouse("duckdb:///:memory:").catalog("SELECT * FROM 'users.csv'")
    assert Reading(catalog.model_copy(update={"path": tmp_path / "aavalid.yaml"})).by_id() == {1: 2}


def test_sources_can_be_read_side_by_side(warehouse):
    warehouse.table("t", "id INT, x INT", [(1, 2)])
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda n: warehouse.read(f"SELECT id, x + {n} AS x FROM t").by_id()[1], range(24))
    assert list(found) == list(range(2, 26))


def test_checking_plans_the_freshness_query_and_passes_a_sound_source(duck):
    duck.table("t", "id INT, x INT, loaded DATE", [(1, 2, "1999-01-01")])
    stale = duck.catalog(ALL, pre_experiment=["x"], freshness={"query": "SELECT MAX(loaded) FROM t"})
    assert check_columns(stale, "s", ["x"], AS_OF) == {}
    with pytest.raises(DataError, match=r"in the freshness query.*laoded"):
        check_columns(duck.catalog(ALL, freshness={"query": "SELECT MAX(laoded) FROM t"}), "s", ["x"], AS_OF)


def test_a_where_that_cannot_be_planned_is_shown_in_the_warehouses_words(postgres):
    postgres.table("t", "id INT, x INT", [(1, 2)])
    with pytest.raises(DataError, match=r"in `where`.*operator does not exist"):
        extract(postgres.catalog(ALL), "s", ["x"], AS_OF, where="x LIKE 'a%'")


def test_a_sampled_source_takes_three_statements_and_sends_no_id(duck, monkeypatch):
    duck.execute("CREATE TABLE t AS SELECT 'ann' || range AS id, range % 7 AS x, 'UK' AS land FROM range(40000)")
    catalog = duck.catalog(ALL, columns("x") | {"paired": {"column": "x", "strata": "land"}}, sample_ids=10_000)
    assert list(check_columns(catalog, "s", catalog.metrics, AS_OF)) == ["paired"]
    results, read = [], queries.read
    monkeypatch.setattr(queries, "read", lambda *args, **keys: results.append(read(*args, **keys)) or results[-1])
    data = extract(catalog, "s", catalog.metrics, AS_OF).metric_data(catalog.metrics["x"])
    assert (data.ids, data.is_sampled) == (40_000, True)
    assert len(data.values) < 20_000
    assert sum(result.num_rows > 0 for result in results) == len(statements(catalog, "s", ["x"], AS_OF)) == 3
    assert not any("ann" in str(result[:1].to_pylist()) for result in results)


@pytest.mark.parametrize(("ids", "sample_ids"), [(LARGE_IDS, None), (LARGE_IDS + 1, 200_000)])
def test_a_large_table_is_proposed_with_a_sample(duck, ids, sample_ids):
    duck.execute(f"CREATE VIEW users AS SELECT range AS user_id, range % 7 AS spend FROM range({ids})")
    (proposal,), _ = propose_all(table_facts.Warehouse(parse_url(duck.url), {}), ["users"], None, AS_OF)
    assert proposal.sample_ids == sample_ids
