"""Snowflake's driver, against fakesnow. That is DuckDB underneath, so it proves little about Snowflake's SQL."""

import json
from contextlib import closing, contextmanager
from urllib.request import urlopen

import pytest
from snowflake import connector

from tests.conformance.engines.base import PASSWORD, TYPES, Engine, server_script

PACKAGES = ("fakesnow[server]==0.12.1", "duckdb==2.0.1", "sqlglot==30.22.0", "snowflake-connector-python==4.8.1")


class Snowflake(Engine):
    types = TYPES | {"time": "TIMESTAMP_NTZ", "zoned": "TIMESTAMP_TZ"}
    duration = None
    slow_query = "SELECT MAX(a.range * b.range) AS id, 1 AS x FROM range(9999999) AS a, range(9999999) AS b"

    def __init__(self, port):
        super().__init__(f"snowflake://me:{PASSWORD}@127.0.0.1:{port}/shop/public?account=dummy")
        self._port = port

    def execute(self, *statements):
        keys = {"user": "me", "password": PASSWORD, "account": "dummy", "database": "shop", "schema": "public"}
        with closing(connector.connect(**keys, session_parameters={"CLIENT_TELEMETRY_ENABLED": False})) as connection:
            for statement in statements:
                connection.cursor().execute(statement)

    def state(self):
        with urlopen(f"http://127.0.0.1:{self._port}/state") as reply:
            return json.load(reply)

    def is_busy(self):
        return self.state()["running"] > 0


@contextmanager
def start(folder):
    with server_script("fakesnow_http.py", folder, *PACKAGES) as port, pytest.MonkeyPatch.context() as patch:
        connect, loopback = connector.connect, {"host": "127.0.0.1", "port": port, "protocol": "http"}
        patch.setattr(connector, "connect", lambda **keys: connect(**keys | loopback))
        yield Snowflake(port)
