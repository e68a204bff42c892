"""A count metric on a million and on 100 million IDs, collapsed by the warehouse."""

import tempfile
import time
from datetime import date
from pathlib import Path

import duckdb
import numpy as np

from aavalid.analysis.checks import analyse
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse.extract import extract

SIZES = (1_000_000, 100_000_000)
# A geometric count with a mean near 1.5, and IDs in no order.
USERS = """
    CREATE TABLE users AS
    SELECT range * 2654435761 % 4294967296 AS id, floor(-2 * ln((hash(range) + 1.0) / 2 ** 64))::INT AS orders
    FROM range(?)"""


def measure(file, collapse):
    catalog = Catalog(
        path="aavalid.yaml",
        warehouse=f"duckdb:///{file}",
        sources={"users": {"query": "SELECT * FROM users", "id": "id", "collapse": collapse}},
        metrics={"orders": {"source": "users", "column": "orders"}},
    )
    metric, start = catalog.metrics["orders"], time.perf_counter()
    data = extract(catalog, "users", ["orders"], date(2025, 1, 1)).metric_data(metric)
    read_seconds = time.perf_counter() - start
    analyse("orders", data, metric)  # loads the compiled kernel
    start = time.perf_counter()
    (result,) = analyse("orders", data, metric)
    print(
        f"{result.ids:>11,} IDs, {'collapsed' if collapse else 'whole    '}: {len(data.values):>9,} rows read, "
        f"warehouse {read_seconds:.2f} s, simulation {time.perf_counter() - start:.3f} s, {result.verdict}"
    )
    return result


def main():
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "warehouse.duckdb")
            with duckdb.connect(file, config={"memory_limit": "2GB"}) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute(USERS, [size])
            collapsed = measure(file, collapse=True)
            if size == SIZES[0]:
                np.testing.assert_array_equal(measure(file, collapse=False).p_values, collapsed.p_values)
                print("The two gave identical p-values.")


if __name__ == "__main__":
    main()
