"""Reading a million rows of eleven columns from PostgreSQL, against pandas.read_sql. It starts its own server."""

import time
from datetime import date

import numpy as np
import pandas as pd
import psycopg
from sqlalchemy import create_engine

from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.extract import extract
from benchmarks.timing import median_seconds
from tests.postgres import find_programs, running_server

ROWS, TARGET = 1_000_000, 5
COLUMNS = {
    **{f"float_{n}": "exp(3 * random())" for n in range(4)},
    **{f"money_{n}": "CAST(CASE WHEN random() < 0.3 THEN 500 * random() ELSE 0 END AS {money})" for n in range(2)},
    **{f"count_{n}": "CAST(9 * random() AS BIGINT)" for n in range(3)},
    "converted": "random() < 0.1",
}


def compare(url, table):
    query = f"SELECT * FROM {table}"
    catalog = Catalog(
        path="aavalid.yaml",
        warehouse=url,
        sources={"users": {"query": query, "id": "id"}},
        metrics={name: {"source": "users", "column": name} for name in COLUMNS},
    )
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    def ours():
        """Connecting, the data rules and every metric's array included."""
        source = extract(catalog, "users", COLUMNS, date(2025, 1, 1))
        return {name: source.metric_data(metric).values for name, metric in catalog.metrics.items()}

    def theirs():
        return pd.read_sql(query, engine)

    frame = theirs()
    for name, values in ours().items():
        np.testing.assert_array_equal(np.sort(values), np.sort(frame[name].to_numpy(float)))
    for label, clock in [("wall", time.perf_counter), ("client CPU", time.process_time)]:
        fast, slow = median_seconds(ours, 3, clock), median_seconds(theirs, 3, clock)
        print(f"  {label}: aavalid {fast:.2f} s, pandas.read_sql {slow:.2f} s, {slow / fast:.1f}x (target {TARGET}x)")


def main():
    programs = find_programs()
    if programs is None:
        raise SystemExit("PostgreSQL's server is not installed")
    ids = f"(SELECT n * 2654435761 % 4294967296 AS id FROM generate_series(1, {ROWS}) AS n) AS ids"
    columns = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    with running_server(programs) as server, psycopg.connect(server.url, autocommit=True) as connection:
        # The server converts a NUMERIC by way of text, which is a large part of its work.
        for table, money_type in [("with_numerics", "NUMERIC(12, 2)"), ("with_floats", "FLOAT8")]:
            connection.execute(f"CREATE TABLE {table} AS SELECT id, {columns.format(money=money_type)} FROM {ids}")
            connection.execute(f"VACUUM ANALYZE {table}")
            print(f"{ROWS:,} rows of {len(COLUMNS) + 1} columns, two of them money as {money_type}")
            compare(server.url, table)


if __name__ == "__main__":
    main()
