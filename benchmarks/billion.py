"""Ten metrics on a billion IDs with `sample_ids`: aavalid's own CPU time and memory, apart from the warehouse's.

The warehouse is DuckDB in a second process, and makes its rows as it scans them. It takes about 17 CPU minutes, and
spills 16 GB to the temporary folder while it checks that no ID repeats.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from unittest import mock

from aavalid.analysis.checks import analyse
from aavalid.model.catalog import Catalog
from aavalid.sources.warehouse import queries, reading
from aavalid.sources.warehouse.extract import extract

SIZES = (2_000_000, 1_000_000_000)
GOAL_CPU_SECONDS, GOAL_GB = 10, 1
COLUMNS = {
    "revenue": "EXP(3 + SQRT(-2 * LN({u})) * COS(HASH(range, 0) % 62832 / 1e4))",
    "sparse": "CASE WHEN HASH(range, 1) % 20 = 0 THEN -50 * LN({u}) ELSE 0 END",
    "orders": "FLOOR(-2 * LN({u}))",
    "converted": "({u} < 0.03)::INT",
    "heavy": "POW({u}, -0.3)",
    "minutes": "-9 * LN({u})",
}
METRICS = {name: {"column": name} for name in COLUMNS} | {
    "order value": {"numerator": "revenue", "denominator": "orders"},
    "capped": {"column": "revenue", "cap": "p99.9"},
    "adjusted": {"column": "revenue", "covariates": "minutes"},
    "p95": {"column": "revenue", "quantile": 0.95},
}
_UNIFORM = "((HASH(range + {} * 10000000000) >> 11)::BIGINT + 1) / 9007199254740992e0"


def main(sizes=SIZES):
    seconds = [night(ids) for ids in sizes]
    return int(seconds[-1] > GOAL_CPU_SECONDS or _peak_gb() > GOAL_GB)


def users(ids):
    columns = (f"{sql.format(u=_UNIFORM.format(n))} AS {name}" for n, (name, sql) in enumerate(COLUMNS.items(), 1))
    query = f"SELECT range AS id, {', '.join(columns)} FROM range({ids})"
    return Catalog(
        path="aavalid.yaml",
        warehouse="duckdb:///:memory:?memory_limit=6GB",
        sources={"users": {"query": query, "id": "id", "sample_ids": 200_000, "timeout_seconds": 7_200}},
        metrics={name: {"source": "users"} | keys for name, keys in METRICS.items()},
    )


def night(ids):
    catalog, sent = users(ids), []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as warehouse:

        def read(*arguments, **keys):
            table, seconds, peak = warehouse.submit(_read, *arguments, **keys).result()
            if table.num_rows:
                sent.append(table.nbytes)
                print(f"  DuckDB: {seconds:.0f} CPU s and {peak:.1f} GB for {table.num_rows:,} rows", flush=True)
            return table

        start = time.process_time()
        with mock.patch.object(queries, "read", read):
            data = extract(catalog, "users", METRICS, date(2025, 1, 1))
    results = [analyse(name, data.metric_data(metric), metric)[0] for name, metric in catalog.metrics.items()]
    seconds = time.process_time() - start
    assert all(result.ids == ids and result.sampled for result in results), results
    valid = sum(result.verdict == "valid" for result in results)
    print(
        f"{ids:,} IDs: {len(sent)} statements sent {sum(sent) / 1e6:.0f} MB; aavalid took {seconds:.1f} CPU s and "
        f"{_peak_gb():.2f} GB for {len(results)} metrics, of which {valid} are valid",
        flush=True,
    )
    return seconds


def _read(*arguments, **keys):
    start = time.process_time()
    return reading.read(*arguments, **keys), time.process_time() - start, _peak_gb()


def _peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
