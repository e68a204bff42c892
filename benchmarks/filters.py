"""How the time of reading a source of events grows with its filtered metrics. It should be linear.

Name engines of the conformance suite to time those instead, in the environment of `make test-warehouses`:
`python -m benchmarks.filters mysql clickhouse`.
"""

import sys
import tempfile
import time
from datetime import date
from pathlib import Path
from pkgutil import resolve_name

import duckdb
import psutil
import pyarrow as pa

from aavalid.analysis.table_check import table_source
from aavalid.model.catalog import Catalog
from aavalid.sources.tables import from_table
from aavalid.sources.warehouse.extract import extract

COUNTS = (15, 60, 250, 500)
ROWS, ROWS_IN_ENGINES = 20_000, 1_000
MOST_GROWTH = 2
"""A metric among 500 may cost at most this many times as much as one among 60."""
EVENTS = f"""
    SELECT (HASH(range) % 2000)::INT AS id, TIMESTAMP '2024-02-01' + INTERVAL (range * 100) SECOND AS seen,
        HASH(range, 1) % 9973 / 7 AS x, (range % 500)::INT AS kind
    FROM range({ROWS})"""
SHAPES = {
    "sum": {"column": "x", "aggregate": "sum"},
    "sum in a window, by day": {"column": "x", "aggregate": "sum", "window": "7d", "looks": "daily"},
    "distinct, by day": {"column": "x", "aggregate": "count_distinct", "looks": "daily"},
}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "warehouse.duckdb")
        with duckdb.connect(file) as warehouse:
            warehouse.execute(f"CREATE TABLE events AS {EVENTS}")
            frame = pa.table(warehouse.table("events"))
        for shape, keys in SHAPES.items():
            report(f"DuckDB, {shape}", f"duckdb:///{file}", keys, read_warehouse, time.process_time)
        report("a frame, sum", "", SHAPES["sum"], lambda catalog: read_frame(frame, catalog), time.process_time)


def engine(name):
    from tests.conformance.conftest import ENGINES

    rows = duckdb.sql(f"{EVENTS} LIMIT {ROWS_IN_ENGINES}").fetchall()
    start = resolve_name(f"tests.conformance.engines.{ENGINES[name]}")
    with tempfile.TemporaryDirectory() as scratch, start(Path(scratch)) as started:
        started.load("events", {"id": "integer", "seen": "time", "x": "double", "kind": "integer"}, rows)
        report(f"{name}, sum", started.url, SHAPES["sum"], read_warehouse, cpu_seconds_with_servers)


def cpu_seconds_with_servers():
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in [own, *own.children(recursive=True)])


def read_warehouse(catalog):
    return extract(catalog, "events", catalog.metrics, date(2024, 3, 1))


def read_frame(frame, catalog):
    return from_table(frame, table_source(id="id", event_time="seen"), catalog.metrics.values())


def report(title, url, keys, read, clock):
    seconds = {}
    for count in COUNTS:
        source = {"query": "SELECT * FROM events", "id": "id", "grain": "event", "event_time": "seen"}
        metrics = {f"m{n}": {"source": "events", "filter": f"kind = {n}"} | keys for n in range(count)}
        catalog = Catalog(path="aavalid.yaml", warehouse=url, sources={"events": source}, metrics=metrics)
        start = clock()
        data = read(catalog)
        seconds[count] = clock() - start
        assert data.metric_data(catalog.metrics[f"m{count - 1}"]).values.any()
    print(f"{title}: {', '.join(f'{count} metrics {took:.1f} CPU s' for count, took in seconds.items())}", flush=True)
    assert seconds[COUNTS[-1]] / COUNTS[-1] < MOST_GROWTH * seconds[60] / 60, "the time grows faster than the metrics"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        engine(name)
    if not sys.argv[1:]:
        main()
