import os
import signal
import subprocess
import sys
import tempfile

import pytest

from aavalid.commands.lint import lint_faults
from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.cloud_connectors import with_arrow_types
from aavalid.sources.warehouse.connectors import SQLite
from aavalid.sources.warehouse.extract import check_columns, extract
from aavalid.sources.warehouse.urls import dialect_of, parse_url, without_secrets
from tests.sources.warehouse.helpers import AS_OF, Reading, Warehouse

HOLD = "from aavalid.sources.warehouse.spill import spill_folder as f; print(f(), flush=True); input()"


def test_the_next_run_removes_the_spill_folder_of_a_killed_run_but_not_of_a_live_one(duck, tmp_path, monkeypatch):
    duck.table("t", "id INT, x INT", [(1, 2)])
    duck.read("FROM t")  # so that this process's own folder is made elsewhere
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as run:
        spilled = tmp_path / run.stdout.readline().strip() / "duckdb_temp_storage-0.tmp"
        spilled.write_text("ann@example.com")
        duck.read("FROM t")
        assert spilled.exists()
        run.send_signal(signal.SIGKILL)
    duck.read("FROM t")
    assert not spilled.parent.exists()


def test_a_spill_folder_with_no_lock_is_removed_only_once_it_is_old(duck, tmp_path, monkeypatch):
    duck.table("t", "id INT, x INT", [(1, 2)])
    duck.read("FROM t")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("recent", "old"):
        (tmp_path / f"aavalid-spill-{name}").mkdir()
    os.utime(tmp_path / "aavalid-spill-old", (0, 0))
    duck.read("FROM t")
    assert [path.name for path in tmp_path.glob("aavalid-spill-*")] == ["aavalid-spill-recent"]


@pytest.mark.parametrize("password", ["Xy@secret?z", "Xy@secret?z=1", "Xy@secret/z", "Xy@secret#z", "Xy@secret/a?z=1"])
@pytest.mark.parametrize("address", ["127.0.0.1:5432/shop", "127.0.0.1/shop?sslmode=require"])
def test_no_part_of_a_password_becomes_the_host(password, address):
    with pytest.raises(DataError, match="%40") as caught:
        parse_url(f"postgresql://me:{password}@{address}")
    assert "secret" not in str(caught.value)


def test_a_user_and_an_option_may_hold_an_at():
    url = parse_url("snowflake://me@example.com:pw@account/shop?role=a&email=me@example.com")
    assert (url.username, url.host, url.query["email"]) == ("me@example.com", "account", "me@example.com")


def test_sql_server_is_refused_by_name():
    with pytest.raises(DataError, match="SQL Server is not supported"):
        parse_url("mssql+pyodbc://me@host/shop")


@pytest.mark.parametrize(
    "url", ["redshift+psycopg2://me@host/shop", "postgresql://me@shop.abc.eu-west-1.redshift.amazonaws.com/shop"]
)
def test_redshift_is_known_by_its_scheme_or_its_host(url):
    assert dialect_of(parse_url(url)) == "redshift"


def test_clickhouse_is_asked_for_the_names_of_enums_and_for_real_times():
    columns = [
        ("the plan", "Nullable(Enum8('free' = 1))", ""),
        ("day", "LowCardinality(Nullable(Date))", ""),
        ("seen", "DateTime('UTC')", ""),
        ("exact", "DateTime64(3)", ""),
        ("days", "Array(Date)", ""),
    ]
    assert with_arrow_types("FROM t", columns) == (
        """SELECT * REPLACE (toString("the plan") AS "the plan", toDate32("day") AS "day", """
        """toDateTime64("seen", 0, 'UTC') AS "seen") FROM (FROM t)"""
    )
    assert with_arrow_types("FROM t", columns[3:]) == "FROM t"


def test_an_error_in_planning_our_statement_is_shown_in_the_warehouses_words(postgres):
    query, count = "SELECT CAST('{}' AS JSON) AS id", {"x": {"aggregate": "count"}}
    assert "equality operator for type json" in postgres.fault(query, count, grain="event")
    with pytest.raises(DataError, match="equality operator for type json"):
        check_columns(postgres.catalog(query, count, grain="event"), "s", ["x"], AS_OF)


def with_options(warehouse, options, query="SELECT 1 AS id, 2 AS x"):
    return Reading(Catalog(**dict(warehouse.catalog(query)) | {"warehouse_options": options}))


def test_options_reach_the_driver_but_cannot_undo_a_read_only_session(duck):
    duck.execute("CREATE SEQUENCE tickets")
    options = {"read_only": False, "config": {"memory_limit": "321MiB", "ACCESS_MODE": "read_write"}}
    query = "SELECT current_setting('memory_limit') AS id, 1 AS x"
    assert list(with_options(duck, options, query).by_id()) == ["321.0 MiB"]
    with pytest.raises(DataError, match="read-only"):
        with_options(duck, options, "SELECT nextval('tickets') AS id, 1 AS x")


def test_duckdbs_url_gives_its_settings(duck):
    duck.execute("SELECT 1")
    chosen = Warehouse(f"{duck.url}?threads=3&access_mode=read_write")
    query = "SELECT current_setting('access_mode') AS id, current_setting('threads') AS x"
    assert chosen.read(query).by_id() == {"read_only": 3}
    assert "thraeds" in Warehouse(f"{duck.url}?thraeds=3").fault(query)


def test_lint_tells_of_a_warehouse_that_it_cannot_reach_only_once(duck):
    catalog = duck.catalog("FROM t")
    catalog = catalog.model_copy(update={"sources": dict.fromkeys("st", catalog.sources["s"])})
    (fault,) = lint_faults(catalog, AS_OF)
    assert str(fault).startswith("warehouse: the warehouse file")


def test_an_option_is_never_shown(postgres):
    with pytest.raises(DataError, match=r"sslmode value: .\*\*\*"):
        with_options(postgres, {"sslmode": "hunter2-hunter2"})
    options = {"headers": {"X-Team": "hunter2-hunter2"}, "key": "a\nb", "port": 1, "verify": True}
    shown = without_secrets(f"{options}", parse_url("trino://me@127.0.0.1"), options)
    assert shown == "{'headers': {'X-Team': '***'}, 'key': '***', 'port': 1, 'verify': True}"
    with pytest.raises(DataError) as caught:
        with_options(postgres, {"hunter2": "x"})
    assert "hunter2" not in str(caught.value)


def test_a_dialect_with_no_connector_of_its_own_has_its_rows_streamed(sqlite, monkeypatch):
    monkeypatch.setattr("aavalid.sources.warehouse.reading.dialect_of", lambda _: "")
    sqlite.table("t", "id INT, x INT", [(1, 2)])
    assert sqlite.read("SELECT * FROM t").by_id() == {1: 2}


def test_a_warehouse_with_no_known_hash_refuses_to_be_sampled(sqlite, monkeypatch):
    monkeypatch.setattr("aavalid.sources.warehouse.queries.dialect_of", lambda _: "")
    sqlite.table("t", "id INT, x INT", [(1, 2)])
    catalog = sqlite.catalog("SELECT * FROM t", None, sample_ids=200_000)
    with pytest.raises(DataError, match="knows none on this warehouse; remove the key"):
        extract(catalog, "s", catalog.metrics, AS_OF)


def test_a_query_that_was_stopped_while_connecting_is_never_sent(sqlite):
    sqlite.execute("CREATE TABLE t (id)")
    connector = SQLite(parse_url(sqlite.url), 1, {})
    connector.stop()
    assert list(connector.batches("SELECT * FROM no_such_table")) == []
