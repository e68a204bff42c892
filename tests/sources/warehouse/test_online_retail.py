import csv
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import SecretStr

from aavalid.catalog.loading import load_catalog
from aavalid.sources.warehouse.extract import extract

EXAMPLE = Path(__file__).parents[3] / "examples" / "online_retail"


def loaded_example(folder, *arguments):
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("*.duckdb*", "site"))
    subprocess.run([sys.executable, folder / "load.py", *arguments], check=True)
    return load_catalog(folder / "aavalid.yaml")


def sorted_values(catalog, as_of, names=("gross_revenue", "net_revenue")):
    source = extract(catalog, "lines", names, as_of)
    return {name: np.sort(source.metric_data(catalog.metrics[name]).values).tolist() for name in names}


def test_duckdb_and_postgres_give_identical_values(public_data, tmp_path, postgres_url):
    file = public_data / "online_retail.parquet"
    on_duckdb = loaded_example(tmp_path / "a", file)
    on_postgres = loaded_example(tmp_path / "b", file, postgres_url).model_copy(
        update={"warehouse": SecretStr(postgres_url)}
    )
    with (public_data / "reference.csv").open() as reference:
        customers = {row["as_of"]: int(row["ids"]) for row in csv.DictReader(reference) if row["as_of"]}
    assert len(customers) == 13
    for day, count in customers.items():
        values = sorted_values(on_duckdb, date.fromisoformat(day))
        assert len(values["gross_revenue"]) == count
        assert values == sorted_values(on_postgres, date.fromisoformat(day))
    every_metric = (date(2011, 6, 1), list(on_duckdb.metrics))
    assert sorted_values(on_duckdb, *every_metric) == sorted_values(on_postgres, *every_metric)


def test_a_workbook_in_the_publishers_layout_loads(tmp_path):
    lines = {
        "InvoiceNo": [1, "C2", 3],
        "StockCode": [10, "A", 10],
        "Quantity": [3, -1, 9],
        "InvoiceDate": pd.to_datetime(["2011-01-05 10:00"] * 3),
        "UnitPrice": [0.1, 0.1, 5],
        "CustomerID": [7, 7, None],
        "Country": ["France"] * 3,
    }
    pd.DataFrame(lines).to_excel(tmp_path / "Online Retail.xlsx", index=False)
    catalog = loaded_example(tmp_path / "example", tmp_path / "Online Retail.xlsx")
    assert sorted_values(catalog, date(2011, 2, 1)) == {"gross_revenue": [0.3], "net_revenue": [0.2]}
