import logging
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
from sqlalchemy import make_url

from aavalid.sources import memory
from aavalid.sources.warehouse import connectors, reading
from tests.flows.processes import free_port
from tests.postgres import PASSWORD
from tests.sources.warehouse.helpers import Warehouse

ALL = "SELECT * FROM t"
COUNT_UP = "WITH RECURSIVE up(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM up)"
MANY = "SELECT id, id * 0.5::float8 AS x FROM generate_series(1, 200000) AS id"


def endless_rows(warehouse):
    """Far more than could be read, so a test ends only if the read is cut short."""
    warehouse.execute("CREATE TABLE t (id INT)")
    if warehouse.kind == "duckdb":
        return "SELECT range AS id, range AS x FROM range(1000000000000)"
    return f"{COUNT_UP} SELECT id, id AS x FROM up"


@pytest.fixture
def pauses(monkeypatch):
    """Functions to run, one in each pause between tries. `taken` counts the pauses."""

    class Pauses(list):
        taken = 0

    def pause(state):
        waiting.taken += 1
        if waiting:
            waiting.pop(0)()
        return 0

    waiting = Pauses()
    monkeypatch.setattr(reading, "BACK_OFF", pause)
    return waiting


@contextmanager
def relay(url, cuts, silent=False):
    """A relay to the server that drops, or goes silent on, the first `cuts` connections to pass a megabyte."""
    target, left, sockets = make_url(url), [cuts], []

    def pump(source, sink):
        passed = 0
        with suppress(OSError):
            while data := source.recv(65_536):
                passed += len(data)
                if passed > 1e6 and left[0]:
                    left[0] -= 1
                    if silent:
                        return
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((target.host, target.port))
                sockets.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield Warehouse(target.set(port=listener.getsockname()[1]).render_as_string(hide_password=False))
        for end in [listener, *sockets]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


def test_too_many_rows_are_refused_without_reading_on(warehouse):
    fault = warehouse.fault(endless_rows(warehouse), max_rows=1000)
    assert "more than 1,000 rows; raise the source's `max_rows`, or set `sample_ids: 200000`" in fault


def test_too_much_memory_is_refused_without_reading_on(warehouse):
    assert "more than 1 MB" in warehouse.fault(endless_rows(warehouse), max_memory_mb=1)


def test_the_default_memory_limit_follows_a_containers(duck, tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    limit.write_text(str(memory.psutil.Process().memory_info().rss + 100 * 2**20))
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit)
    assert "max_memory_mb" in duck.fault(endless_rows(duck), max_rows=20_000_000)


def test_a_result_at_the_limit_is_read(warehouse):
    warehouse.table("t", "id INT, x INT", [(1, 1), (2, 2)])
    assert len(warehouse.read(ALL, max_rows=2).by_id()) == 2


def test_a_slow_query_is_stopped_and_not_tried_again(warehouse, pauses):
    query = f"SELECT MAX(id) AS id, 1 AS x FROM ({endless_rows(warehouse)}) AS every"
    threads = set(threading.enumerate())
    assert "time limit of 1 s" in warehouse.fault(query, timeout_seconds=1)
    assert pauses.taken == 0
    for thread in set(threading.enumerate()) - threads:
        thread.join(3)
        assert not thread.is_alive()


@pytest.mark.parametrize("query", ["SELECT id, x FORM t", "SELECT id, x FROM connection_refused", "SELECT 'open"])
def test_a_mistake_in_the_sql_is_shown_and_not_tried_again(warehouse, pauses, query):
    warehouse.table("t", "id INT, x INT", [(1, 1)])
    fault = warehouse.fault(query)
    assert any(words in fault for words in ("syntax error", "connection_refused", "never closed"))
    assert pauses.taken == 0


def test_a_connection_dropped_mid_read_gives_no_partial_data(postgres, pauses):
    query = MANY
    with relay(postgres.url, cuts=2) as flaky:
        assert "tried 2 times" in flaky.fault(query, retries=1)
    with relay(postgres.url, cuts=2) as flaky:
        assert flaky.read(query, retries=2).data().values.sum() == 200_000 * 200_001 / 4


def test_a_network_that_goes_silent_meets_the_time_limit(postgres):
    with relay(postgres.url, cuts=1, silent=True) as silent:
        assert "time limit" in silent.fault(MANY, timeout_seconds=2)


def test_a_session_ended_by_the_server_is_tried_again(postgres, pauses):
    postgres.table("t", "id INT, x INT", [(1, 1), (2, 0)])
    pauses.append(lambda: postgres.execute("UPDATE t SET x = 2 WHERE id = 2"))
    query = f"{ALL} WHERE CASE WHEN x = 0 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"
    assert postgres.read(query).by_id() == {1: 1, 2: 2}


def test_a_query_that_fails_only_once_while_rows_flow_is_tried_again(postgres, pauses):
    """As on a replica, which cancels a query that stands in the way of its recovery."""
    postgres.table("t", "id INT, x INT", [(1, 1), (2, 2)])
    body = "BEGIN IF current_query() LIKE 'COPY%' AND x = 2 THEN RAISE serialization_failure; END IF; RETURN x; END"
    postgres.execute(f"CREATE FUNCTION conflicting(x INT) RETURNS INT LANGUAGE plpgsql AS $$ {body} $$")
    pauses.append(lambda: postgres.execute("UPDATE t SET x = 3 WHERE id = 2"))
    assert postgres.read("SELECT id, conflicting(x) AS x FROM t").by_id() == {1: 1, 2: 3}
    assert pauses.taken == 1


def test_a_locked_sqlite_file_is_tried_again(sqlite, pauses):
    sqlite.table("t", "id INT, x INT", [(1, 2)])
    with closing(sqlite3.connect(sqlite.path, isolation_level=None)) as loader:
        loader.execute("BEGIN EXCLUSIVE")
        pauses.append(loader.commit)
        assert Warehouse(f"{sqlite.url}?timeout=0").read(ALL).by_id() == {1: 2}
    assert pauses.taken == 1


def test_a_file_held_by_its_loader_is_tried_again(duck, pauses):
    duck.table("t", "id INT, x INT", [(1, 2)])
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", hold, duck.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as loader:
        loader.stdout.readline()
        pauses.append(loader.communicate)
        assert duck.read(ALL).by_id() == {1: 2}
    assert pauses.taken == 1


def test_a_server_that_is_down_is_tried_with_growing_pauses(monkeypatch):
    monkeypatch.undo()
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    fault = Warehouse(f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/shop").fault(ALL)
    assert "Connection refused" in fault
    assert PASSWORD not in fault
    assert len(slept) == 3
    assert 1 <= slept[0] <= slept[1] < slept[2]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql+psycopg://postgres@127.0.0.1:{port}/postgres?password=hunter2", "password authentication failed"),
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres?nonsense=1", "nonsense"),
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres?sslmode=hunter2", "sslmode"),
        ("postgresql://postgres:a@hunter2@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://postgres:hunter2/postgres", "can't be read"),
        ("hunter2", "can't be read"),
        ("nosuchdialect://me:hunter2@127.0.0.1:{port}/shop", "no driver"),
    ],
)
def test_a_password_is_never_shown(postgres_server, pauses, caplog, capfd, url, message):
    caplog.set_level(logging.DEBUG)
    fault = Warehouse(url.format(port=postgres_server.port)).fault(ALL)
    assert message in fault
    assert "hunter2" not in fault + caplog.text + "".join(capfd.readouterr())
    assert pauses.taken == 0


def test_a_password_may_hold_any_character(postgres):
    role = "reader"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/w:rd %+&=é'")
    url = make_url(postgres.url).set(username=role, password="p@ss/w:rd %+&=é")
    assert Warehouse(url.render_as_string(hide_password=False)).read("SELECT 1 AS id, 2 AS x").by_id() == {1: 2}


@pytest.mark.parametrize("column", ["CAST(id AS INT)", "CAST(big AS SMALLINT)", "LENGTH(CAST(id AS DATE)::text)"])
def test_an_error_that_quotes_an_id_is_not_passed_on(typed, caplog, capfd, column):
    caplog.set_level(logging.DEBUG)
    typed.table("t", "id TEXT, big BIGINT", [("ann987654@example.com", 987654)])
    fault = typed.fault(f"SELECT id, {column} AS x FROM t")
    assert "the query failed" in fault
    assert "987654" not in fault + caplog.text + "".join(capfd.readouterr())


def test_a_functions_notices_and_errors_are_not_passed_on(postgres, capfd):
    postgres.table("t", "id INT", [(987654,)])
    body = "BEGIN RAISE WARNING 'at %', id; RAISE EXCEPTION 'connection reset at %', id; END"
    postgres.execute(f"CREATE FUNCTION score(id INT) RETURNS INT LANGUAGE plpgsql AS $$ {body} $$")
    fault = postgres.fault("SELECT id, score(id) AS x FROM t")
    assert "SQLSTATE P0001" in fault
    assert "tried" not in fault
    assert "987654" not in fault + "".join(capfd.readouterr())


def test_duckdbs_memory_is_raised_for_a_query_that_cannot_spill(duck, monkeypatch):
    duck.execute("SELECT 1")
    query = "SELECT 1 AS id, LIST_MAX(LIST(range)) / 2 AS x FROM range(5000001)"
    assert "out of memory" in Warehouse(f"{duck.url}?memory_limit=20MB").fault(query)
    monkeypatch.setattr(connectors, "memory_limit_bytes", lambda: 40 * 10**6)
    assert duck.read(query).by_id() == {1: 2_500_000}


def test_a_failure_after_many_rows_gives_no_partial_data(typed):
    typed.execute("SELECT 1")
    value = "CAST(CASE WHEN n < 1500000 THEN '1' ELSE 'x' || n END AS INT)"
    fault = typed.fault(f"SELECT n AS id, {value} AS x FROM generate_series(1, 1500000) AS ids(n)")
    assert "could not convert" in fault or "invalid input syntax" in fault
    assert "1500000" not in fault


def test_duckdb_has_half_of_the_memory_for_a_source_unless_the_url_says_otherwise(duck, monkeypatch):
    duck.execute("SELECT 1")
    monkeypatch.setattr(connectors, "memory_limit_bytes", lambda: 2**31)
    query = "SELECT current_setting('memory_limit') AS id, 1 AS x"
    assert duck.read(query).by_id() == {"1.0 GiB": 1}
    assert Warehouse(f"{duck.url}?memory_limit=321MiB").read(query).by_id() == {"321.0 MiB": 1}
