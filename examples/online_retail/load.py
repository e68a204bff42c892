"""Loads the Online Retail data into the table `online_retail`.

python load.py FILE [URL]

FILE is UCI's "Online Retail.xlsx", or a Parquet copy. With no URL the table goes into warehouse.duckdb, beside
this script; with a postgresql:// URL it goes there. An existing table is left alone.
"""

import sys
from pathlib import Path

import duckdb
import pandas as pd

NAMES = {
    "InvoiceNo": "invoice",
    "StockCode": "stock_code",
    "Quantity": "quantity",
    "InvoiceDate": "invoiced_at",
    "UnitPrice": "unit_price",
    "CustomerID": "customer_id",
    "Country": "country",
}
TYPES = {"invoice": "string", "stock_code": "string", "invoiced_at": "datetime64[us]", "customer_id": "Int64"}


def main(file: str, url: str | None = None) -> None:
    lines = pd.read_parquet(file) if file.endswith(".parquet") else pd.read_excel(file, engine="calamine")
    lines = lines.rename(columns=NAMES)[list(NAMES.values())].astype(TYPES)
    if url is None:
        with duckdb.connect(Path(__file__).with_name("warehouse.duckdb")) as connection:
            connection.from_df(lines).create("online_retail")
    else:
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(url, autocommit=True) as server:
            lines.to_sql("online_retail", server, index=False)
    print(f"Loaded {len(lines):,} invoice lines.")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
