"""A small shop, as frames and as tables in a warehouse."""

import json
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.errors import SettingsError
from tests.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(scope="session")
def shop():
    """From January to March 2024, so that the window of February has rows before it and after it."""
    rng = np.random.default_rng(0)

    def events(count):
        users = pd.array(rng.integers(0, 150, count), "Int64")
        users[::40] = pd.NA
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90 * 86400, count), unit="s")
        return pd.DataFrame(
            {"user_id": users, "happened": times.as_unit("us"), "device": rng.choice(["ios", "web"], count)}
        )

    orders, visits = events(900), events(1500)
    orders["order_id"], visits["visit_id"] = range(len(orders)), range(len(visits))
    orders["amount"] = rng.integers(-20, 400, len(orders)) / 4
    orders["tip"] = pd.array(rng.integers(0, 4, len(orders)), "Int64")
    orders.loc[::3, "tip"] = pd.NA
    orders["title"] = rng.choice(["it's 50%", "it_is", "Emma", "Emma II", None], len(orders))
    orders["is_gift"] = rng.random(len(orders)) < 0.3
    items = orders.sample(1200, replace=True, random_state=0)[["order_id", "happened"]]
    items = items.assign(item_id=range(len(items)), weight=rng.integers(1, 9, len(items)))
    users = pd.DataFrame({"user_id": range(150), "region": rng.choice(["UK", "EU"], 150)})
    entries = users.iloc[30:].assign(
        entry_time=pd.Timestamp("2024-02-03 12:00") + pd.to_timedelta(np.arange(120) * 3, "h")
    )
    days = pd.DataFrame({"date_day": pd.date_range("2023-01-01", "2024-12-31")})
    return SimpleNamespace(orders=orders, visits=visits, items=items, users=users, entries=entries, days=days)


@pytest.fixture(scope="session")
def duck(shop, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.duckdb"
    with duckdb.connect(path) as connection:
        for name, frame in vars(shop).items():
            connection.from_df(frame).create(name)
    return f"duckdb:///{path}"


@pytest.fixture
def postgres(shop, postgres_url):  # noqa: F811
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(postgres_url, autocommit=True) as server:
        for name, frame in vars(shop).items():
            frame.to_sql(name, server, index=False)
    return postgres_url


@pytest.fixture
def load(duck, tmp_path, monkeypatch):
    """Loads a catalog that imports these definitions. Keys of the import go in `section`, and the rest on top."""
    monkeypatch.chdir(tmp_path)

    def load(definitions, section=(), **keys):
        Path("definitions.json").write_text(json.dumps(definitions, indent="\t"))
        if "semantic_models" in definitions:
            keys["dbt"] = {"manifest": "definitions.json", "entity": "customer", "window_days": 29} | dict(section)
        else:
            keys["growthbook"] = {"file": "definitions.json", "id": "user_id", "window_days": 29} | dict(section)
        Path("aavalid.yaml").write_text(json.dumps({"warehouse": duck} | keys))
        return load_catalog(Path("aavalid.yaml"))

    return load


@pytest.fixture
def fault(load):
    def fault(*args, **keys):
        with pytest.raises(SettingsError) as raised:
            load(*args, **keys)
        return str(raised.value)

    return fault
