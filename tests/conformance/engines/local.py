"""DuckDB, SQLite and a PostgreSQL server."""

from contextlib import contextmanager

from tests.conformance.engines.base import Engine
from tests.postgres import find_programs, running_server

COUNT_UP = "WITH RECURSIVE up(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM up) SELECT MAX(id) AS id, 1 AS x FROM up"
STRTOL = """CREATE FUNCTION strtol(digits TEXT, base INT) RETURNS BIGINT IMMUTABLE LANGUAGE sql
    RETURN CASE base WHEN 16 THEN ('x' || LPAD(digits, 16, '0'))::BIT(64)::BIGINT END"""


class SQLite(Engine):
    zone_suffix, duration, has_nan, slow_query = "", None, False, COUNT_UP

    def typed(self, text, kind):
        return text if kind == "boolean" else f"'{text}'"

    def is_busy(self):
        return False  # it runs on the reading thread, which the suite watches


class PostgreSQL(Engine):
    slow_query = "SELECT 1 AS id, 1 AS x FROM pg_sleep(9999)"

    def is_busy(self):
        return bool(self.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))


class Redshift(PostgreSQL):
    """Redshift's connector and its SQL, on the PostgreSQL that it descends from."""

    def connect(self):
        return PostgreSQL(self.url.replace("redshift", "postgresql", 1)).connect()


def duckdb(folder):
    return Engine(f"duckdb:///{folder}/shop.duckdb")


@contextmanager
def sqlite(folder):
    yield SQLite(f"sqlite:///{folder}/shop.sqlite")


@contextmanager
def postgresql(_):
    assert find_programs(), "PostgreSQL's server is not installed; on Debian, `apt-get install postgresql`"
    with running_server(find_programs()) as server:
        yield PostgreSQL(server.url)


@contextmanager
def redshift(folder):
    with postgresql(folder) as server:
        server.execute("ALTER ROLE ALL SET standard_conforming_strings = off")  # In Redshift, a backslash escapes.
        server.execute(STRTOL)
        yield Redshift(server.url.replace("postgresql", "redshift", 1))
