import pytest
from tenacity import wait_none

from aavalid.sources.warehouse import reading
from tests.postgres import postgres_server, postgres_url  # noqa: F401
from tests.sources.warehouse.helpers import Warehouse


@pytest.fixture
def duck(tmp_path):
    return Warehouse(f"duckdb:///{tmp_path}/shop.duckdb")


@pytest.fixture
def sqlite(tmp_path):
    return Warehouse(f"sqlite:///{tmp_path}/shop.sqlite")


@pytest.fixture
def postgres(postgres_url):  # noqa: F811
    return Warehouse(postgres_url)


@pytest.fixture(params=["duck", "sqlite", "postgres"])
def warehouse(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["duck", "postgres"])
def typed(request):
    """The warehouses that have types of their own for decimals, intervals, times and NaN."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(reading, "BACK_OFF", wait_none())
