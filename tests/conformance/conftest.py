"""Each test that takes `engine` runs on every warehouse. `make test-warehouses` runs them; `ONLY=mysql` picks."""

import os
from contextlib import ExitStack
from functools import cache
from pkgutil import resolve_name

import pytest

from tests.conformance import tables
from tests.conformance.engines import local

# Before any cloud driver is imported: none may look for credentials at a metadata address, or send telemetry.
os.environ |= {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true", "NO_GCE_CHECK": "true", "DO_NOT_TRACK": "1"}

ENGINES = {
    "trino": "trino:start",
    "databricks": "databricks:start",
    "bigquery": "bigquery:start",
    "snowflake": "snowflake:start",
    "clickhouse": "clickhouse:start",
    "clickhouse_lts": "clickhouse:start_lts",
    "mysql": "mysql:start",
    "mariadb": "mysql:start_mariadb",
    "postgresql": "local:postgresql",
    "redshift": "local:redshift",
    "sqlite": "local:sqlite",
}


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        # A group stays on one worker, so that each engine starts once.
        names = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in (only.args if only else ENGINES)]
        metafunc.parametrize("engine", names, indirect=True)


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    with ExitStack() as running:

        @cache
        def start(name):
            starter = resolve_name(f"tests.conformance.engines.{ENGINES[name]}")
            return tables.loaded(running.enter_context(starter(tmp_path_factory.mktemp(name))))

        yield start


@pytest.fixture
def engine(request, started):
    return started(request.param)


@pytest.fixture(scope="session")
def duck(tmp_path_factory):
    """The reference, which tests/sources proves against pandas."""
    return tables.loaded(local.duckdb(tmp_path_factory.mktemp("duckdb")))
