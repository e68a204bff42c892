"""A warehouse with orders and an exposure table, and its catalog."""

import json
from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd

from aavalid.catalog.loading import load_catalog
from aavalid.commands.experiments.checking import check_experiments

FIRST_DAY = date(2024, 3, 1)
USERS = 3_000
EXPOSURES = {"query": "SELECT * FROM exposures WHERE entry_time < :end", "id": "user_id"}


def day(number):
    return FIRST_DAY + timedelta(days=number)


class Shop:
    """Orders run from 20 days before the first day to 40 days after it."""

    def __init__(self, folder):
        self.folder, self.rng, self.logs = folder, np.random.default_rng(0), []
        users = np.repeat(np.arange(USERS), self.rng.poisson(self.rng.gamma(3, 4, USERS)))
        amounts = self.rng.gamma(4, 10, len(users)).round(2)
        self.orders = pd.DataFrame({"user_id": users, "ordered": self.times(-20, 40, len(users)), "amount": amounts})

    def times(self, first, end, size):
        return pd.Timestamp(FIRST_DAY) + pd.to_timedelta(self.rng.integers(first * 86_400, end * 86_400, size), "s")

    def expose(self, name, first=0, end=10, arms=None, share=0.5):
        """Returns the rows, which can be changed until the check."""
        arms = np.where(self.rng.random(USERS) < share, "new", "control") if arms is None else arms
        log = {
            "experiment": name,
            "user_id": np.arange(USERS),
            "arm": arms,
            "entry_time": self.times(first, end, USERS),
        }
        self.logs.append(pd.DataFrame(log | {"platform": np.where(np.arange(USERS) % 4, "web", "ios")}))
        return self.logs[-1]

    def catalog(self, **keys):
        with duckdb.connect(self.folder / "shop.duckdb") as warehouse:
            for name, table in {"orders": self.orders, "exposures": pd.concat(self.logs)}.items():
                warehouse.execute(f"DROP TABLE IF EXISTS {name}")
                warehouse.from_df(table).create(name)
        orders = "SELECT * FROM orders WHERE ordered >= :start AND ordered < :end"
        catalog = {
            "warehouse": "duckdb:///shop.duckdb",
            "defaults": {"source": "orders", "simulations": 1_000},
            "sources": {
                "orders": {
                    "query": orders,
                    "id": "user_id",
                    "window_days": 3,
                    "grain": "event",
                    "event_time": "ordered",
                }
            },
            "metrics": {"revenue": {"column": "amount", "aggregate": "sum"}, "orders": {"aggregate": "count"}},
            "exposures": EXPOSURES,
        }
        for key, value in keys.items():
            catalog[key] = catalog[key] | value if key in ("sources", "metrics") else value
        (self.folder / "aavalid.yaml").write_text(json.dumps(catalog, default=str))
        return load_catalog(self.folder / "aavalid.yaml")

    def check(self, as_of=10, names=(), finished=False, **keys):
        checked = check_experiments(self.catalog(**keys), day(as_of), names, finished=finished)
        assert checked.errors == []
        return {experiment.name: experiment for experiment in checked.experiments}

    def revenue(self, log, end):
        """By pandas: each arm's values per ID, from its first exposure until the end."""
        end = pd.Timestamp(day(end))
        entered = log[log.entry_time < end].sort_values("entry_time").drop_duplicates("user_id").set_index("user_id")
        orders = self.orders.join(entered, on="user_id", how="inner")
        totals = orders[orders.ordered.between(orders.entry_time, end, "left")].groupby("user_id").amount.sum()
        return dict(iter(totals.reindex(entered.index, fill_value=0).groupby(entered.arm)))
