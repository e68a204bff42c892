"""How the time of reading a source of events grows with its filtered metrics. It should be linear."""

import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa

from aavalid.analysis.table_check import table_source
from aavalid.model.catalog import Catalog
from aavalid.sources.tables import from_table
from aavalid.sources.warehouse.extract import extract

COUNTS = (15, 60, 125, 500)
ROWS = 20_000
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


def main(urls):
    """Each URL is of a warehouse that has such a table `events`. Wall time is taken, as a server does the work."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "warehouse.duckdb")
        with duckdb.connect(file) as warehouse:
            warehouse.execute(f"CREATE TABLE events AS {EVENTS}")
            frame = pa.table(warehouse.table("events"))
        for shape, keys in SHAPES.items():
            report(f"DuckDB, {shape}", f"duckdb:///{file}", keys, read_warehouse, time.process_time)
        report("a frame, sum", "", SHAPES["sum"], lambda catalog: read_frame(frame, catalog), time.process_time)
    for url in urls:
        report(f"{url.partition(':')[0]}, sum", url, SHAPES["sum"], read_warehouse, time.perf_counter)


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
    print(f"{title}: {', '.join(f'{count} metrics {took:.1f} s' for count, took in seconds.items())}", flush=True)
    assert seconds[500] / 500 < MOST_GROWTH * seconds[60] / 60, "the time grows faster than the metrics"


if __name__ == "__main__":
    main(sys.argv[1:])
