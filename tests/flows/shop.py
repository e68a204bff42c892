"""A small warehouse and catalog. `steady` is always valid; `spiky` has a huge outlier on two nights."""

import json
from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd

ID_PREFIX = "person-7731"
FIRST, BEFORE, BREAKS, STILL, RECOVERS = NIGHTS = [date(2024, 3, 2) + timedelta(days=night) for night in range(5)]
WINDOW = "select person, steady, spiky from visits where day >= :start and day < :end"
UNDATED = "select person, steady, spiky from visits where day = '2024-03-01'"


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.catalog_path = folder / "aavalid.yaml"
        self.history = folder / "history.duckdb"
        self.site = folder / "site"
        self.catalog = {
            "warehouse": "duckdb:///warehouse.duckdb",
            "defaults": {"diagnose": False},
            "sources": {"visits": self.source(WINDOW)},
            "metrics": {name: self.metric(name) for name in ("steady", "spiky")},
        }
        folder.mkdir()
        with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
            warehouse.from_df(pd.concat(map(_visits, NIGHTS))).create("visits")
        self.edit()

    @staticmethod
    def source(query):
        return {"query": query, "id": "person", "window_days": 1}

    @staticmethod
    def metric(column, source="visits", **keys):
        return {"source": source, "column": column, **keys}

    def edit(self, sources=(), metrics=(), **keys):
        self.catalog["sources"].update(sources)
        self.catalog["metrics"].update(metrics)
        self.catalog.update(keys)
        self.catalog_path.write_text(json.dumps(self.catalog))

    def change_warehouse(self, sql):
        with duckdb.connect(self.folder / "warehouse.duckdb") as warehouse:
            warehouse.execute(sql)

    def ask_history(self, sql):
        with duckdb.connect(self.history, read_only=True) as history:
            return history.execute(sql).fetchall()

    def stored(self):
        rows = self.ask_history("select metric, as_of, verdict from results")
        return {(metric, as_of): verdict for metric, as_of, verdict in rows}

    def reported(self, folder=None):
        results = json.loads(((folder or self.site) / "results.json").read_text())["results"]
        return {(result["metric"], date.fromisoformat(result["as_of"])): result["verdict"] for result in results}


def _visits(night):
    values = np.random.default_rng(0).normal(20, 5, 2000)
    spiky = values.copy()
    if night in (BREAKS, STILL):
        spiky[0] = 1e7
    people = [f"{ID_PREFIX}{number}" for number in range(len(values))]
    return pd.DataFrame({"day": night - timedelta(days=1), "person": people, "steady": values, "spiky": spiky})
