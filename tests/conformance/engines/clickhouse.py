"""ClickHouse's engine, chDB, behind a stand-in for its HTTP interface."""

from contextlib import closing, contextmanager

import clickhouse_connect

from tests.conformance.engines.base import PASSWORD, TYPES, Engine, server_script

_TYPES = TYPES | {"time": "DateTime64(6, 'UTC')", "zoned": "DateTime('Asia/Tokyo')"}


class ClickHouse(Engine):
    types = {kind: f"Nullable({name})" for kind, name in _TYPES.items()} | {"text": "LowCardinality(Nullable(String))"}
    zone_suffix, duration = "", None
    slow_query = "SELECT max(number) AS id, 1 AS x FROM numbers(1e15)"

    def typed(self, text, kind):
        return f"toDateTime('{text}', 'UTC')" if kind == "zoned" else text.lower() if kind == "boolean" else f"'{text}'"

    def create(self, name, declared, values):
        self.execute(f"CREATE TABLE {name} ({declared}) ENGINE = Memory", f"INSERT INTO {name} VALUES {values}")

    def execute(self, *statements):
        with closing(clickhouse_connect.get_client(dsn=self.url.replace("clickhousedb", "http"))) as client:
            return [client.command(statement) for statement in statements][-1]

    def is_busy(self):
        return (
            self.execute(
                "SELECT count() FROM system.processes WHERE query LIKE '%numbers(1e1_)%' AND elapsed > 0.2 "
                "AND query NOT LIKE '%processes%'"
            )
            > 0
        )


@contextmanager
def start(folder, packages=("chdb==4.6.0", "chdb-core==26.12.0")):
    with server_script("chdb_http.py", folder, *packages) as port:
        yield ClickHouse(f"clickhousedb://default:{PASSWORD}@127.0.0.1:{port}/default")


@contextmanager
def start_lts(folder):
    with start(folder, ["chdb==3.7.2"]) as engine:
        engine.slow_query = None  # this chDB runs one query at a time, so none can kill another
        yield engine
